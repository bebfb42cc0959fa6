// What the cases against PyTorch leave out: accuracy, failures, hard matrices, and what fuses.
#include <cmath>

#include "harness/tensors.hpp"

namespace {

namespace linalg = bz::linalg;
namespace special = bz::special;
using test::make;

Tensor transposed_matrices(const Tensor& x) { return bz::transpose(x, -2, -1); }

/// Each value against the standard library's in `long double`, relative to the larger of itself and `floor`.
void check_accuracy(Tensor (*function)(const Tensor&), long double (*exact)(long double), double low, double high,
                    double floor) {
  constexpr int points = 997;
  std::vector<double> xs;
  xs.reserve(points);
  for (int i = 0; i < points; ++i)
    xs.push_back(static_cast<float>(low + (high - low) * std::pow((i + 0.5) / points, 2)));
  for (const auto& [dtype, allowed] : {std::pair(bz::f64, 3e-13), std::pair(bz::f32, 2e-7)}) {
    const std::vector<double> got = function(make(xs, dtype)).to_vector<double>();
    double worst = 0;
    for (int i = 0; i < points; ++i) {
      const auto want = static_cast<double>(exact(xs[i]));
      const double error = std::abs(got[i] - want) / std::max(std::abs(want), floor);
      if (!(error <= worst)) worst = error;
    }
    CAPTURE(dtype, low, high);
    CHECK(worst <= allowed);
  }
}

}  // namespace

TEST_CASE("special functions are accurate across their ranges", "[operators]") {
  using Wide = long double;
  check_accuracy(special::bessel_j0, [](Wide x) { return j0l(x); }, -3, 300, 0.05);
  check_accuracy(special::bessel_j1, [](Wide x) { return j1l(x); }, -12, 300, 0.05);
  check_accuracy(special::bessel_y0, [](Wide x) { return y0l(x); }, 0, 300, 0.05);
  check_accuracy(special::bessel_y1, [](Wide x) { return y1l(x); }, 0, 300, 0.05);
  check_accuracy(special::i0, [](Wide x) { return std::cyl_bessel_il(0, x); }, 0, 80, 0);
  check_accuracy(special::i1, [](Wide x) { return std::cyl_bessel_il(1, x); }, 0, 80, 0);
  check_accuracy(special::modified_bessel_k0, [](Wide x) { return std::cyl_bessel_kl(0, x); }, 0, 80, 0);
  check_accuracy(special::modified_bessel_k1, [](Wide x) { return std::cyl_bessel_kl(1, x); }, 0, 80, 0);
  check_accuracy(special::erfcx, [](Wide x) { return std::exp(x * x) * std::erfc(x); }, -8, 100, 0);
  check_accuracy(special::ndtr, [](Wide x) { return std::erfc(-x / std::sqrt(2.0L)) / 2; }, -12, 9, 0);
  auto airy = [](Wide x) {
    const Wide z = 2 * std::pow(std::abs(x), 1.5L) / 3, third = 1 / 3.0L;
    if (x > 0) return std::sqrt(x / 3) * std::cyl_bessel_kl(third, z) / std::numbers::pi_v<Wide>;
    return std::sqrt(-x) / 2 * (std::cyl_bessel_jl(third, z) - std::cyl_neumannl(third, z) / std::sqrt(3.0L));
  };
  check_accuracy(special::airy_ai, airy, -15, 0, 0.1);
  check_accuracy(special::airy_ai, airy, 0, 20, 0);
  check_accuracy([](const Tensor& s) { return special::zeta(s, 1); }, [](Wide s) { return std::riemann_zetal(s); },
                 1.01, 60, 0);

  const Tensor depths = make({-37, -20, -5, -1, -0.7, -0.6, -0.1, 0.3, 2}, bz::f64);
  CHECK_HOLDS(special::ndtri(special::ndtr(depths)), depths, 1e-13);
  // P(a, x) - P(a + 1, x) is a Poisson weight. The two shapes lie on both sides of a change of method.
  const Tensor x = make({19000, 19800, 20000, 20100, 20500}, bz::f64), a = make({19999.5}, bz::f64);
  CHECK_HOLDS(special::gammainc(a, x) - special::gammainc(a + 1, x), bz::exp(a * bz::log(x) - x - bz::lgamma(a + 1)),
              1e-10);
  CHECK_HOLDS(special::gammaincc(make({0, 1, 0, test::inf, -1}), make({1, 0, 0, 1, 1})),
              {0, 1, test::nan, 1, test::nan});
}

TEST_CASE("a matrix that fails is named, or gives a status", "[operators][matrices]") {
  const auto mode = EACH_MODE;
  const int64_t n = GENERATE(3, 11);
  Tensor a = bz::repeat(bz::eye(n).to(test::device()), {2, 3, 1, 1});
  a[{1, 1, 2, 2}] = 0;
  auto run = [&](auto body) { return test::run(mode, body, a).template to_vector<double>(); };
  CHECK_ERROR(run([](const Tensor& m) { return linalg::inv(m); }), "inv", "matrix 4 of the batch is singular");
  CHECK_ERROR(run([](const Tensor& m) { return linalg::solve(m[{1, 1}], m[{0, 0}]); }), "solve",
              "the matrix is singular");
  CHECK_ERROR(run([](const Tensor& m) { return linalg::cholesky(m); }),
              "matrix 4 of the batch is not positive definite");
  auto invert = [](const Tensor& m) { return linalg::inv(m); };
  CHECK_ERROR(run([&](const Tensor& m) { return bz::vmap(invert)(m); }), "matrix 4 of the batch is singular");
  CHECK_ERROR(run([&](const Tensor& m) { return bz::vmap(bz::vmap(invert))(m); }),
              "the matrix is singular, in sample 4");
  CHECK(run([](const Tensor& m) { return linalg::cholesky_ex(m).second + linalg::inv_ex(m).second; }) ==
        std::vector<double>{0, 0, 0, 0, 6, 0});
}

TEST_CASE("a matrix with a NaN gives NaN, and leaves its neighbours alone", "[operators][matrices]") {
  const int64_t n = GENERATE(3, 12);
  Tensor a = bz::repeat(bz::eye(n).to(test::device()), {2, 1, 1});
  a[{0, 1, 0}] = GENERATE(test::nan, test::inf);
  for (const Tensor& result :
       {linalg::eigh(a).second, linalg::eigvalsh(a), std::get<0>(linalg::svd(a)), linalg::matrix_exp(a)})
    CHECK_HOLDS(bz::mean(bz::isnan(bz::flatten(result, 1)).to(bz::f32), 1), {1, 0});
}

TEST_CASE("small eigenproblems hold for clusters and extreme scales", "[operators]") {
  const bz::DType dtype = GENERATE(bz::f32, bz::f64);
  const Tensor q = linalg::qr(test::normal({2000, 3, 3}, 1, dtype)).first;
  const Tensor gaps = bz::exp(test::normal({2000, 1, 3}, 2, dtype) * 6 - 8),
               scale = make({1, 1e-30, 1e25}, dtype, {3, 1, 1, 1});
  const Tensor close = bz::matmul(q * (1 + bz::clamp_max(gaps, 3)), transposed_matrices(q));
  const Tensor any = test::normal({2000, 3, 3}, 3, dtype), both = bz::cat({close, any});
  const Tensor a = (both + transposed_matrices(both)) / 8;
  const auto [values, vectors] = linalg::eigh(a * scale);
  const double allowed = dtype == bz::f32 ? 2e-6 : 4e-15;
  const Tensor rebuilt = bz::matmul(vectors * (bz::unsqueeze(values, -2) / scale), transposed_matrices(vectors));
  CHECK(bz::amax(bz::abs(rebuilt - a)).item<double>() < allowed);
  CHECK(bz::amax(bz::abs(bz::matmul(vectors, transposed_matrices(vectors)) - bz::eye(3).to(test::device())))
            .item<double>() < allowed);
  CHECK(bz::all(values[{bz::ellipsis, bz::Slice(0, 2)}] <= values[{bz::ellipsis, bz::Slice(1)}]).item<bool>());
}

TEST_CASE("large and rank-deficient matrices", "[operators]") {
  const Tensor a = test::normal({300, 300}, 1, bz::f64), x = test::normal({300, 2}, 2, bz::f64);
  CHECK_HOLDS(linalg::solve(a, bz::matmul(a, x)), x, 1e-9);
  const Tensor thin = make({1, 2, 2, 4, 3, 6}, bz::f64, {3, 2});
  const linalg::Lstsq fit = linalg::lstsq(thin, make({5, 10, 15}, bz::f64));
  CHECK_HOLDS(fit.solution, {1, 2}, 1e-12);
  CHECK_HOLDS(fit.rank, {1});
  const auto [u, s, vh] = linalg::svd(thin);
  CHECK_HOLDS(bz::matmul(transposed_matrices(u), u), {1, 0, 0, 0, 1, 0, 0, 0, 1}, 1e-12);
  CHECK_HOLDS(bz::grad([](const Tensor& m) { return linalg::det(m); })(thin[bz::Slice(0, 2)]), {4, -2, -2, 1}, 1e-12);
  const double turn = 100;
  CHECK_HOLDS(linalg::matrix_exp(make({0, turn, -turn, 0}, bz::f64, {2, 2}))[0], {std::cos(turn), std::sin(turn)},
              1e-12);
}

TEST_CASE("Jacobians have the result's dimensions, and then the argument's", "[autodiff]") {
  const auto mode = EACH_MODE;
  auto bend = [](const Tensor& p, const Tensor& by) { return bz::sum(p * p, 1) * by; };
  const Tensor p = make({1, 2, 3, 4, 5, 6}, bz::f32, {2, 3}), by = make({1, 10});
  const Tensor want = make({2, 4, 6, 0, 0, 0, 0, 0, 0, 80, 100, 120}, bz::f32, {2, 2, 3});
  CHECK_HOLDS(test::run(mode, bz::jacfwd(bend), p, by), want);
  CHECK_HOLDS(test::run(mode, bz::jacrev(bend), p, by), want);
  auto product = [](const Tensor& x) { return bz::prod(x); };
  CHECK_HOLDS(test::run(mode, bz::vmap(bz::hessian(product)), p)[1], make({0, 6, 5, 6, 0, 4, 5, 4, 0}, bz::f32, {3, 3}),
              1e-6);
  CHECK_HOLDS(test::run(mode, bz::hessian([](const Tensor& x) { return x * x * x; }), p[{0, 1}]), {12});
  CHECK(test::run(mode, bz::jacfwd(bend), p[{bz::Slice(), bz::Slice(0, 0)}], by).shape() == bz::Shape{2, 2, 0});
  CHECK_ERROR(bz::jacrev(product)(make({1}, bz::i64)), "jacrev", "floating-point");
}

TEST_CASE("subscripts are views, and can be assigned to", "[operators]") {
  using bz::Slice;
  const auto mode = EACH_MODE;
  auto body = [](Tensor x) {
    x[0] = x[-1];
    x[{1, Slice(1, 3)}] = 7;
    x[{bz::ellipsis, x.size(1) - 1}] += 100;
    auto row = x[2];
    row = row * 2;  // a variable, so it writes nothing
    return bz::cond(
        x[{0, 0}] > 0, [&] { return row[{bz::new_axis, Slice({}, {}, 2)}]; },
        [&] { return x[{Slice(2), Slice(0, 2)}]; });
  };
  const Tensor x = make({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, bz::f32, {3, 4});
  CHECK_HOLDS(test::run(mode, body, x), make({16, 20}, bz::f32, {1, 2}));
  CHECK_HOLDS(x, {8, 9, 10, 111, 4, 7, 7, 107, 8, 9, 10, 111});
  CHECK_HOLDS(bz::grad([](Tensor y) { return y[1]; })(x[0]), {0, 1, 0, 0});
  CHECK_ERROR((x[{0, 0, 0}]), "3 indices are too many for 2 dimensions");
  CHECK_ERROR(x[3], "3", "out of");
}

TEST_CASE("a checkpointed scan has the same gradient in far less memory", "[control]") {
  auto loss = [](bool checkpoint, bool reverse) {
    return [=](const Tensor& rate, const Tensor& xs) {
      auto step = [&](const Tensor& state, const Tensor& x) {
        return std::pair(bz::sin(state * rate + x), bz::sum(state));
      };
      const auto [last, sums] = bz::scan(step, rate, xs, {.reverse = reverse, .checkpoint = checkpoint});
      return bz::sum(last) + bz::sum(sums * xs);
    };
  };
  const bool reverse = GENERATE(false, true);
  const auto frugal = bz::jit(bz::grad<0, 1>(loss(true, reverse)));
  for (const int64_t steps : {0, 1, 16, 23}) {
    const Tensor rate = test::normal({3}, 1, bz::f64), xs = test::normal({steps}, 2, bz::f64);
    const auto want = test::interpret(bz::grad<0, 1>(loss(false, reverse)), rate, xs);
    const auto got = frugal(rate, bz::dynamic(xs, 0));
    CHECK_HOLDS(std::get<0>(got), std::get<0>(want), 1e-12);
    CHECK_HOLDS(std::get<1>(got), std::get<1>(want), 1e-12);
  }
  const Tensor rate = test::normal({1000}), xs = test::normal({4096});
  const int64_t whole = bz::jit(bz::grad(loss(false, reverse))).explain(rate, xs).temporary_bytes;
  CHECK(bz::jit(bz::grad(loss(true, reverse))).explain(rate, xs).temporary_bytes * 20 < whole);
}
