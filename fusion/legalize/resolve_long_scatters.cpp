#include <utility>

#include "fusion/legalize/legalize.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::fusion {
namespace {

using namespace ir;

// With this many rows, a thread for each fills a GPU.
constexpr double ample_rows = 1 << 14;
// One step of a lone thread takes about as long as moving this many elements,
constexpr double elements_per_step = 1 << 14;
// and the launches that replace those steps as long as moving this many.
constexpr double elements_per_rewrite = 1 << 20;

bool is_long(const Graph& graph, const Node& scatter) {
  const int dim = scatter.attributes.dim;
  Shape rows = graph.type(scatter.operands[1]).shape;
  const Estimate steps = estimate(std::exchange(rows[dim], scatter.type.shape[dim]));
  return rows == scatter.type.shape && seems(estimate(product(rows)) < ample_rows * estimate(rows[dim])) &&
         seems(steps * elements_per_step > estimate(scatter.type.elements()) + elements_per_rewrite);
}

/// Each element finds the last position that names it, and gathers from there.
Value resolve(Graph& out, const Node& scatter) {
  const int dim = scatter.attributes.dim;
  auto emit = [&](Op op, std::vector<Value> operands, Type type, Attributes attributes = {}) {
    return out.add({op, std::move(operands), std::move(type), std::move(attributes), {}, scatter.origin});
  };
  const Type index_type = out.type(scatter.operands[1]).with(i64);
  const Value positions = add_positions(out, index_type, dim, scatter.origin);
  const Value none = emit(Op::full, {}, scatter.type.with(i64), {.value = Scalar::from_integer(-1, i64)});
  const Value last = emit(Op::scatter, {none, scatter.operands[1], positions}, scatter.type.with(i64),
                          {.combine = Combine::max, .dim = dim});
  const Value is_hit = emit(Op::ne, {last, none}, scatter.type.with(boolean));
  const Value picked = emit(Op::gather, {scatter.operands[2], last}, scatter.type, {.dim = dim});
  return emit(Op::select, {is_hit, picked, scatter.operands[0]}, scatter.type);
}

}  // namespace

Graph resolve_long_scatters(const Graph& graph) {
  return rewrite(graph, resolve_long_scatters, [&](Graph& out, Node node, Value /*old*/) {
    const bool overwrites = node.op == Op::scatter && node.attributes.combine == Combine::set;
    return overwrites && is_long(out, node) ? resolve(out, node) : out.add(std::move(node));
  });
}

}  // namespace braze::fusion
