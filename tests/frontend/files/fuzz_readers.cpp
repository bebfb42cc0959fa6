// libFuzzer's targets, which `scripts/fuzz-readers` runs: fuzz_readers --reader=NAME CORPUS [OPTION ...]
//
// A reader may throw an Error. Anything else is a fault, and so is a result that does not write and read back.
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <braze/braze.hpp>
#include <braze/export.hpp>
#include <braze/onnx.hpp>
#include <cstdlib>
#include <fstream>
#include <span>

#include "driver/cache/records.hpp"
#include "ir/text/text.hpp"
#include "runtime/program/file.hpp"

namespace {

namespace bz = braze;
namespace fs = std::filesystem;
using bz::Tensor;

void require(bool holds) {
  if (!holds) std::abort();
}

void write_file(const fs::path& path, std::string_view bytes) { std::ofstream(path, std::ios::binary) << bytes; }

fs::path as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return fmt::format("/proc/self/fd/{}", file);
}

/// So that ASan sees an element that lies outside its memory.
void touch(const Tensor& x) {
  const auto* data = static_cast<const char*>(x.data_ptr());
  (void)bz::support::digest(std::string(data, data + static_cast<int64_t>(x.numel()) * itemsize(x.dtype())));
}

void read_trace(std::string_view bytes) {
  const std::string text = print(bz::ir::parse(bytes));
  try {
    require(print(bz::ir::parse(text)) == text);
  } catch (const bz::Error& error) {
    throw std::logic_error(error.what());
  }
}

void seed_traces(const fs::path& corpus) {
  fs::copy(BRAZE_TRACES_DIR, corpus, fs::copy_options::skip_existing);
  auto save = [&](const char* name, Tensor (*body)(const Tensor&)) {
    bz::jit(body, {.dynamic = true}).save_trace(corpus / name, bz::empty({4, 6}));
  };
  save("views", [](const Tensor& x) { return bz::slice(x, 1, 1).add_(1) + bz::flip(bz::slice(x, 1, 0, -1), {0}); });
  save("indices", [](const Tensor& x) { return bz::cumsum(bz::gather(x, 1, bz::argsort(x, 1)), 0); });
  save("windows", [](const Tensor& x) { return bz::sum(bz::unfold(x, 1, 3, 2)) + bz::diagonal(x); });
  save("branches", [](const Tensor& x) { return bz::cond(bz::sum(x) > 0, [&] { return -x; }, [&] { return x * 2; }); });
  save("attention", [](const Tensor& x) { return bz::scaled_dot_product_attention(x, x, x); });
  save("loops", [](const Tensor& x) {
    auto step = [](const Tensor& total, const Tensor& row) { return std::pair(total + row, row); };
    const Tensor start = std::get<0>(bz::scan(step, bz::sum(x, 0), x));
    return bz::while_loop([](const Tensor& t) { return bz::sum(t) < 9; }, [](const Tensor& t) { return t + 1; }, start);
  });
}

constexpr std::string_view entry_name = "name.kernel";

void read_entry_as_it_is(std::string_view bytes) {
  using namespace bz::driver;
  const std::string summary = decode_summary(entry_name, bytes, bytes.size());
  require(length_to_summary(entry_name, bytes, bytes.size()) <= bytes.size());
  const Entry entry = decode_entry(entry_name, bytes);
  require(entry.summary == summary);
  require(decode_entry(entry_name, encode_entry(entry_name, entry)).parts == entry.parts);
  try {
    (void)to_entry(to_kernel_record(entry));
  } catch (const bz::Error&) {
    (void)to_function_record(entry).id();
  }
}

/// No mutation gets past a checksum. So an input without a header is a summary's line and a body, and is given one.
void read_entry(std::string_view bytes) {
  if (bytes.starts_with("braze")) return read_entry_as_it_is(bytes);
  const std::string_view summary = bytes.substr(0, bytes.find('\n') + 1);
  const std::string_view body = bytes.substr(summary.size());
  read_entry_as_it_is(fmt::format("braze cache {} {} {} {} {} {}\n{}", bz::driver::cache_format_version, entry_name,
                                  summary.size(), bz::support::digest(summary), body.size(), bz::support::digest(body),
                                  bytes));
}

void seed_entries(const fs::path& corpus) {
  using namespace bz::driver;
  const KernelRecord kernel{"znver4", 0.25, "text", "object", "bitcode"};
  const FunctionRecord function{"step",           "(arg0: f32[2])", {{"id", {"add"}}},
                                {{"first call"}}, "trace",          {{"arg0", "f32[2]", "f32[s0]", "f32", {2}, 1}}};
  for (const Entry& entry : {to_entry(kernel), to_entry(function)}) {
    const std::string bytes = encode_entry(entry_name, entry);
    write_file(corpus / bz::support::digest(bytes), bytes);
    write_file(corpus / bz::support::digest(entry.summary), bytes.substr(bytes.find('\n') + 1));
  }
}

void read_archive(std::string_view bytes) {
  const fs::path path = as_file(bytes);
  for (const auto& [name, tensor] : bz::load(path)) touch(tensor);
  bz::load(path, std::tuple(bz::ones({2}), 0.5F, std::vector{1U}), {.strict = false});
}

std::vector<Tensor> sample_tensors() {
  return {bz::ones({2, 3}), bz::ones({}, {bz::i64}), bz::ones({0, 2}, {bz::f16}), bz::ones({3}, {bz::boolean})};
}

void seed_safetensors(const fs::path& corpus) {
  bz::save(corpus / "one", std::tuple(bz::ones({2}, {bz::bf16}), 0.5));
  bz::save(corpus / "many", sample_tensors());
}

void seed_npz(const fs::path& corpus) {
  bz::save(corpus / "one.npz", std::tuple(bz::ones({2}, {bz::f16}), 0.5, std::vector{3}));
  bz::save(corpus / "many.npz", sample_tensors(), {.compress = true});
}

void read_npy(std::string_view bytes) { touch(bz::load_npy(as_file(bytes))); }

void seed_npy(const fs::path& corpus) {
  for (const Tensor& each : sample_tensors()) save_npy(corpus / to_string(each.dtype()), each);
}

/// Only a program's manifest is parsed. The rest is under checksums.
void read_manifest(std::string_view bytes) {
  const std::string text = print(bz::ir::parse_manifest(bytes));
  require(print(bz::ir::parse_manifest(text)) == text);
}

void seed_manifests(const fs::path& corpus) {
  write_file(corpus / "mixed", print(bz::runtime::ProgramFile(BRAZE_STORED_PROGRAM).manifest));
}

void read_model(std::string_view bytes) { bz::import_onnx(as_file(bytes), {.trainable = bytes.size() % 2 == 0}); }

void seed_models(const fs::path& corpus) {
  const fs::path traces = corpus.string() + "-traces";
  fs::create_directories(traces);
  seed_traces(traces);
  for (const fs::path& each : fs::directory_iterator(traces))
    bz::export_onnx(corpus / each.stem().concat(".onnx"), each);
}

struct Reader {
  std::string_view option;
  void (*read)(std::string_view bytes);
  void (*seed)(const fs::path& corpus);
};

constexpr std::array readers{Reader{"--reader=trace", read_trace, seed_traces},
                             Reader{"--reader=entry", read_entry, seed_entries},
                             Reader{"--reader=safetensors", read_archive, seed_safetensors},
                             Reader{"--reader=npz", read_archive, seed_npz},
                             Reader{"--reader=npy", read_npy, seed_npy},
                             Reader{"--reader=program", read_manifest, seed_manifests},
                             Reader{"--reader=onnx", read_model, seed_models}};

Reader& chosen() {
  static Reader reader{};
  return reader;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, *-non-const-parameter)
extern "C" {

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::span arguments(*argv, *argc);
  require(arguments.size() > 2);
  const auto* found = std::ranges::find(readers, std::string_view(arguments[1]), &Reader::option);
  require(found != readers.end());
  chosen() = *found;
  bz::set_interpret(true);
  if (fs::is_directory(arguments[2])) found->seed(arguments[2]);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  auto blames_braze = [](std::string_view text) { return text.find("internal error") != std::string_view::npos; };
  try {
    chosen().read(input);
  } catch (const bz::Error& error) {
    require(!blames_braze(error.what()) || blames_braze(input));  // a message may quote the input
  }
  return 0;
}
}
// NOLINTEND(readability-identifier-naming, *-non-const-parameter)
