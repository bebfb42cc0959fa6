// What the cases against PyTorch leave out: branch cuts and overflow, views, files, and long transforms.
#include <numbers>
#include <sstream>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace {

using Complex = std::complex<double>;
using Exact = std::complex<long double>;
using namespace std::complex_literals;

Tensor from_numbers(const std::vector<Complex>& values, bz::DType dtype = bz::c64) {
  return bz::tensor(values).to(dtype).to(test::device());
}

Tensor noise(const bz::Shape& shape, bz::DType parts = bz::f32) {
  return bz::complex(test::normal(shape, 1, parts), test::normal(shape, 2, parts));
}

/// Each finite part within the tolerance of the larger, each other the same, and the sign right even of a zero.
bool agrees(Complex got, Complex want, double tolerance, double smallest) {
  auto part_agrees = [&](double a, double b, double other) {
    if (!std::isfinite(b)) return std::isnan(b) ? std::isnan(a) : a == b;
    const double size = std::max({std::abs(b), std::isfinite(other) ? std::abs(other) : 0, smallest});
    return std::abs(a - b) <= tolerance * size;
  };
  return part_agrees(got.real(), want.real(), want.imag()) && part_agrees(got.imag(), want.imag(), want.real());
}

}  // namespace

TEST_CASE("complex functions keep to C's branch cuts, and overflow only where their values do", "[operators]") {
  struct Function {
    const char* name;
    Tensor (*ours)(const Tensor&);
    Exact (*exact)(const Exact&);
    bool is_periodic = false;
  };
  const auto [dtype, tolerance, huge, tiny, last_exponent] = GENERATE(table<bz::DType, double, double, double, double>(
      {{bz::c64, 1e-6, 3e38, 1e-37, 89}, {bz::c128, 2e-15, 1.7e308, 1e-307, 710}}));
  for (const auto& [name, ours, exact, is_periodic] : std::vector<Function>{{"sqrt", bz::sqrt, std::sqrt},
                                                                            {"log", bz::log, std::log},
                                                                            {"asin", bz::asin, std::asin},
                                                                            {"acos", bz::acos, std::acos},
                                                                            {"atan", bz::atan, std::atan},
                                                                            {"asinh", bz::asinh, std::asinh},
                                                                            {"acosh", bz::acosh, std::acosh},
                                                                            {"atanh", bz::atanh, std::atanh},
                                                                            {"exp", bz::exp, std::exp, true},
                                                                            {"sin", bz::sin, std::sin, true},
                                                                            {"cos", bz::cos, std::cos, true},
                                                                            {"tan", bz::tan, std::tan, true},
                                                                            {"sinh", bz::sinh, std::sinh, true},
                                                                            {"cosh", bz::cosh, std::cosh, true},
                                                                            {"tanh", bz::tanh, std::tanh, true}}) {
    std::vector<Complex> points;
    const std::vector<double> parts{
        0, tiny, 1e-9, 0.5, 0.9999, 1, 1.0001, 2.25, 30, last_exponent, is_periodic ? 4000 : huge};
    for (const double re : parts) {
      for (const double im : parts) points.insert(points.end(), {{re, im}, {-re, im}, {re, -im}, {-re, -im}});
    }
    const Tensor z = from_numbers(points, dtype);
    points = z.to_vector<Complex>();
    const std::vector<Complex> got = ours(z).to_vector<Complex>();
    std::ostringstream wrong;
    for (size_t i = 0; i < points.size(); ++i) {
      Complex want(exact(points[i]));
      if (dtype == bz::c64) want = std::complex<float>(want);
      if (!agrees(got[i], want, tolerance, tiny)) wrong << points[i] << " gives " << got[i] << " for " << want << '\n';
    }
    CAPTURE(name, dtype);
    CHECK(wrong.str().substr(0, 400) == "");
  }
  const Tensor large = from_numbers({{huge / 2, huge / 2}, {tiny, -tiny}}, dtype);
  CHECK_HOLDS(bz::view_as_real(large / large), {1, 0, 1, 0});
  CHECK_HOLDS(bz::abs(large) / bz::real(large), {std::numbers::sqrt2, std::numbers::sqrt2}, tolerance);
}

TEST_CASE("the parts of a complex tensor are views", "[operators]") {
  const auto mode = EACH_MODE;
  auto body = [](Tensor z, const Tensor& shift) {
    bz::imag(z).mul_(2);
    bz::real(bz::diagonal(z)).add_(10);
    bz::diagonal(bz::imag(z)).add_(100);
    z[1] = z[1] + shift;
    return std::pair(bz::real(z)[0], bz::view_as_complex(bz::view_as_real(z * z)[1]));
  };
  const Tensor z = bz::reshape(from_numbers({1. + 1i, 2. + 2i, 3. + 3i, 4. + 4i}), {2, 2});
  auto [row, squares] = test::run(mode, body, z, Tensor(0.5 - 1i));
  CHECK_HOLDS(bz::view_as_real(z), {11, 102, 2, 4, 3.5, 5, 14.5, 107});
  CHECK_HOLDS(bz::view_as_real(squares[0]), {-12.75, 35});
  row.zero_();
  CHECK(z[{0, 1}].item<std::complex<float>>() == std::complex<float>(0, 4));
  CHECK_ERROR(bz::view_as_complex(bz::transpose(bz::ones({2, 3}), 0, 1)), "strides");
  CHECK_ERROR(bz::ones({2}).mul_(z[0]), "c64", "cannot be stored");
  CHECK_ERROR(bz::ones({2}).fill_(2i), "does not fit");
}

TEST_CASE("a complex number in a jitted function is live", "[jit]") {
  Complex factor = 2i;
  auto turn = bz::jit([&](const Tensor& x) { return x * factor; });
  for (const Complex each : {2i, 1. - 3i, 0.5 + 0i}) {
    factor = each;
    const Tensor y = turn(test::make({2}));
    CHECK(y.dtype() == bz::c64);
    CHECK(y.item<Complex>() == 2. * each);
  }
  std::ostringstream text;
  text << from_numbers({1.5 - 2i, 3i});
  CHECK(text.str() == "tensor([1.5000-2.0000j, 0.0000+3.0000j])");
}

TEST_CASE("complex arithmetic fuses", "[fusion]") {
  const Tensor z = noise({1000}), w = noise({1000}) + 3;
  for (const bz::Explanation& plan :
       {bz::jit([](const Tensor& a, const Tensor& b) { return bz::exp(a * b) / bz::conj(b); }).explain(z, w),
        bz::jit([](const Tensor& a, const Tensor& b) { return bz::sum(bz::abs(a - b)); }).explain(z, w)}) {
    CHECK(plan.kernels.size() == 1);
    CHECK(plan.temporary_bytes == 0);
  }
}

TEST_CASE("complex tensors pass through transforms, loops, constants and custom operators", "[control][brief]") {
  const auto mode = EACH_MODE;
  const Tensor z = from_numbers({1. + 2i, -0.5i});
  auto energy = [](const Tensor& v) { return bz::sum(bz::real(v * bz::conj(v))); };
  CHECK_HOLDS(bz::view_as_real(test::run(mode, bz::vmap(bz::grad(energy)), z)), {2, 4, 0, -1});
  auto cube = [](const Tensor& v) {
    return bz::jvp([](const Tensor& u) { return u * u * u; }, std::tuple(v), {v * 0 + 1i}).second;
  };
  CHECK_HOLDS(bz::view_as_real(test::run(mode, cube, z)), {-12, -9, 0, -0.75});
  CHECK_ERROR(bz::grad([](const Tensor& v) { return bz::sum(v); })(z), "floating-point", "c64");

  const Tensor turn = bz::constant(from_numbers({1i, -1}));
  auto orbit = [&](const Tensor& c) {
    auto step = [&](const Tensor& v, std::tuple<>) { return std::pair(v * bz::conj(turn) + c, v); };
    return bz::scan(step, Tensor(c * 0), std::tuple(), {.length = 3}).second[2];
  };
  CHECK_HOLDS(bz::view_as_real(test::run(mode, orbit, z)), {3, 1, 0, 0});

  const bz::CustomOp twice =
      bz::custom_op({.name = "twice",
                     .outputs = [](const std::vector<Tensor>& in) { return std::vector{bz::empty_like(in[0])}; },
                     .cpu = [](bz::KernelCall& call) { call.outputs[0].copy_(call.inputs[0] * 2i); }});
  CHECK_HOLDS(bz::view_as_real(test::run(mode, [&](const Tensor& v) { return twice({v + 1})[0]; }, z)), {-4, 4, 1, 2});
}

TEST_CASE("the eigenvectors of any matrix meet their equation, and its eigenvalues have a gradient", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const Tensor a = test::normal({3, 5, 5}, 1, bz::f64);
  auto residual = [](const Tensor& m) {
    const auto [values, vectors] = bz::linalg::eig(m);
    return bz::amax(bz::abs(bz::matmul(m.to(bz::c128), vectors) - vectors * bz::unsqueeze(values, -2)));
  };
  CHECK_HOLDS(test::run(mode, residual, a), {0}, 1e-13);
  // The sum of their squares is the trace of the matrix's square.
  auto squares = [](const Tensor& m) { return bz::real(bz::sum(bz::square(bz::linalg::eigvals(m)))); };
  CHECK_HOLDS(test::run(mode, bz::grad(squares), a), 2 * bz::adjoint(a), 1e-11);
}

TEST_CASE("a complex weight is trained as its two parts", "[training]") {
  Tensor weight = from_numbers({1. + 2i}), parts = test::make({1, 2});
  bz::optim::Adam first(weight, {.lr = 0.1}), second(parts, {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    first.step(weight, bz::grad([](const Tensor& w) { return bz::sum(bz::abs(w)); })(weight));
    second.step(parts, bz::grad([](const Tensor& w) { return bz::norm(w); })(parts));
  }
  CHECK_HOLDS(bz::view_as_real(weight)[0], parts, 1e-6);
  CHECK(parts[0].item<float>() < 0.8);
}

TEST_CASE("complex tensors and traces are saved and loaded", "[files]") {
  const test::TemporaryFolder folder;
  const std::map<std::string, Tensor> narrow{{"z", noise({2, 3})}}, wide{{"z", noise({2, 3}, bz::f64)}};
  for (const auto& [name, tensors] : {std::pair("a.safetensors", narrow), {"a.npz", narrow}, {"b.npz", wide}}) {
    bz::save(folder.path() / name, tensors);
    CHECK(test::same_bits(bz::load(folder.path() / name).at("z"), tensors.at("z")));
  }
  CHECK_ERROR(bz::save(folder.path() / "b.safetensors", wide), "c128", ".npz");
  std::map<std::string, Tensor> reals{{"z", bz::zeros({2, 3})}};
  CHECK_ERROR(bz::load(folder.path() / "a.npz", reals), "c64");
  CHECK(test::same_bits(bz::from_dlpack(bz::to_dlpack(wide.at("z"))), wide.at("z")));

  auto filter = [](const Tensor& x) { return bz::sum(bz::abs(bz::fft::ifft(bz::fft::rfft(x) * 2i + 1))); };
  const Tensor x = test::normal({3, 10});
  bz::jit(filter).save_trace(folder.path() / "f.trace", x);
  const auto loaded = bz::load_trace<Tensor(Tensor)>(folder.path() / "f.trace");
  CHECK_HOLDS(bz::grad(loaded)(x), bz::grad(filter)(x), 1e-5);
}

TEST_CASE("a loaded factorization has its gradient, or says that it has none", "[files]") {
  const test::TemporaryFolder folder;
  auto total = [](const Tensor& m) { return bz::sum(bz::linalg::inv(m)); };
  auto gradient_at = [&](const Tensor& m) {
    bz::jit(total).save_trace(folder.path() / "f.trace", m);
    return bz::grad(bz::load_trace<Tensor(Tensor)>(folder.path() / "f.trace"))(m);
  };
  const Tensor small = test::normal({3, 3}) + 4 * bz::eye(3);
  CHECK_HOLDS(gradient_at(small), bz::grad(total)(small), 1e-6);
  CHECK_ERROR(gradient_at(bz::eye(20)), "derivative of a factorization");
}

TEST_CASE("a Fourier transform of any length is the sum that defines it", "[operators]") {
  namespace fft = bz::fft;
  const auto [parts, tolerance] = GENERATE(table<bz::DType, double>({{bz::f32, 1e-6}, {bz::f64, 3e-15}}));
  std::vector<int64_t> lengths{96, 128, 210, 256, 625, 961, 1009, 1024, 2018, 4096, 8200, 10007, 16384, 30030};
  for (int64_t n = 1; n <= 40; ++n) lengths.push_back(n);
  for (const int64_t n : lengths) {
    for (const bz::Shape& shape : {bz::Shape{1, n, 1}, {11, n, 1}, {2, n, n < 2000 ? 13 : 2}}) {
      CAPTURE(parts, n, shape);
      const Tensor z = noise(shape, parts), x = bz::real(z),
                   spectrum = fft::fft(z, {.dim = 1, .norm = fft::Norm::ortho});
      const std::vector<Complex> last = z[{-1, bz::Slice(), -1}].to_vector<Complex>();
      for (const int64_t k : {int64_t{0}, n / 3, n - 1}) {
        Exact sum = 0;
        for (int64_t i = 0; i < n; ++i)
          sum += Exact(last[i]) * std::polar(1.L, -2 * std::numbers::pi_v<long double> * (i * k % n) / n);
        CHECK(std::abs(spectrum[{-1, k, -1}].item<Complex>() - Complex(sum) / std::sqrt(n)) < 2 * tolerance);
      }
      auto distance = [](const Tensor& a, const Tensor& b) { return (bz::norm(a - b) / bz::norm(b)).item<double>(); };
      CHECK(distance(fft::ifft(spectrum, {.dim = 1, .norm = fft::Norm::ortho}), z) < tolerance);
      const Tensor half = fft::rfft(x, {.dim = 1});
      CHECK(distance(half, bz::narrow(fft::fft(x, {.dim = 1}), 1, 0, n / 2 + 1)) < tolerance);
      CHECK(distance(fft::irfft(half, {.n = n, .dim = 1}), x) < tolerance);
    }
  }
}

TEST_CASE("Fourier transforms give the same bits on any threads, and keep their signals apart", "[operators]") {
  Tensor z = noise({100, 1000});
  z[{7, 3}] = test::nan;
  auto on = [&](int count) {
    const test::Threads threads(count);
    return bz::fft::fft(z);
  };
  CHECK(test::same_bits(on(1), on(3)));
  CHECK(bz::sum(bz::any(bz::isnan(on(1)), 1)).item<int64_t>() == 1);
  CHECK(bz::fft::rfft(bz::zeros({0, 8})).shape() == bz::Shape{0, 5});

  const Tensor x = test::normal({2, 4000}), window = bz::hann_window(400);
  CHECK_HOLDS(bz::istft(bz::stft(x, 400, {.window = window}), 400, {.window = window}), x, 1e-5);
}
