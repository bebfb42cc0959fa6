// What makes a training step quick and small. Elements are small whole numbers where results must be equal.
#include "driver/executable.hpp"
#include "harness/graphs.hpp"
#include "harness/hosts.hpp"
#include "harness/system.hpp"

namespace {

Tensor few_bits(const bz::Shape& shape, uint64_t seed, bz::DType dtype = bz::bf16) {
  return test::integers(shape, -2, 2, seed, dtype);
}

/// Returns the code of its kernels.
template <class Body>
std::string check_in_pairs(const Body& body, const Tensor& a, const Tensor& b) {
  const bz::ir::Graph graph = bz::ir::parse(test::trace_of(body, a, b));
  bz::Explanation explanation;
  for (const int bytes : {16, 64}) {
    bz::runtime::Counters counters;
    const auto plan =
        bz::driver::make_executable(graph, counters, test::with_vectors(bytes, bz::ir::Tile::Instruction::dot_product));
    CHECK_HOLDS(test::execute(*plan, graph, {a, b})[0], test::interpret(body, a, b));
    plan->explain({}, explanation);
  }
  CHECK_HOLDS(test::run(test::Mode::dynamic, body, a, b), test::interpret(body, a, b));
  std::string code;
  for (const auto& kernel : explanation.kernels) code += kernel.code;
  return code;
}

}  // namespace

TEST_CASE("bf16 factors that are no constants are multiplied in pairs", "[products]") {
  auto product = [](const Tensor& a, const Tensor& b) { return bz::matmul(a, b); };
  auto turned = [](const Tensor& x) { return bz::transpose(x, 0, 1); };
  const auto [rows, depth, columns] = GENERATE(std::tuple(17, 33, 70), std::tuple(40, 1030, 19));
  CHECK(check_in_pairs(product, few_bits({rows, depth}, 1), few_bits({depth, columns}, 2)).find("scratch bf16") !=
        std::string::npos);
  check_in_pairs(product, turned(few_bits({depth, rows}, 1)), turned(few_bits({columns, depth}, 2)));

  Tensor infinite = bz::ones({depth, columns}, {bz::bf16});
  infinite[-1] = test::inf;  // which the zero after an odd depth must not meet
  check_in_pairs(product, bz::ones({rows, depth}, {bz::bf16}), infinite);
}

TEST_CASE("a convolution and its gradients are right in pairs, and in place", "[products]") {
  const auto [width, stride] = GENERATE(std::pair(16, 1), std::pair(7, 2));
  auto all = [stride = stride](const Tensor& x, const Tensor& w) {
    auto convolve = [&](const Tensor& a, const Tensor& b) {
      return bz::conv2d(a, b, {.stride = stride, .padding = 1});
    };
    const auto [y, pull] = bz::vjp(convolve, x, w);
    const auto [of_x, of_w] = pull(bz::sign(y));
    return bz::cat({bz::flatten(y), bz::flatten(of_x), bz::flatten(of_w)});
  };
  const bz::DType dtype = GENERATE(bz::bf16, bz::f32);
  check_in_pairs(all, few_bits({2, 17, 5, width}, 1, dtype), few_bits({18, 17, 3, 3}, 2, dtype));
}

TEST_CASE("a loop packs its weights once, and their gradient is one product after it", "[autodiff]") {
  const Tensor w = test::normal({40, 40}, 1, bz::f64) / 6, xs = test::normal({6, 5, 40}, 2, bz::f64);
  auto advance = [](const Tensor& weight, const Tensor& h, const Tensor& x) {
    return bz::tanh(bz::linear(h, weight) + x);
  };
  auto looped = [&](const Tensor& weight, const Tensor& rows) {
    auto step = [&](const Tensor& h, const Tensor& x) { return std::pair(advance(weight, h, x), h); };
    return bz::sum(bz::square(bz::scan(step, rows[0], rows).first));
  };
  auto unrolled = [&](const Tensor& weight, const Tensor& rows) {
    Tensor h = rows[0];
    for (const Tensor& x : bz::unbind(rows)) h = advance(weight, h, x);
    return bz::sum(bz::square(h));
  };
  auto twice = [](auto f) {
    return bz::grad(
        [f](const Tensor& weight, const Tensor& rows) { return bz::sum(bz::square(bz::grad(f)(weight, rows))); });
  };
  const test::Mode mode = EACH_MODE;
  CHECK_HOLDS(test::run(mode, bz::grad(looped), w, xs), bz::grad(unrolled)(w, xs), 1e-11);
  CHECK_HOLDS(test::run(mode, twice(looped), w, xs), twice(unrolled)(w, xs), 1e-9);
  const std::string trace = test::trace_of(bz::grad(looped), w, xs);
  CHECK(test::occurrences(trace, "summed=2") == 1);
  CHECK(test::occurrences(test::after_pass("pack_invariants", trace), ": packed f64") == 2);
}

TEST_CASE("a loop's packed weights stay in 16 bits", "[fusion]") {
  auto looped = [](const Tensor& weight, const Tensor& rows) {
    auto step = [&](const Tensor& h, const Tensor& x) { return std::pair(bz::linear(h, weight) + x, h); };
    return bz::scan(step, rows[0], rows).first;
  };
  bz::fusion::Target target;
  target.cores.bf16_products = bz::ir::Tile::Instruction::dot_product;
  const std::string trace =
      test::trace_of(looped, test::normal({64, 64}, 1, bz::bf16), test::normal({6, 32, 64}, 2, bz::bf16));
  CHECK_THAT(print(test::plan_of(bz::ir::parse(trace), target)), Catch::Contains("by dot products"));
}

TEST_CASE("a step keeps one array for each convolution with its norm and activation", "[memory]") {
  constexpr int layers = 12;
  const Tensor x = test::normal({16, 4, 56, 56}, 0, bz::f64), w = test::normal({layers, 4, 4, 3, 3}, 1, bz::f64);
  auto loss = [&](const Tensor& filters) {
    Tensor y = x;
    for (const Tensor& filter : bz::unbind(filters))
      y = bz::relu(bz::batch_norm(bz::conv2d(y, filter, {.padding = 1}), {}, {}, {.training = true}));
    return bz::mean(y * x);
  };
  const auto slope = bz::jit(bz::grad(loss));
  CHECK(slope.explain(w).temporary_bytes < (layers + 5) * static_cast<int64_t>(x.numel()) * itemsize(bz::f64));
  const Tensor direction = test::normal(w.shape(), 2, bz::f64);
  constexpr double step = 1e-10;
  CHECK_HOLDS(bz::sum(slope(w) * direction) * 100,
              (loss(w + step * direction) - loss(w - step * direction)) * (50 / step), 1e-3);
}
