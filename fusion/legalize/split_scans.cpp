#include "fusion/legalize/legalize.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::fusion {
namespace {

using namespace ir;

// A shorter scan takes about as long as the two further kernels would.
constexpr double shortest_split_scan = 1 << 16, fewest_scanned_rows = 4;
// Not a multiple of a page, so that blocks which run side by side use different sets of the cache.
constexpr int64_t cpu_block = 1040;
// On a GPU: a few rounds of a team. Columns gain from this many blocks on.
constexpr int64_t team_block = 4096, fewest_scan_blocks = 4;

/// 0 if it is not to be split.
int64_t choose_block(const Node& scan, const Target& target) {
  const int dim = scan.attributes.dim;
  const Estimate length = estimate(scan.type.shape[dim]), elements = estimate(scan.type.elements());
  auto if_fewer_than = [&](double rows, int64_t block) { return seems(elements < length * rows) ? block : 0; };
  if (!target.scans_across_lanes)
    return seems(length >= shortest_split_scan) ? if_fewer_than(fewest_scanned_rows, cpu_block) : 0;
  if (seems(estimate(product(std::span(scan.type.shape).subspan(dim + 1))) < target.lanes))
    return seems(length > target.most_unshared_work) ? if_fewer_than(target.fewest_grid_points, team_block) : 0;
  const bool is_long = seems(length >= static_cast<double>(fewest_scan_blocks * target.gpu.scan_block)) &&
                       seems(elements > target.most_unshared_work);
  return is_long ? if_fewer_than(target.ample_columns, target.gpu.scan_block) : 0;
}

/// A block's total is its own last running value, so sums of numbers that are not negative never fall. A scan across
/// lanes promises no such thing, and `sums_apart` then spares it storing the running values.
Value scan_in_blocks(Graph& out, const Node& scan, int64_t scan_block, bool sums_apart) {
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
  const Value in_blocks = emit(Op::reshape, {padded(row, {blocks * scan_block}, 0)}, split);
  const Value within = emit(Op::scan, {in_blocks}, split, {.combine = how, .dim = dim + 1});
  const Value totals =
      sums_apart ? emit(Op::reshape, {emit(Op::reduce, {in_blocks}, {blocks}, {.combine = how, .dims = {dim + 1}})},
                        {blocks, 1})
                 : emit(Op::slice, {within}, {blocks, 1}, {.dim = dim + 1, .start = scan_block - 1});
  const Value shifted = emit(Op::slice, {padded(totals, {blocks + 1, 1}, 1)}, {blocks, 1}, {.dim = dim});
  const Value before = emit(Op::scan, {shifted}, {blocks, 1}, scan.attributes);
  const Value all = emit(to_op(how), {emit(Op::broadcast, {before}, split), within}, split);
  row = emit(Op::slice, {emit(Op::reshape, {all}, {blocks * scan_block})}, {scan.type.shape[dim]}, {.dim = dim});
  return wide == scan.type.dtype ? row : out.add({Op::cast, {row}, scan.type, {}, {}, scan.origin});
}

}  // namespace

Graph split_scans(const Graph& graph, const Target& target) {
  auto in_region = [&](const Graph& region) { return split_scans(region, target); };
  return rewrite(graph, in_region, [&](Graph& out, Node node, Value) {
    // A block's product could leave the range of its dtype where the running one does not.
    if (node.op != Op::scan || node.attributes.combine == Combine::mul) return out.add(std::move(node));
    const int64_t block = choose_block(node, target);
    if (block == 0) return out.add(std::move(node));
    return scan_in_blocks(out, node, block, target.scans_across_lanes && node.attributes.combine != Combine::logaddexp);
  });
}

}  // namespace braze::fusion
