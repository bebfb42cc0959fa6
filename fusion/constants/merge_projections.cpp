// A projection is a contraction with constant weights, and the elementwise work with constants that follows it, such as
// a bias. One that has a further epilogue is left alone, since that would then need a kernel of its own.
#include "fusion/constants/merge_projections.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "fusion/constants/constancy.hpp"
#include "fusion/stages/instances.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;
using Values = std::vector<Value>;

/// Rewrites a graph, in which `concatenate` puts the results of several nodes side by side.
class Merger {
 public:
  explicit Merger(const ir::Graph& graph) : graph_(graph), constancy_(graph), readers_(graph.nodes.size()) {
    for (Value value = 0; value < graph.size(); ++value) {
      for (const Value operand : graph[value].operands) readers_[operand].push_back(value);
    }
    out_ = graph;
  }

  ir::Graph run() {
    std::map<Value, Values> by_input;
    for (Value value = 0; value < graph_.size(); ++value) {
      if (const std::optional<Value> end = end_of_projection(value))
        by_input[graph_[value].operands[0]].push_back(*end);
    }
    for (const auto& [input, ends] : by_input) {
      if (ends.size() > 1) merge(ends);
    }
    return out_.size() == graph_.size() ? std::move(out_) : in_order();
  }

 private:
  /// Whether it is the same in all calls, though it may be repeated along a symbolic size.
  bool is_fixed(Value value) {
    while (graph_[value].op == Op::broadcast || graph_[value].op == Op::cast) value = graph_[value].operands[0];
    return graph_[value].op == Op::full || constancy_.is_constant(value);
  }

  std::optional<Value> end_of_projection(Value value) {
    const ir::Node& node = graph_[value];
    if (node.op != Op::contract || node.attributes.batch != 0 || is_fixed(node.operands[0]) ||
        !constancy_.is_constant(node.operands[1]) || graph_.type(node.operands[1]).rank() != node.attributes.summed + 1)
      return std::nullopt;
    auto continues = [&](Value reader) {
      return ir::is_elementwise(graph_[reader].op) &&
             std::ranges::all_of(graph_[reader].operands, [&](Value each) { return each == value || is_fixed(each); });
    };
    while (readers_[value].size() == 1 && continues(readers_[value].front())) value = readers_[value].front();
    // Attention reads heads where they lie. Other work would have been an epilogue, through any reshapes.
    auto is_split_into_heads = [&](Value reader) {
      while (graph_[reader].op == Op::reshape && readers_[reader].size() == 1) reader = readers_[reader].front();
      return graph_[reader].op == Op::permute;
    };
    const bool is_read_in_place = !readers_[value].empty() && std::ranges::count(graph_.results, value) == 0 &&
                                  std::ranges::all_of(readers_[value], is_split_into_heads);
    return is_read_in_place ? std::optional(value) : std::nullopt;
  }

  void merge(const Values& ends) {
    const int last = graph_.type(ends.front()).rank() - 1;
    const std::optional<Value> whole = concatenate(ends, last);
    if (!whole) return;
    Expr start = 0;
    for (const Value end : ends) {
      const ir::Node& node = graph_[end];
      out_.nodes[end] = {Op::slice, {*whole}, node.type, {.dim = last, .start = start}, {}, node.origin};
      start += node.type.shape[last];
    }
  }

  /// Does it as early as it can, where the values are computed alike. So quantized weights stay in few bits.
  std::optional<Value> concatenate(const Values& parts, int dim) {
    const auto [known, is_new] = concatenated_.try_emplace({parts, dim});
    if (!is_new) return known->second;
    ir::Node whole = graph_[parts.front()];
    bool are_alike = true;
    Expr length = 0;
    for (const Value part : parts) {
      const ir::Node& node = graph_[part];
      if (node.type.rank() != whole.type.rank()) return std::nullopt;
      length += whole.type.shape[dim] = node.type.shape[dim];
      if (node.type != whole.type) return std::nullopt;
      are_alike &= node.op == whole.op && node.attributes == whole.attributes;
    }
    whole.type.shape[dim] = length;
    if (are_alike && concatenate_operands(whole, parts, dim)) return known->second = out_.add(std::move(whole));
    if (!std::ranges::all_of(parts, [&](Value part) { return constancy_.is_constant(part); })) return std::nullopt;

    Value filled = out_.add({Op::full, {}, whole.type, {.value = ir::Scalar().to(whole.type.dtype)}, {}, whole.origin});
    Expr start = 0;
    for (const Value part : parts) {
      filled = out_.add({Op::update, {filled, part}, whole.type, {.dim = dim, .start = start}, {}, whole.origin});
      start += graph_.type(part).shape[dim];
    }
    return known->second = filled;
  }

  bool concatenate_operands(ir::Node& whole, const Values& parts, int dim) {
    if (whole.operands.empty()) return whole.op == Op::full;
    for (size_t position = 0; position < whole.operands.size(); ++position) {
      Values operands;
      std::set<std::optional<int>> dims;
      for (const Value part : parts) {
        operands.push_back(graph_[part].operands[position]);
        dims.insert(dim_in_operand(graph_, part, position, dim));
      }
      if (dims.size() > 1 || !*dims.begin()) return false;
      const int before = **dims.begin();
      if (before < 0 && std::ranges::count(operands, operands.front()) != std::ssize(operands)) return false;
      const std::optional<Value> operand = before < 0 ? operands.front() : concatenate(operands, before);
      if (!operand) return false;
      whole.operands[position] = *operand;
    }
    return true;
  }

  /// The new nodes stand last so far. Each moves to before its first reader, and takes along what it needs.
  ir::Graph in_order() {
    auto unsorted = std::exchange(out_.nodes, {});
    Values places(unsorted.size(), ir::no_value);
    const std::function<Value(Value)> place = [&](Value value) {
      if (places[value] != ir::no_value) return places[value];
      ir::Node node = std::move(unsorted[value]);
      for (Value& operand : node.operands) operand = place(operand);
      return places[value] = out_.add(std::move(node));
    };
    for (Value value = 0; value < graph_.size(); ++value) place(value);
    for (ir::Parameter& parameter : out_.parameters) parameter.value = places[parameter.value];
    for (Value& result : out_.results) result = places[result];
    return std::move(out_);
  }

  const ir::Graph& graph_;
  ir::Graph out_;
  Constancy constancy_;
  std::vector<Values> readers_;
  std::map<std::pair<Values, int>, std::optional<Value>> concatenated_;
};

}  // namespace

ir::Graph merge_projections(const ir::Graph& graph) { return Merger(graph).run(); }

}  // namespace braze::fusion
