// Where the samples agree on the way to go, control flow stays as it is. Where they do not, all go every way that any
// does, and each keeps its own results.
#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/vmap/batching.hpp"

namespace braze::frontend {
namespace {

using detail::Branch;
using detail::Scanned;
using detail::Selector;
using ir::Op;

Tensors tensors_in(const BatchedList& list) {
  Tensors tensors;
  for (const Batched& each : list) tensors.push_back(each.tensor);
  return tensors;
}

BatchedList flagged(const Tensors& tensors, const Flags& varies) {
  BatchedList list;
  for (size_t i = 0; i < tensors.size(); ++i) list.push_back({tensors[i], varies[i]});
  return list;
}

/// Whether running it for no sample could fail, call out or never end.
bool must_be_wanted(const ir::Graph& region) {
  return std::ranges::any_of(region.nodes, [](const ir::Node& node) {
    return any_within(node, [](const ir::Node& each) {
      return ir::is_check(each.op) || each.op == Op::custom || each.op == Op::while_loop;
    });
  });
}

class ControlBatcher {
 public:
  ControlBatcher(const Batch& batch, const ir::Node& node, const BatchedList& operands)
      : batch_(batch), node_(node), operands_(operands), passed_(items(operands, node.op == Op::cond ? 1 : 0)) {
    for (const Batched& each : operands) varying_operands_.push_back(each.varies);
    varies_ = find_dependents(node, varying_operands_, Dependence::of_value).results;
  }

  BatchedList run() const {
    switch (node_.op) {
      case Op::cond: return flagged(operands_[0].varies ? select_among_branches() : branch(), varies_);
      case Op::loop: return flagged(loop(), varies_);
      case Op::while_loop: return flagged(repeat(), varies_);
      case Op::call: return flagged(call(), varies_);
      default: return flagged(call_for_each_sample(), varies_);
    }
  }

 private:
  /// The first results, or the carries, with the first dimension wherever it may come to be needed.
  Tensors settled(const BatchedList& list) const {
    Tensors tensors;
    for (size_t i = 0; i < list.size(); ++i) tensors.push_back(varies_[i] ? batch_.spread(list[i]) : list[i].tensor);
    return tensors;
  }

  Tensor among_active(const Tensor& flags) const {
    return batch_.is_active.defined() ? flags & batch_.is_active : flags;
  }

  Tensors branch() const {
    std::vector<Branch> branches;
    branches.reserve(node_.regions.size());
    for (const ir::Region& region : node_.regions)
      branches.emplace_back([&] { return settled(batch_.run(region, passed_)); });
    const Tensor& selector = operands_[0].tensor;
    return choose_branch(selector.dtype() == boolean ? Selector::condition : Selector::index, selector, branches);
  }

  Tensors run_for(const Tensor& takes_it, const ir::Region& region) const {
    BatchedList arguments = passed_;
    // The gradient of a branch that a sample did not take may be NaN, which a zero cotangent would not clear.
    for (Batched& each : arguments) {
      if (!is_differentiating() || !ir::is_inexact(each.tensor.dtype())) continue;
      const Tensor all = batch_.spread(each);
      each = {where_samples(takes_it, all, detach(all)), true};
    }
    const Branch run = [&] { return settled(Batch{batch_.size, takes_it}.run(region, arguments)); };
    if (!must_be_wanted(*region)) return run();
    const Branch skip = [&] {
      BatchedList unused;
      for (const ir::Type& type : result_types(node_)) unused.push_back({zeros_of(type)});
      return settled(unused);
    };
    return choose_branch(Selector::condition, any(takes_it), {run, skip});
  }

  Tensors select_among_branches() const {
    const Tensor& selector = operands_[0].tensor;
    const int64_t count = std::ssize(node_.regions);
    const Tensor chosen = selector.dtype() == boolean ? where(selector, 0, 1) : clamp(selector, 0, count - 1);
    Tensors results;
    for (int64_t number = 0; number < count; ++number) {
      const Tensor takes_it = among_active(chosen == number);
      Tensors own = run_for(takes_it, node_.regions[number]);
      for (size_t i = 0; i < results.size(); ++i) own[i] = where_samples(takes_it, own[i], results[i]);
      results = std::move(own);
    }
    return results;
  }

  Tensors loop() const {
    const size_t carried = node_.attributes.carried;
    const size_t fixed = carried + node_.attributes.sliced;
    Scanned inputs{settled(items(operands_, 0, carried)), {}};
    for (const auto& [rows, varies] : items(operands_, carried, fixed))
      inputs.rows.push_back(varies ? transpose(rows, 0, 1) : rows);
    auto step = [&](const Scanned& given) {
      const BatchedList rows = flagged(given.rows, items(varying_operands_, carried));
      const Tensors made =
          settled(batch_.run(node_.regions[0], joined(flagged(given.carry, varies_), rows, items(operands_, fixed))));
      return Scanned{items(made, 0, carried), items(made, carried)};
    };
    const Scanned last =
        scan_leaves(node_.origin.c_str(), step, inputs, to_dim(node_.attributes.size), node_.attributes.descending);
    Tensors results = joined(last.carry, last.rows);
    for (size_t i = carried; i < results.size(); ++i) {
      if (varies_[i]) results[i] = transpose(results[i], 0, 1);
    }
    return results;
  }

  Tensors repeat() const {
    const size_t carried = node_.attributes.carried;
    auto test = [&](const Tensors& carry) { return varies_[0] ? any(among_active(carry[0])) : carry[0]; };
    auto step = [&](const Tensors& carry) {
      const Batch going{batch_.size, varies_[0] ? among_active(carry[0]) : batch_.is_active};
      Tensors next = settled(going.run(node_.regions[0], joined(flagged(carry, varies_), items(operands_, carried))));
      for (size_t i = 0; i < carried && varies_[0]; ++i) next[i] = where_samples(going.is_active, next[i], carry[i]);
      return next;
    };
    return detail::repeat_while(test, step, settled(items(operands_, 0, carried)), std::nullopt);
  }

  Tensors call() const {
    const std::tuple arguments(tensors_in(operands_), batch_.is_active, varying_operands_, batch_.size);
    auto run = [&](const Tensors& leaves) {
      const BatchedList given = flagged(items(leaves, 0, operands_.size()), varying_operands_);
      return detail::RegionResult{nullptr, settled(Batch{batch_.size, leaves.back()}.run(node_.regions[0], given))};
    };
    return call_region(node_.regions[0], detail::flattened(arguments), run).leaves;
  }

  Tensors call_for_each_sample() const {
    Scanned inputs{{}, {batch_.is_active}};
    for (const auto& [tensor, varies] : operands_) inputs.rows.push_back(varies ? tensor : Tensor());
    auto step = [&](const Scanned& given) {
      Tensors own = items(given.rows, 1);
      for (size_t i = 0; i < own.size(); ++i) {
        if (!own[i].defined()) own[i] = operands_[i].tensor;
      }
      const Branch run = [&] {
        ir::Node node = node_;
        node.operands = values_of(own);
        return add_control(std::move(node));
      };
      const Branch skip = [&] { return replay(node_.regions[0], own); };
      return Scanned{{},
                     given.rows[0].defined() ? choose_branch(Selector::condition, given.rows[0], {run, skip}) : run()};
    };
    return scan_leaves("vmap", step, inputs, batch_.size, false).rows;
  }

  const Batch& batch_;
  const ir::Node& node_;
  const BatchedList& operands_;
  BatchedList passed_;
  Flags varying_operands_;
  Flags varies_;  // for each result
};

}  // namespace

BatchedList batch_control(const Batch& batch, const ir::Node& node, const BatchedList& operands) {
  return ControlBatcher(batch, node, operands).run();
}

}  // namespace braze::frontend
