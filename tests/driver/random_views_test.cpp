#include "harness/random_views.hpp"

#include "harness/seeds.hpp"

namespace {

using Tensors = std::vector<Tensor>;

/// The result, and then the gradients of its sum with weights of -1, 0 and 1.
auto with_gradients(const test::ViewProgram& program, bool has_gradients) {
  return [function = program.function, has_gradients](const Tensors& arguments) -> Tensors {
    if (!has_gradients) return {function(arguments)};
    const auto [result, pullback] = bz::vjp(function, arguments);
    const Tensor weights = bz::arange(result.numel(), {.device = result.device()}) * 5 % 7 % 3 - 1;
    Tensors all = std::get<0>(pullback(bz::reshape(weights, result.shape()).to(result.dtype())));
    all.push_back(result);
    return all;
  };
}

/// Where sums cancel, their rounding follows the largest element and not each one.
double tolerance_for(const test::ViewProgram& program, const Tensor& want) {
  double largest = 1;
  for (const double each : want.to_vector<double>()) largest = std::max(largest, std::abs(each));
  return program.is_exact ? 0 : largest * (want.dtype() == bz::f64 ? 1e-12 : 1e-4);
}

}  // namespace

TEST_CASE("products, attention, scans, sorts and scatters of random views agree with the interpreter", "[views]") {
  test::for_each_seed(300, [](uint64_t seed) {
    const test::ViewProgram first = test::on_cpu([&] { return test::random_view_program(seed); });
    const bool is_symbolic = seed % 7 == 0;
    const bool is_real = std::ranges::any_of(first.arguments, bz::is_floating_point, &Tensor::dtype);
    const auto function = with_gradients(first, seed % 4 == 1 && is_real);
    const auto compiled = bz::jit(function);
    for (const int variant : is_symbolic ? std::vector{0, 3} : std::vector{0}) {
      const test::ViewProgram program = test::random_view_program(seed, variant);
      CAPTURE(variant, program.text);
      const Tensors on_cpu = bz::tree_map([](const Tensor& x) { return x.to(bz::cpu); }, program.arguments);
      const Tensors want = test::interpret(function, on_cpu);
      for (const Tensor& argument : is_symbolic ? program.arguments : Tensors()) bz::dynamic(argument);
      const Tensors got = compiled(program.arguments);
      for (size_t i = 0; i < want.size(); ++i) {
        CAPTURE(i);
        if (want[i].defined()) CHECK_HOLDS(got[i], want[i], tolerance_for(program, want[i]));
      }
    }
  });
}
