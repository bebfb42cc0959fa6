#include "harness/gpu.hpp"

namespace linalg = bz::linalg;

namespace {

Tensor numbers(const bz::Shape& shape, bz::DType dtype) {
  const Tensor parts = test::normal(shape, 1, bz::f64);
  return (is_complex(dtype) ? bz::complex(parts, test::normal(shape, 2, bz::f64)) : parts).to(dtype);
}

/// What is unique of its results, as reals.
template <class Body>
void check_routine(const Body& body, const Tensor& x, double tolerance) {
  auto reals = [&](const Tensor& given) {
    const Tensor made = body(given);
    return is_complex(made.dtype()) ? bz::view_as_real(made) : made;
  };
  CHECK_HOLDS(bz::jit(reals)(x.to(test::gpu)), reals(x), tolerance);
}

}  // namespace

TEST_CASE("Fourier transforms go through cuFFT, along any dimension", "[cuda]") {
  const Tensor x = numbers({2, 6, 7}, GENERATE(bz::c64, bz::c128));
  auto all = [](const Tensor& z) {
    return bz::cat({bz::flatten(bz::fft::fft(z)), bz::flatten(bz::fft::ifft(z, {.dim = 1})),
                    bz::flatten(bz::fft::rfft2(bz::real(z))), bz::flatten(bz::fft::irfft(z, {.dim = 1})),
                    bz::flatten(bz::fft::irfft(z, {.n = 5}))});
  };
  check_routine(all, x, 1e-5);
}

TEST_CASE("large factorizations go through cuSOLVER", "[cuda]") {
  const bz::DType dtype = GENERATE(bz::f32, bz::c128);
  const double tolerance = dtype == bz::f32 ? 2e-3 : 1e-10;
  const Tensor tall = numbers({2, 35, 33}, dtype), definite = bz::matmul(bz::adjoint(tall), tall) / 35 + bz::eye(33);
  auto of_square = [](const Tensor& a) {
    const auto [values, vectors] = linalg::eigh(a);
    return bz::cat({linalg::cholesky(a), linalg::solve(bz::flip(a, 1), a),
                    bz::matmul(vectors * bz::unsqueeze(values, 1), bz::adjoint(vectors))});
  };
  auto of_any = [](const Tensor& a) {
    const auto [q, r] = linalg::qr(a);
    return bz::cat({bz::matmul(q, r), bz::adjoint(linalg::pinv(a)), bz::conj(linalg::pinv(bz::adjoint(a))),
                    linalg::lu_factor(a).first});
  };
  check_routine(of_square, definite, tolerance);
  check_routine(of_any, tall, tolerance);
}

TEST_CASE("a large matrix that fails on a GPU gives its status or NaN, and leaves its neighbour alone", "[cuda]") {
  Tensor a = bz::repeat(bz::eye(32), {2, 1, 1});
  a[{1, 4, 4}] = -1;
  CHECK_HOLDS(linalg::cholesky_ex(a.to(test::gpu)).second, {0, 5});
  a[{1, 4, 4}] = test::inf;
  CHECK_HOLDS(bz::sum(linalg::eigvalsh(a.to(test::gpu)), 1), {32, test::nan});
}

TEST_CASE("a step with Autocast, a recurrent layer and a loader runs on a GPU", "[cuda]") {
  auto trained = [](bz::Device device) {
    bz::manual_seed(0);
    const bz::nn::GRU layer = bz::tree_map([&](const Tensor& x) { return x.to(device); }, bz::nn::GRU(2, 3));
    bz::optim::SGD optimizer(layer, {.lr = 0.1});
    bz::optim::GradScaler scaler({.init_scale = 64, .device = device});
    const auto step = bz::jit([&](const Tensor& x) {
      auto gradients = bz::grad([&](const bz::nn::GRU& own) {
        const bz::Autocast mixed(bz::f16);
        const Tensor y = own(x, {.lengths = bz::arange(1, 3)}).first;
        CHECK(bz::exp(y).dtype() == (device == bz::cpu ? bz::f16 : bz::f32));
        return scaler.scale(bz::sum(y.to(bz::f32)));
      })(layer);
      optimizer.step(layer, gradients, {}, scaler.unscale_(gradients));
    });
    for (const Tensor& x : bz::data::Loader(test::normal({4, 2, 2}).to(device), {.batch_size = 2})) step(x);
    return layer.weights.at("weight_hh_l0");
  };
  CHECK_HOLDS(trained(test::gpu), trained(bz::cpu), 1e-3);
}
