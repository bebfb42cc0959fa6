#include <unordered_set>

#include "braze/detail/differentiation.hpp"
#include "braze/ops.hpp"
#include "frontend/autodiff/backward.hpp"
#include "frontend/autodiff/seeds.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/agreement.hpp"

namespace braze::detail {

using namespace frontend;

namespace {

/// For its lifetime, operators note their own derivatives.
class Taping {
 public:
  Taping() { ++tape_.depth; }
  Taping(const Taping&) = delete;
  Taping& operator=(const Taping&) = delete;
  ~Taping() { --tape_.depth; }

 private:
  Tape& tape_ = Trace::current()->tape();
};

bool is_differentiable(const Tensor& x) { return x.defined() && ir::is_inexact(x.dtype()); }

/// Calls the function, and rejects a write to one of `watched`, which its derivative would miss.
Tensors call_reading_only(const char* name, const LeafFunction& function, const Tensors& arguments,
                          const Tensors& watched) {
  auto contents = [&] {
    std::vector<ir::Value> values;
    for (const Tensor& each : watched)
      values.push_back(is_differentiable(each) ? resolve(each).traced->storage->value : ir::no_value);
    return values;
  };
  const std::vector<ir::Value> before = contents();
  Tensors results = copies_of(function(arguments));
  if (contents() != before)
    frontend::fail("{}: the function writes to an argument that is being differentiated. Write to a clone of it.",
                   name);
  return results;
}

/// A function, traced from placeholders of its differentiable arguments.
class Linearization {
 public:
  Linearization(const char* name, const Primals& primals, const LeafFunction& function)
      : name_(name),
        is_users_(primals.other_arguments.has_value()),
        placeholders_(primals.leaves.size()),
        marks_(primals.leaves.size()) {
    const Taping taping;
    Tensors arguments = primals.leaves;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!is_differentiable(arguments[i]) || primals.is_buffer[i]) continue;
      placeholders_[i] = arguments[i] = placeholder_for(arguments[i]);
      inputs_.push_back(value_of(arguments[i]));
      if (const int first = is_users_ ? primals.owners[i] : static_cast<int>(i); std::cmp_less(first, i)) {
        marks_[first].tie = first + 1;
        marks_[i] = {false, first + 1, static_cast<int>(i) - first};
      }
    }
    const ir::Value begin = Trace::current()->graph().size();
    results_ = call_reading_only(name, function, arguments, placeholders_);
    ends_ = values_of(results_);
    if (is_users_) reject_captured_arguments(primals, begin);
  }

  bool has_inputs() const { return !inputs_.empty(); }
  const Tensors& results() const { return results_; }
  const Tensors& placeholders() const { return placeholders_; }

  Tensors operator()(const Tensors& given, Purpose purpose = Purpose::evaluation) const {
    const Tensors cotangents = fit_seeds(name_, "cotangent", given, results_);
    std::vector<ir::Value> ends;
    Tensors seeds;
    for (size_t i = 0; i < results_.size(); ++i) {
      if (!cotangents[i].defined()) continue;
      ends.push_back(ends_[i]);
      seeds.push_back(cotangents[i]);
    }
    Tensors gradients = placeholders_;
    const Tensors found = pull_back(inputs_, ends, seeds, purpose);
    auto next = found.begin();
    for (size_t i = 0; i < gradients.size(); ++i) {
      Tensor& each = gradients[i];
      if (!each.defined()) continue;
      each = next->defined() ? copy_of(*next) : zeros_like(each);
      resolve(each).gradient = {is_users_ && !next->defined(), marks_[i].tie, marks_[i].distance};
      ++next;
    }
    return gradients;
  }

 private:
  /// A function that ignores its parameter and reads the caller's tensor in its place would get a gradient of zero.
  void reject_captured_arguments(const Primals& primals, ir::Value begin) const {
    const ir::Graph& graph = Trace::current()->graph();
    std::unordered_set<ir::Value> used(ends_.begin(), ends_.end());
    std::unordered_set<ir::Value> captured = used;
    for (const ir::Node& node : std::span(graph.nodes).subspan(begin)) {
      used.insert(node.operands.begin(), node.operands.end());
      if (node.op != ir::Op::detach) captured.insert(node.operands.begin(), node.operands.end());
    }
    for (const ir::Value other : values_of(*primals.other_arguments)) captured.erase(other);
    for (const ir::Value input : inputs_) {
      if (used.contains(input) || !captured.contains(graph[input].operands[0])) continue;
      const ir::Type& type = graph.type(input);
      frontend::fail(
          "{}: the function ignores a tensor of its argument, of {}{}, and uses the same tensor as a capture, which "
          "gets no gradient. Use the parameter, or `detach` the capture if it is meant to be a constant.",
          name_, to_string(type.dtype), show(to_dims(type.shape)));
    }
  }

  const char* name_;
  bool is_users_;
  Tensors placeholders_;  // for each leaf; undefined if it has no gradient
  std::vector<GradientMark> marks_;
  Values inputs_, ends_;
  Tensors results_;
};

void require_inputs(const char* name, const Linearization& linear) {
  if (!linear.has_inputs() && !linear.placeholders().empty())
    frontend::fail("{}: no tensor of the arguments can have a gradient. It needs a floating-point dtype.", name);
}

}  // namespace

bool is_in_a_transform() {
  return is_checking() ? enter("custom_vjp", [] { return is_differentiating(); }) : is_differentiating();
}

Tensor linearize(const char* name, const Primals& primals, const LeafFunction& function) {
  if (is_checking()) {
    auto define = [](const Functions& f, const char* const& caller, const Primals& p) {
      return linearize(caller, p, f[0]);
    };
    return enter_with(name, {std::cref(function)}, Runs::once, define, name, primals);
  }
  Linearization linear(name, primals, function);
  require_inputs(name, linear);
  Tensor handle = scalar(ir::Scalar());
  Trace::current()->tape().pullbacks[Access::impl(handle)] = std::move(linear);
  return handle;
}

Tensors call_pullback(const Tensor& handle, const Tensors& cotangents) {
  if (is_checking()) {
    auto define = [](const Functions&, const auto&... args) { return call_pullback(args...); };
    return enter_with("vjp", {}, Runs::once, define, handle, cotangents);  // it may call the rules of `custom_vjp`
  }
  resolve(handle);  // which rejects one from another trace
  return Trace::current()->tape().pullbacks.at(Access::impl(handle))(cotangents);
}

Tensors gradient(const char* name, const Primals& primals, const LeafFunction& function) {
  if (is_checking()) {
    auto define = [](const Functions& f, const char* const& caller, const Primals& p) {
      return gradient(caller, p, f[0]);
    };
    return enter_with(name, {std::cref(function)}, Runs::once, define, name, primals);
  }
  const Linearization linear(name, primals, function);
  require_inputs(name, linear);
  const Tensors& results = linear.results();
  if (results.empty() || !results[0].defined()) frontend::fail("{}: the function returns no tensor", name);
  if (!is_floating_point(results[0].dtype()) || results[0].numel() != 1) {
    frontend::fail("{}: the function must return one floating-point element, and returns {}{}. Sum it, or use `vjp`.",
                   name, to_string(results[0].dtype()), show(results[0].shape()));
  }
  Tensors cotangents(results.size());
  cotangents[0] = ones_like(results[0]);
  return linear(cotangents);
}

// A pullback is linear, so its own pullback is its transpose, at whatever point. The nodes that compute it at that
// point are dead, which leaves just the forward derivative.
Tensors push_forward(const Primals& primals, const Tensors& tangents, const LeafFunction& function) {
  if (is_checking()) {
    auto define = [](const Functions& f, const auto&... args) { return push_forward(args..., f[0]); };
    return enter_with("jvp", {std::cref(function)}, Runs::once, define, primals, tangents);
  }
  const Linearization linear("jvp", primals, function);
  require_inputs("jvp", linear);
  const Tensors seeds = fit_seeds("jvp", "tangent", tangents, linear.placeholders());
  Tensors point = linear.results();
  for (Tensor& each : point) each = is_differentiable(each) ? zeros_like(each) : Tensor();
  auto pullback = [&](const Tensors& cotangents) { return linear(cotangents, Purpose::transposition); };
  return Linearization("jvp", Primals(point), pullback)(seeds);
}

Tensors call_with_rule(const Tensors& inputs, const LeafFunction& function, const LeafRule& rule) {
  if (is_checking()) {
    auto define = [](const Functions& f, const Tensors& given) { return call_with_rule(given, f[0], as_rule(f[1])); };
    return enter_with("custom_vjp", {std::cref(function), as_function(rule, inputs.size())}, Runs::once, define,
                      inputs);
  }
  OwnDerivative own{.inputs = {}, .results = {}, .rule = {}, .is_users = true};
  Tensors detached = inputs;
  for (Tensor& each : detached) {
    own.inputs.push_back(each.defined() ? value_of(each) : ir::no_value);
    if (each.defined()) each = is_weak(each) ? weaken(detach(each)) : detach(each);
  }
  Tensors results = call_reading_only("custom_vjp", function, detached, detached);
  const OperatorScope scope("custom_vjp");
  std::vector<size_t> places;  // of the results that are defined
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    places.push_back(i);
    own.results.push_back(value_of(results[i] = placeholder_for(results[i])));
  }
  own.rule = [rule, places, count = results.size()](const Tensors& given, const Tensors& in, const Tensors& out) {
    Tensors cotangents(count);
    Tensors outcomes(count);
    for (size_t i = 0; i < places.size(); ++i) {
      cotangents[places[i]] = given[i].defined() ? given[i] : zeros_like(out[i]);
      outcomes[places[i]] = out[i];
    }
    return fit_seeds("custom_vjp", "gradient", rule(cotangents, in, outcomes), in);
  };
  Trace::current()->tape().add(std::move(own));
  return results;
}

void call_as_checkpoint(const std::function<void()>& function) {
  if (is_checking()) {
    auto call = [&](const Tensors& nothing) { return function(), nothing; };
    auto define = [](const Functions& f) { call_as_checkpoint([&] { f[0]({}); }); };
    return enter_with("checkpoint", {call}, Runs::once, define);
  }
  if (!is_differentiating()) return function();
  Trace& trace = *Trace::current();
  const ir::Value begin = trace.graph().size();
  function();
  trace.tape().checkpoints.push_back({begin, trace.graph().size()});
}

}  // namespace braze::detail
