#include "harness/pytorch_cases.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <numeric>
#include <regex>
#include <sstream>
#include <variant>

#include "harness/samples.hpp"
#include "ir/graph/scalar.hpp"
#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/environment.hpp"

namespace braze::cases {
namespace {

/// The inputs of the case that is running: made and noted, or in a trace handed out again in the same order.
struct Inputs {
  DType dtype = f32;
  int64_t batch = 0;
  Tensors made{};
  const Tensors* given = nullptr;
  size_t next = 0;
};

Inputs& inputs() {
  static Inputs current;
  return current;
}

Tensor input(Sizes shape, DType dtype, const std::function<double(int64_t)>& element) {
  if (inputs().given != nullptr) return inputs().given->at(inputs().next++);
  std::ranges::replace(shape, n, inputs().batch);
  std::vector<double> values(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  // Twice, since a case may write to its inputs.
  inputs().made.push_back(test::make(values, dtype, shape));
  return test::make(values, dtype, shape);
}

int64_t scramble(int64_t i, int64_t seed) { return (i * i * 31 + i * 577 + seed * 389) % 1009; }

/// Eighths from -3 to 3, which every floating-point dtype holds, or whole numbers from -6 to 6.
Tensor mixed(const Sizes& shape, int64_t seed) {
  const DType dtype = inputs().dtype;
  return input(shape, dtype, [&](int64_t i) -> double {
    if (is_floating_point(dtype)) return static_cast<double>(scramble(i, seed) % 49 - 24) / 8;
    return static_cast<double>(dtype == boolean ? scramble(i, seed) % 2
                                                : scramble(i, seed) % 13 - (dtype == u8 ? 0 : 6));
  });
}

std::vector<std::string> split_at(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// Of 16-bit floats, PyTorch rounds more steps of an operator than Braze does.
double tolerance_of(DType dtype) {
  if (ir::is_half(dtype)) return dtype == f16 ? 8e-3 : 6e-2;
  if (dtype == f32) return 1e-5;
  return dtype == f64 ? 1e-12 : 0;
}

Tensors fresh(Tensors tensors) {
  for (Tensor& each : tensors) each = test::make(each.to_vector<double>(), each.dtype(), each.shape());
  return tensors;
}

/// Some tensors, or the message of an error.
using Outcome = std::variant<Tensors, std::string>;

Outcome attempt(const std::function<Tensors()>& run) {
  try {
    Tensors results = run();
    synchronize(test::device());
    return results;
  } catch (const Error& error) {
    return error.what();
  }
}

bool have_same_zeros(const std::vector<double>& got, const std::vector<double>& want) {
  return std::ranges::equal(got, want, [](double a, double b) { return a != b || std::signbit(a) == std::signbit(b); });
}

/// `expected` is "error", "unsupported" for a dtype that PyTorch has no kernel for, or tensors apart by "|". Where it
/// gives only their types, the values are the interpreter's.
std::string compare(const Outcome& outcome, const std::string& expected, const Outcome& interpreted, DType given,
                    bool compares_signs) {
  if (const auto* error = std::get_if<std::string>(&outcome)) {
    return (expected == "error" || expected == "unsupported") && !error->starts_with("internal") ? ""
                                                                                                 : "threw " + *error;
  }
  if (expected == "error") return "PyTorch raises an error";
  if (outcome.index() != interpreted.index()) return "the interpreter threw";
  const auto& got = std::get<Tensors>(outcome);
  const std::vector<std::string> wanted = split_at(expected, '|');
  if (expected != "unsupported" && got.size() != wanted.size())
    return fmt::format("{} tensors, and not {}", got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    const std::string type =
        fmt::format("{}[{}]", to_string(got[i].dtype()),
                    support::join(got[i].shape(), [](const Dim& size) { return std::to_string(int64_t(size)); }, ","));
    const std::vector<std::string> words = expected == "unsupported" ? std::vector{type} : split_at(wanted[i], ' ');
    if (words[0] != type) return fmt::format("{}, and not {}", type, words[0]);
    std::vector<double> values = std::get<Tensors>(interpreted)[i].to_vector<double>();
    for (size_t k = 1; k < words.size(); ++k)
      values.at(k - 1) =
          ir::Scalar::from_real(std::strtod(words[k].c_str(), nullptr), got[i].dtype() == f32 ? f32 : f64).real();
    const double tolerance =
        is_floating_point(got[i].dtype()) ? std::max(tolerance_of(got[i].dtype()), tolerance_of(given)) : 0;
    if (std::string difference = test::difference(got[i], values, tolerance); !difference.empty()) return difference;
    if (compares_signs && !have_same_zeros(got[i].to_vector<double>(), values)) return "a zero has the other sign";
  }
  return "";
}

/// PyTorch's vector and scalar loops give these different zeros, or it has another formula for the same number.
bool has_definite_zeros(const Case& each) {
  static const std::regex indefinite(
      R"(\b(maximum|minimum|fmax|fmin|softshrink|fft::\w+|i?stft|hermitian|rebuilt|regular)\()");
  return !std::regex_search(each.text.begin(), each.text.end(), indefinite);
}

/// Outside `jit` that one is on the CPU, and does not mix with inputs on a GPU.
bool makes_a_tensor(const Case& each) {
  static const std::regex factory(R"(\b(empty_strided|zeros|ones|full|arange|eye|linspace|tensor)\()");
  return std::regex_search(each.text.begin(), each.text.end(), factory);
}

/// Each variant is "dtype batch outcome". Unless it `compiles`, only the interpreter runs.
void check_case(const Case& each, std::span<const std::string> variants, bool compiles) {
  auto traced = [&](const Tensors& arguments) { return run_on(each, arguments); };
  const auto symbolic = jit(traced, {.dynamic = true});
  std::string failures;
  for (const std::string& variant : variants) {
    std::istringstream words(variant);
    std::string name;
    std::string expected;
    int64_t batch = 0;
    std::getline(words >> name >> batch >> std::ws, expected);
    const DType dtype = ir::find_dtype(name).value();

    auto at_once = [&] {
      inputs() = {dtype, batch};
      return each.run();
    };
    const Outcome interpreted = test::on_cpu([&] { return test::interpret([&] { return attempt(at_once); }); });

    const Tensors arguments = std::exchange(inputs().made, {});
    std::map<std::string, Outcome> outcomes{{"interpreted", interpreted}};
    if (dtype == f32 && (test::device() == cpu || !makes_a_tensor(each))) {
      outcomes["eager"] = compiles ? attempt(at_once) : test::interpret([&] { return attempt(at_once); });
      const auto* results = std::get_if<Tensors>(&outcomes["eager"]);
      auto is_elsewhere = [](const Tensor& result) { return result.device() != test::device(); };
      if (results != nullptr && !arguments.empty() && std::ranges::any_of(*results, is_elsewhere))
        failures += "\na result is not on the device of the inputs";
    }
    auto call = [&](const auto& function) { return attempt([&] { return function(fresh(arguments)); }); };
    if (each.kind == Case::Kind::eager) {
      const Outcome inside = call(symbolic);
      if (interpreted.index() == 0 &&
          (inside.index() == 0 || std::get<1>(inside).find("while tracing") == std::string::npos))
        failures += "\nit gives no advice inside jit";
    } else if (compiles && (interpreted.index() == 0 || dtype == f32)) {
      if (dtype == f32) outcomes["symbolic"] = call(symbolic);
      if (batch > 1) outcomes["exact"] = call(jit(traced));
    }
    for (const auto& [mode, outcome] : outcomes) {
      const std::string difference = compare(outcome, expected, interpreted, dtype, has_definite_zeros(each));
      if (!difference.empty()) failures += fmt::format("\n{} n={} {}: {}", name, batch, mode, difference);
    }
  }
  CAPTURE(each.text);
  CHECK(failures == "");
}

void save_samples(const Case& each, const std::string& name, bool is_in_slice) {
  static const std::regex always(R"(\b(lt|gt|round|clamp\w*|repeat|ones_like|one_hot)\()");
  if (each.kind == Case::Kind::eager || !(is_in_slice || std::regex_search(each.text.begin(), each.text.end(), always)))
    return;
  std::ofstream(fmt::format("{}/{}.txt", support::environment("BRAZE_TEST_SAMPLES"), name)) << each.text;
  for (const DType dtype : test::all_dtypes) {
    if (each.kind == Case::Kind::real && !is_floating_point(dtype)) continue;
    if (each.kind == Case::Kind::wide && dtype != f32 && dtype != f64) continue;
    auto make = [&](int batch) {
      inputs() = {dtype, batch};
      attempt(each.run);
      return std::exchange(inputs().made, {});
    };
    auto body = [&](const Tensors& given) { return run_on(each, given); };
    test::save_sample(fmt::format("{}-{}", name, to_string(dtype)), body, true, {3, 5, 1, 0}, make);
    if (dtype == f32) test::save_sample(name + "-exact", body, false, {3}, make);
  }
}

}  // namespace

Tensor a(const Sizes& shape) { return mixed(shape, 1); }
Tensor b(const Sizes& shape) { return mixed(shape, 2); }
Tensor c(const Sizes& shape) { return mixed(shape, 3); }

Tensor positive(const Sizes& shape) {
  return input(shape, inputs().dtype, [](int64_t i) { return 1 + static_cast<double>(scramble(i, 4) % 24) / 8; });
}

Tensor fraction(const Sizes& shape) {
  return input(shape, inputs().dtype, [](int64_t i) { return static_cast<double>(1 + scramble(i, 5) % 31) / 32; });
}

Tensor distinct(const Sizes& shape) {
  return input(shape, inputs().dtype, [](int64_t i) { return i * 37 % 127; });
}

Tensor list(const std::vector<double>& values) {
  return input({std::ssize(values)}, inputs().dtype, [&](int64_t i) { return values[i]; });
}

Tensor awkward() {
  if (!is_floating_point(inputs().dtype)) return list({0, 1, -1, 2, -7, 9, 100, -128});
  return list({0,    -0.0,   1,     -1,    0.5, -0.5, 1.5,  2.5,   -2.5, 0.999, 3,  -4,
               1e-6, -1e-30, 12.25, -30.5, 89,  -200, 1e10, -1e30, inf,  -inf,  nan});
}

Tensor few() {
  return list(is_floating_point(inputs().dtype) ? std::vector<double>{0, -0.0, 1, -2.5, 7, inf, -inf, nan}
                                                : std::vector{1.0, 2.0, -3.0, 7.0});
}

Tensor ids(const Sizes& shape, int64_t limit) {
  return input(shape, i64, [&](int64_t i) { return scramble(i, 6) % limit; });
}

Tensor longs(const std::vector<double>& values) {
  return input({std::ssize(values)}, i64, [&](int64_t i) { return values[i]; });
}

Tensor mask(const Sizes& shape) {
  return input(shape, boolean, [](int64_t i) { return scramble(i, 7) % 3 > 0; });
}

Tensors make_inputs(const Case& each, int64_t batch) {
  inputs() = {f64, batch};
  each.run();
  return std::exchange(inputs().made, {});
}

Tensors run_on(const Case& each, const Tensors& given) {
  inputs() = {.given = &given};
  return each.run();
}

void check_cases(const std::string& name, const std::vector<Case>& cases) {
  const std::string_view chosen = support::environment("BRAZE_EXPECTED_DIR");
  std::ifstream file(fmt::format("{}/{}.txt", chosen.empty() ? BRAZE_EXPECTED_DIR : chosen, name));
  std::map<std::string, std::vector<std::string>> expected;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split_at(line, '\t');
    expected[fields.front()] = {fields.begin() + 1, fields.end()};
  }
  for (const Case& each : cases) {
    std::string key(each.text);
    std::erase(key, ' ');
    if (!expected.contains(key)) FAIL("run scripts/check-pytorch --update for " << key);
    const bool compiles = test::is_taken(&each - cases.data());
    if (test::wants_samples()) {
      save_samples(each, fmt::format("{}{}", name, &each - cases.data()), compiles);
      continue;
    }
    check_case(each, expected[key], compiles);
    if (each.kind != Case::Kind::eager) check_derivatives(each, compiles);
  }
}

}  // namespace braze::cases
