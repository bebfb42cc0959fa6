#include "ir/passes/passes.hpp"

#include "harness/graphs.hpp"
#include "ir/graph/verify.hpp"
#include "support/diagnostics.hpp"

using namespace bz::ir;

namespace {

/// The primitives that remain of `body` after the passes, in order. `body` returns an f32[4].
std::string after(std::initializer_list<Graph (*)(const Graph&)> passes, const std::string& body) {
  Graph graph = parse("graph g(x: f32[4], y: f32[4], i: i64[4], u: u8[4]) -> f32[4] {\n" + body + "\n}");
  for (const auto pass : passes) graph = pass(graph);
  verify(graph, "a pass");
  return bz::support::join(
      std::span(graph.nodes).subspan(graph.parameters.size()),
      [](const Node& node) {
        return node.op == Op::full ? to_string(node.attributes.value) : std::string(describe(node.op).name);
      },
      " ");
}

std::string folded(const std::string& body) { return after({fold_constants, remove_dead_code}, body); }

}  // namespace

TEST_CASE("constants fold through arithmetic and views", "[ir]") {
  CHECK(folded(R"(a = full 3 : i64[1]
                  b = broadcast a : i64[4]
                  c = cast b : f32[4]
                  d = mul c, c : f32[4]
                  return d)") == "9");
  CHECK(folded(R"(a = reshape x : f32[2, 2]
                  b = permute a, dims=[1, 0] : f32[2, 2]
                  c = permute b, dims=[1, 0] : f32[2, 2]
                  d = reshape c : f32[4]
                  return d)") == "");
  CHECK(folded(R"(a = slice x, dim=0, start=0, step=1 : f32[0]
                  b = reshape a : f32[4, 0]
                  c = reduce.max b, dims=[1] : f32[4]
                  return c)") == "-inf");
}

TEST_CASE("only identities that hold for every float are folded", "[ir]") {
  auto with = [](const std::string& op, const std::string& constant) {
    return folded("c = full " + constant + " : f32[4]\nr = " + op + " x, c : f32[4]\nreturn r");
  };
  CHECK(with("mul", "1") == "");
  CHECK(with("add", "-0") == "");
  CHECK(with("sub", "0") == "");
  CHECK(with("add", "0") == "0 add");
  CHECK(with("mul", "0") == "0 mul");
  CHECK(folded("a = cast x : f16[4]\nb = cast a : f32[4]\nreturn b") == "cast cast");
}

TEST_CASE("equal nodes are computed once, and unequal ones are kept", "[ir]") {
  CHECK(after({eliminate_common_subexpressions}, R"(a = exp x : f32[4]
                                                   b = exp x : f32[4]
                                                   c = sub a, y : f32[4]
                                                   d = sub b, y : f32[4]
                                                   e = sub y, b : f32[4]
                                                   p = full 0 : f32[4]
                                                   q = full -0 : f32[4]
                                                   return d)") == "exp sub sub 0 -0");
}

TEST_CASE("dead code goes, and effects stay in their order", "[ir]") {
  CHECK(after({remove_dead_code}, R"(dead = exp x : f32[4]
                                     j = neg i : i64[4]
                                     check j, message=zero
                                     check_index i, start=0, size=4
                                     unused = gather x, i, dim=0 : f32[4]
                                     write y, x
                                     return x)") == "neg check check_index write");
}

TEST_CASE("a check goes only if bounds prove it", "[ir]") {
  auto checks = [](const std::string& index, int size) {
    return after({fold_constants, remove_proven_checks, remove_dead_code},
                 index + "\ncheck_index j, start=0, size=" + std::to_string(size) + "\nreturn x")
        .ends_with("check_index");
  };
  CHECK_FALSE(checks("j = iota : i64[4]", 4));
  CHECK(checks("j = iota : i64[4]", 3));
  CHECK_FALSE(checks("j = cast u : i64[4]", 256));
  CHECK(checks("j = cast u : i64[4]", 255));
  const std::string bounds = "zero = full 0 : i64[4]\nfive = full 5 : i64[4]\nk = max i, zero : i64[4]\n";
  CHECK_FALSE(checks(bounds + "j = min k, five : i64[4]", 6));
  CHECK(checks(bounds + "j = min k, five : i64[4]", 5));
  CHECK(checks(bounds + "j = min i, five : i64[4]", 6));
  CHECK(checks("j = cast x : i64[4]", 1000));
}

TEST_CASE("a pass that changes the dtype of a result is caught", "[ir]") {
  const bz::ir::Graph before = bz::ir::parse("graph g(x: f64[200, 200, 26]) -> f64[200, 200, 26] {\nreturn x\n}\n");
  bz::ir::Graph after = before;
  after.results = {after.add({.op = bz::ir::Op::cast, .operands = {0}, .type = before.type(0).with(bz::f32)})};
  CHECK_NOTHROW(bz::ir::verify(after, "narrowing"));
  CHECK_THROWS_AS(bz::ir::verify_interface(after, before, "narrowing"), bz::Error);
}
