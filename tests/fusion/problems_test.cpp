// Small problems and their loops, in registers.
#include "harness/tensors.hpp"

namespace {

using bz::Slice;
using Nothing = std::tuple<>;

/// Against the interpreter, at sizes that leave whole vectors, tails, and no problem at all.
template <class Body, class Make>
void check_problems(const Body& body, const Make& make, size_t kernels, double tolerance = 1e-5) {
  const bool is_dynamic = GENERATE(false, true);
  for (const int64_t count : is_dynamic ? std::vector<int64_t>{150, 3, 0} : std::vector<int64_t>{150}) {
    CAPTURE(is_dynamic, count);
    auto arguments = make(count);
    if (is_dynamic) std::apply([](auto&... each) { ((each = bz::dynamic(each, 0)), ...); }, arguments);
    const auto compiled = bz::jit(body);
    const std::vector<Tensor> got = std::apply(compiled, arguments);
    const std::vector<Tensor> want = test::interpret([&] { return std::apply(bz::jit(body), arguments); });
    for (size_t i = 0; i < want.size(); ++i) CHECK_HOLDS(got[i], want[i], tolerance);
    if (is_dynamic) continue;
    CHECK(std::apply([&](const auto&... each) { return compiled.explain(each...); }, arguments).kernels.size() ==
          kernels);
  }
}

auto vectors_of(int64_t size) {
  return [=](int64_t count) { return std::tuple(test::normal({count, size})); };
}

/// The steps of Collatz's sequence, and its highest number.
std::vector<Tensor> collatz(const Tensor& first, const std::optional<bz::Dim>& max_trips = {}) {
  auto goes_on = [](const Tensor& x, const Tensor&, const Tensor&) { return x > 1; };
  auto step = [](const Tensor& x, const Tensor& steps, const Tensor& peak) {
    return std::tuple(bz::where((x & 1) == 0, x >> 1, 3 * x + 1), steps + 1, bz::maximum(peak, x));
  };
  const auto [x, steps, peak] =
      bz::while_loop(goes_on, step, std::tuple(first, bz::zeros_like(first), first), {max_trips});
  return {steps, peak};
}

}  // namespace

TEST_CASE("a batch of small solves is one kernel", "[control][brief]") {
  const int64_t n = GENERATE(2, 5, 8);
  auto solve = [](const Tensor& m, const Tensor& y) {
    const Tensor regular = m + 8 * bz::eye(m.size(-1));
    return std::vector{bz::linalg::solve(regular, y) + 1,
                       bz::linalg::cholesky(bz::matmul(regular, bz::adjoint(regular)))};
  };
  check_problems(
      solve, [&](int64_t count) { return std::tuple(test::normal({count, n, n}), test::normal({count, n}, 1)); }, 1);
}

TEST_CASE("symmetric eigenproblems of three are one kernel", "[control][brief]") {
  auto values = [](const Tensor& m) { return std::vector{bz::linalg::eigvalsh(m) * 2}; };
  check_problems(values, [](int64_t count) { return std::tuple(test::normal({count, 3, 3})); }, 1);
}

TEST_CASE("a scan over small states is one kernel", "[control][brief]") {
  const bool reverse = GENERATE(false, true);
  const Tensor drives = test::normal({20});
  auto filter = [&](const Tensor& x, const Tensor& turn) {
    auto step = [&](const std::pair<Tensor, Tensor>& state, const Tensor& drive) {
      Tensor next = bz::tanh(bz::squeeze(bz::matmul(turn, bz::unsqueeze(state.first, -1)), -1) + state.second * drive);
      next[{bz::ellipsis, 1}] = bz::cumsum(next, -1)[{bz::ellipsis, 2}] / 4;
      return std::pair(std::pair(next / 2, state.first), bz::amax(next, -1));
    };
    const auto [last, peaks] = bz::scan(step, std::pair(x, x * 2), drives, {.reverse = reverse});
    return std::vector{last.first - last.second, peaks};
  };
  check_problems(
      filter, [](int64_t count) { return std::tuple(test::normal({count, 3}), test::normal({count, 3, 3}, 1)); }, 1);
}

TEST_CASE("each problem leaves a while loop when it is done", "[control][brief]") {
  auto steps = [](const Tensor& x) { return bz::vmap([](const Tensor& first) { return collatz(first); })(x); };
  check_problems(steps, [](int64_t count) { return std::tuple(test::integers({count}, 1, 60)); }, 1);
  CHECK_HOLDS(bz::jit(steps)(bz::full({40}, 27, {.device = test::device()}))[0][39], {111});
}

TEST_CASE("loops nest in one kernel, with branches and tables", "[control][brief]") {
  auto total = [](const Tensor& x) {
    auto one = [](const Tensor& first) {
      auto goes_on = [](const Tensor& left, const Tensor&) { return left > 1; };
      auto step = [](const Tensor& left, const Tensor& sum) {
        const Tensor weight = bz::index(bz::arange(40) * 3, {left});
        return std::pair(left - 3, sum + weight * collatz(left)[0]);
      };
      return std::vector{bz::while_loop(goes_on, step, std::pair(first, bz::zeros_like(first))).second};
    };
    return bz::vmap(one)(x);
  };
  check_problems(total, [](int64_t count) { return std::tuple(test::integers({count}, 0, 12)); }, 2);

  auto bounce = [](const Tensor& x) {
    auto step = [](const Tensor& v, const Tensor& tick) {
      return std::pair(
          bz::cond(tick % 3 == 0, [&] { return bz::flip(v, {-1}); }, [&] { return v * 0.5 + tick; }), Nothing());
    };
    return std::vector{bz::scan(step, x, bz::arange(20)).first};
  };
  check_problems(bounce, vectors_of(4), 1);
}

TEST_CASE("problems that meet, or that share a result, are still right", "[control][brief]") {
  auto mixing = [](const Tensor& x) {
    auto step = [](const std::pair<Tensor, Tensor>& state, Nothing) {
      return std::pair(std::pair(bz::sin(state.first + state.second), state.second + 0.25), Nothing());
    };
    const auto [own, time] = bz::scan(step, std::pair(x, bz::zeros({})), Nothing(), {.length = 5}).first;
    auto shift = [](const Tensor& v, Nothing) { return std::pair(v + bz::flip(v, {0}) / 4, Nothing()); };
    return std::vector{bz::scan(shift, own, Nothing(), {.length = 3}).first, time};
  };
  check_problems(mixing, vectors_of(2), 2);
}

TEST_CASE("a failed check ends a loop in a kernel, and names its problem", "[control]") {
  auto bounded = bz::jit(bz::vmap([](const Tensor& first) { return collatz(first, 50); }));
  CHECK_HOLDS(bounded(bz::full({40}, 6, {.device = test::device()}))[0][0], {8});
  CHECK_ERROR((bounded(bz::full({40}, 27, {.device = test::device()})), bz::synchronize(test::device())), "max_trips");

  // It would never end on what the failed division leaves.
  auto endless = bz::jit(bz::vmap([](const Tensor& x) {
    return bz::while_loop([](const Tensor& v) { return v != 1; },
                          [&](const Tensor& v) { return bz::floor_divide(v, x); }, x);
  }));
  CHECK_ERROR((endless(test::integers({40}, 0, 3)), bz::synchronize(test::device())), "division by zero");
}

TEST_CASE("the gradient of a loop over small states is two kernels", "[control][brief]") {
  auto loss = [](const Tensor& x) {
    auto step = [](const Tensor& v, Nothing) {
      const Tensor angle = v[{Slice(), 0}], speed = v[{Slice(), 1}];
      return std::pair(bz::stack({angle + speed / 8, speed - bz::sin(angle) / 8}, 1), Nothing());
    };
    return bz::sum(bz::square(bz::scan(step, x, Nothing(), {.length = 30}).first));
  };
  check_problems([&](const Tensor& x) { return std::vector{bz::grad(loss)(x)}; }, vectors_of(2), 2, 1e-3);
}

TEST_CASE("one small system runs its whole loop in a kernel", "[control][brief]") {
  auto lorenz = bz::jit([](const Tensor& start) {
    auto step = [](const Tensor& v, Nothing) {
      const Tensor slope = bz::stack({10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 * v[2] / 3});
      return std::pair(v + slope / 128, v);
    };
    return bz::scan(step, start, Nothing(), {.length = 64}).second;
  });
  std::array<double, 3> v{1, 1, 1};
  for (int i = 0; i < 63; ++i)
    v = {v[0] + 10 * (v[1] - v[0]) / 128, v[1] + (v[0] * (28 - v[2]) - v[1]) / 128,
         v[2] + (v[0] * v[1] - 8 * v[2] / 3) / 128};
  const Tensor start = test::make({1, 1, 1}, bz::f64);
  CHECK_HOLDS(lorenz(start)[63], {v[0], v[1], v[2]}, 1e-13);
  CHECK(lorenz.explain(start).kernels.size() == 1);
}
