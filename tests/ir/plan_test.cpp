// The text forms and the verifiers of kernels and plans.
#include "harness/graphs.hpp"
#include "harness/random_program.hpp"
#include "harness/seeds.hpp"

using namespace bz::ir;
using Catch::Contains;

namespace {

const std::string kernel_text = R"(kernel(s0: size; b0: input f32, b1: output f32) over i0 < s0 {
  for i1 < 64 across lanes unrolled 4 {
    v0 = load b0[64*i0 + i1] : f32
  } v1 = add of v0 : f32
  store b1[i0], v1 : f32
} on the CPU: 8 lanes, tiles [16], tasks div(s0 + 15, 16), work 66*s0
)";

const std::string plan_text = "k0: " + kernel_text + R"(function f0:
slot 0: 4*s0 bytes
a0: f32[s0, 64] parameter at 0
a1: f32[s0] temporary in slot 0
a2: i64[s0] result at 0
step 0: launch k0(a0, a1) with [s0]
step 1: routine argsort(a1[s0] strides [1]) -> a2[s0] strides [1], _
)";

std::string with(std::string text, std::string_view part, std::string_view replacement) {
  return text.replace(text.find(part), part.size(), replacement);
}

void check_round_trip(const Graph& graph) {
  for (const bz::fusion::Target& target : {bz::fusion::Target{.checks_bounds = true}, bz::fusion::gpu_target(true)}) {
    const std::string text = print(test::plan_of(graph, target));
    const Plan parsed = parse_plan(text);
    verify(parsed, "the parser");
    for (const Kernel& kernel : parsed.kernels) verify(kernel, "the parser");
    CHECK(print(parsed) == text);
  }
}

}  // namespace

TEST_CASE("a kernel and a plan print as they were written", "[ir]") {
  CHECK(print(parse_kernel(kernel_text)) == kernel_text);
  CHECK(print(parse_plan(plan_text)) == plan_text);
  CHECK_NOTHROW(verify(parse_kernel(kernel_text), "a pass"));
  CHECK_NOTHROW(verify(parse_plan(plan_text), "a pass"));
  CHECK_ERROR(parse_kernel(with(kernel_text, "[i0]", "[i7]")), "line 5", "an axis that is declared");
}

TEST_CASE("the verifier of kernels finds what is out of scope or of a wrong type", "[ir]") {
  auto verify_with = [](std::string_view part, std::string_view replacement) {
    verify(parse_kernel(with(kernel_text, part, replacement)), "my_pass");
  };
  CHECK_THROWS_WITH(verify_with("[i0], v1", "[i0], v0"), Contains("my_pass") && Contains("v0 is not in scope"));
  CHECK_THROWS_WITH(verify_with("b1[i0]", "b1[i1]"), Contains("an axis is not in scope"));
  CHECK_THROWS_WITH(verify_with("store b1", "store b0"), Contains("an input is stored to"));
  CHECK_THROWS_WITH(verify_with("input f32", "input f64"), Contains("wrong dtype"));
  CHECK_THROWS_WITH(verify_with("i0 < s0", "i0 < s0 across lanes"), Contains("two nested axes"));
  CHECK_THROWS_WITH(verify_with("[16]", "[16, 1]"), Contains("a tile for each axis"));
}

TEST_CASE("the verifier of plans finds a step that lacks what it takes", "[ir]") {
  auto verify_with = [](std::string_view part, std::string_view replacement) {
    verify(parse_plan(with(plan_text, part, replacement)), "my_pass");
  };
  CHECK_THROWS_WITH(verify_with(" with [s0]", ""), Contains("my_pass") && Contains("wrong number of arguments"));
  CHECK_THROWS_WITH(verify_with("k0(a0, a1)", "k0(a0, a2)"), Contains("another dtype"));
  CHECK_THROWS_WITH(verify_with("k0(a0, a1)", "k0(a1, a0)"), Contains("a1 is read before it is written"));
  CHECK_THROWS_WITH(verify_with("in slot 0", "in slot 1"), Contains("there is no slot 1"));
  CHECK_THROWS_WITH(verify_with("step 0", "check 0: e0 \"f\" \"no\"\nstep 0"), Contains("never tested"));
}

TEST_CASE("the plans of random programs parse back", "[ir]") {
  test::for_each_seed(60, [](uint64_t seed) {
    auto program = [&](const std::vector<Tensor>& arguments) {
      return test::random_program(seed, arguments, nullptr, seed % 3 == 0 ? test::Flow::traced : test::Flow::none);
    };
    check_round_trip(parse(test::interpret(
        [&] { return bz::jit(program, {.dynamic = seed % 2 == 0}).explain(test::random_arguments(seed)).trace; })));
  });
}

TEST_CASE("the formulas of symbolic tiles are written once, however deeply they nest", "[ir]") {
  const auto gradients = bz::grad<0, 1, 2>([](const Tensor& x, const Tensor& a, const Tensor& b) {
    const Tensor hidden = bz::conv2d(bz::diag_embed(x, 1), a, {.stride = 2, .padding = 1});
    return bz::sum(bz::square(bz::conv2d(hidden, b, {.padding = 1})));
  });
  const Graph graph = parse(test::interpret([&] {
    return bz::jit(gradients, {.dynamic = true})
        .explain(bz::empty({2, 3, 13}), bz::empty({4, 3, 3, 3}), bz::empty({5, 4, 3, 2}))
        .trace;
  }));
  check_round_trip(graph);
  CHECK(print(test::plan_of(graph)).size() < 300'000);  // as trees, they take megabytes
}
