// The derivatives of the operator cases, in f64 and along a random direction, and the same under vmap.
#include <cmath>

#include "harness/pytorch_cases.hpp"

namespace braze::cases {
namespace {

constexpr int64_t rows = 3;
constexpr double step = 1e-6;  // its square and the rounding over it are both far below the tolerance
constexpr double slope_tolerance = 1e-6;

bool is_real(const Tensor& x) { return x.dtype() == f64; }

template <class Function>
Tensors map_reals(Tensors tensors, const Function& function) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_real(tensors[i])) tensors[i] = function(tensors[i], i);
  }
  return tensors;
}

Tensor inner(const Tensors& a, const Tensors& b) {
  Tensor total = zeros({}, {f64});
  for (size_t i = 0; i < a.size(); ++i) {
    if (is_real(b[i])) total = total + sum(a[i] * b[i]);
  }
  return total;
}

/// Not linear in the results, so that the second derivative goes through the first one of a linear operator too.
Tensor loss(const Case& each, const Tensors& inputs) {
  Tensor total = zeros({}, {f64});
  for (const Tensor& result : run_on(each, tree_map(clone, inputs))) {
    if (!is_real(result)) continue;
    const Tensor weights = reshape(sin(arange(result.numel(), {f64}) * 1.7 + 0.3), result.shape());
    total = total + sum(weights * result * (1 + result / 8));
  }
  return total;
}

/// Near the case's own inputs, but off their ties and corners. Where its results are not finite there, it is in (0, 1)
/// or above 1. Nothing, if they are not finite in any of these places.
std::optional<Tensors> choose_point(const Case& each, const Tensors& own) {
  for (const double middle : {0.0, 0.5, 1.5}) {
    Tensors point = map_reals(own, [&](const Tensor& x, size_t i) {
      const Tensor noise = tanh(test::normal(x.shape(), 7 + i, f64));
      const Tensor near = where(abs(x) < 200, x, 0.7);
      return middle == 0 ? near + (sign(noise) + noise) / 100 : middle + noise * 0.4;
    });
    try {
      if (std::abs(loss(each, point).item<double>()) < 1e7) return point;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): out of its domain
    }
  }
  return std::nullopt;
}

std::string compare(std::string_view what, const Tensors& got, const Tensors& want, double allowed) {
  for (size_t i = 0; i < got.size(); ++i) {
    if (!got[i].defined()) continue;
    const double scale = want[i].numel() == 0 ? 1 : std::max(amax(abs(want[i])).item<double>(), 1.0);
    const std::string difference = test::difference(got[i].to(cpu) / scale, want[i] / scale, allowed);
    if (!difference.empty()) return "\n" + std::string(what) + " " + std::to_string(i) + ": " + difference;
  }
  return "";
}

}  // namespace

void check_derivatives(const Case& each, bool compiles) {
  CAPTURE(each.text);
  const auto function = [&](const Tensors& inputs) { return loss(each, inputs); };
  std::optional<Tensors> point;
  Tensors gradient;
  test::on_cpu([&] {
    const test::Interpreting interpreting;
    Tensors own;
    try {
      own = make_inputs(each, rows);
    } catch (const Error&) {
      return;  // a case of an error, which check_case holds to PyTorch's
    }
    if (std::ranges::none_of(own, is_real)) return;
    point = choose_point(each, own);
    // These give a number that is not finite wherever they are, or ask for one.
    if (!point) {
      WARN("no finite point: " << each.text);
      return;
    }

    const Tensors direction =
        map_reals(*point, [](const Tensor& x, size_t i) { return test::normal(x.shape(), 99 + i, f64); });
    auto difference_of = [&](const auto& of) {
      auto at = [&](double by) {
        return of(map_reals(*point, [&](const Tensor& x, size_t i) { return x + direction[i] * by; }));
      };
      return tree_map([](const Tensor& after, const Tensor& before) { return (after - before) / (2 * step); }, at(step),
                      at(-step));
    };
    const auto first = jit(grad(function));
    const auto second = grad([&](const Tensors& inputs) { return inner(grad(function)(inputs), direction); });
    const Tensor slope = difference_of(function);
    gradient = first(*point);
    CHECK(compare("grad", {inner(gradient, direction)}, {slope}, slope_tolerance) +
              compare("jvp", {jvp(function, std::tuple(*point), {direction}).second}, {slope}, slope_tolerance) +
              compare("second", second(*point), difference_of(first), slope_tolerance) ==
          "");

    const Tensors other = map_reals(*point, [&](const Tensor& x, size_t i) { return x + direction[i] * 1e-3; });
    auto pair_up = [](const Tensor& x, const Tensor& y) { return stack({x, y}); };
    const Tensors pairs = tree_map(pair_up, *point, other);
    const Tensors each_alone = tree_map(pair_up, gradient, first(other));
    auto total = [&](const Tensors& inputs) { return sum(vmap(function)(inputs)); };
    CHECK(compare("vmap of grad", vmap(grad(function))(pairs), each_alone, 1e-11) +
              compare("grad of vmap", grad(total)(pairs), each_alone, 1e-11) ==
          "");
  });
  if (!point || !compiles) return;
  const Tensors moved = tree_map([](const Tensor& x) { return x.to(test::device()); }, *point);
  const Tensors compiled = jit(grad(function), {.dynamic = true})(moved);
  CHECK(test::interpret([&] { return compare("compiled", compiled, gradient, 1e-11); }) == "");
}

}  // namespace braze::cases
