// Folders, shards, .npz, and the names of files. Those that Python writes are in tests/python/test_from_cpp.py.
#include <fmt/format.h>

#include <fstream>
#include <random>

#include "frontend/files/archive.hpp"
#include "frontend/files/bytes.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
using test::bytes_of;
using test::make;
using Map = std::map<std::string, Tensor>;

namespace {

std::string repeat(std::string_view part, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += part;
  return text;
}

/// `pattern` with 0, 1, 2, ... in it.
std::string numbered(std::string_view pattern, size_t bytes) {
  std::string text;
  for (int i = 0; text.size() < bytes; ++i) text += fmt::format(fmt::runtime(pattern), i);
  return text;
}

size_t bytes_in_status(std::string_view key) {
  const std::string status = test::read_file("/proc/self/status");
  return std::stoul(status.substr(status.find(key) + key.size())) << 10U;
}

size_t peak_growth_in(const std::function<void()>& action) {
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const size_t before = bytes_in_status("VmRSS:");
  action();
  return std::max(bytes_in_status("VmHWM:"), before) - before;
}

/// Where a field of the first member lies in a zip archive's directory.
size_t in_directory(const std::string& zip, size_t offset) { return zip.find("PK\x01\x02") + offset; }
constexpr size_t compressed_size_at = 20, size_at = 24;

}  // namespace

TEST_CASE("loaded tensors stay as they are when their file is overwritten or cut", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / GENERATE("file.safetensors", "file.npz");
  const fs::path other = folder.path() / "other" += path.extension();
  const Tensor values = test::normal({10'000});
  bz::save(path, values);
  bz::save(other, values * 2);
  const Tensor loaded = bz::load(path).at("tensor");
  const bz::frontend::Archive being_read = bz::frontend::open_archive(path);
  test::write_file(path, test::read_file(other));
  CHECK_HOLDS(loaded, values);
  fs::resize_file(path, 100);
  CHECK_HOLDS(loaded, values);
  CHECK_ERROR(being_read.tensors.at("tensor").read("tensor"), "changed while it was being read");
}

TEST_CASE("a folder opens by its usual file, its only file, or its index", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path& path = folder.path();
  CHECK_ERROR(bz::load(path), "no model.safetensors");
  test::write_file(path / "pytorch_model.bin", "PK\x03\x04 and so on");
  CHECK_ERROR(bz::load(path), "torch.save", "safetensors.torch.save_file");
  bz::save(path / "a.safetensors", make({1}));
  CHECK_HOLDS(bz::load(path).at("tensor"), {1});
  bz::save(path / "b.safetensors", make({2}));
  CHECK_ERROR(bz::load(path), "a.safetensors, b.safetensors. Name one");
  bz::save(path / "model.safetensors", make({3}));
  CHECK_HOLDS(bz::load(path).at("tensor"), {3});

  fs::create_directory(path / "part");
  bz::save(path / "part" / "model-00001-of-00002.safetensors", make({1}));
  CHECK_ERROR(bz::load(path / "part"), "no index");
}

TEST_CASE("shards are found through the hub's links, and never outside their folder", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path blobs = folder.path() / "blobs", snapshot = folder.path() / "snapshot";
  for (const fs::path& each : {blobs, snapshot}) fs::create_directory(each);
  for (const auto& [name, blob] : {std::pair("one", "1"), {"two", "2"}, {"model.safetensors.index.json", "3"}})
    fs::create_symlink(fs::path("..") / "blobs" / blob, snapshot / name);
  bz::save(blobs / "1", Map{{"weight", make({1, 2}, bz::bf16, {1, 2})}});
  bz::save(blobs / "2", Map{{"bias", make({3}, bz::bf16)}});
  auto write_index = [&](std::string_view map) {
    test::write_file(blobs / "3", fmt::format(R"({{"metadata": {{"total_size": 6}}, "weight_map": {}}})", map));
  };
  write_index(R"({"bias": "two", "weight": "./one"})");
  bz::nn::Linear layer(2, 1, {.device = test::device()});
  bz::load(snapshot, layer);
  CHECK_HOLDS(layer(make({10, 100})), make({213}));
  CHECK(bz::load(snapshot / "model.safetensors.index.json").size() == 2);

  for (const std::string& outside : {std::string("../blobs/1"), std::string("a/../../blobs/1"), (blobs / "1").string(),
                                     std::string(), std::string("one\\u0000")}) {
    write_index(fmt::format(R"({{"weight": "{}"}})", outside));
    CHECK_ERROR(bz::load(snapshot), "not within the index's folder");
  }
  for (const auto& [map, cause] : {std::pair(R"({"weight": "three"})", "three: No such file"),
                                   {R"({"weight": "two"})", "puts weight in"},
                                   {R"({"weight": "one", "weight": "one"})", "twice"},
                                   {R"({"weight": "model.safetensors.index.json"})", "not a safetensors file"},
                                   {R"({"weight": 1})", "must map names to files"},
                                   {R"(["one"])", "must map names to files"},
                                   {"null", "no weight_map"},
                                   {"{", "not valid JSON"}}) {
    write_index(map);
    CHECK_ERROR(bz::load(snapshot), cause);
  }
}

TEST_CASE("a tree comes back from an .npz file, compressed or not", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "tree.NPZ";
  const bool compress = GENERATE(false, true);
  const Map tensors{{"a/\xc3\xa9", bz::transpose(test::normal({2, 3}), 0, 1)},
                    {"none", bz::zeros({0, 2}, {bz::i16})},
                    {"zeros", bz::zeros({100'000})}};
  bz::save(path, std::tuple(tensors, 5, std::string("PK\x05\x06\xc3\xa9")), {compress});
  CHECK(test::read_file(path).starts_with("PK"));
  CHECK((fs::file_size(path) < 10'000) == compress);
  std::tuple<Map, int, std::string> loaded;
  for (const auto& [name, tensor] : tensors) std::get<Map>(loaded)[name];
  bz::load(path, loaded);
  for (const auto& [name, tensor] : tensors) CHECK_HOLDS(std::get<Map>(loaded).at(name), tensor);
  CHECK((std::get<int>(loaded) == 5 && std::get<std::string>(loaded) == "PK\x05\x06\xc3\xa9"));

  bz::save(path, 6, {compress});
  bz::load(path, std::get<int>(loaded));
  CHECK(std::get<int>(loaded) == 6);
  CHECK_ERROR(bz::save(path, Map{{"half", make({1}, bz::bf16)}}), "half is bf16");
  CHECK_ERROR(bz::save(path, Map{{std::string("a\0b", 3), make({1})}}), "cannot be a name");
  CHECK_ERROR(bz::save(path, std::string(70'000, 'a')), "has room for 65535");
  CHECK_ERROR(bz::save(folder.path() / "tree", 6, {.compress = true}), "only an .npz file");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a damaged .npz file is refused, and never read wrong", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "x.npz";
  const Tensor values = test::integers({40}, 0, 9);
  bz::save(path, values, {GENERATE(false, true)});
  const std::string whole = test::read_file(path);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    test::write_file(path, changed);
    Tensor loaded;
    if (!test::unlike_error([&] { bz::load(path, loaded); }, {"x.npz"}).empty()) CHECK_HOLDS(loaded, values);
  }
  test::write_file(path, whole.substr(0, whole.size() / 2));
  CHECK_ERROR(bz::load(path), "truncated");
  test::write_file(path, std::string(whole).replace(in_directory(whole, size_at), 4, bytes_of(4'000'000'000U)));
  CHECK_ERROR(bz::load(path), "claims 4000000000 bytes");
  test::write_file(path, std::string(whole).replace(in_directory(whole, compressed_size_at), 4, bytes_of(9000U)));
  CHECK_ERROR(bz::load(path), "members overlap");
}

TEST_CASE("tensors that exceed the machine's memory are refused before any is read", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "large";
  const uint64_t bytes = uint64_t{8} << 40U;
  test::write_file(
      path, test::safetensors(fmt::format(R"({{"x":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})", bytes)));
  fs::resize_file(path, fs::file_size(path) + bytes);  // with a hole, which takes no room
  CHECK_ERROR(bz::load(path), "out of memory", "8796.1 GB");
}

TEST_CASE("no file gets a name that promises another format", "[files]") {
  const test::TemporaryFolder folder;
  const Tensor x = make({1});
  const auto function = bz::jit([](const Tensor& each) { return -each; });
  for (const char* name : {"x.npy", "x.pt", "x.PTH", "pytorch_model.bin", "x.onnx", "x.safetensors.gz", "x.json"})
    CHECK_ERROR(bz::save(folder.path() / name, x), name, "promises", "End the name in .safetensors or .npz");
  for (const char* name : {"x.npz", "x.safetensors", "x.pt", "x.csv"}) {
    CHECK_ERROR(bz::save_npy(folder.path() / name, x), "promises");
    CHECK_ERROR(function.save_trace(folder.path() / name, x), "promises");
    CHECK_ERROR(bz::Profiler().save_trace(folder.path() / name), "promises");
  }
  CHECK(fs::is_empty(folder.path()));
  for (const char* name : {"model", "model.ckpt", "epoch.12"}) bz::save(folder.path() / name, x);
}

TEST_CASE("a refusal takes only a few times the memory of its file", "[steady]") {
  constexpr size_t size = 12 << 20;
  constexpr size_t few = 6;
  const test::TemporaryFolder folder;
  CHECK_ERROR(bz::load(folder.path() / "missing"), "No such file");  // the first error reads this program's symbols
  auto refuses = [&](const char* name, const std::string& bytes, std::string_view cause) {
    CAPTURE(bytes.substr(0, 50), cause);
    const fs::path path = folder.path() / name;
    test::write_file(path, bytes);
    auto read = [&] {
      if (path.extension() == ".trace") return (void)bz::load_trace(path);
      path.extension() == ".npy" ? (void)bz::load_npy(path) : bz::load(path, make({1}));
    };
    CHECK(peak_growth_in([&] { CHECK_ERROR(read(), cause); }) < few * bytes.size());
  };
  using test::safetensors;
  refuses("file", safetensors(R"({"x":{"shape":[)" + repeat("0,", size)), "between two strings");
  refuses("file", safetensors("{" + repeat("\n", size) + "?"), "between two strings");
  refuses("file", safetensors("{\"" + repeat("a", size)), "not closed");
  refuses("file", safetensors("{" + numbered(R"("{}":0,)", size)), "lacks a valid");
  refuses("file", safetensors(R"({"__metadata__":{)" + numbered(R"("{}":"",)", size) + R"("":""}})"), "no tensor");
  refuses("file", safetensors("{" + numbered(R"("{}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}},)", size)),
          "not valid JSON");
  refuses("index.json", R"({"metadata":[)" + repeat(R"({"":0},)", size) + "0]}", "no weight_map");
  refuses("index.json", R"({"weight_map":{)" + numbered(R"("{0}":"{0}",)", size), "No such file");
  refuses("x.npy", "\x93NUMPY\x02" + bytes_of('\0', uint32_t{size}) + repeat(" ", size), "header is too large");
  refuses("x.trace", repeat(",", size), "expected `graph`");
  refuses("x.trace", repeat("a", size), "expected `graph`");
  refuses("x.trace", numbered("size s{}\n", size), "does not end with");
  refuses("x.trace", "graph g(x: f32[]) {\n" + numbered("v{} = neg x : f32[]\n", size), "does not end with");
  refuses("x.trace", "graph g() {\n" + repeat("fence\n", size) + "return\n}", "at most 2000000 nodes");
}
