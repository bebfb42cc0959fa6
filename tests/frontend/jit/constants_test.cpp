#include <unistd.h>

#include <sstream>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace {

Tensor few(const bz::Shape& shape, uint64_t seed = 0) { return test::integers(shape, -3, 3, seed, bz::f32); }
Tensor project(const Tensor& x, const Tensor& weight) { return bz::linear(x, weight); }

/// The kernels that `action` runs for work on constants alone.
int64_t derivations_in(const std::function<void()>& action) {
  const bz::Profiler profiler;
  action();
  int64_t count = 0;
  for (const bz::Profiler::Kernel& kernel : profiler.kernels())
    count += kernel.operators == std::vector<std::string>{"constant"} ? kernel.calls : 0;
  return count;
}

int64_t resident_bytes() {
  std::istringstream pages(test::read_file("/proc/self/statm"));
  int64_t resident = 0;
  pages >> resident >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

struct Stem {
  bz::nn::Conv2d conv{3, 32, 3, {.padding = 1}};
  bz::nn::BatchNorm norm{32};
  BRAZE_FIELDS(conv, norm)

  Tensor operator()(const Tensor& x) const { return bz::relu(norm(conv(x), false)); }
};

}  // namespace

TEST_CASE("a constant is a read-only copy", "[jit]") {
  Stem stem;
  stem.norm.running_var.fill_(3);
  const Stem fixed = bz::constant(stem);
  const Tensor image = test::normal({2, 3, 9, 8});
  const Tensor wanted = stem(image);
  stem.conv.weight.zero_();
  CHECK_HOLDS(test::run(EACH_MODE, [&](const Tensor& x) { return fixed(x); }, image), wanted, 1e-5);
  CHECK_ERROR(Tensor(fixed.conv.weight).zero_(), "read-only");
  CHECK_ERROR(bz::select(fixed.conv.weight, 0, 1).zero_(), "read-only");
  CHECK_ERROR(fixed.conv.weight.data_ptr<float>(), "read-only");
  CHECK_ERROR(bz::jit([&](const Tensor& x) { return fixed.norm(fixed.conv(x), true); })(image), "read-only");
  CHECK_ERROR(bz::jit([](const Tensor& x) { return bz::constant(x); })(image), "constant", "outside");
}

TEST_CASE("constant keeps what a tree is made of", "[jit]") {
  const Tensor tied = few({4, 3});
  const std::vector tree{tied, tied, Tensor(), bz::transpose(tied, 0, 1), few({0, 2}), few({}), Tensor(2.5)};
  const std::vector<Tensor> fixed = bz::constant(tree);
  CHECK(fixed[0].data_ptr<const float>() == fixed[1].data_ptr<const float>());
  CHECK(bz::constant(fixed[0]).data_ptr<const float>() == fixed[0].data_ptr<const float>());
  CHECK(!fixed[2].defined());
  auto use = [](const std::vector<Tensor>& all, const Tensor& x) {
    return bz::matmul(all[0], all[3]) * all[5] * x + bz::sum(bz::exp(all[4])) + all[6] * 2;
  };
  CHECK_HOLDS(test::run(EACH_MODE, use, fixed, few({4})), use(tree, few({4})));
}

TEST_CASE("work on constants is done once, for all the plans and functions that need it", "[jit]") {
  const Tensor weight = bz::constant(few({40, 30}));
  auto body = [&](const Tensor& x) { return bz::linear(x, weight) + bz::sum(weight, 1); };
  const auto first = bz::jit(body);
  const auto second = bz::jit(body, {.pure = true});
  CHECK(derivations_in([&] { first.compile(few({5, 30})); }) == 2);
  CHECK(derivations_in([&] {
          for (const int64_t rows : {5, 1, 9, 20}) CHECK_HOLDS(first(few({rows, 30})), second(few({rows, 30})));
        }) == 0);
  CHECK(first.explain(few({5, 30})).kernels.size() == 1);
}

TEST_CASE("one plan serves other constants, and tensors that are none get their own", "[jit]") {
  const auto function = bz::jit(project, {.pure = GENERATE(false, true)});
  const Tensor x = few({6, 30});
  for (uint64_t seed = 1; seed < 5; ++seed) {
    const Tensor weight = few({40, 30}, seed);
    CHECK_HOLDS(function(x, bz::constant(weight)), project(x, weight));
    CHECK_HOLDS(function(x, weight), project(x, weight));
  }
  CHECK(function.stats().traces == 2);
  const Tensor both = bz::constant(few({2, 40, 30}));
  for (const Tensor& part : bz::unbind(both)) CHECK_HOLDS(function(x, part), project(x, part));
  const Tensor repeated = bz::expand(bz::select(both, 0, 0), {2, 40, 30});
  CHECK_HOLDS(function(x, bz::flatten(repeated, 0, 1)), project(x, bz::flatten(repeated, 0, 1)));
}

TEST_CASE("a constant that has given way to its packed copy comes back whole for any reader", "[jit]") {
  using Read = Tensor (*)(const Tensor&);
  const Read read = GENERATE(values<Read>({
      [](const Tensor& w) { return w; },
      [](const Tensor& w) { return w + 0; },
      [](const Tensor& w) { return bz::cat({bz::slice(w, 0, 0, 100), bz::slice(w, 0, 100)}); },
      [](const Tensor& w) { return bz::from_blob(w.data_ptr<const float>(), w.shape()); },
      [](const Tensor& w) {
        return bz::jit([](const Tensor& v, const Tensor& one) { return v * one; })(w, few({}) * 0 + 1);
      },
      [](const Tensor& w) {
        return bz::jit([](const Tensor& v, const Tensor& e) { return bz::matmul(e, v); })(w, bz::eye(205));
      },
      [](const Tensor& w) { return test::interpret(bz::jit([](const Tensor& v) { return -(-v); }), w); },
      [](const Tensor& w) {
        const test::TemporaryFolder folder;
        bz::save(folder.path() / "w.safetensors", std::vector{w});
        std::vector loaded{bz::zeros(w.shape())};
        bz::load(folder.path() / "w.safetensors", loaded);
        return loaded[0];
      },
  }));
  const Tensor original = few({205, 300});
  const Tensor fixed = bz::constant(original);
  const bool is_transposed = GENERATE(false, true);
  const Tensor x = few({4, is_transposed ? 205 : 300}, 1);
  auto oriented = [&](const Tensor& w) { return is_transposed ? bz::transpose(w, 0, 1) : w; };
  CHECK_HOLDS(bz::jit(project)(x, oriented(fixed)), project(x, oriented(original)));
  CHECK_HOLDS(read(fixed), original);
  CHECK_HOLDS(bz::jit(project)(x, oriented(fixed)), project(x, oriented(original)));
}

TEST_CASE("weights are held once, and what is derived from them ends with them", "[steady]") {
  constexpr int64_t bytes = 64 << 20;
  const auto function = bz::jit(project);
  const Tensor x = few({4, 4096});
  auto make = [] { return bz::constant(bz::ones({4096, 4096})); };
  function(x, make());
  const int64_t before = resident_bytes();
  {
    const Tensor weight = make();
    CHECK_HOLDS(bz::select(function(x, weight), 1, 0), bz::sum(x, 1));
    CHECK(resident_bytes() - before > bytes / 2);
    CHECK(resident_bytes() - before < bytes + bytes / 2);
  }
  CHECK(resident_bytes() - before < bytes / 2);
}

TEST_CASE("a value that is much larger than its constants is computed where it is used", "[jit]") {
  const Tensor codes = bz::constant(test::integers({256, 512}, -3, 3, 0, bz::i8));
  const Tensor scales = bz::constant(few({256, 1}));
  const auto function = bz::jit([&](const Tensor& x) { return bz::linear(x, codes.to(bz::f32) * scales); });
  const Tensor x = few({1, 512});
  CHECK(derivations_in([&] { CHECK_HOLDS(function(x), bz::linear(x, codes.to(bz::f32) * scales)); }) == 0);
  CHECK(function.explain(x).temporary_bytes == 0);
}

TEST_CASE("constants are packed inside regions, and work under the transforms", "[jit]") {
  const std::vector weights{few({24, 24}, 1), few({24, 24}, 2)};
  const std::vector<Tensor> fixed = bz::constant(weights);
  const auto layer = bz::region([](const Tensor& x, const Tensor& w) { return bz::fmod(bz::linear(x, w * 2), 5); });
  auto network = [&](const Tensor& x, const std::vector<Tensor>& w) { return layer(layer(x, w[0]), w[1]); };
  auto all = [&](const Tensor& x, const std::vector<Tensor>& w) {
    auto of_rows = [&](const Tensor& rows) { return network(rows, w); };
    const Tensor gradient = bz::grad([&](const Tensor& rows) { return bz::sum(of_rows(rows)); })(x);
    return bz::stack({of_rows(x), bz::vmap(of_rows)(x), gradient, bz::jvp(of_rows, std::tuple(x), {x}).second});
  };
  const Tensor x = few({7, 24});
  CHECK_HOLDS(test::run(EACH_MODE, all, x, fixed), all(x, weights));
  CHECK(derivations_in([&] { bz::jit(network)(x, bz::constant(weights)); }) == 2);
}

TEST_CASE("a check on a constant fails in every call, and a saved trace keeps constants", "[jit]") {
  const Tensor positions = bz::constant(test::make({1, 7}, bz::i64));
  const auto pick = bz::jit([&](const Tensor& x) { return bz::index_select(x, 0, positions + 1); });
  for (int call = 0; call < 2; ++call) CHECK_ERROR(pick(few({5})), "8");

  const Tensor weight = bz::constant(few({200, 100}));
  const auto function = bz::jit([&](const Tensor& x) { return project(x, weight); });
  const Tensor x = few({3, 100});
  const Tensor expected = function(x);
  const test::TemporaryFolder folder;
  function.save_trace(folder.path() / "f.trace", x);
  CHECK_HOLDS(bz::load_trace(folder.path() / "f.trace")({x})[0], expected);
}
