#include "harness/same_program.hpp"

using test::make;
using test::real;
using test::Tensors;

namespace {

Tensor layer(const Tensor& x, const Tensor& w) { return x + bz::softmax(bz::matmul(x, w), -1); }

template <class Layer>
Tensor stack_of(const Layer& each, const Tensors& in) {
  Tensor x = in[0];
  for (size_t i = 1; i < in.size(); ++i) x = each(x, in[i]);
  return x;
}

}  // namespace

TEST_CASE("48 equal layers have the kernels of a few, and a pure function traces them once", "[control]") {
  const bool is_pure = GENERATE(false, true);
  int traced = 0;
  const auto shared = bz::region([&](const Tensor& x, const Tensor& w) { return ++traced, layer(x, w); });
  auto kernels_of = [&](int layers) {
    Tensors in;
    for (int i = 0; i <= layers; ++i) in.push_back(real({4, 4}, i));
    const auto gradient =
        bz::jit(bz::grad([&](const Tensors& all) { return bz::sum(stack_of(shared, all)); }), {.pure = is_pure});
    return gradient.explain(in).kernels.size();
  };
  CHECK(kernels_of(48) == kernels_of(3));
  CHECK(traced == (is_pure ? 2 : 51));
}

TEST_CASE("derivatives pass through regions", "[control]") {
  const auto inner = bz::region(layer);
  const auto outer = bz::region([&](const Tensor& x, const Tensor& w) { return inner(inner(x, w), w); });
  auto twice = [](const Tensor& x, const Tensor& w) { return layer(layer(x, w), w); };
  const Tensors inputs{real({2, 3}), real({3, 3}, 1), real({3, 3}, 2)};
  auto want = [&](const Tensors& in) { return stack_of(twice, in); };
  test::check_same([&](const Tensors& in) { return stack_of(outer, in); }, want, inputs);
  test::check_same([&](const Tensors& in) { return stack_of(bz::checkpoint(outer), in); }, want, inputs,
                   test::Order::first);

  const auto [value, pullback] = bz::vjp([&](const Tensors& in) { return stack_of(outer, in); }, inputs);
  CHECK_HOLDS(std::get<0>(pullback(value))[1], std::get<0>(bz::vjp(want, inputs).second(value))[1], 1e-12);
}

// It fuses into a kernel of over 32 loops, none of which may be named like the type i32 on a GPU.
TEST_CASE("a pullback outlives a chain of small layers", "[control][brief]") {
  auto chain = [](const Tensors& in) { return layer(layer(layer(layer(in[0], in[1]), in[1]), in[2]), in[2]); };
  const Tensors inputs{real({2, 3}), real({3, 3}, 1), real({3, 3}, 2)};
  const auto [value, pullback] = bz::vjp(chain, inputs);
  auto half_square = [&](const Tensors& in) { return bz::sum(bz::square(chain(in))) / 2; };
  CHECK_HOLDS(std::get<0>(pullback(value))[1], test::interpret(bz::grad(half_square), inputs)[1], 1e-12);
}

TEST_CASE("a region is traced again for another signature, or another captured tensor", "[control]") {
  int traced = 0;
  auto body = [&](const Tensor& x) {
    Tensor scale = bz::full({}, 2);
    const auto scaled = bz::region([&](const Tensor& v, int power) { return ++traced, bz::pow(v * scale, power); });
    Tensors results{scaled(x, 1), scaled(x + 1, 1), scaled(x, 2), scaled(bz::cat({x, x}), 1)};
    scale.add_(1);
    results.push_back(scaled(x, 1));
    scale = scale * 2;
    results.push_back(scaled(x, 1));
    return bz::cat(results);
  };
  CHECK_HOLDS(bz::jit(body, {.pure = true})(make({1})), {2, 4, 4, 2, 2, 3, 6});
  CHECK(traced == 4);
  CHECK_HOLDS(bz::jit(body)(make({1})), {2, 4, 4, 2, 2, 3, 6});
}

TEST_CASE("a region notices an assignment to what it captured in the rule of a derivative too", "[control]") {
  auto rule = [](const Tensor& g, const Tensor&, const Tensor&) {
    const Tensor first = g * 2;
    Tensor factor = first;
    const auto scale = bz::region([&](const Tensor& x) { return x * factor; });
    const Tensor before = scale(g);
    factor = g * 5;
    return before + scale(g) + first;
  };
  CHECK_HOLDS(bz::grad(bz::custom_vjp([](const Tensor& x) { return x + 1; }, rule))(bz::ones({})), {9});
}

TEST_CASE("a region writes to arguments and captures, even where they are one", "[control]") {
  auto body = [](const Tensor& x, Tensor calls) {
    const auto bump = bz::region([&](Tensor written, const Tensor& read) {
      written.add_(1);
      calls.add_(1);
      return read * 1;
    });
    const Tensor first = bump(x, bz::clone(x));
    const Tensor second = bump(x, x);
    return bz::cat({first, second, bump(x, calls)});
  };
  const Tensor x = make({10}), calls = make({0});
  CHECK_HOLDS(test::run(EACH_MODE, body, x, calls), {10, 12, 3});
  CHECK_HOLDS(bz::cat({x, calls}), {13, 3});
}

TEST_CASE("a region draws the random numbers that its function would", "[control]") {
  auto noise = [](const Tensor& x) {
    return bz::rand_like(x) + bz::map([](const Tensor& v) { return bz::rand_like(v); }, x);
  };
  auto drawn = [&](const auto& wrap) {
    const auto inner = wrap(noise);
    const auto outer = wrap([&](const Tensor& x) { return inner(x) - inner(-x); });
    auto body = [&](const Tensor& x) {
      Tensors all{outer(x), outer(x), bz::flatten(bz::map(outer, bz::stack({x, x})))};
      all.push_back(bz::rand_like(x));
      return bz::cat(all);
    };
    auto reseeded = [&](const Tensor& x) {
      const auto plain = wrap([](const Tensor& v) { return bz::rand_like(v); });
      const Tensor before = plain(x);
      bz::manual_seed(7);
      return bz::cat({before, plain(x), plain(x)});
    };
    bz::manual_seed(1);
    const Tensor first = bz::jit(body)(real({3}));
    // A function on a GPU cannot reseed an outside generator.
    return bz::cat({first.to(bz::cpu), test::on_cpu([&] { return bz::jit(reseeded)(real({3})); })});
  };
  const Tensor want = drawn([](const auto& f) { return f; });
  CHECK(bz::all(bz::diff(bz::sort(want).values) != 0).item<bool>());
  CHECK_HOLDS(drawn([](const auto& f) { return bz::region(f); }), want);
}
