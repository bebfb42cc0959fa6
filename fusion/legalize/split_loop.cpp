#include "fusion/legalize/split_loop.hpp"

#include <algorithm>

#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Op;
using ir::Value;

// In simple instructions, for each part. Neighbours share a cache line, which would cost more than a shorter step.
constexpr double shortest_step = 1 << 13;
// Threads share a longer step well enough, and may be more than the parts.
constexpr double longest_step = 1 << 20, longest_step_with_idle_cores = 1 << 18;
constexpr double shortest_loop = 1 << 19;  // hides setting the part up
constexpr int64_t fewest_rows = 4;         // of a tile in a product

/// What a part needs of a value: all of it, or its own share of the first dimension.
enum class Need : uint8_t { nothing, whole, share };

/// For a share of the node. Nothing if its rows depend on each other's.
std::optional<Need> need_of_operand(const ir::Graph& body, const ir::Node& node, size_t position, int64_t rows) {
  const ir::Type& operand = body.type(node.operands[position]);
  const ir::Attributes& at = node.attributes;
  auto share_if = [](bool keeps_rows) { return keeps_rows ? std::optional(Need::share) : std::nullopt; };
  if (operand.rank() == 0) return std::nullopt;
  switch (node.op) {
    case Op::broadcast: return operand.shape[0] == 1 ? Need::whole : Need::share;
    case Op::reshape: return share_if(ir::mod(operand.shape[0], rows) == 0);
    case Op::permute: return share_if(at.dims[0] == 0);
    case Op::reduce: return share_if(std::ranges::count(at.dims, 0) == 0);
    case Op::slice:
    case Op::window:
    case Op::update:
    case Op::gather:
    case Op::scatter:
    case Op::scan: return share_if(at.dim != 0 && operand.shape[0] == node.type.shape[0]);
    case Op::contract: return at.batch == 0 && position == 1 ? Need::whole : share_if(operand.rank() > at.summed);
    default: return share_if(ir::is_elementwise(node.op));
  }
}

/// Walks back from the results, of which each part must make its own share.
std::optional<std::vector<Need>> find_needs(const ir::Graph& body, int carried, int64_t rows) {
  std::vector<Need> needs(body.size());
  auto ask = [&](Value value, std::optional<Need> need) {
    if (!need || (needs[value] != Need::nothing && needs[value] != need)) return false;
    needs[value] = *need;
    const ir::Shape& shape = body.type(value).shape;
    return need == Need::whole || (!shape.empty() && ir::mod(shape[0], rows) == 0);
  };
  for (int i = 0; i < std::ssize(body.results); ++i) {
    const Value before = i < carried ? body.parameters[i].value : ir::no_value;
    if (body.results[i] == before) continue;
    if (!ask(body.results[i], Need::share) || (i < carried && !ask(before, Need::share))) return std::nullopt;
  }
  for (Value value = body.size(); value-- > 0;) {
    const ir::Node& node = body[value];
    if (!ir::has_result(node.op) || (node.op == Op::iota && needs[value] == Need::share)) return std::nullopt;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!ask(node.operands[i], needs[value] == Need::share ? need_of_operand(body, node, i, rows) : Need::whole))
        return std::nullopt;
    }
  }
  return needs;
}

ir::Estimate work_of_step(const ir::Graph& body) {
  ir::Estimate work = 0;
  for (const ir::Node& node : body.nodes) {
    ir::Expr points = node.type.elements();
    if (node.op == Op::reduce) points = body.type(node.operands[0]).elements();
    if (node.op == Op::contract)
      points *= ir::product(std::span(body.type(node.operands[0]).shape).last(node.attributes.summed));
    work += ir::estimate(points) * (ir::is_contraction(node.op) ? 1 : describe(node.op).cost);
  }
  return work;
}

/// The first size of the first carry that changes.
int64_t count_rows(const ir::Graph& body, int carried) {
  for (int i = 0; i < carried; ++i) {
    const ir::Shape& shape = body.type(body.results[i]).shape;
    if (body.results[i] != body.parameters[i].value)
      return !shape.empty() && shape[0].is_constant() ? shape[0].constant() : 0;
  }
  return 0;
}

ir::Graph narrowed(ir::Graph body, const std::vector<Need>& needs, int64_t rows, int64_t share) {
  for (Value value = 0; value < body.size(); ++value) {
    ir::Shape& shape = body.nodes[value].type.shape;
    if (needs[value] == Need::share) shape[0] = ir::floordiv(shape[0], rows) * share;
  }
  return body;
}

}  // namespace

std::optional<SplitBody> split_loop(const ir::Node& loop, const Target& target) {
  if (loop.op != Op::loop) return std::nullopt;
  const ir::Graph& body = *loop.regions[0];
  const int64_t rows = count_rows(body, loop.attributes.carried);
  const ir::Estimate work = work_of_step(body);
  const int64_t parts = (work / shortest_step).clamped(0, std::min(target.cores.count, rows / fewest_rows));
  if (parts < 2) return std::nullopt;
  const ir::Estimate step = work / parts;
  if (seems(step > (parts < target.cores.count ? longest_step_with_idle_cores : longest_step)) ||
      seems(step * ir::estimate(loop.attributes.size) < shortest_loop))
    return std::nullopt;
  const std::optional<std::vector<Need>> needs = find_needs(body, loop.attributes.carried, rows);
  if (!needs) return std::nullopt;

  SplitBody made{{rows, parts, {}}, {}};
  ir::Estimate common_bytes = 0;
  for (const ir::Parameter& parameter : body.parameters) {
    const ir::Type& type = body.type(parameter.value);
    if ((*needs)[parameter.value] == Need::share)
      made.split.operands.push_back(body.parameter_position(parameter.value));
    if ((*needs)[parameter.value] == Need::whole) common_bytes += ir::estimate(type.elements() * itemsize(type.dtype));
  }
  // Weights that no core can keep are better shared out by columns.
  if (seems(common_bytes > target.cores.cache_bytes)) return std::nullopt;
  if (rows % parts != 0) made.bodies.push_back(narrowed(body, *needs, rows, rows / parts + 1));
  made.bodies.push_back(narrowed(body, *needs, rows, rows / parts));
  return made;
}

}  // namespace braze::fusion
