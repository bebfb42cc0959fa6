// Regions, and the order of effects, on graphs written as text.
#include "harness/graphs.hpp"

using test::make;

namespace {

std::vector<Tensor> run(bool compiled, const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                        const std::vector<int64_t>& symbols = {}) {
  return compiled ? test::run_compiled(graph, arguments, symbols) : test::run_interpreted(graph, arguments, symbols);
}

}  // namespace

TEST_CASE("a branch nested in a loop runs at symbolic sizes", "[control][brief]") {
  // While count < limit: x is doubled on even counts, and has 1 added on odd ones.
  const bz::ir::Graph graph = bz::ir::parse(R"(
    graph alternate(x: f32[n] strides [2], limit: i64[]) -> f32[n], i64[] {
      zero = full 0 : i64[]
      starts = lt zero, limit : boolean[]
      loop = while starts, zero, x, limit, carried=3
      region(goes: boolean[], count: i64[], x: f32[n], limit: i64[]) -> boolean[], i64[], f32[n] {
        one = full 1 : i64[]
        bit = and count, one : i64[]
        odd = cast bit : boolean[]
        branch = cond odd, x
        region(x: f32[n]) -> f32[n] {
          ones = full 1 : f32[n]
          y = add x, ones : f32[n]
          return y
        }
        region(x: f32[n]) -> f32[n] {
          y = add x, x : f32[n]
          return y
        }
        y = result branch, position=0 : f32[n]
        next = add count, one : i64[]
        more = lt next, limit : boolean[]
        return more, next, y
      }
      count = result loop, position=1 : i64[]
      y = result loop, position=2 : f32[n]
      z = neg y : f32[n]
      return z, count
    })");
  const bool compiled = GENERATE(false, true);
  const Tensor x = make({1, 0, 5});
  for (const auto& [limit, expected] : {std::pair{0, std::vector<double>{-1, -5}}, {3, {-6, -22}}, {4, {-7, -23}}}) {
    const std::vector<Tensor> results = run(compiled, graph, {x, limit}, {2});
    CHECK_HOLDS(results[0], expected);
    CHECK(results[1].item<int>() == limit);
  }
  CHECK(run(compiled, graph, {x, 3}, {0})[0].shape() == bz::Shape{0});
}

TEST_CASE("the first failing effect is the one reported, and nothing is written", "[control][brief]") {
  const bz::ir::Graph graph = bz::ir::parse(R"(
    graph effects(out: i64[], before: i64[], inside: i64[], after: i64[], taken: boolean[]) {
      write out, inside
      check_index before, start=0, size=1  # before
      unused = cond taken, inside
      region(i: i64[]) {
        check_index i, start=0, size=1  # inside
        return
      }
      region(i: i64[]) {
        return
      }
      check_index after, start=0, size=1  # after
      return
    })");
  const bool compiled = GENERATE(false, true);
  const Tensor out = make({-1}, bz::i64, {});
  CHECK_ERROR(run(compiled, graph, {out, 1, 2, 3, true}), "before: index 1");
  CHECK_ERROR(run(compiled, graph, {out, 0, 2, 3, true}), "inside: index 2");
  CHECK_ERROR(run(compiled, graph, {out, 0, 2, 3, false}), "after: index 3");
  CHECK_HOLDS(out, {-1});
  run(compiled, graph, {out, 0, 2, 0, false});
  CHECK_HOLDS(out, {2});
}
