#include <set>

#include "harness/same_program.hpp"

using test::make;
using test::real;
using test::Tensors;

namespace {

using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

/// Against a loop over the samples, with both arguments mapped and with either one shared.
void check_against_loop(const Binary& function, const Tensor& a, const Tensor& b,
                        test::Order order = test::Order::first) {
  for (const int shared : {-1, 0, 1}) {
    CAPTURE(shared);
    bz::VmapOptions options{.in_dims = {0, 0}};
    Tensors inputs{a, b};
    if (shared >= 0) options.in_dims[shared].reset(), inputs[shared] = bz::select(inputs[shared], 0, 0);
    auto one_by_one = [&](const Tensors& in) {
      Tensors results;
      for (int i = 0; i < in[shared == 0 ? 1 : 0].size(0); ++i)
        results.push_back(
            function(shared == 0 ? in[0] : bz::select(in[0], 0, i), shared == 1 ? in[1] : bz::select(in[1], 0, i)));
      return bz::stack(results);
    };
    test::check_same([&](const Tensors& in) { return bz::vmap(function, options)(in[0], in[1]); }, one_by_one, inputs,
                     order);
  }
}

}  // namespace

TEST_CASE("vmap of products, lookups and attention, with either side shared", "[control]") {
  check_against_loop([](const Tensor& a, const Tensor& b) { return bz::matmul(a, b); }, real({3, 2, 4, 5}),
                     real({3, 2, 5, 2}, 1));
  check_against_loop([](const Tensor& a, const Tensor& b) { return bz::gather(a, 1, bz::argsort(b)) * b; },
                     real({3, 2, 5}), real({3, 2, 4}, 1));
  check_against_loop(
      [](const Tensor& a, const Tensor& b) { return bz::scaled_dot_product_attention(a, b, b, {.is_causal = true}); },
      real({2, 9, 2}), real({2, 9, 2}, 1));
}

TEST_CASE("vmap of control flow, on which the samples agree or not", "[control]") {
  const auto product = bz::region([](const Tensor& a, const Tensor& b) { return a * b; });
  auto branches = [&](const Tensor& a, const Tensor& b) {
    return bz::cond(a > 0, [&] { return product(bz::sqrt(a), b); }, [&] { return bz::sin(b); });
  };
  auto scanned = [&](const Tensor& a, const Tensor& b) {
    const auto [last, rows] =
        bz::scan([&](const Tensor& c, const Tensor& x) { return std::pair(branches(x, c), c); }, a, b);
    return rows + last;
  };
  check_against_loop(branches, make({4, -1, 2}, bz::f64), real({3, 2}), test::Order::second);
  check_against_loop(scanned, real({3}), real({3, 4}, 1));
}

TEST_CASE("each sample leaves a while_loop in its own time, and is not checked after", "[control]") {
  auto walk = [](const Tensor& start, const Tensor& next) {
    auto step = [&](const Tensor& at, const Tensor& steps) { return std::pair(bz::take(next, at), steps + 1); };
    return bz::while_loop([](const Tensor& at, const Tensor&) { return at < 9; }, step, std::pair(start, Tensor(0)))
        .second;
  };
  const auto all = bz::vmap(walk, {.in_dims = {0, std::nullopt}});
  const auto mode = EACH_MODE;
  CHECK_HOLDS(test::run(mode, all, make({0, 2, 99, 1}, bz::i64), make({1, 2, 99}, bz::i64)), {3, 1, 0, 2});
  CHECK_ERROR(test::run(mode, all, make({0, 2}, bz::i64), make({5, 2, 99}, bz::i64)).to_vector<int64_t>(), "take", "5");
}

TEST_CASE("vmap of grad gives a gradient for each sample", "[control]") {
  auto loss = [](const Tensor& w, const Tensor& x, const Tensor& label) {
    return bz::cross_entropy(bz::linear(bz::unsqueeze(x, 0), w), bz::unsqueeze(label, 0));
  };
  const Tensor w = real({3, 4}), xs = real({5, 4}, 1), labels = test::integers({5}, 0, 2);
  const Tensor got = test::run(EACH_MODE, bz::vmap(bz::grad(loss), {.in_dims = {std::nullopt, 0, 0}}), w, xs, labels);
  const Tensor errors = bz::softmax(bz::linear(xs, w), 1) - bz::one_hot(labels, 3);
  CHECK_HOLDS(got, bz::unsqueeze(errors, 2) * bz::unsqueeze(xs, 1), 1e-12);
}

TEST_CASE("vmap nests, takes any dimension, and keeps a function's own derivative", "[control]") {
  const auto mode = EACH_MODE;
  auto times = [](const Tensor& a, const Tensor& b) { return a * b; };
  const auto outer =
      bz::vmap(bz::vmap(times, {.in_dims = {std::nullopt, -1}}), {.in_dims = {0, std::nullopt}, .out_dim = 1});
  CHECK_HOLDS(test::run(mode, outer, make({1, 2}), make({1, 10, 100})), {1, 2, 10, 20, 100, 200});
  CHECK(test::run(mode, outer, make({}), make({1, 10, 100})).shape() == bz::Shape{3, 0});

  const auto through = bz::custom_vjp(
      [](const Tensor& x, const Tensor& w) { return bz::round(x * w); },
      [](const Tensor& g, const Tensor&, const Tensor& x, const Tensor& w) { return std::pair(g * w, g * x); });
  auto loss = [&](const Tensor& x, const Tensor& w) {
    return bz::sum(bz::vmap(through, {.in_dims = {0, std::nullopt}})(x, w));
  };
  const auto [of_x, of_w] = test::run(mode, bz::grad<0, 1>(loss), make({1, 2}), make({3}, bz::f32, {}));
  CHECK_HOLDS(of_x, {3, 3});
  CHECK_HOLDS(of_w, {3});
}

TEST_CASE("random numbers under vmap are refused, shared or each sample's own", "[control]") {
  auto distinct = [](bz::Randomness randomness) {
    auto draw = [](const Tensor& x) { return x + bz::randint(int64_t{1} << 60, {2}); };
    const std::vector<int64_t> drawn =
        bz::vmap(draw, {.randomness = randomness})(test::integers({5}, 0, 0)).to_vector<int64_t>();
    return std::set(drawn.begin(), drawn.end()).size();
  };
  CHECK_ERROR(distinct(bz::Randomness::error), "randint", "randomness");
  CHECK(distinct(bz::Randomness::shared) == 2);
  CHECK(distinct(bz::Randomness::different) == 10);
}

TEST_CASE("vmap writes to its samples, and refuses what has no meaning", "[control]") {
  const Tensor x = make({1, 2, 3, 4}, bz::f32, {2, 2});
  Tensor total = make({0, 0});
  bz::vmap([](Tensor column) { column -= bz::amin(column); }, {.in_dims = {1}})(x);
  CHECK_HOLDS(x, {0, 0, 2, 2});
  CHECK_ERROR(bz::vmap([&](const Tensor& row) { total += row; })(x), "vmap", "share");

  auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK_ERROR(bz::vmap(add)(x, make({1, 2, 3})), "3 samples", "has 2");
  CHECK_ERROR(bz::vmap(add)(x, 1), "tensor 1", "in_dims");
  CHECK_ERROR(bz::vmap(add, {.in_dims = {0}}), "each of 2");
  CHECK_ERROR(bz::vmap(add, {.in_dims = {0, 2}})(x, x), "vmap", "out of range");
  CHECK_ERROR(bz::vmap(add, {.in_dims = {std::nullopt, std::nullopt}})(x, x), "no tensor");
}

TEST_CASE("samples that went different ways still share their random numbers", "[control]") {
  auto draw = [](const Tensor& trips) {
    auto step = [](const Tensor& left, const Tensor& total) { return std::pair(left - 1, total + bz::rand({})); };
    const Tensor own = bz::while_loop([](const Tensor& left, const Tensor&) { return left > 0; }, step,
                                      std::pair(trips, bz::zeros({})))
                           .second;
    return std::pair(own, bz::map([](const Tensor& x) { return bz::rand_like(x); }, bz::zeros({2})));
  };
  const auto [own, later] = bz::vmap(draw, {.randomness = bz::Randomness::shared})(make({1, 3}));
  CHECK(bz::diff(own).item<float>() > 0);
  CHECK_HOLDS(bz::select(later, 0, 0), bz::select(later, 0, 1));
}

TEST_CASE("the rule of a custom_vjp checks no sample that did not reach it", "[control]") {
  const auto lookup = bz::custom_vjp([](const Tensor& x, const Tensor&) { return x * 1; },
                                     [](const Tensor& g, const Tensor&, const Tensor&, const Tensor& at) {
                                       return std::pair(g * bz::take(bz::arange(3), at), Tensor());
                                     });
  auto guarded = [&](const Tensor& x, const Tensor& at) {
    return bz::cond(at < 3, [&] { return lookup(x, at); }, [&] { return -x; });
  };
  auto loss = [&](const Tensor& x, const Tensor& at) { return bz::sum(bz::vmap(guarded)(x, at)); };
  CHECK_HOLDS(test::run(EACH_MODE, bz::grad(loss), make({1, 1}), make({2, 9}, bz::i64)), {2, -1});
}
