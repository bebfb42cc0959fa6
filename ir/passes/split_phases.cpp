#include "ir/passes/split_phases.hpp"

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

class PhaseSplitter {
 public:
  explicit PhaseSplitter(const Graph& graph)
      : graph_(graph),
        known_from_(graph.symbols.size()),
        phase_of_(graph.nodes.size()),
        gives_(graph.nodes.size(), -1) {
    for (size_t id = 0; id < known_from_.size(); ++id) known_from_[id] = graph.symbols[id].is_read ? never : 0;
    place_early();
    delay();
  }

  std::vector<PhaseGraph> run() {
    for (const Parameter& parameter : graph_.parameters) numbers_[parameter.value] = value_count_++;
    std::vector<PhaseGraph> phases;
    for (int phase = 0; phase <= last_; ++phase) phases.push_back(make(phase));
    std::vector<std::string> names;
    std::ranges::transform(graph_.symbols, std::back_inserter(names), &Symbol::name);
    for (const Guard& guard : graph_.guards) {
      if (const int phase = first_phase_for(guard.expr); phase > 0)
        phases[phase - 1].phase.conditions.push_back({guard, to_string(guard, names)});
    }
    return phases;
  }

 private:
  static constexpr int never = -1;

  /// Such a node is no work, so each phase that needs it has a copy.
  static bool is_repeated(const Node& node) {
    return category(node.op) == Category::source || category(node.op) == Category::view || node.op == Op::fence;
  }

  int first_phase_for(const Expr& expr) const {
    int phase = 0;
    for_each_atom(expr, [&](const Atom& atom) {
      if (!atom.is_leaf()) return;
      if (known_from_[atom.id] == never) support::fail("{} is used before it is read", graph_.symbols[atom.id].name);
      phase = std::max(phase, known_from_[atom.id]);
    });
    return phase;
  }

  int first_phase_for(const Node& node) const {
    int phase = 0;
    any_within(node, [&](const Node& each) {
      for (const Expr& size : each.type.shape) phase = std::max(phase, first_phase_for(size));
      phase = std::max({phase, first_phase_for(each.attributes.start), first_phase_for(each.attributes.size)});
      return false;
    });
    return phase;
  }

  void place_early() {
    int of_last_effect = 0;
    for (Value value = 0; value < graph_.size(); ++value) {
      const Node& node = graph_[value];
      int& phase = phase_of_[value];
      for (const Value operand : node.operands) phase = std::max(phase, phase_of_[operand]);
      const Atom* symbol = node.op == Op::read_size ? node.attributes.size.as_atom() : nullptr;
      if (symbol != nullptr && symbol->is_leaf() && known_from_[symbol->id] == never) {
        gives_[value] = symbol->id;
        last_ = std::max(last_, known_from_[symbol->id] = phase + 1);
        continue;
      }
      phase = std::max(phase, first_phase_for(node));
      if (has_effect(node) && node.op != Op::write) of_last_effect = phase = std::max(phase, of_last_effect);
    }
  }

  /// Also finds the last phase that needs each value.
  void delay() {
    std::vector<int> first_need(graph_.size(), last_);
    last_need_.assign(graph_.size(), never);
    for (const Value result : graph_.results) last_need_[result] = last_;
    for (Value value = graph_.size(); value-- > 0;) {
      const Node& node = graph_[value];
      if (!has_effect(node) || node.op == Op::write) phase_of_[value] = first_need[value];
      for (const Value operand : node.operands) {
        first_need[operand] = std::min(first_need[operand], phase_of_[value]);
        last_need_[operand] = std::max(last_need_[operand], is_repeated(node) ? last_need_[value] : phase_of_[value]);
      }
    }
    for (Value value = 0; value < graph_.size(); ++value) {
      if (graph_[value].op == Op::result) phase_of_[value] = phase_of_[graph_[value].operands[0]];
    }
  }

  bool is_computed_in(int phase, Value value) const {
    return is_repeated(graph_[value]) ? graph_[value].op != Op::parameter : phase_of_[value] == phase;
  }

  std::vector<bool> needed_in(int phase) const {
    std::vector<bool> is_needed(graph_.size());
    for (const Value result : graph_.results) is_needed[result] = phase == last_;
    for (Value value = graph_.size(); value-- > 0;) {
      const Node& node = graph_[value];
      if (!is_computed_in(phase, value)) continue;
      if (!is_repeated(node) || node.op == Op::fence) is_needed[value] = true;
      for (const Value operand : node.operands) is_needed[operand] = is_needed[operand] || is_needed[value];
    }
    return is_needed;
  }

  /// Tracing has taken what it reads for a size that is known already.
  static Value add_comparison(Graph& out, const Node& read) {
    const Type& type = out.type(read.operands[0]);
    const Value known = out.add({Op::size, {}, type, {.size = read.attributes.size}, {}, read.origin});
    const Value holds =
        out.add({Op::eq, {read.operands[0], known}, out.type(known).with(boolean), {}, {}, read.origin});
    return out.add({.op = Op::check,
                    .operands = {holds},
                    .attributes = {.message = "a size that depends on values differs from one that it must equal"},
                    .origin = read.origin,
                    .site = read.site});
  }

  PhaseGraph make(int number) {
    PhaseGraph made{{}, {graph_.name, graph_.symbols, {}, {}, {}, {}}};
    auto& [phase, out] = made;
    const std::vector<bool> is_needed = needed_in(number);
    std::vector<Value> renamed(graph_.size(), no_value);
    std::vector<Value> passed_on;
    for (Value value = 0; value < graph_.size(); ++value) {
      if (!is_needed[value] || is_computed_in(number, value)) continue;
      phase.inputs.push_back(numbers_.at(value));
      const Node& node = graph_[value];
      const Parameter* given = node.op == Op::parameter ? &graph_.parameters[node.attributes.position] : nullptr;
      renamed[value] = given != nullptr ? out.add_parameter(given->name, node.type, given->strides, given->kind)
                                        : out.add_parameter("earlier", node.type);
    }
    for (Value value = 0; value < graph_.size(); ++value) {
      if (!is_needed[value] || !is_computed_in(number, value)) continue;
      Node node = graph_[value];
      for (Value& operand : node.operands) operand = renamed[operand];
      if (gives_[value] >= 0) {
        phase.reads.push_back(gives_[value]);
        out.results.push_back(node.operands[0]);
        continue;
      }
      if (!is_repeated(node) && has_result(node.op) && last_need_[value] > number) passed_on.push_back(value);
      renamed[value] = node.op == Op::read_size ? add_comparison(out, node) : out.add(std::move(node));
    }
    value_count_ += static_cast<int>(phase.reads.size());
    for (const Value value : number == last_ ? graph_.results : passed_on) {
      out.results.push_back(renamed[value]);
      numbers_[value] = value_count_++;
    }
    for (const Value result : out.results) phase.outputs.push_back(out.type(result));
    return made;
  }

  const Graph& graph_;
  std::vector<int> known_from_;  // for each symbol: the first phase that can use it
  std::vector<int> phase_of_, last_need_;
  std::vector<int> gives_;  // for each node: the symbol that it reads, if any
  int last_ = 0;
  std::map<Value, int> numbers_;
  int value_count_ = 0;
};

}  // namespace

bool reads_sizes(const Graph& graph) { return std::ranges::count(graph.nodes, Op::read_size, &Node::op) > 0; }

std::vector<PhaseGraph> split_phases(const Graph& graph) { return PhaseSplitter(graph).run(); }

}  // namespace braze::ir
