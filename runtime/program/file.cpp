#include "runtime/program/file.hpp"

#include "runtime/host/memory_pool.hpp"
#include "support/descriptor.hpp"
#include "support/diagnostics.hpp"
#include "support/hash.hpp"

namespace braze::runtime {
namespace {

struct Header {
  std::array<char, program_magic.size()> magic;
  uint64_t version, manifest_bytes;
  std::array<char, support::digest_length> digest;  // of the manifest
};

constexpr const char* truncated = "the file is truncated";

void require_digest(std::string_view bytes, std::string_view digest) {
  support::require(support::digest(bytes) == digest, "the file is damaged: a checksum does not match");
}

}  // namespace

std::string program_head(const ir::Manifest& manifest) {
  const std::string text = print(manifest);
  Header header{{}, program_format_version, text.size(), {}};
  std::ranges::copy(program_magic, header.magic.begin());
  std::ranges::copy(support::digest(text), header.digest.begin());
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + text;
}

ProgramFile::ProgramFile(const std::filesystem::path& path) {
  std::error_code error;
  uint64_t rest = std::filesystem::file_size(path, error);  // which refuses a folder or a pipe too
  if (error) throw Error(error.message());
  stream_.open(path, std::ios::binary);
  support::require_success(stream_.is_open());
  auto claim = [&](uint64_t bytes) {
    support::require(bytes <= rest, truncated);
    rest -= bytes;
    return bytes;
  };

  Header header{};
  read(&header, std::min(rest, sizeof header));
  support::require(std::ranges::equal(header.magic, program_magic),
                   "it is not a program. `export_program` and `braze compile -o` write those.");
  claim(sizeof header);
  if (header.version != program_format_version)
    support::fail("its format has version {}, and this Braze reads version {}", header.version, program_format_version);
  std::string text(claim(header.manifest_bytes), 0);
  read(text.data(), text.size());
  require_digest(text, {header.digest.data(), header.digest.size()});
  manifest = ir::parse_manifest(text);
  for (const ir::Manifest::Section& section : manifest.sections) claim(section.bytes);
  support::require(rest == 0, "the file is damaged: it goes on after its end");
}

void ProgramFile::read(void* into, uint64_t bytes) {
  support::require(stream_.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes)).good(), truncated);
}

std::vector<std::shared_ptr<std::byte>> ProgramFile::read_sections(const std::vector<bool>& is_wanted) {
  std::vector<size_t> sizes;
  sizes.reserve(manifest.sections.size());
  for (const ir::Manifest::Section& section : manifest.sections) sizes.push_back(std::max<int64_t>(section.bytes, 1));
  std::vector<std::shared_ptr<std::byte>> sections = allocate_together(sizes);
  for (size_t i = 0; i < sections.size(); ++i) {
    const auto& [bytes, digest] = manifest.sections[i];
    read(sections[i].get(), bytes);
    require_digest({reinterpret_cast<const char*>(sections[i].get()), static_cast<size_t>(bytes)}, digest);
    if (!is_wanted[i]) sections[i] = nullptr;
  }
  return sections;
}

}  // namespace braze::runtime
