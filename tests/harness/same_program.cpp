#include "harness/same_program.hpp"

namespace test {
namespace {

auto with_derivatives(const Program& program, Order order) {
  return [program, order](const Tensors& inputs) {
    auto loss = [&](const Tensors& in) { return bz::sum(bz::sin(program(in) + 1)); };
    auto steepness = [&](const Tensors& in) {
      Tensor total = bz::zeros({}, {bz::f64});
      for (const Tensor& each : bz::grad(loss)(in)) total = each.defined() ? total + bz::sum(each * each) : total;
      return total;
    };
    const auto [value, slope] = bz::jvp(program, std::tuple(inputs), {inputs});
    std::vector<Tensors> all{{value, slope}, bz::grad(loss)(inputs)};
    if (order == Order::second) all.push_back(bz::grad(steepness)(inputs));
    return all;
  };
}

}  // namespace

void check_same(const Program& got, const Program& want, const Tensors& inputs, Order order) {
  const std::vector<Tensors> expected = run(Mode::interpreted, with_derivatives(want, order), inputs);
  for (const Mode mode : {Mode::interpreted, Mode::dynamic}) {
    const std::vector<Tensors> actual = run(mode, with_derivatives(got, order), inputs);
    for (size_t level = 0; level < expected.size(); ++level) {
      for (size_t i = 0; i < expected[level].size(); ++i) {
        CAPTURE(mode, level, i);
        if (expected[level][i].defined()) CHECK_HOLDS(actual[level][i], expected[level][i], 1e-9);
      }
    }
  }
  CHECK_HOLDS(bz::jit(got)(inputs), expected[0][0], 1e-9);
}

}  // namespace test
