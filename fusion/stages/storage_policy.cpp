#include "fusion/stages/storage_policy.hpp"

#include <algorithm>
#include <map>

#include "fusion/stages/attention_stage.hpp"
#include "fusion/stages/decoding.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Category;
using ir::Op;
using ir::Value;

// About what a store and a later load cost. Anything with a division or a transcendental function is over it.
constexpr int max_recomputed_cost = 8;
// Stencils of stencils multiply the copies of a cheap value; this many covers a 5 x 5 window.
constexpr size_t most_copies_per_stage = 25;
// Reshapes of permutes nest divisions without end. Past this many atoms in an index, a copy is cheaper.
constexpr int64_t most_complex_index = 48;
// A stage that is only this much larger than what it reads is padding it, as 4 x 4 to 6 x 6.
constexpr double most_padded_growth = 2.5;

/// Whether it would leave the caches.
bool is_large(const ir::Node& node) { return seems(ir::estimate(node.type.elements()) >= 1 << 16); }

/// As a step of a decoder does to its cache.
bool changes_few_rows(const ir::Graph& graph, const ir::Node& update) {
  constexpr double smallest_ratio = 8;
  return graph[ir::view_chain(graph, update.operands[0]).back()].op == Op::parameter &&
         seems(ir::estimate(graph.type(update.operands[1]).elements()) * smallest_ratio <=
               ir::estimate(update.type.elements()));
}

/// The cost of computing each value from what is certain to be stored. It saturates, as only cheapness matters.
std::vector<int> recomputation_costs(const ir::Graph& graph) {
  std::vector<int> costs;
  costs.reserve(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) {
    int cost = describe(node.op).cost;
    for (const Value operand : node.operands) cost += costs[operand];
    if (node.op == Op::update) {
      // An element comes from one side alone, and a few rows get a stage.
      const int piece = changes_few_rows(graph, node) ? 0 : costs[node.operands[1]];
      cost = 1 + std::max(costs[node.operands[0]], piece);
    }
    // What is broadcast gets its own stage if it is expensive, so it costs at most a load from here on.
    const bool is_load = node.op == Op::broadcast || node.op == Op::result || category(node.op) == Category::reduction;
    costs.push_back(std::min(cost, is_load ? 1 : max_recomputed_cost + 1));
  }
  return costs;
}

/// Whether each large value is a few simple steps from one array, as a norm's result and its activation are from its
/// input. Reading that array again then costs no more than reading a copy, and saves keeping one. A row that is too
/// long for scarce scratch, as of a softmax over a vocabulary, is worth an `exp` too.
std::vector<bool> find_light_values(const ir::Graph& graph, const Target& target) {
  constexpr int most_steps = 12, simple_step = 3;
  auto overflows_scratch = [&](const ir::Type& type) {
    return !target.scratch_is_cached && type.rank() > 0 &&
           seems(ir::estimate(type.shape.back() * itemsize(f32)) > target.most_scratch_bytes);
  };
  struct Path {
    Value array = ir::no_value;  // none if it is a constant or a broadcast
    int steps = 0;
  };
  std::vector<Path> paths;
  std::vector<bool> is_light;
  for (const ir::Node& node : graph.nodes) {
    const Category kind = category(node.op);
    Path path;
    if (node.op == Op::parameter || kind == Category::reduction || kind == Category::projection) {
      path.array = static_cast<Value>(paths.size());
    } else if (node.op != Op::broadcast) {
      for (const Value operand : node.operands) {
        const Path& other = paths[operand];
        const bool is_second = path.array != ir::no_value && other.array != ir::no_value && other.array != path.array;
        path = {std::max(path.array, other.array), is_second ? most_steps + 1 : std::max(path.steps, other.steps)};
      }
      const int costliest_step = overflows_scratch(node.type) ? describe(Op::exp).cost : simple_step;
      const bool is_simple = ir::is_elementwise(node.op) && describe(node.op).cost <= costliest_step;
      if (node.op != Op::reshape && kind != Category::source)
        path.steps = is_simple ? std::min(path.steps, most_steps) + 1 : most_steps + 1;
    }
    paths.push_back(path);
    is_light.push_back(path.steps <= most_steps && (is_large(node) || overflows_scratch(node.type)));
  }
  return is_light;
}

/// Whether each value is padded along a further dimension, and only then shown by a window.
std::vector<bool> find_partly_padded(const ir::Graph& graph, const std::vector<bool>& is_windowed) {
  std::vector<bool> is_partial(graph.nodes.size());
  for (Value value = graph.size(); value-- > 0;) {
    const ir::Node& node = graph[value];
    if (node.op == Op::update && (is_windowed[value] || is_partial[value]) && graph[node.operands[1]].op == Op::update)
      is_partial[node.operands[1]] = true;
  }
  return is_partial;
}

/// Whether a window shows each value, directly or through other views.
std::vector<bool> find_windowed(const ir::Graph& graph) {
  std::vector<bool> is_windowed(graph.nodes.size());
  for (Value value = graph.size(); value-- > 0;) {
    const ir::Node& node = graph[value];
    if (category(node.op) == Category::view && (node.op == Op::window || is_windowed[value]))
      is_windowed[node.operands[0]] = true;
  }
  return is_windowed;
}

/// Whether packed weights are multiplied with each value, with a view of it, or with what is decoded from it. Two
/// factors that are widened count as such for each other.
std::vector<bool> find_factors_of_weights(const ir::Graph& graph, const std::vector<bool>& is_decoded) {
  std::vector<bool> is_factor(graph.nodes.size());
  for (Value value = graph.size(); value-- > 0;) {
    const ir::Node& node = graph[value];
    for (size_t side = 0; node.op == Op::contract && side < 2; ++side) {
      if (is_packed(graph, node.operands[1 - side]) ||
          (is_widening(graph, node.operands[0]) && is_widening(graph, node.operands[1])))
        is_factor[node.operands[side]] = true;
    }
    if (!is_factor[value] || !(category(node.op) == Category::view || is_widening(graph, value) || is_decoded[value]))
      continue;
    for (const Value operand : node.operands) is_factor[operand] = true;
  }
  return is_factor;
}

}  // namespace

StoragePolicy::StoragePolicy(const ir::Graph& graph, const Target& target)
    : graph_(graph),
      has_tensor_cores_(target.has_tensor_cores),
      costs_(recomputation_costs(graph)),
      is_windowed_(find_windowed(graph)),
      is_partly_padded_(find_partly_padded(graph, is_windowed_)),
      is_light_(find_light_values(graph, target)),
      is_decoded_(find_decoded(graph)),
      meets_weights_(find_factors_of_weights(graph, is_decoded_)) {}

bool StoragePolicy::decodes_in_passing(Value value, const Use& use) const {
  if (!is_decoded_[value] || is_windowed_[value] || use.instance->complexity() > most_complex_index ||
      use.stage->cost > largest_kernel_cost)
    return false;
  if (use.stage->is<Matmul>()) return true;  // which packs what it has decoded, for many rows
  auto is_gathered = [](const ir::Expr& coordinate) { return coordinate.contains(ir::AtomKind::loaded); };
  return (graph_[use.stage->node].op == Op::contract || std::ranges::any_of(use.instance->index, is_gathered)) &&
         seems(ir::estimate(use.stage->domain()) <=
               ir::estimate(graph_.type(value).elements()) * most_rows_decoded_apart);
}

bool StoragePolicy::is_worth_storing(Value value, std::span<const Use> uses, bool has_array) const {
  const ir::Node& node = graph_[value];
  if (category(node.op) == Category::source || uses.empty()) return false;
  // Padding is cheap once, but every element of every window would test for it again.
  if (node.op == Op::update && is_windowed_[value]) return true;
  if (is_partly_padded_[value] && uses.size() == 1 && !has_array) return false;
  const bool is_view = category(node.op) == Category::view;
  // It is then its producer's epilogue, and tiles read it where it lies.
  // Tiles choose their instructions by the dtype that they load, so a 16-bit factor is stored before it is widened.
  if (meets_weights_[value] && !is_view) return !is_widening(graph_, value);
  if (has_tensor_cores_ && is_widening(graph_, value) &&
      std::ranges::any_of(uses, [](const Use& use) { return use.stage->is<Attention>(); }))
    return false;
  // A rounded copy is half as much to keep and to read.
  if (node.op == Op::cast && ir::is_half(node.type.dtype) && uses.size() > 1 && is_large(node) &&
      graph_[ir::view_chain(graph_, node.operands[0]).back()].op == Op::contract)
    return true;
  // A few changed rows are no reason to copy a large tensor of which little is read.
  ir::Estimate used = 0;
  for (const Use& use : uses) used += ir::estimate(use.stage->domain());
  const bool is_mostly_unread = node.op == Op::update && !has_array && seems(used < ir::estimate(node.type.elements()));
  const bool is_expensive = !is_view && !is_mostly_unread && costs_[value] > max_recomputed_cost;
  if (is_expensive && ((uses.size() > 1 && !is_light_[value]) || has_array)) return true;

  // A single element is hoisted out of the loops, however often it is used.
  const bool can_repeat = is_expensive && node.type.elements() != 1;
  std::map<int, size_t> copies;
  return std::ranges::any_of(uses, [&](const Use& use) {
    if (use.instance->complexity() > most_complex_index || is_gathered_by_tiles(node, *use.instance, *use.stage))
      return true;
    if (!is_view && (++copies[use.instance->stage] > most_copies_per_stage || use.stage->cost > largest_kernel_cost))
      return true;
    const double allowed = is_light_[value] && use.stage->is<Map>() ? most_padded_growth : 1;
    return can_repeat && seems(ir::estimate(use.stage->domain()) > ir::estimate(node.type.elements()) * allowed);
  });
}

}  // namespace braze::fusion
