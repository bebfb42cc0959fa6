// The mathematical functions where they overflow, underflow and change their method, against the C library's.
#include <fmt/format.h>

#include <cfloat>
#include <cmath>
#include <numbers>

#include "harness/tensors.hpp"

namespace {

constexpr double most_ulps = 6;

/// Each landmark with its neighbours and their negatives, and a sample of all binades.
template <class T>
std::vector<double> edges(int neighbours, int binade_step) {
  using Limits = std::numeric_limits<T>;
  const double top = std::log(Limits::max());
  const double last_gamma = std::same_as<T, float> ? 4.085003e36 : 2.5599833278516383e305;
  std::vector<double> values{test::nan};
  for (const double landmark : std::initializer_list<double>{
           0, 0.5, 1, 2, Limits::min(), Limits::max(), top, top + std::numbers::ln2, std::log(Limits::denorm_min()),
           Limits::max_exponent, std::sqrt(Limits::max()), std::numbers::pi, 0x1p28, last_gamma, 2.4570247382208006}) {
    for (const T towards : {-Limits::infinity(), Limits::infinity()}) {
      auto each = static_cast<T>(landmark);
      for (int i = 0; i <= neighbours; ++i, each = std::nextafter(each, towards))
        values.insert(values.end(), {each, -each});
    }
  }
  for (int exponent = Limits::min_exponent - Limits::digits; exponent < Limits::max_exponent; exponent += binade_step) {
    const T each = std::ldexp(static_cast<T>(1.37), exponent);
    values.insert(values.end(), {each, -each});
  }
  return values;
}

template <class T>
bool is_close(T got, long double exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) && std::isnan(got);
  if (std::signbit(got) != std::signbit(rounded)) return false;
  if (std::isinf(got) || got == 0) return got == rounded;
  const int exponent = std::max(std::ilogb(got), std::numeric_limits<T>::min_exponent - 1);
  return std::abs(got - exact) <= most_ulps * std::ldexp(1.0L, exponent + 1 - std::numeric_limits<T>::digits);
}

template <class T>
void check(std::string_view name, const Tensor& got, const std::vector<double>& a, const std::vector<double>& b,
           const std::function<long double(long double, long double)>& exact) {
  const std::vector<T> results = got.to_vector<T>();
  std::string misses;
  for (size_t i = 0; i < results.size() && misses.size() < 500; ++i) {
    if (!is_close(results[i], exact(a[i], b[i])))
      misses += fmt::format("\n{}({}, {}) is {}, not {}", name, a[i], b[i], results[i], exact(a[i], b[i]));
  }
  CHECK(misses == "");
}

long double log_gamma(long double x) {
  int sign = 0;
  return lgammal_r(x, &sign);
}

}  // namespace

TEMPLATE_TEST_CASE("functions of one operand are right at their edges", "[codegen]", float, double) {
  const std::vector<double> x = edges<TestType>(20, 1);
  const Tensor given = test::make(x, bz::dtype_of<TestType>);
  using Row = std::tuple<const char*, Tensor (*)(const Tensor&), long double (*)(long double)>;
  for (const auto& [name, ours, exact] :
       std::vector<Row>{{"exp", bz::exp, expl},       {"exp2", bz::exp2, exp2l},        {"expm1", bz::expm1, expm1l},
                        {"log", bz::log, logl},       {"log2", bz::log2, log2l},        {"log10", bz::log10, log10l},
                        {"log1p", bz::log1p, log1pl}, {"sin", bz::sin, sinl},           {"cos", bz::cos, cosl},
                        {"tan", bz::tan, tanl},       {"asin", bz::asin, asinl},        {"acos", bz::acos, acosl},
                        {"atan", bz::atan, atanl},    {"sinh", bz::sinh, sinhl},        {"cosh", bz::cosh, coshl},
                        {"tanh", bz::tanh, tanhl},    {"asinh", bz::asinh, asinhl},     {"acosh", bz::acosh, acoshl},
                        {"atanh", bz::atanh, atanhl}, {"erf", bz::erf, erfl},           {"erfc", bz::erfc, erfcl},
                        {"sqrt", bz::sqrt, sqrtl},    {"lgamma", bz::lgamma, log_gamma}}) {
    check<TestType>(name, ours(given), x, x, [f = exact](long double a, long double) { return f(a); });
  }
}

TEMPLATE_TEST_CASE("functions of two operands are right at their edges", "[codegen]", float, double) {
  const std::vector<double> values = edges<TestType>(1, 97);
  std::vector<double> a;
  std::vector<double> b;
  for (const double each : values) {
    a.insert(a.end(), values.size(), each);
    b.insert(b.end(), values.begin(), values.end());
  }
  const Tensor x = test::make(a, bz::dtype_of<TestType>);
  const Tensor y = test::make(b, bz::dtype_of<TestType>);
  check<TestType>("pow", bz::pow(x, y), a, b, powl);
  check<TestType>("atan2", bz::atan2(x, y), a, b, atan2l);
  check<TestType>("hypot", bz::hypot(x, y), a, b, hypotl);
  check<TestType>("fmod", bz::fmod(x, y), a, b, fmodl);
}

TEST_CASE("the largest double is its own first power", "[codegen]") {
  const test::Mode mode = EACH_MODE;
  auto power = [](const Tensor& base, const Tensor& exponent) { return bz::pow(base, exponent); };
  CHECK_HOLDS(test::run(mode, power, test::make({DBL_MAX}, bz::f64), test::make({1}, bz::f64)), {DBL_MAX});
}
