// Loops of plain C++ over a tensor's rows. Their work is counted in the bytes that their steps move.
#include "harness/graphs.hpp"

using Tensors = std::vector<Tensor>;

namespace {

Tensor write_rows(const Tensor& x) {
  const Tensor y = bz::zeros_like(x);
  for (int64_t i = 0; i < x.size(0); ++i) bz::select(y, 0, i).copy_(bz::sin(bz::select(x, 0, i)));
  return y;
}

Tensor from_row_before(const Tensor& x) {
  const Tensor y = bz::clone(x);
  for (int64_t i = 1; i < x.size(0); ++i) bz::select(y, 0, i).add_(bz::tanh(bz::select(y, 0, i - 1)));
  return y;
}

/// Each row is read again after it has been overwritten, and as it was before.
Tensor keep_old_rows(const Tensor& x) {
  const Tensor y = bz::clone(x);
  Tensor total = bz::select(x, 0, 0);
  for (int64_t i = 0; i < x.size(0); ++i) {
    const Tensor old = bz::slice(y, 0, i / 2, i / 2 + 1) * 2;
    bz::select(y, 0, i / 2).copy_(bz::cos(bz::select(y, 0, i)));
    total = total / 2 + bz::squeeze(old, 0);
  }
  return y + total;
}

Tensor weigh_rows(const Tensor& x) {
  Tensor total = 0.0;
  for (const Tensor& row : bz::unbind(x, 0)) total = total / 2 + bz::sum(bz::square(row));
  return total;
}

Tensor recurrent_network(const Tensor& x) {
  const Tensor weight = bz::eye(8) / 2 + 0.01;
  Tensors states{bz::zeros({8, 8})};
  for (const Tensor& row : bz::unbind(x, 0))
    states.push_back(bz::tanh(bz::matmul(states.back(), weight) + bz::reshape(row, {8, 8})));
  return bz::stack(states);
}

template <Tensor (*function)(const Tensor&)>
Tensor gradient_of(const Tensor& x) {
  return bz::grad([](const Tensor& t) { return bz::sum(bz::square(function(t))); })(x);
}

auto programs() {
  return Catch::Generators::table<std::string, Tensor (*)(const Tensor&)>(
      {{"write_rows", write_rows},
       {"its gradient", gradient_of<write_rows>},
       {"from_row_before", from_row_before},
       {"its gradient", gradient_of<from_row_before>},
       {"keep_old_rows", keep_old_rows},
       {"the gradient of unbind", gradient_of<weigh_rows>},
       {"recurrent_network", recurrent_network},
       {"its gradient", gradient_of<recurrent_network>}});
}

}  // namespace

TEST_CASE("rows that are written or differentiated one by one are right", "[fusion]") {
  const auto [name, program] = GENERATE(programs());
  CAPTURE(name);
  const Tensor x = test::normal({45, 64}) / 4;
  CHECK_HOLDS(bz::jit(program)(x), test::interpret(program, x), 1e-4);
  const Tensor any_width = bz::dynamic(bz::clone(x), 1);
  CHECK_HOLDS(bz::jit(program)(any_width), test::interpret(program, x), 1e-4);
}

TEST_CASE("many slices, which overlap and skip, each add their gradient", "[fusion]") {
  auto loss = [](const Tensor& x) {
    Tensor total = 0.0;
    for (int64_t i = 0; i < 40; ++i) total = total + bz::sum(bz::slice(x, 0, i % 3, {}, 1 + i % 2));
    return total;
  };
  std::vector<double> counts(5);
  for (size_t i = 0; i < 40; ++i) {
    for (size_t at = i % 3; at < counts.size(); at += 1 + i % 2) ++counts[at];
  }
  CHECK_HOLDS(test::run(EACH_MODE, bz::grad(loss), test::normal({5})), counts);
}

TEST_CASE("work and memory grow with the rows and not with their square, and kernels are shared", "[fusion]") {
  const auto [name, program] = GENERATE(programs());
  CAPTURE(name);
  auto measure = [&, body = program](int64_t rows) {
    const bz::ir::Plan plan = test::plan_of(bz::ir::parse(test::trace_of(body, bz::empty({rows, 64}))));
    int64_t moved = 0;
    int64_t held = rows * 64 * 4;
    for (const bz::ir::Step& step : plan.functions[0].steps) moved += step.work.bytes.constant();
    for (const bz::ir::Expr& bytes : plan.functions[0].slots) held += bytes.constant();
    return std::array{moved, held, std::ssize(plan.kernels)};
  };
  const auto [moved, held, kernels] = measure(300);
  const auto [more_moved, more_held, more_kernels] = measure(1500);
  CHECK(more_moved < 10 * moved);
  CHECK(more_held < 10 * held);
  CHECK(std::max(kernels, more_kernels) < 40);
}
