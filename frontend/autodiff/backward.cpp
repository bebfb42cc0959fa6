#include "frontend/autodiff/backward.hpp"

#include <algorithm>

#include "braze/ops/elementwise.hpp"
#include "frontend/autodiff/linearity.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {
namespace {

using ir::Op;
using ir::Value;

Tensor pull_through(const Pull& pull, size_t operand) {
  const Op op = pull.node.op;
  if (op == Op::composite) return operand == 0 ? pull.cotangent : Tensor();
  if (ir::is_elementwise(op)) return pull_through_elementwise(pull, operand);
  if (ir::is_contraction(op)) return pull_through_product(pull, operand);
  return category(op) == ir::Category::reduction ? pull_through_reduction(pull, operand)
                                                 : pull_through_indexing(pull, operand);
}

/// One sweep over the nodes from the first input to the last result.
class BackwardPass {
 public:
  BackwardPass(std::span<const Value> inputs, std::span<const Value> results, Purpose purpose)
      : inputs_(inputs),
        results_(results),
        purpose_(purpose),
        first_(std::ranges::min(inputs)),
        nodes_(std::max(std::ranges::max(results), std::ranges::max(inputs)) + 1 - first_),
        checkpoints_(trace_.tape().checkpoints) {
    for (Value value = first_; value < end(); ++value) at(value).forward = value;
    for (const Value input : inputs) at(input).is_input = at(input).is_active = true;
    for (Value value = first_; value < end(); ++value) at(value).is_active |= depends_on_an_input(value);
  }

  Tensors run(const Tensors& cotangents) {
    if (pads_much()) emit(Op::fence, {}, f32, {});
    for (size_t i = 0; i < results_.size(); ++i) add_cotangent(results_[i], cotangents[i]);
    for (Value value = end(); value-- > first_;) visit(value);
    Tensors found;
    for (const Value input : inputs_) found.push_back(at(input).cotangent);
    return found;
  }

 private:
  struct State {
    Value forward = ir::no_value;  // the node itself, or its copy if a checkpoint has computed it again
    bool is_input = false, is_active = false;
    Tensor cotangent;
    int patches = 0;  // the slices and updates that have each changed a part of that
  };

  struct ControlState {
    Flags active_operands, active_results;
    Tensors cotangents{};
  };

  Value end() const { return first_ + static_cast<Value>(nodes_.size()); }
  State& at(Value value) { return nodes_[value - first_]; }
  bool is_in_range(Value value) const { return value >= first_ && value < end(); }
  bool is_active(Value value) { return is_in_range(value) && at(value).is_active; }
  Value forward(Value value) { return is_in_range(value) ? at(value).forward : value; }

  Tensors tensors(std::span<const Value> values) {
    Tensors wrapped;
    for (const Value value : values) wrapped.push_back(value == ir::no_value ? Tensor() : trace_.wrap(forward(value)));
    return wrapped;
  }

  std::shared_ptr<const OwnDerivative> own_derivative(Value value) const { return trace_.tape().derivative_of(value); }

  /// The gradient of a convolution pads its input again. Behind a fence, that is not merged with the forward pass's
  /// copy, which then need not be kept.
  bool pads_much() const {
    constexpr int64_t fewest_elements = 1 << 21;  // less is not worth a further pass
    const ir::Graph& graph = trace_.graph();
    int64_t elements = 0;
    for (Value value = first_; value < end(); ++value) {
      const ir::Node& node = graph[value];
      if (node.op != Op::contract) continue;
      const std::vector<Value> chain = ir::view_chain(graph, node.operands[1]);
      if (graph[chain.back()].op == Op::update &&
          std::ranges::count(chain, Op::window, [&](Value each) { return graph[each].op; }) > 0)
        elements += show(to_dim(graph.type(chain.back()).elements()));
    }
    return elements >= fewest_elements;
  }

  void survey_control(Value value, const ir::Node& node) {
    Flags active;
    for (const Value operand : node.operands) active.push_back(is_active(operand));
    controls_[value] = {active, find_dependents(node, active, Dependence::of_derivative).results};
  }

  bool depends_on_an_input(Value value) {
    const ir::Node& node = trace_.graph()[value];
    if (!node.regions.empty()) survey_control(value, node);
    if (!passes_derivatives(node)) return false;
    if (node.op == Op::result)
      return is_in_range(node.operands[0]) && controls_[node.operands[0]].active_results[node.attributes.position];
    auto any_active = [&](const std::vector<Value>& values) {
      return std::ranges::any_of(values, [&](Value each) { return is_active(each); });
    };
    const auto own = own_derivative(value);
    if (own && own->is_users && any_active(node.operands)) {
      fail(
          "custom_vjp: the function captures a tensor that is being differentiated, whose gradient would be lost. "
          "Pass it as an argument.");
    }
    return any_active(own ? own->inputs : node.operands);
  }

  void add_cotangent(Value value, const Tensor& share) {
    if (!is_active(value) || !share.defined()) return;
    const ir::Type type = trace_.graph().type(value);
    const Tensor fitted = conform(cast(share, type.dtype), to_dims(type.shape));
    Tensor& total = at(value).cotangent;
    total = total.defined() ? total + fitted : copy_of(fitted);
  }

  /// Among zeros, each of many slices would cost as much as the whole. So they add to their own elements alone.
  bool add_to_slice(const ir::Node& slice, const Tensor& share) {
    constexpr int most_slices_among_zeros = 16;  // their sum fuses with what reads it
    State& whole = at(slice.operands[0]);
    const ir::Attributes& run = slice.attributes;
    if (++whole.patches <= most_slices_among_zeros || run.step < 0 || !whole.cotangent.defined()) return false;
    const Tensor sum = run_of(whole.cotangent, run.dim, to_dim(run.start), share.size(run.dim), run.step) + share;
    whole.cotangent = emit(Op::update, {whole.cotangent, sum}, share.dtype(), whole.cotangent.shape(), run);
    return true;
  }

  static std::string backward_name(const ir::Node& node) {
    return node.origin.ends_with("_backward") ? node.origin : node.origin + "_backward";
  }

  /// A node may have several `result` nodes for one position.
  void hand_to_control(Value result) {
    const ir::Node& node = trace_.graph()[result];
    const size_t position = node.attributes.position;
    Tensors& cotangents = controls_[node.operands[0]].cotangents;
    cotangents.resize(std::max(cotangents.size(), position + 1));
    const Tensor share = std::move(at(result).cotangent);
    cotangents[position] = cotangents[position].defined() ? cotangents[position] + share : share;
  }

  void visit_control(Value value, const ControlState& state) {
    if (state.cotangents.empty()) return;
    enter_checkpoints(value);
    const ir::Node node = trace_.graph()[value];
    const std::string name = backward_name(node);
    const OperatorScope scope(name.c_str());
    const Override at_its_line(mode().site, &node.site);
    const Tensors shares = pull_through_control(
        {forward(value), tensors(node.operands), state.active_operands, state.cotangents, purpose_});
    for (size_t i = 0; i < shares.size(); ++i) add_cotangent(node.operands[i], shares[i]);
  }

  Tensors apply_rule(const OwnDerivative& own, const Tensors& cotangents, const Tensors& in, const Tensors& out) {
    if (!own.is_users || purpose_ != Purpose::transposition) return own.rule(cotangents, in, out);
    const Values inputs = values_of(only_defined(cotangents));
    const Value begin = trace_.graph().size();
    Tensors shares = own.rule(cotangents, in, out);
    if (!is_linear(trace_.graph(), begin, inputs, values_of(only_defined(shares)))) {
      fail("jvp: a custom backward function is not linear in its cotangent, so no forward derivative follows from it");
    }
    return shares;
  }

  void visit(Value value) {
    if (const auto control = controls_.find(value); control != controls_.end())
      return visit_control(value, control->second);
    const auto own = own_derivative(value);
    const std::vector<Value> results = own ? own->results : std::vector{value};
    auto has_cotangent = [&](Value each) { return is_in_range(each) && at(each).cotangent.defined(); };
    if (at(value).is_input || value != results.front() || std::ranges::none_of(results, has_cotangent)) return;
    if (trace_.graph()[value].op == Op::result) return hand_to_control(value);
    enter_checkpoints(value);

    const ir::Node node = trace_.graph()[value];  // a copy, since the graph grows
    const std::string name = backward_name(node);
    const OperatorScope scope(name.c_str());
    const Override at_its_line(mode().site, &node.site);
    const std::vector<Value>& sources = own ? own->inputs : node.operands;
    const Tensors operands = tensors(sources);
    Tensors cotangents;
    for (const Value each : results)
      cotangents.push_back(has_cotangent(each) ? std::move(at(each).cotangent) : Tensor());
    const Tensors outcomes = tensors(results);
    const Tensors shares = own ? apply_rule(*own, cotangents, operands, outcomes) : Tensors();
    const bool is_update = !own && node.op == Op::update;
    if (is_update && is_active(sources[0])) at(sources[0]).patches += at(value).patches + 1;
    for (size_t k = 0; k < (own ? shares.size() : sources.size()); ++k) {
      const size_t i = is_update ? 1 - k : k;  // the piece is read out first, so that it can be cleared in place
      if (!is_active(sources[i]) || (!own && node.op == Op::slice && add_to_slice(node, cotangents[0]))) continue;
      add_cotangent(sources[i], own ? shares[i] : pull_through({node, operands, outcomes[0], cotangents[0]}, i));
    }
  }

  /// The outermost that holds the node ended last, and so comes first.
  void enter_checkpoints(Value value) {
    for (; !checkpoints_.empty() && checkpoints_.back().end > value; checkpoints_.pop_back()) {
      const Value begin = checkpoints_.back().begin;
      if (begin <= value && begin > first_) compute_again(begin, std::min(checkpoints_.back().end, end()));
    }
  }

  /// The fence keeps the copies from being merged with their originals, or run early.
  void compute_again(Value begin, Value stop) {
    emit(Op::fence, {}, f32, {});
    for (Value value = begin; value < stop; ++value) {
      ir::Node copy = trace_.graph()[value];
      if (category(copy.op) == ir::Category::effect || copy.op == Op::parameter) continue;
      for (Value& operand : copy.operands) operand = forward(operand);
      at(value).forward = trace_.graph().add(std::move(copy));
      if (const auto own = own_derivative(value); own && own->results.back() == value)
        trace_.tape().add(own->renamed([&](Value each) { return forward(each); }));
    }
  }

  Trace& trace_ = *Trace::current();
  std::span<const Value> inputs_, results_;
  Purpose purpose_;
  Value first_;
  std::vector<State> nodes_;
  std::map<Value, ControlState> controls_;
  std::vector<Tape::Checkpoint> checkpoints_;  // that are yet to be entered
};

}  // namespace

Tensors pull_back(std::span<const Value> inputs, std::span<const Value> results, const Tensors& cotangents,
                  Purpose purpose) {
  if (inputs.empty() || results.empty()) return Tensors(inputs.size());
  return BackwardPass(inputs, results, purpose).run(cotangents);
}

}  // namespace braze::frontend
