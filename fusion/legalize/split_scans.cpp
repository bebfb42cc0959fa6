#include "fusion/legalize/legalize.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::fusion {
namespace {

using namespace ir;

// A shorter scan takes about as long as the two further kernels would.
constexpr double shortest_split_scan = 1 << 16, fewest_scanned_rows = 4;
// Not a multiple of a page, so that blocks which run side by side use different sets of the cache.
constexpr int64_t scan_block = 1040;

/// A block's total is its own last running value. So sums of numbers that are not negative never fall.
Value scan_in_blocks(Graph& out, const Node& scan) {
  const auto [dim, how] = std::tie(scan.attributes.dim, scan.attributes.combine);
  const DType wide = scan.type.dtype == f32 && how == Combine::add ? f64 : scan.type.dtype;
  const Expr blocks = ceildiv(scan.type.shape[dim], scan_block);
  auto emit = [&](Op op, std::vector<Value> operands, const Shape& sizes, Attributes attributes = {}) {
    Type type = scan.type.with(wide);
    type.shape.insert(type.shape.erase(type.shape.begin() + dim), sizes.begin(), sizes.end());
    return out.add({op, std::move(operands), std::move(type), std::move(attributes), {}, scan.origin});
  };
  auto padded = [&](Value x, const Shape& sizes, int start) {
    return emit(Op::update, {emit(Op::full, {}, sizes, {.value = identity(how, wide)}), x}, sizes,
                {.dim = dim, .start = start});
  };

  Value row = scan.operands[0];
  if (wide != scan.type.dtype) row = emit(Op::cast, {row}, {scan.type.shape[dim]});
  const Shape split{blocks, scan_block};
  const Value within = emit(Op::scan, {emit(Op::reshape, {padded(row, {blocks * scan_block}, 0)}, split)}, split,
                            {.combine = how, .dim = dim + 1});
  const Value totals = emit(Op::slice, {within}, {blocks, 1}, {.dim = dim + 1, .start = scan_block - 1});
  const Value shifted = emit(Op::slice, {padded(totals, {blocks + 1, 1}, 1)}, {blocks, 1}, {.dim = dim});
  const Value before = emit(Op::scan, {shifted}, {blocks, 1}, scan.attributes);
  const Value all = emit(to_op(how), {emit(Op::broadcast, {before}, split), within}, split);
  row = emit(Op::slice, {emit(Op::reshape, {all}, {blocks * scan_block})}, {scan.type.shape[dim]}, {.dim = dim});
  return wide == scan.type.dtype ? row : out.add({Op::cast, {row}, scan.type, {}, {}, scan.origin});
}

}  // namespace

Graph split_scans(const Graph& graph) {
  return rewrite(graph, split_scans, [](Graph& out, Node node, Value) {
    // A block's product could leave the range of its dtype where the running one does not.
    if (node.op != Op::scan || node.attributes.combine == Combine::mul) return out.add(std::move(node));
    const Estimate length = estimate(node.type.shape[node.attributes.dim]);
    const bool splits =
        seems(length >= shortest_split_scan) && seems(estimate(node.type.elements()) < length * fewest_scanned_rows);
    return splits ? scan_in_blocks(out, node) : out.add(std::move(node));
  });
}

}  // namespace braze::fusion
