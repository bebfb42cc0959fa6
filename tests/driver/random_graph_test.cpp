// `scripts/fuzz` runs these over more seeds.
#include "harness/graphs.hpp"
#include "harness/random_program.hpp"
#include "harness/samples.hpp"
#include "harness/seeds.hpp"

namespace {

using test::for_each_seed;
using Tensors = std::vector<Tensor>;

void check_all_equal(const Tensors& got, const Tensors& want) {
  REQUIRE(got.size() == want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(i);
    CHECK_HOLDS(got[i], want[i]);
  }
}

/// Against the same program run operator by operator in the interpreter: its results, and what it wrote.
void check_against_interpreter(uint64_t seed, int variant, const std::function<Tensors(const Tensors&)>& run) {
  std::string steps;
  const Tensors expected_arguments = test::on_cpu([&] { return test::random_arguments(seed, variant); });
  const Tensors expected = test::on_cpu(
      [&] { return test::interpret([&] { return test::random_program(seed, expected_arguments, &steps); }); });
  CAPTURE(variant, steps);
  const Tensors arguments = test::random_arguments(seed, variant);
  check_all_equal(run(arguments), expected);
  check_all_equal(arguments, expected_arguments);
}

auto program(uint64_t seed) {
  return [seed](const Tensors& arguments) { return test::random_program(seed, arguments); };
}

Tensor weighted_sum(const Tensors& results, const Tensor& scale) {
  Tensor loss = scale;
  for (const Tensor& result : results)
    loss = loss + bz::sum(result * scale * bz::reshape(bz::arange(result.numel()) % 3, result.shape()));
  return loss;
}

}  // namespace

TEST_CASE("random programs agree with the interpreter", "[random]") {
  for_each_seed(200, [](uint64_t seed) { check_against_interpreter(seed, 0, bz::jit(program(seed))); });
}

TEST_CASE("random programs agree with the interpreter at symbolic sizes", "[random]") {
  for_each_seed(50, [](uint64_t seed) {
    const auto function = bz::jit(program(seed), {.dynamic = true});
    for (const int variant : {0, 1, 12}) check_against_interpreter(seed, variant, function);
  });
}

TEST_CASE("random programs agree with the interpreter outside jit", "[random]") {
  for_each_seed(60, [](uint64_t seed) { check_against_interpreter(seed, 0, program(seed)); });
}

TEST_CASE("gradients of random programs agree with the interpreter", "[random]") {
  // Ties share a gradient in thirds, and a sum of those in bf16 may round either way.
  constexpr double tolerance = 0x1p-7;
  for_each_seed(60, [](uint64_t seed) {
    const auto gradient = bz::grad<0, 1>([seed](const Tensor& scale, const Tensors& arguments) {
      return weighted_sum(test::random_program(seed, bz::tree_map(bz::clone, arguments)), scale);
    });
    const Tensors arguments = test::random_arguments(seed);
    const Tensors got = std::get<1>(bz::jit(gradient, {.dynamic = seed % 4 == 0})(1.0, arguments));
    const Tensors want = std::get<1>(test::interpret(gradient, 1.0, arguments));
    for (size_t i = 0; i < got.size(); ++i) {
      if (want[i].defined()) CHECK_HOLDS(got[i], want[i], tolerance);
    }
  });
}

TEST_CASE("nested control flow and its gradients agree with the same programs unrolled", "[random]") {
  for_each_seed(60, [](uint64_t seed) {
    std::string steps;
    auto both_passes = [&](test::Flow flow) {
      return bz::grad([&, flow](const Tensors& arguments) {
        const Tensors own = bz::tree_map(bz::clone, arguments);
        const Tensors results = test::random_program(seed, own, flow == test::Flow::traced ? &steps : nullptr, flow);
        return std::pair(weighted_sum(results, 1.0) + weighted_sum(own, 1.0), std::pair(results, own));
      });
    };
    Tensors arguments = test::random_arguments(seed);
    arguments.front() = arguments.front().to(bz::f64);
    for (Tensor& each : arguments) each = is_floating_point(each.dtype()) ? each.to(bz::f64) : each;
    const auto [want, expected] = test::interpret(both_passes(test::Flow::unrolled), arguments);
    const auto [got, actual] = bz::jit(both_passes(test::Flow::traced), {.dynamic = seed % 4 == 0})(arguments);
    CAPTURE(steps);
    check_all_equal(actual.first, expected.first);
    check_all_equal(actual.second, expected.second);
    for (size_t i = 0; i < got.size(); ++i) {
      if (want[i].defined()) CHECK_HOLDS(got[i], want[i], 1e-5);
    }
  });
}

TEST_CASE("random traces parse back, and run at the vector widths of NEON and AVX-512", "[random]") {
  for_each_seed(90, [](uint64_t seed) {
    const auto function = bz::jit(program(seed));
    const std::string text = test::interpret([&] { return function.explain(test::random_arguments(seed)).trace; });
    CAPTURE(text);
    const bz::ir::Graph graph = bz::ir::parse(text);
    CHECK(print(graph) == text);

    // Fresh memory for each parameter, since those of a graph do not overlap.
    auto arguments = [&] {
      Tensors made;
      for (const bz::ir::Parameter& parameter : graph.parameters) {
        const bz::ir::Type& type = graph.type(parameter.value);
        bz::ir::Expr span = 1;
        for (int d = 0; d < type.rank(); ++d) span += type.shape[d] * parameter.strides[d];
        made.push_back(test::integers({span.constant()}, 0, 9, seed + made.size(), type.dtype));
      }
      return made;
    };
    const Tensors ours = arguments();
    const Tensors theirs = arguments();
    check_all_equal(test::run_compiled(graph, ours, {}, seed % 2 == 0 ? 16 : 64), test::run_interpreted(graph, theirs));
    check_all_equal(ours, theirs);
  });
}

TEST_CASE("random programs with control flow, and their gradients, are saved for ONNX", "[.samples]") {
  REQUIRE(test::wants_samples());
  for_each_seed(600, [](uint64_t seed) {
    auto forward = [seed](const Tensors& arguments) {
      return test::random_program(seed, arguments, nullptr, seed % 5 < 3 ? test::Flow::traced : test::Flow::none);
    };
    auto make = [seed](int variant) { return test::random_arguments(seed, variant); };
    test::save_sample("program" + std::to_string(seed), forward, seed % 3 > 0, {0, 1, 12}, make);
    auto backward = bz::grad(
        [&](const Tensors& arguments) { return weighted_sum(forward(bz::tree_map(bz::clone, arguments)), 1.0); });
    auto in_doubles = [&](int variant) {
      return bz::tree_map([](const Tensor& x) { return is_floating_point(x.dtype()) ? x.to(bz::f64) : x; },
                          make(variant));
    };
    test::save_sample("gradient" + std::to_string(seed), backward, seed % 3 == 1, {0, 1}, in_doubles);
  });
}
