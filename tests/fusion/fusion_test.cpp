// Counts kernels and temporary bytes. Each case also checks its values against the interpreter.
#include "harness/graphs.hpp"
#include "harness/system.hpp"

using test::integers;
using test::normal;
using test::occurrences;
using Tensors = std::vector<Tensor>;

namespace {

template <class Body, class... Args>
bz::Explanation fuse_as(bool dynamic, const Body& body, const Args&... args) {
  const auto function = bz::jit(body, {.dynamic = dynamic});
  const Tensors got{function(args...)};
  const Tensors want{test::interpret(body, args...)};
  for (size_t i = 0; i < want.size(); ++i) CHECK_HOLDS(got.at(i), want[i], 1e-4);
  return function.explain(args...);
}

template <class Body, class... Args>
bz::Explanation fuse(const Body& body, const Args&... args) {
  return fuse_as(false, body, args...);
}

void check_one_kernel(const bz::Explanation& plan) {
  INFO(plan);
  REQUIRE(plan.kernels.size() == 1);
  CHECK(plan.temporary_bytes == 0);
}

}  // namespace

TEST_CASE("elementwise work, views and several outputs make one kernel", "[fusion]") {
  const bz::Explanation plan = fuse_as(
      GENERATE(false, true),
      [](const Tensor& x, const Tensor& bias) {
        const Tensor shared = bz::exp(bz::transpose(x, 0, 1) + bias);
        return Tensors{shared * 2, bz::flatten(shared > 1), shared.to(bz::f64)};
      },
      normal({33, 70}), normal({33}, 1));
  check_one_kernel(plan);
  CHECK(occurrences(plan.kernels[0].code, "= exp") == 1);
  CHECK(occurrences(plan.kernels[0].code, "scratch") == 1);  // for the transpose of x
}

TEST_CASE("softmax is three loops over a row, with one exp", "[fusion]") {
  const bz::Explanation plan = fuse([](const Tensor& x) { return bz::softmax(x, -1); }, normal({300, 257}));
  check_one_kernel(plan);
  CHECK(occurrences(plan.kernels[0].code, "for ") == 3);
  CHECK(occurrences(plan.kernels[0].code, "= exp") == 1);
}

TEST_CASE("reductions fuse with the work around them", "[fusion]") {
  const bool dynamic = GENERATE(false, true);
  check_one_kernel(fuse_as(
      dynamic,
      [](const Tensor& x, const Tensor& r, const Tensor& w) {
        return bz::layer_norm(x + r, w.shape(), {.weight = w, .bias = w});
      },
      normal({6, 50, 257}), normal({6, 50, 257}, 1), normal({257}, 2)));
  check_one_kernel(fuse_as(
      dynamic,
      [](const Tensor& x) { return bz::reshape(bz::softmax(bz::flatten(bz::tanh(x), 0, 1), 1), x.shape()) + x; },
      normal({6, 50, 257})));
  check_one_kernel(fuse_as(dynamic, [](const Tensor& x) { return bz::argmax(bz::sin(x), 1); }, normal({300, 257})));
}

TEST_CASE("reductions over a middle dimension, or over groups of one, fuse too", "[fusion]") {
  const Tensor x = normal({4, 12, 40, 41});
  check_one_kernel(fuse([](const Tensor& t) { return bz::softmax(t, 1); }, x));
  check_one_kernel(fuse([](const Tensor& t) { return t - bz::mean(t, {0, 2, 3}, {.keepdim = true}); }, x));
  check_one_kernel(fuse(
      [](const Tensor& t, const Tensor& scale) {
        return bz::reshape(bz::layer_norm(bz::reshape(t, {4, 3, -1}), {4 * 40 * 41}), t.shape()) * scale;
      },
      x, normal({12, 1, 1})));
}

TEST_CASE("row sums and column sums share one sweep", "[fusion]") {
  const bz::Explanation plan = fuse(
      [](const Tensor& x, const Tensor& g) {
        return Tensors{g - x * bz::mean(g * x, 1, {.keepdim = true}), bz::sum(g * x, 0), bz::sum(g, 0)};
      },
      normal({600, 130}), normal({600, 130}, 1));
  check_one_kernel(plan);
  CHECK(occurrences(plan.kernels[0].code, "reduction.add") == 2);
}

TEST_CASE("sums with the channels last do not share a kernel with work that has them first", "[fusion]") {
  auto body = [](const Tensor& patches, const Tensor& images) {
    const Tensor moved = bz::movedim(bz::sum(patches, 2), -1, 1) * images[0] + images[1];
    return bz::sum(moved - bz::amax(moved, 2, {.keepdim = true}), 2);
  };
  const Tensor patches = test::normal({32, 40, 3, 64}), images = test::normal({2, 32, 64, 40}, 1);
  const auto function = bz::jit(body);
  CHECK_HOLDS(function(patches, images), test::interpret(body, patches, images), 1e-5);
  CHECK_THAT(function.explain(patches, images).refusals.at(0),
             Catch::EndsWith("they run through memory in different directions"));
}

TEST_CASE("a reduction down long columns reads rows, and says why it stands alone", "[fusion]") {
  const bz::Explanation plan = fuse([](const Tensor& x) { return x - bz::amax(x, 0); }, normal({2000, 64}));
  REQUIRE(plan.kernels.size() == 2);
  CHECK(plan.temporary_bytes == 64 * 4);
  CHECK(occurrences(plan.kernels[0].code, "< 64 across lanes") == 1);
  CHECK(plan.refusals == std::vector<std::string>{"amax and sub: together they would walk down long columns"});
}

TEST_CASE("ones into scatter_add are never stored, however they are made", "[fusion]") {
  const Tensor index = integers({100'000}, 0, 99);
  const bz::Explanation made =
      fuse([](const Tensor& i) { return bz::scatter_add(bz::zeros({100}), 0, i, bz::ones(i.shape())); }, index);
  const bz::Explanation broadcast =
      fuse([](const Tensor& i) { return bz::scatter_add(bz::zeros({100}), 0, i, bz::expand(bz::ones({}), i.shape())); },
           index);
  const bz::Explanation number =
      fuse([](const Tensor& i) { return bz::scatter_add(bz::zeros({100}), 0, i, 1); }, index);
  for (const bz::Explanation& plan : {made, broadcast, number}) {
    check_one_kernel(plan);
    CHECK(plan.kernels[0].id == made.kernels.at(0).id);
  }
  CHECK(occurrences(made.kernels[0].code, "input") == 1);
}

TEST_CASE("a one-hot tensor that only feeds other work is never stored, and its labels are checked", "[fusion]") {
  auto loss = [](const Tensor& x, const Tensor& labels) {
    const Tensor target = bz::one_hot(labels, x.size(1));
    return Tensors{-bz::sum(target * bz::log_softmax(x, 1), 1), bz::softmax(x, 1) - target};
  };
  const bool dynamic = GENERATE(false, true);
  const Tensor x = normal({300, 257});
  const bz::Explanation plan = fuse_as(dynamic, loss, x, integers({300}, 0, 256));
  check_one_kernel(plan);
  CHECK(occurrences(plan.kernels[0].code, "scratch i64") == 0);
  CHECK_ERROR(bz::jit(loss, {.dynamic = dynamic})(x, integers({300}, 0, 400)), "one_hot", "out of bounds", "257");

  // Used by two kernels, and under a broadcast, it is computed again.
  const bz::Explanation twice = fuse(
      [](const Tensor& y, const Tensor& labels) {
        const Tensor target = bz::one_hot(labels, 64).to(bz::f32);
        return (target * y) / (bz::sum(target, 0) + 1);
      },
      normal({2, 1, 1}), integers({2000}, 0, 63));
  CHECK(twice.temporary_bytes <= 2 * 64 * 4);
  CHECK_ERROR(
      bz::jit([](const Tensor& labels) { return bz::one_hot(labels, 3), labels + 1; })(bz::tensor<int64_t>({3})),
      "out of bounds");
}

TEST_CASE("gathers fuse with what they read and what reads them", "[fusion]") {
  check_one_kernel(fuse(
      [](const Tensor& table, const Tensor& ids) { return bz::layer_norm(bz::index_select(table, 0, ids), {257}); },
      normal({50, 257}), integers({300}, 0, 49)));
  check_one_kernel(
      fuse([](const Tensor& x, const Tensor& labels) { return bz::sum(bz::gather(bz::log_softmax(x, 1), 1, labels)); },
           normal({300, 257}), integers({300, 1}, 0, 256)));
}

TEST_CASE("pairwise differences are never stored", "[fusion]") {
  check_one_kernel(fuse(
      [](const Tensor& points, const Tensor& means) {
        return bz::argmin(bz::sum(bz::square(bz::unsqueeze(points / 255, 1) - means), -1), 1);
      },
      integers({100, 784}, 0, 255, 0, bz::u8), normal({10, 784})));
}

TEST_CASE("an expensive value is stored and a cheap one is not, when it is used many times over", "[fusion]") {
  const Tensor x = normal({2000, 64});
  CHECK(fuse([](const Tensor& a, const Tensor& b) { return a * bz::exp(b); }, x, normal({64})).temporary_bytes ==
        64 * 4);
  check_one_kernel(fuse([](const Tensor& a, const Tensor& b) { return a * (b + 1); }, x, normal({64})));
}

TEST_CASE("a slice of a result is all that is computed", "[fusion]") {
  const bz::Explanation plan = fuse([](const Tensor& x) { return bz::select(bz::exp(x), 0, -1); }, normal({300, 257}));
  check_one_kernel(plan);
  CHECK(occurrences(plan.kernels[0].code, "over i0 < 257 across lanes") == 1);
}

TEST_CASE("temporaries are reused", "[fusion]") {
  const bz::Explanation plan = fuse(
      [](Tensor x) {
        for (int step = 0; step < 10; ++step) x = bz::tanh(x + bz::flip(x, {0, 1}));
        return x;
      },
      normal({300, 256}));
  CHECK(plan.kernels.size() == 10);
  CHECK(plan.temporary_bytes == 2 * 300 * 256 * 4);
}

TEST_CASE("an update of several tensors in place is one kernel", "[fusion]") {
  const auto adam = bz::jit([](Tensor p, const Tensor& g, Tensor m, Tensor v) {
    m.copy_(m * 0.9 + g * 0.1);
    v.copy_(v * 0.999 + g * g * 0.001);
    p -= 1e-3 * m / (bz::sqrt(v) + 1e-8);
  });
  check_one_kernel(adam.explain(normal({100'000}), normal({100'000}), normal({100'000}), normal({100'000})));
}

TEST_CASE("the size of the code is linear in the size of the graph", "[fusion]") {
  using Step = Tensor (*)(const Tensor&);
  const Step step = GENERATE(
      Step{[](const Tensor& x) { return x * x - x; }}, Step{[](const Tensor& x) { return x + bz::flip(x, 0); }},
      Step{[](const Tensor& x) { return x - bz::amax(x, 1, {.keepdim = true}); }},
      Step{[](const Tensor& x) { return bz::reshape(bz::transpose(x, 0, 1), x.shape()); }},
      Step{[](const Tensor& x) { return bz::cat({bz::slice(x, 1, 1), bz::slice(x, 1, 0, 1)}, 1); }});
  // Not compiled: a fault here would be a hang in LLVM.
  auto code_size = [&](int steps) {
    const auto function = bz::jit([&](Tensor x) {
      for (int i = 0; i < steps; ++i) x = step(x);
      return x;
    });
    const std::string trace = test::interpret([&] { return function.explain(normal({6, 35})).trace; });
    return test::after_pass("schedule_kernels", trace).size();
  };
  CHECK(code_size(2000) < 14 * code_size(200));
}

TEST_CASE("a graph as deep as it is long does not overflow the stack", "[fusion]") {
  const auto function = bz::jit([](Tensor x) {
    for (int i = 0; i < 50'000; ++i) x = x + x - x;
    return x;
  });
  CHECK_HOLDS(function(test::make({3, -4}, bz::i64)), {3, -4});
}

TEST_CASE("attention takes an epilogue, as a matmul does", "[fusion]") {
  const bool is_causal = GENERATE(false, true);
  check_one_kernel(fuse_as(
      GENERATE(false, true),
      [=](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& gate) {
        const Tensor heads = bz::scaled_dot_product_attention(q, k, v, {.is_causal = is_causal});
        return bz::contiguous(bz::transpose(bz::tanh(heads) * gate + q, 1, 2));
      },
      normal({2, 3, 70, 24}), normal({2, 3, 70, 24}, 1), normal({2, 3, 70, 24}, 2), normal({24}, 3)));
}
