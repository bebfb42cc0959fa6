// Files that Python writes and reads are in tests/python/test_from_cpp.py.
#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>

#include "frontend/files/bytes.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
using test::make;
using test::npy;
using test::safetensors;

namespace {

struct Network {
  Tensor first = make({1, 2}), second = make({3}, bz::i64);
  BRAZE_FIELDS(first, second)
};

struct Everything {
  std::vector<Tensor> tensors;
  std::map<std::string, Tensor> named;
  bz::Generator random;
  int64_t epoch = 0;
  double best = 0;
  std::string note;
  BRAZE_FIELDS(tensors, named, random, epoch, best, note)
};

}  // namespace

TEST_CASE("any tree comes back from its file", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "all.safetensors";
  Everything saved{{}, {{"a \"b\"\\\n<é>", make({7})}}, bz::Generator(5), -3, 0.1, "\"quoted\"\n"};
  for (const bz::DType dtype : test::all_dtypes)
    saved.tensors.push_back(bz::transpose(test::integers({3, 5}, 0, 1, 0, dtype), 0, 1));
  saved.tensors.insert(saved.tensors.end(),
                       {make({test::nan}, bz::f64, {}), bz::zeros({2, 0}), bz::expand(make({4}), {3})});
  bz::rand({3}, {.generator = saved.random});
  bz::save(path, saved);

  Everything loaded;
  for (const Tensor& each : saved.tensors) loaded.tensors.push_back(bz::ones(each.shape(), {each.dtype()}));
  loaded.named[saved.named.begin()->first] = {};
  const Tensor handle = loaded.tensors[0];
  bz::load(path, loaded);
  for (size_t i = 0; i < saved.tensors.size(); ++i) CHECK_HOLDS(loaded.tensors[i], saved.tensors[i]);
  CHECK_HOLDS(handle, saved.tensors[0]);
  CHECK_HOLDS(loaded.named.begin()->second, {7});
  CHECK(std::tie(loaded.epoch, loaded.best, loaded.note) == std::tie(saved.epoch, saved.best, saved.note));
  CHECK_HOLDS(bz::rand({3}, {.generator = loaded.random}), bz::rand({3}, {.generator = saved.random}));
  CHECK(bz::load(path).contains("named." + saved.named.begin()->first));
}

TEST_CASE("loaded tensors outlive their file, and do not write to it", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "model";
  bz::save(path, Network());
  const Tensor first = bz::load(path).at("first");
  bz::load(path).at("first").zero_();
  CHECK_HOLDS(bz::load(path).at("first"), {1, 2});
  bz::save(path, Network{.first = first * 2});
  CHECK_HOLDS(first, {1, 2});
  CHECK_HOLDS(bz::load(path).at("first"), {2, 4});
}

TEST_CASE("tensors that are not aligned in their file are read right", "[files]") {
  const test::TemporaryFolder folder;
  const Tensor values = test::normal({67}, 0, bz::f64);
  std::string bytes = safetensors(R"({"x":{"dtype":"F64","shape":[67],"data_offsets":[0,536]}})", 0);
  REQUIRE(bytes.size() % sizeof(double) != 0);
  test::write_file(folder.path() / "odd", bytes.append(static_cast<const char*>(values.data_ptr()), 536));
  const Tensor x = bz::load(folder.path() / "odd").at("x");
  CHECK_HOLDS(x + x, values * 2);
}

TEST_CASE("a file that does not fit names the cause, and leaves the model alone", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "model";
  Network model;
  auto refuses = [&](std::string_view cause) {
    CHECK_ERROR(bz::load(path, model), "load", path.string(), cause);
    CHECK_HOLDS(model.first, {1, 2});
  };
  refuses("No such file");
  using ByName = std::map<std::string, Tensor>;
  const Tensor nines = make({9, 9});
  for (const auto& [tensors, cause] : std::vector<std::pair<ByName, std::string>>{
           {{{"first", nines}}, "no tensor called second"},
           {{{"first", nines}, {"second", make({1})}}, "second is f32[1], and the tree has i64[1]"},
           {{{"first", nines}, {"second", make({1, 1}, bz::i64)}}, "second is i64[2], and the tree has i64[1]"},
           {{{"first", nines}, {"second", model.second}, {"third", nines}}, "no place for third"}}) {
    bz::save(path, tensors);
    refuses(cause);
  }

  bz::save(path, Network{.first = nines});
  const std::string whole = test::read_file(path);
  for (size_t length = 1; length < whole.size(); ++length) {
    test::write_file(path, whole.substr(0, length));
    refuses("truncated");
  }
  const std::string empty = R"("U8","shape":[0],"data_offsets":[0,0])";
  auto of_x = [](const std::string& rest, size_t bytes) {
    return safetensors(R"({"x":{"dtype":)" + rest + "}}", bytes);
  };
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "empty"},
           {whole + "more", "4 bytes follow"},
           {std::string(8, '\x7f') + "{}", "header is too large"},
           {"PK\x03\x04 and so on", "torch.save"},
           {"version https://git-lfs", "Git LFS"},
           {safetensors("{\"x\":", 0), "not valid JSON"},
           {of_x(fmt::format(R"({0}}},"x":{{"dtype":{0})", empty), 0), "x is there twice"},
           {safetensors(R"({"x":1})", 0), "x lacks a valid"},
           {safetensors("{\"x\":" + std::string(100'000, '['), 0), "nested"},
           {safetensors(R"({"__metadata__":{"braze_version":"2"}})", 0), "version"},
           {safetensors(R"({"first":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}})", 2), "F8_E4M3"},
           {of_x(R"("F32","shape":[2],"data_offsets":[0,4])", 4), "x is f32[2]"},
           {of_x(R"("F32","shape":[-1],"data_offsets":[0,4])", 4), "x lacks a valid"},
           {of_x(R"("F32","shape":[4294967296,4294967296],"data_offsets":[0,0])", 0), "does not fit"},
           {of_x(R"("F32","shape":[1],"data_offsets":[4,8])", 8), "gap"}}) {
    test::write_file(path, bytes);
    refuses(cause);
  }

  bz::save(path, std::vector{0.5});
  CHECK_ERROR(bz::load(path, std::vector<double>()), "no place for", "containers");

  bz::save(path, ByName{{"first", nines}, {"third", nines}});
  bz::load(path, model, {.strict = false});
  CHECK_HOLDS(model.first, nines);
  CHECK_HOLDS(model.second, {3});
}

TEST_CASE("a save that fails leaves the older file, and nothing beside it", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / GENERATE("model", "model.npz");
  bz::save(path, Network());
  const std::string before = test::read_file(path);
  const Network large{.first = test::normal({100'000})};

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{100'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string unlike = test::unlike_error([&] { bz::save(path, large); }, {"save", path.string(), "too large"});
  setrlimit(RLIMIT_FSIZE, &usual);
  (void)std::signal(SIGXFSZ, handler);
  CHECK(unlike == "");

  CHECK_ERROR(bz::save(path, std::map<std::string, Tensor>{{"\xff", large.second}}), "UTF-8");
  CHECK_ERROR(bz::save(folder.path(), large), "regular file");
  CHECK_ERROR(bz::save(folder.path() / "absent" / "model", large), "No such file");
  CHECK_ERROR(bz::jit([&](const Tensor& x) { bz::save(path, x); })(large.second), "save", "tracing");
  CHECK(test::read_file(path) == before);
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a save goes through a link, and keeps the file's permissions", "[files]") {
  const test::TemporaryFolder folder;
  fs::create_symlink("model", folder.path() / "latest");
  bz::save(folder.path() / "latest", Network());
  fs::permissions(folder.path() / "model", fs::perms::owner_read | fs::perms::owner_write);
  bz::save(folder.path() / "latest", Network{.first = make({5, 6})});
  CHECK_HOLDS(bz::load(folder.path() / "model").at("first"), {5, 6});
  CHECK(fs::status(folder.path() / "model").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("a damaged .npy file names the cause", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "x.npy";
  const Tensor x = bz::transpose(test::normal({2, 3}), 0, 1);
  bz::save_npy(path, x);
  CHECK_HOLDS(bz::load_npy(path), x);
  CHECK_ERROR(bz::load(path), "load_npy");
  CHECK_ERROR(bz::save_npy(path, x.to(bz::bf16)), "bf16");
  const std::string whole = test::read_file(path);
  for (size_t length = 6; length < whole.size(); ++length) {
    test::write_file(path, whole.substr(0, length));
    CHECK_ERROR(bz::load_npy(path), "truncated");
  }
  auto with = [](const std::string& descr, const std::string& shape) {
    return npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", 8);
  };
  for (const auto& [bytes, cause] :
       std::vector<std::pair<std::string, std::string>>{{whole + "x", "too long"},
                                                        {"1,2,3\n", "not a .npy file"},
                                                        {npy("{}", 0), "descr"},
                                                        {with("'<M8'", "(1,)"), "<M8"},
                                                        {with("'|O'", "(1,)"), "|O"},
                                                        {with("[('a', '<f8')]", "(1,)"), "records"},
                                                        {with("'<f8'", "(-1,)"), "not valid"},
                                                        {with("'<f8'", "(1"), "no valid shape"}}) {
    test::write_file(path, bytes);
    CHECK_ERROR(bz::load_npy(path), path.string(), cause);
  }
}
