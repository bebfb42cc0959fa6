// Every elementwise primitive in every dtype, on every pair of awkward values, against the interpreter.
#include <cmath>

#include "harness/graphs.hpp"

using namespace bz::ir;

namespace {

std::vector<Scalar> awkward_values(bz::DType dtype) {
  std::vector<Scalar> values{identity(Combine::max, dtype), identity(Combine::min, dtype)};
  for (const int64_t number : {0, 1, -1, 2, -7, 7, 8, 31, 40, 64, 257, 16'777'217})
    values.push_back(Scalar::from_integer(number, dtype));
  if (!bz::is_floating_point(dtype)) return values;
  for (const double number : {-0.0, 0.5, -1.5, 2.5, 0.1, 1e-40, 6e-8, 65520.0, 3e9, -3e9, 1e19, 1e30, test::nan}) {
    values.push_back(Scalar::from_real(number, dtype));
  }
  return values;
}

/// Three operands, of which the first two run through all pairs.
std::vector<Tensor> awkward_operands(bz::DType dtype) {
  const std::vector<Scalar> values = awkward_values(dtype);
  const size_t n = values.size();
  std::vector<Tensor> operands;
  for (int which = 0; which < 3; ++which) {
    auto* bytes = static_cast<std::byte*>(operands.emplace_back(bz::empty({n * n}, {dtype})).data_ptr());
    for (size_t i = 0; i < n * n; ++i)
      values[std::array{i / n, i, i / n + i}.at(which) % n].store(bytes + i * itemsize(dtype));
  }
  return operands;
}

void compare(const Graph& graph, const std::vector<Tensor>& operands, int vector_bytes) {
  const std::vector<Tensor> got = test::run_compiled(graph, operands, {}, vector_bytes);
  const std::vector<Tensor> want = test::run_interpreted(graph, operands);
  for (size_t i = 0; i < got.size(); ++i) {
    const Node& node = graph[graph.results[i]];
    CAPTURE(describe(node.op).name, node.type.dtype);
    const bool is_exact = describe(node.op).cost <= describe(Op::sqrt).cost || node.op == Op::rem;
    CHECK_HOLDS(got[i], want[i], is_exact ? 0 : node.type.dtype == bz::f32 ? 5e-7 : 1e-15);
    auto has_sign = [](double value) { return std::signbit(value) && !std::isnan(value); };
    CHECK(std::ranges::equal(got[i].to_vector<double>(), want[i].to_vector<double>(), {}, has_sign, has_sign));
  }
}

}  // namespace

TEST_CASE("every elementwise primitive agrees with the interpreter", "[codegen][primitives]") {
  const int vector_bytes = GENERATE(0, 16, 64);
  for (const bz::DType dtype : test::all_dtypes) {
    CAPTURE(dtype, vector_bytes);
    const std::vector<Tensor> operands = awkward_operands(dtype);
    const Type type{dtype, {static_cast<int64_t>(operands[0].numel())}};
    Graph graph;
    const std::vector parameters{graph.add_parameter("a", type), graph.add_parameter("b", type),
                                 graph.add_parameter("c", type)};
    auto add_result = [&](Op op, std::vector<Value> inputs, bz::DType result) {
      return graph.results.emplace_back(
          graph.add({.op = op, .operands = std::move(inputs), .type = type.with(result)}));
    };
    for (Op op = Op::neg; op != Op::select; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      if (!admits(describe(op).dtypes, dtype)) continue;
      add_result(op, {parameters.begin(), parameters.begin() + describe(op).operands},
                 category(op) == Category::comparison ? bz::boolean : dtype);
    }
    for (const bz::DType to : test::all_dtypes) add_result(Op::cast, {parameters[0]}, to);
    add_result(Op::select, {add_result(Op::cast, {parameters[2]}, bz::boolean), parameters[0], parameters[1]}, dtype);
    compare(graph, operands, vector_bytes);
  }
}

TEST_CASE("every reduction and scatter agrees with the interpreter, in a row and across the grid",
          "[codegen][primitives]") {
  const bz::DType dtype = GENERATE(bz::boolean, bz::u8, bz::i8, bz::i16, bz::i32, bz::i64, bz::f32, bz::f64);
  const int64_t rows = GENERATE(3, 4001);
  const Type type{dtype, {rows, 37}};
  Graph graph;
  const Value x = graph.add_parameter("x", type);
  const Value index = graph.add_parameter("index", type.with(bz::i64));
  const Value base = graph.add_parameter("base", type.with(Shape{5, 37}));
  for (const Combine how : {Combine::set, Combine::add, Combine::mul, Combine::max, Combine::min}) {
    if (how != Combine::set && !admits(describe(to_op(how)).dtypes, dtype)) continue;
    graph.results.push_back(graph.add(
        {.op = Op::scatter, .operands = {base, index, x}, .type = graph.type(base), .attributes = {.combine = how}}));
    if (how == Combine::set) continue;
    for (const auto& [dims, shape] : {std::pair{std::vector{0}, Shape{37}}, {{1}, {rows}}, {{0, 1}, {}}}) {
      graph.results.push_back(graph.add(
          {.op = Op::reduce, .operands = {x}, .type = type.with(shape), .attributes = {.combine = how, .dims = dims}}));
    }
  }
  // Ones of either sign keep a product exact and alive, and the few others decide the extremes.
  std::vector<double> values = test::integers({rows * 37}, 0, 1).to_vector<double>();
  for (double& value : values) value = 2 * value - 1;
  values[40] = 3;
  values[values.size() - 2] = -5;
  values[values.size() - 1] = bz::is_floating_point(dtype) && rows > 3 ? test::nan : 0;
  CAPTURE(dtype, rows);
  compare(graph,
          {test::make(values, dtype), test::integers({rows, 37}, -1, 5), test::integers({5, 37}, 1, 2, 0, dtype)}, 0);
}
