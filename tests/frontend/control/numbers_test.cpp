// A number that passes through control flow keeps its width, or takes the type that it would in plain C++.
#include "harness/tensors.hpp"

using test::Mode;

namespace {

template <class Step>
Tensor repeat(const Tensor& first, int64_t count, const Step& step) {
  auto body = [&](const Tensor& carry, std::tuple<> nothing) { return std::pair(step(carry), nothing); };
  return bz::scan(body, first, std::tuple(), {.length = count}).first;
}

}  // namespace

TEST_CASE("a carry that is a number stays one", "[control]") {
  const Mode mode = EACH_MODE;
  auto clock = [](const Tensor& dt) { return repeat(0.0, 100'000, [&](const Tensor& t) { return t + dt; }); };
  const Tensor time = test::run(mode, clock, Tensor(1e-3));
  CHECK_HOLDS(time, {100}, 1e-11);
  CHECK((test::make({1}, bz::f16) * time).dtype() == bz::f16);

  auto until = [](const Tensor& end) {
    auto goes_on = [&](const Tensor& t) { return t < end; };
    auto advance = bz::region([](const Tensor& t) { return t + 1e-3; });
    auto step = [&](const Tensor& t) { return bz::cond(t < 0, [] { return Tensor(0); }, [&] { return advance(t); }); };
    return std::pair(bz::while_loop(goes_on, step, Tensor(0)), bz::while_loop(goes_on, step, Tensor(0), {2000}));
  };
  const auto [free, bounded] = test::run(mode, until, Tensor(0.9995));
  CHECK_HOLDS(free, {1}, 1e-13);
  CHECK_HOLDS(bounded, {1}, 1e-13);
}

TEST_CASE("a number takes the dtype of the tensor that the body makes of it", "[control]") {
  const Mode mode = EACH_MODE;
  const bz::DType dtype = GENERATE(bz::f16, bz::f32, bz::f64, bz::i32);
  const Tensor x = test::make({3}, dtype, {});
  auto total = [](const Tensor& term) { return repeat(0, 4, [&](const Tensor& sum) { return sum + term; }); };
  CHECK_HOLDS(test::run(mode, total, x), x * 4);
  auto either = [](const Tensor& y) { return bz::cond(y < 0, [] { return Tensor(1); }, [&] { return y; }); };
  CHECK_HOLDS(test::run(mode, either, x), x);
}

TEST_CASE("a body that is traced again for a number draws once, and has gradients", "[control]") {
  auto noisy = [](const Tensor& first) {
    bz::Generator generator(5);
    const Tensor sum = repeat(first, 3, [&](const Tensor& c) { return c + bz::rand({}, {generator}); });
    return bz::stack({sum, bz::rand({}, {generator})});
  };
  CHECK_HOLDS(noisy(0.0), noisy(bz::zeros({})));
  auto power = [](const Tensor& a) { return repeat(1, 3, [&](const Tensor& c) { return c * a; }); };
  CHECK_HOLDS(bz::grad(power)(test::make({2}, bz::f64, {})), {12});
}
