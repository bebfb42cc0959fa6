// The forward node gets regions that also return their residuals, and a node of the same kind runs the backward ones.
#include <algorithm>

#include "braze/detail/control.hpp"
#include "braze/ops/elementwise.hpp"
#include "frontend/autodiff/deferred_product.hpp"
#include "frontend/autodiff/region_split.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {
namespace {

using detail::Scanned;
using ir::Op;
using ir::Value;

Flags which_are_defined(const Tensors& tensors) {
  Flags flags;
  for (const Tensor& each : tensors) flags.push_back(each.defined());
  return flags;
}

/// Zeros like `models` wherever one is `wanted` and undefined, and undefined wherever none is wanted.
Tensors exactly(const Flags& wanted, const Tensors& tensors, const Tensors& models) {
  Tensors filled(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) filled[i] = tensors[i].defined() ? tensors[i] : zeros_of(type_of(models[i]));
  }
  return filled;
}

/// Runs a `while` with the tangents of its carries as further carries, and returns the last of those.
Tensors push_through_while(const ir::Region& body, const Flags& active, const Tensors& operands,
                           const Tensors& tangents) {
  const size_t carried = body->results.size();
  const Flags has_tangent = items(active, 0, carried);
  auto step = [&](const Tensors& state) {
    detail::Primals primals(joined(items(state, 0, carried), items(operands, carried)));
    primals.is_buffer = active;
    primals.is_buffer.flip();
    Tensors next;
    const Tensors pushed = push_forward(primals, joined(items(state, carried), items(tangents, carried)),
                                        [&](const Tensors& given) { return next = replay(body, given); });
    return joined(next, exactly(has_tangent, pushed, next));
  };
  const Tensors first = joined(items(operands, 0, carried), exactly(has_tangent, tangents, operands));
  return items(detail::repeat_while([](const Tensors& state) { return state[0]; }, step, first, std::nullopt), carried);
}

class ControlRule {
 public:
  explicit ControlRule(const ControlPull& step)
      : control_(step.control),
        node_(trace_.graph()[control_]),
        operands_(step.operands),
        cotangents_(step.cotangents),
        active_operands_(step.active) {
    cotangents_.resize(node_.regions.back()->results.size());
    request_.active = find_dependents(node_, step.active, Dependence::of_derivative).parameters;
    request_.seeded = which_are_defined(cotangents_);
    request_.varying.assign(request_.active.size(), true);
    request_.purpose = step.purpose;
  }

  Tensors run() {
    switch (node_.op) {
      case Op::call: return through_call();
      case Op::cond: return joined(Tensors(1), through_branches());
      case Op::loop: return through_loop();
      case Op::while_loop: return through_while();
      default:
        fail(
            "{}: a gradient passes through this custom operator, which has no `backward`. Give it one, or `detach` its "
            "inputs.",
            node_.attributes.message);
    }
  }

 private:
  /// Returns the results that the node has gained.
  Tensors replace_regions(std::vector<ir::Region> regions) {
    trace_.graph().nodes[control_].regions = std::move(regions);
    return results_of(control_, cotangents_.size());
  }

  Tensors through_call() {
    const auto split = split_region(node_.regions[0], request_);
    const Tensors arguments = split->backward_arguments(operands_, replace_regions({split->forward}), cotangents_);
    return split->gradients_in(add_control({.op = Op::call,
                                            .operands = values_of(arguments),
                                            .regions = {split->backward.region},
                                            .origin = std::string(OperatorScope::current())}));
  }

  /// All branches must return the same types, so they share places for their residuals.
  std::vector<size_t> find_places(const ir::Graph& forward, std::vector<ir::Type>& shared) const {
    std::vector<size_t> places;
    for (const Value residual : items(forward.results, cotangents_.size())) {
      size_t place = 0;
      while (place < shared.size() &&
             (shared[place] != forward.type(residual) || std::ranges::count(places, place) > 0))
        ++place;
      if (place == shared.size()) shared.push_back(forward.type(residual));
      places.push_back(place);
    }
    return places;
  }

  ir::Region with_residuals_at(const ir::Region& forward, const std::vector<size_t>& places,
                               const std::vector<ir::Type>& shared) const {
    ir::Graph graph = *forward;
    const size_t count = cotangents_.size();
    graph.results.resize(count);
    for (const ir::Type& type : shared)
      graph.results.push_back(
          graph.add({.op = Op::full, .type = type, .attributes = {.value = ir::Scalar().to(type.dtype)}}));
    for (size_t i = 0; i < places.size(); ++i) graph.results[count + places[i]] = forward->results[count + i];
    return keep_region(std::move(graph), trace_.tape().regions[forward]);
  }

  Tensors through_branches() {
    std::vector<std::shared_ptr<const RegionSplit>> splits;
    std::vector<std::vector<size_t>> places;
    std::vector<ir::Type> shared;
    const Tensors inputs = items(operands_, 1);
    Flags has_gradient(inputs.size());
    for (const ir::Region& region : node_.regions) {
      const RegionSplit& split = *splits.emplace_back(split_region(region, request_));
      places.push_back(find_places(*split.forward, shared));
      for (size_t i = 0; i < inputs.size(); ++i) has_gradient[i] = has_gradient[i] || split.has_gradient[i];
    }
    std::vector<ir::Region> regions(splits.size());
    for (size_t i = 0; i < splits.size(); ++i) regions[i] = with_residuals_at(splits[i]->forward, places[i], shared);
    const Tensors saved = replace_regions(std::move(regions));

    std::vector<detail::Branch> branches;
    branches.reserve(splits.size());
    for (size_t i = 0; i < splits.size(); ++i) {
      branches.emplace_back([&, i] {
        Tensors residuals;
        for (const size_t place : places[i]) residuals.push_back(saved[place]);
        return exactly(has_gradient, splits[i]->pull(inputs, residuals, cotangents_), inputs);
      });
    }
    const bool is_condition = operands_[0].dtype() == boolean;
    return choose_branch(is_condition ? detail::Selector::condition : detail::Selector::index, operands_[0], branches);
  }

  /// A carry that gets a cotangent in one step has one in the step before. The others stay without, since a zero would
  /// turn an infinite slope into NaN.
  std::shared_ptr<const RegionSplit> split_loop_body() {
    const ir::Attributes& at = node_.attributes;
    request_.kept = at.carried;
    std::fill(request_.varying.begin() + at.carried + at.sliced, request_.varying.end(), false);
    for (;;) {
      auto split = split_region(node_.regions[0], request_);
      for (int i = 0; i < at.carried; ++i) request_.seeded[i] = request_.seeded[i] || split->has_gradient[i];
      if (request_ == split->request) return split;
    }
  }

  Tensors through_loop() {
    const size_t carried = node_.attributes.carried;
    const size_t fixed = carried + node_.attributes.sliced;
    const auto split = split_loop_body();
    const Tensors saved = replace_regions({split->forward});
    const Flags is_seeded = items(request_.seeded, 0, carried);
    const Tensors invariants = items(operands_, fixed);
    Tensors no_sums = exactly(items(split->has_gradient, fixed), Tensors(invariants.size()), invariants);
    for (Tensor& each : no_sums) {
      if (each.defined()) each = to_compute_type(each);
    }
    const Tensors forward_rows =
        joined(items(saved, 0, carried), items(operands_, carried, fixed), items(saved, carried));

    std::vector<std::optional<DeferredProduct>> deferred(invariants.size());
    auto step = [&](const Scanned& given) {
      const Tensors inputs = joined(items(given.rows, 0, fixed), invariants);
      const Tensors cotangents = joined(items(given.carry, 0, carried), items(given.rows, forward_rows.size()));
      const Tensors gradients = split->pull(inputs, items(given.rows, fixed, forward_rows.size()), cotangents);
      Tensors sums = items(given.carry, carried);
      Tensors rows = items(gradients, carried, fixed);
      for (size_t i = 0; i < sums.size(); ++i) {
        if (!sums[i].defined()) continue;
        deferred[i] = DeferredProduct::take(gradients[fixed + i], rows);
        if (!deferred[i]) sums[i] = sums[i] + to_compute_type(gradients[fixed + i]);
      }
      return Scanned{joined(exactly(is_seeded, gradients, inputs), sums), rows};
    };
    const Scanned last = detail::scan_leaves(std::string(OperatorScope::current()).c_str(), step,
                                             {joined(exactly(is_seeded, cotangents_, operands_), no_sums),
                                              joined(forward_rows, items(cotangents_, carried))},
                                             to_dim(node_.attributes.size), !node_.attributes.descending);
    Tensors totals = items(last.carry, carried);
    for (size_t i = 0; i < totals.size(); ++i) {
      if (const std::optional<DeferredProduct>& product = deferred[i]) totals[i] = product->sum(last.rows);
    }
    return joined(items(last.carry, 0, carried), items(last.rows, 0, fixed - carried), totals);
  }

  /// There is no backward pass to run. For `jvp`, it is enough to have values whose own derivative is the forward one.
  Tensors through_while() {
    if (request_.purpose != Purpose::transposition) {
      fail(
          "while_loop: its gradient needs a bound on the trips, since the backward pass keeps values for each. Set "
          "`max_trips`, or use `scan` or `jvp`.");
    }
    Tensors gradients = exactly(active_operands_, Tensors(operands_.size()), operands_);
    OwnDerivative own{values_of(joined(cotangents_, operands_)), {}, {}};
    for (Tensor& each : gradients) {
      if (each.defined()) own.results.push_back(value_of(each = placeholder_for(each)));
    }
    own.rule = [body = node_.regions[0], has_tangent = active_operands_, active = request_.active](
                   const Tensors& given, const Tensors& in, const Tensors& /*out*/) {
      Tensors tangents;
      auto next = given.begin();
      for (const bool is_there : has_tangent) tangents.push_back(is_there ? *next++ : Tensor());
      return push_through_while(body, active, items(in, body->results.size()), tangents);
    };
    trace_.tape().add(std::move(own));
    return gradients;
  }

  Trace& trace_ = *Trace::current();
  Value control_;
  ir::Node node_;  // a copy, since the graph grows
  const Tensors& operands_;
  Tensors cotangents_;
  const Flags& active_operands_;
  RegionSplit::Request request_;
};

}  // namespace

Tensors pull_through_control(const ControlPull& pull) { return ControlRule(pull).run(); }

}  // namespace braze::frontend
