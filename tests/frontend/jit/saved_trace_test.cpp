#include "harness/random_program.hpp"
#include "harness/system.hpp"

namespace fs = std::filesystem;
using test::make;
using Tensors = std::vector<Tensor>;

TEST_CASE("a saved trace loads as a function, which can be traced and differentiated in turn", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "scale.trace";
  const auto scale = bz::jit([](const Tensor& x, const Tensor& by, int offset) { return bz::sum(x * by, -1) + offset; },
                             {.name = "scale \"rows\"\n"});
  scale.save_trace(path, bz::dynamic(test::normal({5, 2}), 0), 0.5, 100);
  CHECK(scale.stats().kernels_compiled == 0);
  CHECK(folder.files(".safetensors").empty());

  const auto loaded = bz::load_trace<Tensor(Tensor, Tensor)>(path);
  const test::Mode mode = EACH_MODE;
  const Tensor x = make({1, 2, 3, 4, 5, 6}, bz::f32, {3, 2});
  CHECK_HOLDS(test::run(mode, loaded, x, Tensor(2.0)), {106, 114, 122});
  CHECK_HOLDS(test::run(mode, loaded, bz::transpose(bz::reshape(x, {2, 3}), 0, 1), Tensor(1.0)), {105, 107, 109});
  CHECK(test::run(mode, loaded, test::normal({0, 2}), Tensor(1.0)).shape() == bz::Shape{0});
  CHECK_HOLDS(bz::grad([&](const Tensor& t) { return bz::sum(loaded(t, 3.0)); })(x), std::vector(6, 3.0));
  CHECK_ERROR(loaded(test::normal({3, 3}), 2.0), "arg0 must be f32[s0, 2]", "[3, 3]");
  CHECK_ERROR(loaded(x.to(bz::f64), 2.0), "arg0 must be f32[s0, 2], and is f64[3, 2]");
  CHECK_ERROR(bz::load_trace(path)({x}), "takes 2 tensors (arg0, arg1), and is given 1");
  using TwoResults = std::pair<Tensor, Tensor>(Tensor, Tensor);
  CHECK_ERROR(bz::load_trace<TwoResults>(path)(x, 2.0), "returns 1 tensors");
}

TEST_CASE("a saved trace keeps what it captured, and goes on with its writes and its draws", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "step.trace";
  Tensor total = make({10, 20});
  const auto step = bz::jit([&](const Tensor& x) {
    total += x;
    bz::slice(x, 0, 1).mul_(2);
    return Tensors{total + 0, bz::rand({2}, {.device = test::device()})};
  });
  step(make({1, 1}));
  step.save_trace(path, make({1, 1}));
  const auto loaded = bz::load_trace<Tensors(Tensor)>(path);
  const Tensor ours = make({1, 2});
  const Tensor theirs = make({1, 2});
  for (int call = 0; call < 3; ++call) {
    const Tensors got = loaded(ours);
    const Tensors want = step(theirs);
    CHECK_HOLDS(got[0], want[0]);
    CHECK_HOLDS(got[1], want[1]);
  }
  CHECK_HOLDS(ours, {1, 16});
  CHECK_HOLDS(total, {14, 35});

  fs::remove(folder.path() / "step.trace.safetensors");
  CHECK_ERROR(bz::load_trace<Tensors(Tensor)>(path)(ours), "step.trace.safetensors");
}

TEST_CASE("a saved trace keeps its guards, its Dim arguments and its checks", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "pick.trace";
  const auto pick = bz::jit(
      [](const Tensor& x, const Tensor& i, const bz::Dim& k) { return bz::gather(x, 0, i) + bz::select(x, 0, 2) * k; },
      {.dynamic = true});
  pick.save_trace(path, make({1, 2, 3, 4}), make({0, 1}, bz::i64), 5);
  const auto loaded = bz::load_trace<Tensor(Tensor, Tensor, bz::Dim)>(path);
  CHECK_HOLDS(loaded(make({1, 2, 3}), make({1}, bz::i64), 10), {32});
  CHECK_ERROR(loaded(make({1, 2}), make({1}, bz::i64), 10), "s0 = 2", "guard s0 >= 3");
  CHECK_ERROR(loaded(make({1, 2, 3}), make({3}, bz::i64), 10), "index 3 is out of bounds");
}

TEST_CASE("a loaded trace refuses arguments that overlap where it writes", "[files]") {
  const test::TemporaryFolder folder;
  const auto bump = bz::jit([](Tensor x, const Tensor& y) { return x.add_(1) + y; });
  const Tensor x = make({1, 2});
  CHECK_ERROR(bump.save_trace(folder.path() / "bump", x, x), "save_trace: ", "overlaps");
  bump.save_trace(folder.path() / "bump", x, make({1, 2}));
  CHECK_ERROR(bz::load_trace(folder.path() / "bump")({x, x}), "writes to arg0, which overlaps arg1");
  CHECK_HOLDS(x, {1, 2});
}

TEST_CASE("a loaded trace assigns to its reference parameters", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "f.trace";
  Tensor x = make({1, 2}), y = make({10, 20});
  const Tensor handle = x;
  bz::jit([](Tensor& a) { a = a + 1; }).save_trace(path, x);
  const auto increment = bz::load_trace<void(Tensor&)>(path);
  increment(x);
  bz::jit([&](Tensor& a) { increment(a); })(x);
  CHECK_HOLDS(x, {3, 4});
  CHECK_HOLDS(handle, {1, 2});
  CHECK_HOLDS(bz::load_trace<Tensor(Tensor)>(path)(x), {4, 5});
  CHECK_HOLDS(bz::load_trace(path)({x}).at(0), {4, 5});
  CHECK_ERROR(bz::load_trace<void(Tensor)>(path)(x), "assigns to a reference parameter");

  bz::jit([](Tensor& a, Tensor& b) { std::swap(a, b); }).save_trace(path, x, y);
  bz::load_trace<void(Tensor&, Tensor&)>(path)(x, y);
  CHECK_HOLDS(bz::cat({x, y}), {10, 20, 3, 4});

  // Only the second of a tree, beside a result, a constant, and a variable that had no tensor.
  Tensors both{x, y};
  Tensor out;
  const auto mixed = bz::jit([](int by, Tensors& state, const Tensor& a, Tensor& total) {
    state[1] = state[0] * by;
    total = bz::sum(a);
    return -a;
  });
  mixed.save_trace(path, 2, both, handle, out);
  CHECK_HOLDS(bz::load_trace<Tensor(Tensors&, Tensor, Tensor&)>(path)(both, handle, out), {-1, -2});
  CHECK_HOLDS(bz::cat(both), {10, 20, 20, 40});
  CHECK_HOLDS(out, {3});

  bz::jit([](Tensor& a) { return a * 2; }).save_trace(path, x);
  bz::load_trace<void(Tensor&)>(path)(x);
  CHECK_HOLDS(x, {10, 20});
}

TEST_CASE("a loaded trace refuses a reference parameter that it could only change in part", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "f.trace";
  Tensors cache{make({1})};
  bz::jit([](Tensors& all) { all.push_back(all[0] + 1); }).save_trace(path, cache);
  CHECK_ERROR(bz::load_trace<void(Tensors&)>(path)(cache), "changes more of a reference parameter");
  CHECK_HOLDS(bz::load_trace(path)(cache).at(0), {2});

  bz::Dim position = 3;
  bz::jit([](bz::Dim& at) { at = at + 1; }).save_trace(path, position);
  CHECK_ERROR(bz::load_trace<void(bz::Dim&)>(path)(position), "changes more of a reference parameter");
  bz::jit([](Tensor& x) { x = Tensor(); }).save_trace(path, cache[0]);
  CHECK_ERROR(bz::load_trace<void(Tensor&)>(path)(cache[0]), "changes more of a reference parameter");
}

TEST_CASE("what is not a trace is named", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  CHECK_ERROR(bz::load_trace(path), "load_trace: ", "No such file");
  bz::save_npy(path, bz::ones({2}));
  CHECK_ERROR(bz::load_trace(path), "a .npy file");
  test::write_file(path, "version 2\ngraph g() {\nreturn\n}");
  CHECK_ERROR(bz::load_trace(path), "version 2");
  test::write_file(path, "graph g(x: f32[2]) -> f32[2] {\n  y = neg z : f32[2]\n}");
  CHECK_ERROR(bz::load_trace(path), "file: line 2, column 11");
}

TEST_CASE("random programs give the same once they are saved and loaded", "[files]") {
  const test::TemporaryFolder folder;
  const test::Interpreting quickly;
  int saved = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    const test::Flow flow = seed % 3 == 0 ? test::Flow::traced : test::Flow::none;
    const auto function = bz::jit([&](const Tensors& xs) { return test::random_program(seed, xs, nullptr, flow); },
                                  {.dynamic = seed % 2 == 0});
    const Tensors ours = test::random_arguments(seed);
    const Tensors theirs = test::random_arguments(seed);
    if (test::unlike_error([&] { function.save_trace(folder.path() / "trace", ours); }, {"overlaps another"}).empty())
      continue;
    ++saved;
    const Tensors got = bz::load_trace(folder.path() / "trace")(ours);
    const Tensors want = function(theirs);
    REQUIRE(got.size() == want.size());
    for (size_t i = 0; i < got.size(); ++i) CHECK_HOLDS(got[i], want[i]);
    for (size_t i = 0; i < ours.size(); ++i) CHECK_HOLDS(ours[i], theirs[i]);
  }
  CHECK(saved > 100);
}
