// The transforms themselves. Each operator's derivatives are checked with its cases, in tests/pytorch.
#include <cmath>

#include "harness/tensors.hpp"

using test::make;
using test::normal;

namespace {

using Unary = std::function<Tensor(const Tensor&)>;

Unary gradient_of_sum(const Unary& f) {
  return bz::grad(Unary([f](const Tensor& x) { return bz::sum(f(x)); }));
}

Tensor slopes(test::Mode mode, const Unary& f, const Tensor& x) { return test::run(mode, gradient_of_sum(f), x); }

struct Mixed {
  Tensor weight, unused, steps;
  bz::nn::Buffer mean;
  std::optional<Tensor> absent;
  double scale = 3;
  BRAZE_FIELDS(weight, unused, steps, mean, absent, scale)
};

}  // namespace

TEST_CASE("gradients at corners are PyTorch's", "[autodiff]") {
  const test::Mode mode = EACH_MODE;
  const int64_t copies = GENERATE(1, 37);
  auto check = [&](const Unary& f, const std::vector<double>& row, const std::vector<double>& want) {
    CHECK_HOLDS(slopes(mode, f, bz::tile(make(row), {copies, 1})), bz::tile(make(want), {copies, 1}));
  };
  check([](const Tensor& x) { return bz::amax(x, 1); }, {1, 1, 0}, {0.5, 0.5, 0});
  check([](const Tensor& x) { return bz::max(x, 1).values; }, {1, 1, 0}, {1, 0, 0});
  check([](const Tensor& x) { return bz::prod(x, 1); }, {2, 0, 3}, {0, 6, 0});
  check([](const Tensor& x) { return bz::prod(x, 1); }, {0, 0, 3}, {0, 0, 0});
  check([](const Tensor& x) { return bz::pow(x, 0) + bz::abs(x) + bz::relu(x); }, {0, 0}, {0, 0});
  check([](const Tensor& x) { return bz::norm(x, 2, 1); }, {0, 0, 0}, {0, 0, 0});
  check([](const Tensor& x) { return bz::sigmoid(x); }, {-200, 200}, {0, 0});
  check([](const Tensor& x) { return bz::softplus(x); }, {-200, 200}, {0, 1});
  check([](const Tensor& x) { return bz::logsumexp(x, 1); }, {-test::inf, 1000}, {0, 1});
  const Tensor highs = make({1, 2, 0});
  check([&](const Tensor& x) { return bz::clamp(x, bz::ones({3}), highs); }, {1, 1, 0}, {1, 0.5, 0});
}

TEST_CASE("ignored and impossible classes have no gradient", "[autodiff]") {
  const Tensor labels = make({0, -100}, bz::i64);
  const Unary loss = [&](const Tensor& x) { return bz::cross_entropy(x, labels); };
  CHECK_HOLDS(slopes(EACH_MODE, loss, make({0, -test::inf, 0, 0}, bz::f32, {2, 2})), {0, 0, 0, 0});
}

TEST_CASE("the backward pass sees the random numbers of the forward pass", "[autodiff]") {
  const test::Mode mode = EACH_MODE;
  const Unary drop = [](const Tensor& x) { return bz::dropout(x); };
  const Unary chosen = GENERATE(false, true) ? Unary(bz::checkpoint(drop)) : drop;
  const auto both = bz::grad([&](const Tensor& x) {
    const Tensor y = chosen(x);
    return std::pair(bz::sum(y), y);
  });
  const auto [gradient, y] = test::run(mode, both, bz::ones({1000}));
  CHECK_HOLDS(gradient, y);
  CHECK(std::abs(bz::mean(y).item<double>() - 1) < 0.2);
}

TEST_CASE("a gradient is a tree like its argument", "[autodiff]") {
  const auto both = bz::value_and_grad([](const Mixed& model, const Tensor& x) {
    Tensor(model.mean).copy_(x);
    return bz::sum(model.weight * x * model.scale + model.mean * model.steps);
  });
  const Mixed model{make({1, 2}), make({5}), make({1}, bz::i64), make({0, 0}), {}};
  const auto [value, gradient] = test::run(EACH_MODE, both, model, make({10, 20}));
  CHECK_HOLDS(value, {180});
  CHECK_HOLDS(gradient.weight, {30, 60});
  CHECK_HOLDS(gradient.unused, {0});
  CHECK_HOLDS(model.mean, {10, 20});
  CHECK((!gradient.steps.defined() && !gradient.mean.defined() && !gradient.absent));
}

TEST_CASE("each argument has its own gradient, though they are one tensor", "[autodiff]") {
  const Tensor x = make({3});
  const auto both =
      bz::grad<0, 2>([&](const Tensor& a, const Tensor& b, const Tensor& c) { return a * b * c * c * x; });
  const auto [of_first, of_last] = test::run(EACH_MODE, both, x, x, x);
  CHECK_HOLDS(of_first, {81});
  CHECK_HOLDS(of_last, {162});
}

TEST_CASE("transforms nest, and keep their levels apart", "[autodiff]") {
  const test::Mode mode = EACH_MODE;
  const Tensor x = make({2}, bz::f64, {});
  const Unary fourth = [](const Tensor& v) { return bz::pow(v, 4); };
  CHECK_HOLDS(slopes(mode, gradient_of_sum(gradient_of_sum(bz::jit(fourth))), x), {48});
  const Unary forward = [&](const Tensor& v) { return bz::jvp(fourth, std::tuple(v), {1}).second; };
  CHECK_HOLDS(slopes(mode, forward, x), {48});
  CHECK_HOLDS(bz::jvp(gradient_of_sum(fourth), std::tuple(x), {0.5}).second, {24});
  // The inner derivative is 1, and would be 2 if it took the outer variable for its own.
  const Unary outer = [](const Tensor& v) { return v * gradient_of_sum([&](const Tensor& w) { return v + w; })(v); };
  CHECK_HOLDS(slopes(mode, outer, x), {1});
  CHECK_HOLDS(slopes(mode, [](const Tensor& v) { return v * bz::detach(v); }, x), {2});
}

TEST_CASE("gradients pass through writes to views", "[autodiff]") {
  const Unary shifted = [](const Tensor& x) {
    Tensor y = x * 2;
    bz::slice(y, 0, 1).mul_(bz::slice(x, 0, 0, -1));
    bz::select(y, 0, 0).zero_();
    return y;
  };
  CHECK_HOLDS(slopes(EACH_MODE, shifted, make({1, 2, 3})), {4, 8, 4});
}

TEST_CASE("gradients have the dtype and shape of their arguments", "[autodiff]") {
  const test::Mode mode = EACH_MODE;
  const bz::DType dtype = GENERATE(bz::f16, bz::bf16);
  const Unary spread = [](const Tensor& x) { return x * bz::ones({2048, 1}); };
  CHECK_HOLDS(slopes(mode, spread, make({1, 2}, dtype)), make({2048, 2048}, dtype));
  CHECK_HOLDS(slopes(mode, spread, make({1}, dtype, {})), make({2048}, dtype, {}));
  CHECK_HOLDS(slopes(mode, spread, bz::zeros({0}, {dtype})), bz::zeros({0}, {dtype}));
  CHECK_HOLDS(slopes(mode, [](const Tensor& x) { return x * bz::ones({0, 1}); }, make({1}, dtype)), {0});
}

TEST_CASE("one trace of a gradient serves all sizes", "[autodiff]") {
  const auto gradient =
      bz::jit(gradient_of_sum([](const Tensor& x) { return bz::square(bz::mean(x, 0)); }), {.dynamic = true});
  for (const int64_t rows : {2, 5, 64})
    CHECK_HOLDS(gradient(bz::ones({rows, 3})), bz::full({rows, 3}, 2.0 / static_cast<double>(rows)), 1e-6);
  CHECK(gradient.stats().traces == 1);
}

TEST_CASE("outside jit a transform sees what it captures now, and compiles once", "[autodiff]") {
  Tensor factor = make({2});
  const Unary gradient = gradient_of_sum([&](const Tensor& x) { return bz::sin(x) * factor; });
  CHECK_HOLDS(gradient(make({0})), {2});
  const bz::Stats before = bz::stats();
  factor = make({5});
  CHECK_HOLDS(gradient(make({0})), {5});
  CHECK(bz::stats().kernels_compiled + bz::stats().kernels_loaded == before.kernels_compiled + before.kernels_loaded);
}

TEST_CASE("a pullback can be called again, and keeps the values of its own call", "[autodiff]") {
  Tensor x = make({1, 2});
  const auto [value, pullback] = bz::vjp([](const Tensor& v) { return std::pair(v * v, bz::argmax(v)); }, x);
  x.fill_(100);
  CHECK_HOLDS(value.first, {1, 4});
  CHECK_HOLDS(std::get<0>(pullback({make({1, 1}), {}})), {2, 4});
  CHECK_HOLDS(std::get<0>(pullback({make({0, 3}), {}})), {0, 12});
  CHECK_HOLDS(std::get<0>(pullback({})), {0, 0});
  CHECK_ERROR(pullback({make({1, 1, 1}), {}}), "vjp", "cotangent", "[2]", "[3]");
}

TEST_CASE("a function can have a derivative of its own", "[autodiff]") {
  const test::Mode mode = EACH_MODE;
  const Unary rounded =
      bz::custom_vjp([](const Tensor& x) { return bz::round(x); },
                     [](const Tensor& g, const Tensor& y, const Tensor& x) { return g * (x * x + y); });
  const Tensor x = make({1.25, 3});
  CHECK_HOLDS(test::run(mode, rounded, x), {1, 3});
  CHECK_HOLDS(slopes(mode, rounded, x), {2.5625, 12});
  CHECK_HOLDS(slopes(mode, bz::checkpoint(rounded), x), {2.5625, 12});
  CHECK_HOLDS(slopes(mode, gradient_of_sum(rounded), x), {5.0625, 18});
  CHECK_HOLDS(bz::jvp(rounded, std::tuple(x), {make({2, 1})}).second, {5.125, 12});
  const auto partly = bz::custom_vjp([](const Tensor& v) { return std::pair(Tensor(), v); },
                                     [](const auto& g, const auto&, const Tensor&) { return g.second * 3; });
  CHECK_HOLDS(slopes(mode, [&](const Tensor& v) { return partly(v).second; }, x), {3, 3});
}

TEST_CASE("jvp refuses a custom backward function that is not linear", "[autodiff]") {
  auto with_rule = [](const Unary& rule) {
    return bz::custom_vjp([](const Tensor& v) { return v * 1; },
                          [rule](const Tensor& g, const Tensor&, const Tensor&) { return rule(g); });
  };
  const Tensor x = make({1, 2});
  for (const Unary& rule : {Unary(bz::sign), Unary([](const Tensor& g) { return g * g; }),
                            Unary([](const Tensor& g) { return g / bz::sum(g); })}) {
    CHECK_ERROR(bz::jvp(with_rule(rule), std::tuple(x), {x}), "jvp: ", "not linear");
    CHECK_HOLDS(gradient_of_sum(with_rule(rule))(x), rule(bz::ones({2})));
  }
  const auto running = with_rule([](const Tensor& g) { return bz::cumsum(g, 0) / 2; });
  CHECK_HOLDS(bz::jvp(running, std::tuple(x), {x}).second, {1.5, 1});
}

TEST_CASE("a checkpoint gives the same gradient with less memory", "[autodiff]") {
  const Tensor weight = normal({64, 64}) / 8;
  const Unary block = [&](Tensor x) {
    for (int layer = 0; layer < 6; ++layer) x = bz::tanh(bz::matmul(x, weight));
    return x;
  };
  auto network_of = [](const Unary& each) {
    return bz::jit(gradient_of_sum([each](Tensor x) {
      for (int blocks = 0; blocks < 6; ++blocks) x = each(x);
      return x;
    }));
  };
  const auto plain = network_of(block);
  const auto thrifty = network_of(bz::checkpoint(block));
  const Tensor x = normal({256, 64}, 1);
  CHECK_HOLDS(thrifty(x), plain(x), 1e-6);
  CHECK(thrifty.explain(x).temporary_bytes * 2 < plain.explain(x).temporary_bytes);
}

TEST_CASE("cheap forward values are computed again and not stored", "[autodiff]") {
  const auto gradient =
      bz::jit(gradient_of_sum([](const Tensor& x) { return bz::log_softmax(bz::gelu(x) * x, 1) * x; }));
  const bz::Explanation plan = gradient.explain(normal({64, 500}));
  CHECK(plan.kernels.size() == 1);
  CHECK(plan.temporary_bytes == 0);
}

TEST_CASE("a transform says what it cannot do", "[autodiff]") {
  Tensor x = make({1, 2});
  CHECK_ERROR(bz::grad(Unary(bz::sin))(x), "grad", "one floating-point element", "f32[2]");
  CHECK_ERROR(gradient_of_sum(bz::sin)(make({1}, bz::i64)), "grad", "floating-point dtype");
  CHECK_ERROR(gradient_of_sum([](Tensor v) { return v.mul_(2); })(x), "grad", "writes to an argument");
  CHECK_ERROR(gradient_of_sum([](const Tensor& v) { return v * bz::sum(v).item<double>(); })(x), "item");
  CHECK_ERROR(bz::jvp(Unary(bz::sin), std::tuple(x), {make({1})}), "jvp", "tangent", "[1]", "[2]");
  auto with_rule = [](const Unary& f, const Unary& rule) {
    return Unary(bz::custom_vjp(f, [rule](const Tensor& g, const Tensor&, const Tensor&) { return rule(g); }));
  };
  CHECK_ERROR(gradient_of_sum(with_rule(bz::sin, [](const Tensor& g) { return bz::slice(g, 0, 1); }))(x), "custom_vjp",
              "[1]", "[2]");
  const Unary captures = [&](const Tensor& v) { return with_rule([&](const Tensor& w) { return w * v; }, bz::sin)(v); };
  CHECK_ERROR(gradient_of_sum(captures)(x), "custom_vjp", "captures");
  CHECK_ERROR(gradient_of_sum(with_rule([](Tensor v) { return v.mul_(2); }, bz::sin))(x), "custom_vjp", "writes");
  CHECK_ERROR(bz::grad([](Tensor& v) { return bz::sum(v = v + 1); })(x), "assigns to an argument");
  CHECK_HOLDS(x, {1, 2});
}
