#include "frontend/files/formats.hpp"
#include "runtime/program/file.hpp"

#include <algorithm>

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;
using Pair = std::pair<std::string_view, std::string_view>;

constexpr std::string_view pytorch = "a file of PyTorch";

constexpr auto formats_by_extension = std::to_array<Pair>({
    {".safetensors", "a safetensors file, which `save` writes"},
    {".npz", "an .npz file, which `save` writes"},
    {".npy", "an .npy file, which `save_npy` writes"},
    {".onnx", "an ONNX model, which `export_onnx` writes"},
    {".trace", "a trace, which `save_trace` writes"},
    {".braze", "a program, which `export_program` writes"},
    {".pt", pytorch},
    {".pth", pytorch},
    {".bin", pytorch},
    {".pkl", "a pickle"},
    {".pickle", "a pickle"},
    {".gguf", "a GGUF file"},
    {".h5", "an HDF5 file"},
    {".hdf5", "an HDF5 file"},
    {".mat", "a file of MATLAB"},
    {".json", "JSON"},
    {".csv", "CSV"},
    {".html", "a web page"},
    {".zip", "a zip archive"},
    {".gz", "gzip's compression"},
    {".xz", "xz's compression"},
    {".zst", "Zstandard's compression"},
});

constexpr auto formats_by_start = std::to_array<Pair>({
    {npy_magic, "a .npy file, which `load_npy` reads"},
    {"\x1f\x8b\x08", "compressed with gzip"},
    {runtime::program_magic, "a program, which `load_program` reads"},
    {"GGUF", "a GGUF file"},
    {"\x89HDF", "an HDF5 file"},
    {"version https://git-lfs", "a pointer of Git LFS, whose content has not been fetched"},
    {"<!", "a web page"},
});

/// As `torch.save` wrote before it turned to zip archives.
constexpr std::string_view pickle_start = "\x80\x02\x8a";

bool starts_with(const InputFile& file, std::string_view start) { return file.text(0, start.size()) == start; }

std::string_view promised_by(const fs::path& path) {
  const auto* found = std::ranges::find(formats_by_extension, extension_of(path), &Pair::first);
  return found == formats_by_extension.end() ? "" : found->second;
}

/// An expression for the path, in printable ASCII whatever bytes it has.
std::string to_python(const fs::path& path) {
  std::string text;
  bool is_ascii = true;
  for (const char c : path.native()) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = byte >= ' ' && byte <= '~' && c != '"' && c != '\'' && c != '\\';
    text += is_plain ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
    is_ascii &= byte < 0x80;
  }
  return is_ascii ? '"' + text + '"' : "os.fsdecode(b\"" + text + "\")";
}

}  // namespace

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return extension;
}

void require_fitting_name(const fs::path& path, std::string_view writes, std::initializer_list<std::string_view> own) {
  if (promised_by(path).empty() || std::ranges::count(own, extension_of(path)) > 0) return;
  reject("it writes {}, and the name {} promises {}. End the name in {}.", writes, path.string(), promised_by(path),
         support::join(own, std::identity(), " or "));
}

// An archive with no members is only its closing record.
bool is_zip(const InputFile& file) { return starts_with(file, "PK\x03\x04") || starts_with(file, "PK\x05\x06"); }

void refuse_known_formats(const InputFile& file) {
  for (const auto& [start, format] : formats_by_start) {
    if (starts_with(file, start)) file.refuse("it is {}", format);
  }
  if (starts_with(file, pickle_start)) refuse_pytorch(file);
  if (!is_zip(file)) return;
  refuse_pytorch_name(file);
  file.refuse("it is a zip archive, such as an .npz file, which `load` reads");
}

void refuse_pytorch_name(const InputFile& file) {
  if (promised_by(file.path()) == pytorch) refuse_pytorch(file);
}

// The line names nested tensors by their paths, as a tree does. It clones, as safetensors refuses tied weights.
void refuse_pytorch(const fs::path& given, std::span<const fs::path> sources, fs::path converted) {
  while (is_there(converted)) converted += ".safetensors";
  reject(
      "{}: it is a pickle from `torch.save`, which only Python can read. This line of Python converts its tensors:\n"
      "import os, torch, safetensors.torch; "
      R"(flat = lambda at, x: [(at[1:] or "tensor", x.contiguous().clone())] if torch.is_tensor(x) else )"
      "[each for key, part in (x.items() if isinstance(x, dict) else enumerate(x) if isinstance(x, (list, tuple)) "
      R"(else ()) for each in flat(at + "." + str(key), part)]; )"
      R"(safetensors.torch.save_file(dict(each for path in [{}] for each in flat("", torch.load(path, "cpu", )"
      "weights_only=True))), {})",
      given.string(), support::join(sources, to_python), to_python(converted));
}

void refuse_pytorch(const InputFile& file) {
  refuse_pytorch(file.path(), {&file.path(), 1}, fs::path(file.path()).replace_extension(".safetensors"));
}

}  // namespace braze::frontend
