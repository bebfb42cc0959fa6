#include "harness/graphs.hpp"

using bz::ir::parse;

namespace {

// With a column for types and one for origins, as the printer writes it.
constexpr std::string_view everything = R"(version 1
size n
integer "at row"
graph "my \x22graph\x22"(x: f32[n, 4] strides [1, n], index: i64[n, 1]) -> f32[n], i64[] {
  guard n >= "at row" + 1
  guard mod(n, 2) == 0
  guard n != 6
  check_index index, start=0, size=4                            # gather
  v0 = gather x, index, dim=1                    : f32[n, 1]    # gather
  v1 = reduce.max v0, dims=[1]                   : f32[n]       # "a\x0ab"
  v2 = slice v1, dim=0, start="at row", step=-1  : f32[1]
  v3 = full -1.5e-07                             : f32[div(n, 2)]
  v4 = size size=2*n - 1                         : i64[]
  v5 = full 1                                    : boolean[]
  v6 = cond v5, v1
  region(a: f32[n]) -> f32[n] {
    v0 = neg a                                   : f32[n]
    return v0
  }
  region(a: f32[n]) -> f32[n] {
    return a
  }
  v7 = result v6, position=0                     : f32[n]
  write x, x
  return v7, v4
}
)";

std::string without_blanks(std::string text) {
  std::erase(text, ' ');
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (size_t at = result.find(from); at != std::string::npos; at = result.find(from, at + to.size()))
    result.replace(at, from.size(), to);
  return result;
}

}  // namespace

TEST_CASE("the text form reads back as it was written", "[ir]") {
  const bz::ir::Graph graph = parse(everything);
  CHECK(graph.name == "my \"graph\"");
  CHECK(graph[4].origin == "a\nb");
  CHECK(without_blanks(print(graph)) == without_blanks(std::string(everything)));
  CHECK(print(parse(print(graph))) == print(graph));
}

TEST_CASE("a trace needs neither a version nor declared sizes", "[ir]") {
  const bz::ir::Graph graph = parse(R"(
    # Values can have any names.
    graph one_hot(labels: i64[n]) -> i64[n, 10] {
      index  = reshape labels           : i64[n, 1]   # unsqueeze
      canvas = full 0                   : i64[n, 10]  # zeros
      ones   = full 1                   : i64[n, 1]   # ones_like
      out    = scatter.add canvas, index, ones, dim=1 : i64[n, 10]
      return out
    })");
  CHECK_HOLDS(test::run_compiled(graph, {bz::tensor<int64_t>({8})}, {1})[0], {0, 0, 0, 0, 0, 0, 0, 0, 1, 0});
}

TEST_CASE("line ends, kinds of blank and a byte-order mark do not change a trace", "[ir]") {
  const std::string expected = print(parse(everything));
  CHECK(print(parse(replace_all(everything, "\n", "\r\n"))) == expected);
  CHECK(print(parse(replace_all(everything, "\n", "\r"))) == expected);
  CHECK(print(parse(replace_all(everything, "\n", " \t\n\n"))) == expected);
  CHECK(print(parse(replace_all(everything, "  ", "\t"))) == expected);
  CHECK(print(parse(replace_all(everything, "  ", " \xc2\xa0"))) == expected);
  CHECK(print(parse("\xef\xbb\xbf" + std::string(everything))) == expected);
  CHECK(print(parse(everything.substr(0, everything.size() - 1))) == expected);
}

TEST_CASE("constants keep their bits in text", "[ir]") {
  const bz::DType dtype = GENERATE(bz::f16, bz::bf16, bz::f32, bz::f64);
  for (const double value : {1.0 / 3, -0.0, 1e-40, 5e-324, 3.4e38, -test::inf, test::nan}) {
    bz::ir::Graph graph;
    const auto scalar = bz::ir::Scalar::from_real(value, dtype);
    graph.add({.op = bz::ir::Op::full, .type = {dtype}, .attributes = {.value = scalar}});
    CAPTURE(print(graph));
    CHECK(parse(print(graph))[0].attributes.value == scalar);
  }
}

TEST_CASE("a syntax error gives its line and column", "[ir]") {
  auto body = [](std::string_view line) { return parse("graph g(x: f32[2]) {\n" + std::string(line) + "\nreturn\n}"); };
  CHECK_ERROR(body("y = frob x : f32[2]"), "line 2, column 5", "`frob` is not a primitive");
  CHECK_ERROR(body("y = neg z : f32[2]"), "line 2, column 9", "`z` is not defined");
  CHECK_ERROR(body("x = neg x : f32[2]"), "line 2, column 1", "defined twice");
  CHECK_ERROR(body("y = neg x : float[2]"), "line 2, column 13", "expected a dtype");
  CHECK_ERROR(body("y = neg x : f32[2] on cuda()"), "line 2, column 28");
  CHECK_ERROR(body("y = neg x"), "line 2, column 10", "expected `:`");
  CHECK_ERROR(body("y = reduce x, dims=[0] : f32[]"), "must end in");
  CHECK_ERROR(body("y = reduce.add x : f32[]"), "lacks an attribute");
  CHECK_ERROR(body("y = full 300 : u8[]"), "`300` is not a value of u8");
  CHECK_ERROR(body("y = full 1 : u8[99999999999999999999]"), "not an integer in range");
  CHECK_ERROR(body("y = neg x ; f32[2]"), "line 2, column 11", "unexpected `;`");
  CHECK_ERROR(body("y = full 1 : u8[" + std::string(100'000, '(')), "nested more than");
  CHECK_ERROR(parse("version 2\n"), "version 2", "reads version 1");
  CHECK_ERROR(parse("\xff\xfeg"), "UTF-16");
  CHECK_ERROR(parse(""), "line 1", "expected `graph`");
}

TEST_CASE("a trace that is cut short anywhere is an error", "[ir]") {
  for (size_t length = 0; length < everything.size() - 1; ++length)
    CHECK_ERROR(parse(everything.substr(0, length)), "line ");
}

TEST_CASE("the verifier rejects what the primitives do not allow", "[ir]") {
  auto body = [](std::string_view lines) {
    return parse("graph g(x: f32[2, 3], h: f16[2, 3], i: i64[2, 3], p: boolean[]) {\n" + std::string(lines) +
                 "\nreturn\n}");
  };
  CHECK_ERROR(body("y = add x, i : f32[2, 3]"), "node 4 (add)", "has i64[2, 3] where f32[2, 3] is needed");
  CHECK_ERROR(body("y = neg x : f64[2, 3]"), "f64");
  CHECK_ERROR(body("y = neg x : f32[2, 3] on cuda(0)\nz = neg y : f32[2, 3]"), "mixes devices");
  CHECK_ERROR(body("y = add h, h : f16[2, 3]"), "does not take f16");
  CHECK_ERROR(body("y = exp i : i64[2, 3]"), "does not take i64");
  CHECK_ERROR(body("y = add x : f32[2, 3]"), "takes 2 operands");
  CHECK_ERROR(body("y = lt x, x : f32[2, 3]"), "boolean[2, 3] is needed");
  CHECK_ERROR(body("y = full 0 : f32[-1]"), "negative size");
  CHECK_ERROR(body("y = reshape x : f32[7]"), "number of elements");
  CHECK_ERROR(body("y = broadcast x : f32[4, 3]"), "f32[2, 3] is needed");
  CHECK_ERROR(body("y = permute x, dims=[0, 0] : f32[2, 2]"), "each dimension once");
  CHECK_ERROR(body("y = slice x, dim=1, start=2, step=1 : f32[2, 2]"), "outside its operand");
  CHECK_ERROR(body("y = reduce.add x, dims=[1, 0] : f32[]"), "rising dimensions");
  CHECK_ERROR(body("y = reduce.set x, dims=[1] : f32[2]"), "cannot combine");
  CHECK_ERROR(body("y = gather x, x, dim=0 : f32[2, 3]"), "i32 or i64 index");
  CHECK_ERROR(body("y = gather x, i, dim=2 : f32[2, 3]"), "dimension out of range");
  CHECK_ERROR(body("y = neg x : f32[2, 3]\nwrite y, x"), "needs a parameter");
  CHECK_ERROR(body("y = slice x, dim=0, start=0, step=1 : f32[1, 3]\nz = broadcast y : f32[2, 3]\nwrite z, x"),
              "reshapes, permutes and slices");
  CHECK_ERROR(body("c = check i, message=zero\ny = neg c : i64[2, 3]"), "has no value");
  CHECK_ERROR(body("y = window x, dim=1 : f32[2, 2, 3]"), "outside its operand");
  CHECK_ERROR(body("y = window x, dim=2 : f32[2, 3, 1]"), "add a dimension");
  CHECK_ERROR(body("y = diagonal x : f32[2]"), "two last sizes that are equal");
  CHECK_ERROR(body("y = scan.logaddexp i, dim=0 : i64[2, 3]"), "cannot combine");
  CHECK_ERROR(body("y = reduce.logaddexp x, dims=[1] : f32[2]"), "cannot combine");
  CHECK_ERROR(body("y = argsort x, descending=true : i64[2, 4]"), "more positions");
  CHECK_ERROR(body("y = argsort x, descending=1 : i64[2, 3]"), "`true` or `false`");
  CHECK_ERROR(body("y = contract x, x, batch=0, summed=1 : f32[2, 3]"), "f32[3, 3] is needed");
  CHECK_ERROR(body("y = contract x, x, batch=2, summed=1 : f32[2]"), "dimension out of range");
  CHECK_ERROR(body("y = philox x, x, x : f32[2, 3]"), "does not take f32");
  CHECK_ERROR(body("c = cond p"), "number of regions");
  CHECK_ERROR(
      body("c = cond p, x\nregion(a: f32[2, 3]) -> f32[2, 3] {\nreturn a\n}\nregion(a: f32[2, 3]) -> f64[2, 3] {\n"
           "b = cast a : f64[2, 3]\nreturn b\n}"),
      "has f64[2, 3] where f32[2, 3] is needed");
}
