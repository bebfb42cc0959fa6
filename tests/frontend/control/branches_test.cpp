#include "harness/same_program.hpp"

using test::make;
using test::real;
using test::Tensors;

TEST_CASE("cond and switch_ take the branch that the values pick, in one trace", "[control]") {
  const auto three = bz::jit([](const Tensor& index, const Tensor& x) {
    return bz::switch_(
        index, std::tuple([](const Tensor& v) { return v; }, &bz::neg, [&](const Tensor& v) { return v * x; }), x);
  });
  const Tensor x = make({2, 3});
  for (const auto& [index, want] :
       {std::pair{-5, std::vector<double>{2, 3}}, {0, {2, 3}}, {1, {-2, -3}}, {2, {4, 9}}, {9, {4, 9}}})
    CHECK_HOLDS(three(index, x), want);
  CHECK(three.stats().traces == 1);

  const auto mode = EACH_MODE;
  auto trees = [](const Tensor& v) {
    return bz::cond(
        bz::sum(v) > 0, [&] { return std::tuple(bz::sum(v), v, Tensor()); },
        [&] { return std::tuple(Tensor(7), -v, Tensor()); });
  };
  CHECK_HOLDS(std::get<0>(test::run(mode, trees, x)), {5});
  const auto [number, nothing, undefined] = test::run(mode, trees, make({}));
  CHECK_HOLDS(number, {7});
  CHECK(nothing.shape() == bz::Shape{0});
  CHECK(!undefined.defined());
}

TEST_CASE("only the branch taken runs, in the backward pass too", "[control]") {
  const auto mode = EACH_MODE;
  auto guarded = [](const Tensor& x, const Tensor& index) {
    return bz::cond(
        index < x.size(0), [&] { return bz::sum(bz::sqrt(bz::index_select(x, 0, index) - 1)); },
        [&] { return bz::sum(2 * x); });
  };
  CHECK_HOLDS(test::run(mode, bz::grad(guarded), make({1, 5}), make({2}, bz::i64)), {2, 2});
  CHECK_HOLDS(test::run(mode, bz::grad(guarded), make({1, 5}), make({1}, bz::i64)), {0, 0.25});
  CHECK_ERROR(test::run(mode, guarded, make({1, 5}), make({-3}, bz::i64)), "index_select", "-3");
}

TEST_CASE("branches write to their operands and to what they capture", "[control]") {
  const auto mode = EACH_MODE;
  auto body = [](const Tensor& flag, const Tensor& x, Tensor y) {
    const Tensor tail = bz::slice(y, 0, 1);
    bz::cond(
        flag, [](const Tensor& own) { bz::select(own, 0, 0).fill_(9); }, [&](const Tensor& own) { y.add_(own); }, x);
    return tail * 1;
  };
  const Tensor x = make({1, 2}), y = make({10, 20});
  CHECK_HOLDS(test::run(mode, body, false, x, y), {22});
  CHECK_HOLDS(test::run(mode, body, true, x, y), {22});
  CHECK_HOLDS(x, {9, 2});
  CHECK_HOLDS(y, {11, 22});
}

TEST_CASE("derivatives pass through nested branches", "[control]") {
  auto heavy = [](const Tensors& in) { return bz::softmax(bz::matmul(in[0], in[1]), -1); };
  auto other = [](const Tensors& in) { return in[0] * bz::sum(bz::exp(in[1])); };
  const Tensor which = make({static_cast<double>(GENERATE(0, 1, 2))}, bz::i64, {});
  test::check_same(
      [&](const Tensors& in) {
        auto rest = [&] { return bz::cond(which == 1, other, [](const Tensors& own) { return own[0]; }, in); };
        return bz::cond(which == 0, [&] { return heavy(in); }, rest);
      },
      [&](const Tensors& in) { return bz::where(which == 0, heavy(in), bz::where(which == 1, other(in), in[0])); },
      {real({2, 3}), real({3, 3}, 1)});
}

TEST_CASE("branches that disagree get an error that shows both", "[control]") {
  const Tensor x = make({1, 2, 3});
  auto same = [&] { return x * 1; };
  CHECK_ERROR(bz::cond(true, same, [&] { return bz::slice(x, 0, 1); }), "cond", "f32[3] in branch 0",
              "f32[2] in branch 1");
  CHECK_ERROR(bz::cond(true, same, [&] { return x.to(bz::i64); }), "f32[3]", "i64[3]");
  CHECK_ERROR(bz::cond(true, same, [] { return Tensor(); }), "f32[3]", "undefined");
  CHECK_ERROR(bz::cond(true, [&] { return Tensors{x}; }, [&] { return Tensors{x, x}; }), "1 and 2 tensors");
  CHECK_ERROR(bz::cond(true, [] { return 1; }, [] { return 2; }), "plain value");
  CHECK_ERROR(bz::cond(x > 0, same, same), "cond", "[3]", "one element");
  CHECK_ERROR(bz::switch_(0.5, std::tuple(same)), "switch_", "integer");
  CHECK_ERROR(bz::switch_(0, std::vector<std::function<Tensor()>>()), "at least one");
}

TEST_CASE("a tensor cannot leave a body through a variable", "[control]") {
  auto leak = [](const Tensor& x) {
    Tensor kept = x;
    bz::cond(true, [&] { kept = x + 1; }, [] {});
    return kept;
  };
  CHECK_ERROR(bz::jit(leak)(make({1})), "cond: its function assigns to a tensor outside it");
  CHECK_ERROR(bz::jit(leak, {.pure = true})(make({1})), "used outside it");
}

TEST_CASE("a trace goes on after an error in a body", "[control]") {
  auto body = [](Tensor x) {
    CHECK_ERROR(bz::cond(true, [&] { return x.add_(1); }, [&] { return bz::reshape(x, {5}); }), "reshape");
    return x * 2;
  };
  CHECK_HOLDS(bz::jit(body)(make({1, 2})), {2, 4});
}
