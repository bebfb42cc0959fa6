// Numbers at their edges: as arguments, out of range, and as signed zeros.
#include <fmt/format.h>

#include <cmath>

#include "harness/tensors.hpp"

using test::make;

namespace {

using Use = Tensor (*)(const Tensor& x, const Tensor& number);

Tensor is_first(const Tensor& x) { return bz::arange(x.size(0), {.device = x.device()}) == 0; }

const std::map<std::string, Use> uses{
    {"fill_", [](const Tensor& x, const Tensor& v) { return bz::clone(x).fill_(v); }},
    {"full_like", [](const Tensor& x, const Tensor& v) { return bz::full_like(x, v); }},
    {"scalar_tensor", [](const Tensor& x, const Tensor& v) { return bz::scalar_tensor(v, {x.dtype(), x.device()}); }},
    {"masked_fill", [](const Tensor& x, const Tensor& v) { return bz::masked_fill(x, is_first(x), v); }},
    {"where", [](const Tensor& x, const Tensor& v) { return bz::where(is_first(x), v, x); }},
    {"clamp", [](const Tensor& x, const Tensor& v) { return bz::clamp(x, 0, v); }},
    {"clamp_min", [](const Tensor& x, const Tensor& v) { return bz::clamp_min(x, v); }},
    {"index_fill", [](const Tensor& x, const Tensor& v) { return bz::index_fill(x, 0, is_first(x).to(bz::i64), v); }},
    {"index_put", [](const Tensor& x, const Tensor& v) { return bz::index_put(x, {is_first(x)}, v); }},
    {"scatter", [](const Tensor& x, const Tensor& v) { return bz::scatter(x, 0, is_first(x).to(bz::i64), v); }},
    {"pad", [](const Tensor& x, const Tensor& v) { return bz::pad(x, {1, 1}, {.value = v}); }},
    {"pad around", [](const Tensor& x, const Tensor& v) { return bz::pad(x, {1, 1}, {bz::PadMode::circular, v}); }},
    {"threshold", [](const Tensor& x, const Tensor& v) { return bz::threshold(x, v, v); }},
    {"add", [](const Tensor& x, const Tensor& v) { return bz::add(x, x, {v}); }},
    {"addcmul", [](const Tensor& x, const Tensor& v) { return bz::addcmul(x, x, x, {v}); }},
    {"addmm",
     [](const Tensor& x, const Tensor& v) {
       return bz::addmm(x, bz::ones({1, 1}, {x.dtype(), x.device()}), bz::unsqueeze(bz::ones_like(x), 0), {v, -1});
     }},
    {"pow", [](const Tensor& x, const Tensor& v) { return bz::pow(x, v); }},
    {"pow of it", [](const Tensor& x, const Tensor& v) { return bz::pow(v, x); }},
    {"lt", [](const Tensor& x, const Tensor& v) { return x < v; }},
    {"floor_divide", [](const Tensor& x, const Tensor& v) { return bz::floor_divide(x, v); }},
};

/// The elements with all their digits and signs, or that it is an error.
std::string outcome(const std::function<Tensor()>& run) {
  try {
    const Tensor result = run();
    std::string text(to_string(result.dtype()));
    for (const double each : result.to_vector<double>()) text += std::isnan(each) ? " nan" : fmt::format(" {}", each);
    return text;
  } catch (const bz::Error& error) {
    REQUIRE(!std::string_view(error.what()).starts_with("internal"));
    return "error";
  }
}

std::string elements(const Tensor& x) {
  const std::string text = outcome([&] { return x; });
  return text.substr(text.find(' ') + 1);
}

}  // namespace

TEST_CASE("a number that comes at run time does what the same constant does", "[operators]") {
  const test::Interpreting interpreting;
  const bz::DType dtype = GENERATE(bz::u8, bz::i8, bz::i32, bz::i64, bz::f16, bz::bf16, bz::f32, bz::f64);
  const Tensor x = make({0, -0.0, 1, -1, 3, 1e-20, 1e20, -test::inf, test::nan}, dtype);
  const std::vector<int64_t> integers{0, 1, 2, 3, -1, -2, 127, 128, -129, 255, 300, -256, 70000, int64_t{1} << 31};
  const std::vector<double> reals{0, 0.5, -0.5, 1.5, -1, -2, 3, 255.5, 65519, 65520, 3.4e38, 1e39, 0x1p63, test::nan};
  for (const auto& [name, use] : uses) {
    const auto of_number = bz::jit([use](const Tensor& y, const Tensor& number) { return use(y, number); });
    const auto of_size = bz::jit([use](const Tensor& y, const bz::Dim& size) { return use(y, size); });
    auto compare = [&, body = use](auto number) {
      CAPTURE(dtype, number);
      const std::string constant = outcome([&] { return body(x, number); });
      CHECK(outcome([&] { return of_number(x, number); }) == constant);
      if constexpr (std::is_integral_v<decltype(number)>)
        CHECK(outcome([&] { return of_size(x, number); }) == constant);
    };
    INFO(name);
    std::ranges::for_each(integers, compare);
    std::ranges::for_each(reals, compare);
  }
}

TEST_CASE("a number out of range is an error that changes nothing", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const Tensor bytes = make({1, 2}, bz::u8);
  auto fill = [](Tensor x, const Tensor& value) { return x.fill_(value); };
  CHECK_ERROR(test::run(mode, fill, bytes, Tensor(300)), "fill_: ", "does not fit in u8");
  CHECK_ERROR(test::run(mode, fill, bytes, Tensor(-1.0)), "fill_: ", "does not fit in u8");
  CHECK_HOLDS(bytes, {1, 2});
  CHECK_HOLDS(test::run(mode, fill, bytes, Tensor(-1)), {255, 255});
  CHECK_ERROR(test::run(mode, fill, make({1}, bz::i64), Tensor(0x1p63)), "does not fit in i64");
  CHECK_ERROR(test::run(mode, fill, make({}, bz::f16), Tensor(1e5)), "does not fit in f16");

  auto power = [](const Tensor& x, const Tensor& exponent) { return bz::pow(x, exponent); };
  CHECK_ERROR(test::run(mode, power, make({2}, bz::i64), Tensor(-1)), "pow: ", "negative power");
  CHECK(elements(test::run(mode, power, make({-0.0, -test::inf, 4}), Tensor(0.5))) == "-0 nan 2");
  CHECK(elements(test::run(mode, power, make({-0.0, -test::inf, 4}), make({0.5}))) == "0 inf 2");
}

TEST_CASE("a power has one gradient, whenever its exponent is known", "[operators]") {
  const test::Interpreting interpreting;
  const Tensor x = make({0, -2, 4}, bz::f64);
  auto slope = [](const Tensor& base, Tensor exponent) {
    return bz::grad([&](const Tensor& v) { return bz::sum(bz::pow(v, exponent)); })(base);
  };
  const auto [exponent, expected] = GENERATE(table<double, std::string>(
      {{0, "0 0 0"}, {0.5, "inf nan 0.25"}, {1.5, "0 nan 3"}, {2, "0 -4 8"}, {-2, "-inf 0.25 -0.03125"}}));
  CHECK(elements(bz::jit(slope)(x, exponent)) == expected);
  CHECK(elements(bz::jit([&, e = exponent](const Tensor& base) { return slope(base, e); })(x)) == expected);
}

TEST_CASE("a product may leave the range of its dtype on the way", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const bz::DType dtype = GENERATE(bz::f32, bz::f16, bz::bf16);
  std::vector<double> factors(160, 0.5);
  factors.resize(320, 2);
  auto products = [](const Tensor& x) {
    auto last = [](const Tensor& v) { return bz::select(bz::cumprod(v, 0), 0, -1); };
    const Tensor one = bz::ones({1}, {x.dtype(), x.device()});
    const Tensor scattered = bz::scatter_reduce(one, 0, bz::zeros_like(x, {bz::i64}), x, bz::Reduce::prod);
    return std::tuple(bz::stack({last(x), bz::prod(x), bz::squeeze(scattered)}), bz::grad(last)(x) * x,
                      bz::grad([](const Tensor& v) { return bz::prod(v); })(x) * x);
  };
  const auto [values, of_running, of_whole] = test::run(mode, products, make(factors, dtype));
  CHECK_HOLDS(values, {1, 1, 1});
  CHECK_HOLDS(of_running, std::vector<double>(320, 1));
  CHECK_HOLDS(of_whole, std::vector<double>(320, 1));
}

TEST_CASE("a sum is never -0, and what it does not touch stays so", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const int64_t length = GENERATE(1, 3, 70'000);
  auto signs = [](const Tensor& x, const Tensor& position) {
    const Tensor column = bz::unsqueeze(x, 1);
    const Tensor ones = bz::ones({1, 5}, {.device = x.device()});
    std::vector<Tensor> results{bz::sum(x), bz::mean(x), bz::sum(bz::select(x, 0, 0)), bz::sum(column, 1),
                                bz::cumsum(x, 0), bz::cumsum(column, 1), bz::matmul(column, ones), x + 0,
                                // These keep it.
                                x - 0, bz::prod(column, 1), bz::einsum("i,j->ij", {x, bz::flatten(ones)}),
                                bz::select(bz::index_add(bz::flatten(ones) * -0.0, 0, position, x + 1), 0, 1)};
    for (Tensor& each : results) each = bz::any(bz::signbit(each));
    return bz::stack(results);
  };
  const std::vector<double> zeros(length, -0.0);
  CHECK_HOLDS(test::run(mode, signs, make(zeros), make(zeros, bz::i64)), {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1});
}

TEST_CASE("a NaN has a sign", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const bz::DType dtype = GENERATE(bz::f32, bz::f64, bz::bf16);
  auto signs = [](const Tensor& x) { return bz::cat({bz::signbit(x).to(x.dtype()), bz::copysign(2, -x)}); };
  CHECK_HOLDS(test::run(mode, signs, make({test::nan, -test::nan, -0.0}, dtype)), {0, 1, 1, -2, 2, 2});
}

// PyTorch rounds the bound of some to the tensor's dtype, and not that of others. In bf16, 0.1 is a little more.
TEST_CASE("a gradient takes the same side of a bound as its value", "[operators]") {
  const test::Interpreting interpreting;
  const Tensor x = make({0.1}, bz::bf16);
  auto both = [&](Tensor (*function)(const Tensor&)) {
    const auto [value, slope] = bz::value_and_grad([&](const Tensor& v) { return bz::sum(function(v)); })(x);
    return std::pair(value.item<double>(), slope.item<double>());
  };
  const auto passes = std::pair(x.item<double>(), 1.0);
  CHECK(both([](const Tensor& v) { return bz::threshold(v, 0.1, -1); }) == passes);
  CHECK(both([](const Tensor& v) { return bz::hardtanh(v, 0.1, 5); }) == passes);
  CHECK(both([](const Tensor& v) { return bz::hardshrink(v, 0.1); }) == std::pair(0.0, 0.0));
  CHECK(both([](const Tensor& v) { return bz::softshrink(v, 0.1); }) == std::pair(0.0, 0.0));
}

TEST_CASE("a loss does not broadcast both of its sides", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const Use loss = GENERATE(
      as<Use>(), [](const Tensor& x, const Tensor& t) { return bz::l1_loss(x, t); },
      [](const Tensor& x, const Tensor& t) { return bz::mse_loss(x, t); },
      [](const Tensor& x, const Tensor& t) { return bz::smooth_l1_loss(x, t); },
      [](const Tensor& x, const Tensor& t) { return bz::huber_loss(x, t); },
      [](const Tensor& x, const Tensor& t) { return bz::kl_div(x, t); });
  auto body = [&](const Tensor& x, const Tensor& target) { return loss(x, target); };
  const Tensor row = make({1, 2});
  CHECK_ERROR(test::run(mode, body, bz::unsqueeze(row, 1), row), "[2, 1]", "target [2]");
  CHECK_ERROR(test::run(mode, body, row, bz::unsqueeze(row, 1)), "shape [2]", "[2, 1]");
  const Tensor rows = make({1, 2, 3, 4}, bz::f32, {2, 2});
  CHECK_HOLDS(test::run(mode, body, rows, row), loss(rows, bz::expand(row, {2, 2})), 1e-6);
  CHECK_HOLDS(test::run(mode, body, row, rows), loss(bz::expand(row, {2, 2}), rows), 1e-6);
}
