// A cluster is the nodes that pass values to each other within one problem. Each node has a level: how often a path to
// it has left such work and come back. A cluster keeps to one level, so nothing outside it has to run in its middle.
#include <algorithm>
#include <numeric>

#include "fusion/problems/fit.hpp"
#include "fusion/problems/problems.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

using ir::Category;
using ir::Op;
using ir::Value;
using Need = Fit::Need;

// Stages do as well with fewer entries that are picked from vectors, or fewer values with several readers.
constexpr int fewest_picks = 4, fewest_shared = 12;
// One problem alone gets no vectors. It gains while its work is less than the launches that it saves.
constexpr int64_t cost_of_a_launch = 300, launch_cost_per_node = 8;

/// Convolutions and packed weights have tiles and layouts that were chosen for them.
bool has_own_kernel(const ir::Graph& graph, const ir::Node& node) {
  return node.op == Op::contract && std::ranges::any_of(node.operands, [&](Value factor) {
           return is_packed(graph, factor) || std::ranges::count(ir::view_chain(graph, factor), Op::window,
                                                                 [&](Value view) { return graph[view].op; }) > 0;
         });
}

bool is_batched_product(const ir::Node& node) {
  return node.op == Op::contract &&
         !batch_of({f32, {node.type.shape.begin(), node.type.shape.begin() + node.attributes.batch}}).empty();
}

struct Cluster {
  int64_t cost = 0;
  int nodes = 0, picks = 0, shared = 0;
  bool has_loop_or_product = false;

  void add(const Cluster& other) {
    cost += other.cost, nodes += other.nodes, picks += other.picks, shared += other.shared;
    has_loop_or_product |= other.has_loop_or_product;
  }

  bool gains(const Batch& batch) const {
    if (batch.sizes.empty() && cost > cost_of_a_launch + launch_cost_per_node * nodes) return false;
    return has_loop_or_product || (picks >= fewest_picks && shared >= fewest_shared);
  }
};

class Clusterer {
 public:
  Clusterer(const ir::Graph& graph, const Batch& batch) : graph_(graph), batch_(batch), nodes_(graph.nodes.size()) {
    const std::vector<int> uses = ir::count_uses(graph);
    for (const ir::Node& node : graph.nodes) {
      if (node.op == Op::result && batch_of(row_type(node)).empty()) nodes_[node.operands[0]].has_uniform_result = true;
    }
    for (Value value = 0; value < graph.size(); ++value) visit(value, uses[value] > 1);
    for (Value value = 0; value < graph.size(); ++value) {
      if (nodes_[value].fit && nodes_[root_of(value)].cluster.gains(batch)) members_[root_of(value)].push_back(value);
    }
  }

  bool has_found_any() const { return !members_.empty(); }

  ir::Graph rebuild(ProblemRegions& regions) {
    find_needed();
    std::vector<Value> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, {}, [&](Value value) { return std::pair(nodes_[value].level, is_member(nodes_[value].base)); });
    ir::Graph out{graph_.name, graph_.symbols, graph_.guards, {}, {}, {}};
    for (const auto& [value, name, strides, kind] : graph_.parameters)
      nodes_[value].renamed = out.add_parameter(name, graph_.type(value), strides, kind);
    for (const Value value : order) {
      if (is_outlined(value)) {
        if (const std::vector<Value>& members = members_.at(root_of(value)); value == members.front())
          add_call(members, out, regions);
      } else if (nodes_[value].is_needed && graph_[value].op != Op::parameter) {
        ir::Node node = graph_[value];
        for (Value& operand : node.operands) operand = nodes_[operand].renamed;
        nodes_[value].renamed = out.add(std::move(node));
      }
    }
    for (const Value result : graph_.results) out.results.push_back(nodes_[result].renamed);
    return out;
  }

 private:
  struct State {
    Value base = ir::no_value;  // behind its views
    std::optional<Fit> fit;     // of a member
    int level = 0;
    Value joined = ir::no_value;  // another of its cluster, on the way to the one that stands for it
    Cluster cluster;
    bool is_copied = false;  // into each region that needs it: a source, a view, or uniform work on parameters
    bool is_stacked = false, has_uniform_result = false;
    bool is_needed = false;  // outside the regions
    Value renamed = ir::no_value;
  };

  const ir::Type& row_type(const ir::Node& result) const {
    const ir::Graph& region = *graph_[result.operands[0]].regions.back();
    return region.type(region.results[result.attributes.position]);
  }

  bool is_member(Value value) const { return nodes_[value].fit.has_value(); }
  bool is_outlined(Value value) { return is_member(value) && members_.contains(root_of(value)); }

  Value root_of(Value value) {
    while (nodes_[value].joined != value) value = nodes_[value].joined = nodes_[nodes_[value].joined].joined;
    return value;
  }

  bool is_uniform_work(const ir::Node& node) const {
    return ir::is_elementwise(node.op) && batch_of(node.type).empty() && batch_.fits(node.type) &&
           std::ranges::all_of(node.operands, [&](Value operand) {
             const Value base = nodes_[operand].base;
             return nodes_[base].is_copied || graph_[base].op == Op::parameter;
           });
  }

  std::optional<Fit> fit_of(Value value) const {
    const ir::Node& node = graph_[value];
    if (has_own_kernel(graph_, node)) return std::nullopt;
    if (node.op == Op::result)
      return is_member(node.operands[0]) ? std::optional(Fit{{Need::registers}}) : std::nullopt;
    if (ir::is_loop(node.op)) {
      const bool has_batch = std::ranges::any_of(
          node.regions[0]->results, [&](Value each) { return batch_of(node.regions[0]->type(each)) == batch_.sizes; });
      if (!has_batch || (nodes_[value].has_uniform_result && may_be_empty(batch_))) return std::nullopt;
    } else if (!(ir::has_result(node.op) || ir::is_check(node.op)) ||
               batch_of(domain_of(graph_, node)) != batch_.sizes) {
      return std::nullopt;
    }
    const std::optional<OwnCondition> own = find_own_condition(graph_, node, batch_);
    if (own && own->mask >= 0) return std::nullopt;  // its flags would have to be made twice
    std::optional<Fit> fit = find_fit(graph_, node, batch_);
    return fit && fit->cost <= largest_problem_cost ? fit : std::nullopt;
  }

  void visit(Value value, bool is_shared) {
    const ir::Node& node = graph_[value];
    State& state = nodes_[value];
    const bool is_view = category(node.op) == Category::view, is_source = category(node.op) == Category::source;
    state.base = is_view ? nodes_[node.operands[0]].base : value;
    state.joined = value;
    state.is_copied =
        is_view || (is_source && node.op != Op::parameter) || (!batch_.sizes.empty() && is_uniform_work(node));
    if (!state.is_copied && !is_source) state.fit = fit_of(value);
    if (node.op == Op::fence) floor_ = ++highest_;
    state.level = is_view || node.op == Op::result ? nodes_[node.operands[0]].level : floor_;
    if (is_view || (node.op == Op::result && !state.fit)) return;

    std::vector<Value> neighbours;
    Cluster own{state.fit ? state.fit->cost : 0, state.fit ? state.fit->nodes : 0, 0, is_shared ? 1 : 0,
                ir::is_loop(node.op) || is_batched_product(node)};
    auto follow = [&](Value earlier, bool may_join) {
      if (is_member(earlier) && may_join) neighbours.push_back(earlier);
      state.level = std::max(state.level, nodes_[earlier].level + (is_member(earlier) && !may_join ? 1 : 0));
    };
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Value operand = node.operands[i], base = nodes_[operand].base;
      const Need need = state.fit ? state.fit->operands[i] : Need::memory;
      if (need == Need::nothing) continue;
      follow(base, need == Need::registers && !nodes_[base].is_stacked);
      if (need == Need::registers && elements_each(graph_.type(operand)) < elements_each(graph_.type(base)))
        ++own.picks;
    }
    if (has_effect(node) || node.op == Op::while_loop) {
      if (last_effect_ != ir::no_value) follow(last_effect_, state.fit.has_value());
      last_effect_ = value;
    }
    if (node.op == Op::result) state.is_stacked = row_type(node) != node.type;
    if (state.fit) join(value, own, neighbours);
    highest_ = std::max(highest_, state.level);
  }

  /// One that would make its cluster too long to compile starts another, a level on.
  void join(Value value, const Cluster& own, const std::vector<Value>& neighbours) {
    State& state = nodes_[value];
    std::set<Value> roots;
    Cluster all = own;
    for (const Value other : neighbours) {
      if (nodes_[other].level == state.level && roots.insert(root_of(other)).second)
        all.add(nodes_[root_of(other)].cluster);
    }
    const bool has_room = all.cost <= largest_problem_cost;
    state.cluster = has_room ? all : own;
    if (!has_room) ++state.level;
    for (const Value root : roots) nodes_[root].joined = has_room ? value : root;
  }

  /// It is the first condition of a loop whose problems stop on their own. It goes along, and is never computed.
  bool is_ignored(Value user, size_t operand) const {
    return is_member(user) && nodes_[user].fit->operands[operand] == Need::nothing;
  }

  /// The members, and all that is copied for them, in order. What else they read are the inputs.
  struct Contents {
    std::set<Value> nodes, inputs;
  };
  Contents contents_of(const std::vector<Value>& members) const {
    Contents contents{{members.begin(), members.end()}, {}};
    for (std::vector<Value> pending = members; !pending.empty();) {
      const Value user = pending.back();
      pending.pop_back();
      for (size_t i = 0; i < graph_[user].operands.size(); ++i) {
        const Value operand = graph_[user].operands[i];
        if (contents.nodes.contains(operand)) continue;
        const bool is_copied = nodes_[operand].is_copied || is_ignored(user, i);
        (is_copied ? contents.nodes : contents.inputs).insert(operand);
        if (is_copied) pending.push_back(operand);
      }
    }
    return contents;
  }

  void find_needed() {
    for (const Value result : graph_.results) nodes_[result].is_needed = true;
    for (const auto& [root, members] : members_) {
      for (const Value input : contents_of(members).inputs) nodes_[input].is_needed = true;
    }
    for (Value value = graph_.size(); value-- > 0;) {
      if (is_outlined(value)) continue;
      nodes_[value].is_needed |= !ir::has_result(graph_[value].op);
      for (const Value operand : graph_[value].operands) nodes_[operand].is_needed |= nodes_[value].is_needed;
    }
  }

  void add_call(const std::vector<Value>& members, ir::Graph& out, ProblemRegions& regions) {
    const auto [nodes, inputs] = contents_of(members);
    ir::Graph region;
    std::map<Value, Value> inside;
    ir::Node call{.op = Op::call, .origin = graph_[members.front()].origin};
    for (const Value input : inputs) {
      inside[input] = region.add_parameter(fmt::format("x{}", inside.size()), graph_.type(input));
      call.operands.push_back(nodes_[input].renamed);
    }
    for (const Value value : nodes) {
      ir::Node node = graph_[value];
      for (Value& operand : node.operands) operand = inside.at(operand);
      inside[value] = region.add(std::move(node));
    }
    std::vector<Value> results;
    std::ranges::copy_if(members, std::back_inserter(results), [&](Value each) { return nodes_[each].is_needed; });
    for (const Value result : results) region.results.push_back(inside.at(result));
    call.regions = {std::make_shared<const ir::Graph>(std::move(region))};
    regions.emplace_back(call.regions[0], batch_.sizes);
    const Value made = out.add(std::move(call));
    for (int position = 0; const Value result : results)
      nodes_[result].renamed =
          out.add({Op::result, {made}, graph_.type(result), {.position = position++}, {}, graph_[result].origin});
  }

  const ir::Graph& graph_;
  const Batch& batch_;
  std::vector<State> nodes_;
  std::map<Value, std::vector<Value>> members_;  // of the clusters that gain, by their roots
  int floor_ = 0, highest_ = 0;                  // of the levels: no node moves up past a fence
  Value last_effect_ = ir::no_value;
};

/// Those that could gain. The empty one is last, since the others copy some of its work.
std::vector<ir::Shape> find_batches(const ir::Graph& graph) {
  std::vector<ir::Shape> batches;
  auto add = [&](const ir::Type& type) {
    const ir::Shape batch = batch_of(type);
    if (std::ranges::count(batches, batch) == 0 && type.elements() != 0 && Batch(batch).fits(type))
      batches.push_back(batch);
  };
  for (const ir::Node& node : graph.nodes) {
    if (is_batched_product(node)) add(node.type);
    if (node.op == Op::slice && batch_of(graph.type(node.operands[0])) == batch_of(node.type)) add(node.type);
    if (!ir::is_loop(node.op)) continue;
    for (const Value result : node.regions[0]->results) add(node.regions[0]->type(result));
  }
  std::ranges::stable_partition(batches, [](const ir::Shape& batch) { return !batch.empty(); });
  return batches;
}

}  // namespace

ProblemRegions outline_problems(ir::Graph& graph) {
  ProblemRegions regions;
  for (const ir::Shape& sizes : find_batches(graph)) {
    const Batch batch(sizes);
    if (Clusterer clusters(graph, batch); clusters.has_found_any()) graph = clusters.rebuild(regions);
  }
  return regions;
}

}  // namespace braze::fusion
