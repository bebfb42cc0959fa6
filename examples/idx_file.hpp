// Reads the IDX files in which the MNIST data sets come, gzipped or not.
#pragma once
#include <zlib.h>

#include <array>
#include <braze/braze.hpp>
#include <filesystem>
#include <memory>
#include <stdexcept>

/// A `u8` tensor. `name` is the file's name without `.gz`.
inline braze::Tensor read_idx(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path path = exists(folder / name) ? folder / name : folder / (name + ".gz");
  auto fail = [&](const std::string& problem) { throw std::runtime_error(path.string() + ": " + problem); };
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail("cannot be opened. Install Debian's dataset-fashion-mnist, or name the folder that has the files.");
  auto read = [&](void* into, size_t bytes) {
    if (gzfread(into, 1, bytes, file.get()) != bytes) fail("is cut short or damaged");
  };

  // Two zeros, the element type and the number of dimensions; then each size, big-endian.
  constexpr uint8_t unsigned_bytes = 8;
  std::array<uint8_t, 4> word{};
  read(word.data(), word.size());
  if (word[0] != 0 || word[1] != 0 || word[2] != unsigned_bytes) fail("is not an IDX file of bytes");
  braze::Shape shape;
  for (int remaining = word[3]; remaining > 0; --remaining) {
    read(word.data(), word.size());
    shape.push_back(int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3]);
  }
  braze::Tensor elements = braze::empty(shape, {.dtype = braze::u8});
  read(elements.data_ptr(), static_cast<size_t>(elements.numel()));
  return elements;
}
