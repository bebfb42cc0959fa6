// Random nests of transforms and control flow, whose captures change between calls. One function has to follow them,
// wherever in the nest it finds the change, and is held to a pure function that is traced afresh.
#include "harness/dice.hpp"
#include "harness/seeds.hpp"
#include "harness/tensors.hpp"

namespace {

using Program = std::function<Tensor(const Tensor&)>;

constexpr int cells = 3;

struct State {
  std::array<double, cells> numbers{0.5, 0.5, 0.5};
  std::array<int, cells> counts{1, 1, 1};
  std::array<bool, cells> flags{};
  std::array<Tensor, cells> tensors{test::normal({2}, 0, bz::f64), tensors[0], tensors[0]};

  void change(test::Dice& dice) {
    const int cell = dice.below(cells);
    const int value = dice.below(5);
    switch (dice.below(5)) {
      case 0: numbers.at(cell) = value / 4.0; break;
      case 1: counts.at(cell) = value; break;
      case 2: flags.at(cell) = !flags.at(cell); break;
      case 3: tensors.at(cell) = test::normal({value}, cell, bz::f64); break;
      default: tensors.at(cell) = tensors.at(value % cells);
    }
  }
};

Program draw_step(test::Dice& dice, const State& state) {
  const int at = dice.below(cells);
  const std::vector<Program> steps{
      [&, at](const Tensor& x) { return bz::sin(x * state.numbers.at(at)); },
      [&, at](const Tensor& x) { return state.flags.at(at) ? bz::tanh(x) : x; },
      [&, at](const Tensor& x) { return x + bz::sum(bz::cos(bz::unsqueeze(x, -1) * state.tensors.at(at)), -1); },
      [&, at](const Tensor& x) { return x * bz::sum(bz::ones({state.counts.at(at)})) / 4; },
      [&, at](const Tensor& x) { return bz::pow(bz::sin(x), state.counts.at(at)); },
      [&, at](const Tensor& x) { return bz::celu(x, state.numbers.at(at) + 1); },
      [&, at](const Tensor& x) { return x / bz::tensor({state.numbers.at(at) + 1}, {}); },
      [](const Tensor& x) { return x / (1 + static_cast<double>(x.numel())); },
  };
  return dice.pick(steps);
}

Program draw_program(test::Dice& dice, const State& state, int depth) {
  if (depth == 0) return draw_step(dice, state);
  const Program f = draw_program(dice, state, dice.below(depth));
  const Program g = draw_program(dice, state, depth - 1);
  auto twice = [](const Tensor& x) { return bz::stack({x, x + 1}); };
  const std::vector<Program> nests{
      [=](const Tensor& x) { return g(f(x)); },
      [=](const Tensor& x) { return bz::cond(bz::sum(x) > 0, f, g, x); },
      [=](const Tensor& x) { return bz::mean(bz::vmap(g)(twice(f(x))), 0); },
      [=](const Tensor& x) { return bz::grad([&](const Tensor& y) { return bz::sum(g(y) * y); })(f(x)); },
      [=](const Tensor& x) { return f(bz::checkpoint(g)(x)); },
      [=, shared = bz::region(g)](const Tensor& x) { return shared(f(shared(x))); },
      [=](const Tensor& x) {
        auto step = [&](const Tensor& carry, const Tensor& row) { return std::pair(g(carry + row), nullptr); };
        return bz::scan(step, f(x), twice(x)).first;
      },
      bz::custom_vjp(g, [=](const Tensor& slope, const Tensor&, const Tensor& x) { return slope * f(x); }),
  };
  return dice.pick(nests);
}

}  // namespace

TEST_CASE("a function follows captures that change at random", "[random]") {
  const test::Interpreting interpreting;  // what is at stake comes before any kernel
  test::for_each_seed(150, [](uint64_t seed) {
    test::Dice dice(seed);
    State state;
    const Program program = draw_program(dice, state, 3);
    const auto function = bz::jit(program);
    for (int call = 0; call < 15; ++call) {
      CAPTURE(seed, call);
      const Tensor x = test::normal({dice.one_in(4) ? dice.below(4) : 2}, call, bz::f64);
      CHECK_HOLDS(function(x), bz::jit(program, {.pure = true})(x), 1e-9);
      state.change(dice);
    }
  });
}
