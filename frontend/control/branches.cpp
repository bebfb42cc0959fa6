#include <algorithm>
#include <deque>

#include "braze/detail/control.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/body.hpp"
#include "frontend/tracing/traced_views.hpp"

namespace braze::detail {

using namespace frontend;
using ir::Value;

namespace {

Tensor as_index(const char* name, const Tensor& selector, size_t branches) {
  const OperatorScope scope(name);
  if (branches == 0) reject("needs at least one branch");
  if (ir::is_inexact(selector.dtype()) || selector.numel() != 1)
    reject("the index is {}{}, and must be one integer", to_string(selector.dtype()), show(selector.shape()));
  return emit(ir::Op::reshape, {cast(selector, i64)}, i64, {});
}

class Branching {
 public:
  /// `types` are those of the results, as far as an earlier attempt has found them.
  Branching(const char* name, LeafTypes& types) : name_(name), types_(types) {}

  /// False if the branch gives something else where those before it gave a number.
  bool trace(const Branch& branch) {
    Body& body = bodies_.emplace_back();
    Tensors results = branch();
    if (bodies_.size() == 1 && types_.empty()) {
      const OperatorScope scope(name_);
      types_ = types_of(results);
    }
    if (promote_numbers(types_, results)) return false;
    const std::string own = fmt::format("in branch {}", bodies_.size() - 1);
    results = in_types_of(name_, types_, results, {"in branch 0", own});
    cuts_.push_back({{}, values_of(only_defined(results))});
    body.close();
    for (const Body::Visit& write : body.writes()) {
      if (std::ranges::count(written_, write.storage) == 0) written_.push_back(write.storage);
    }
    return true;
  }

  Tensors finish(Value selector) {
    for (size_t i = 0; i < bodies_.size(); ++i) {
      add_written_results(bodies_[i], cuts_[i]);
      place_inputs(bodies_[i], cuts_[i]);
    }
    ir::Node node{.op = ir::Op::cond, .operands = joined(Values{selector}, operands_), .origin = name_};
    for (size_t i = 0; i < bodies_.size(); ++i) {
      cuts_[i].parameters = joined(cuts_[i].parameters, items(operands_, cuts_[i].parameters.size()));
      node.regions.push_back(bodies_[i].make_region(cuts_[i]));
    }
    const Tensors all = add_control(std::move(node));
    std::span rest(all);
    Tensors results = take_leaves(types_, rest);
    for (size_t i = 0; i < written_.size(); ++i) value_held(trace_, written_[i]) = value_of(rest[i]);
    return results;
  }

 private:
  /// What any branch writes to is a further result of all.
  void add_written_results(const Body& body, Body::Cut& cut) {
    for (const auto& storage : written_) {
      const auto visit = std::ranges::find(body.visits(), storage, &Body::Visit::storage);
      cut.results.push_back(visit != body.visits().end() ? visit->last : value_held(trace_, storage));
    }
  }

  /// All branches have the same parameters. One that a branch has no use for stands for itself.
  void place_inputs(const Body& body, Body::Cut& cut) {
    const Values inputs = body.inputs_of(cut);
    cut.parameters = operands_;
    std::map<Value, size_t> unclaimed;
    for (size_t place = 0; place < operands_.size(); ++place) unclaimed[operands_[place]] = place;
    for (const Value input : inputs) {
      const Value operand = body.operand_for(input);
      if (const auto shared = unclaimed.extract(operand)) {
        cut.parameters[shared.mapped()] = input;
      } else {
        operands_.push_back(operand);
        cut.parameters.push_back(input);
      }
    }
  }

  Trace& trace_ = *Trace::current();
  const char* name_;
  LeafTypes& types_;
  std::deque<Body> bodies_;
  std::vector<Body::Cut> cuts_;
  std::vector<std::shared_ptr<TracedStorage>> written_;
  Values operands_;
};

}  // namespace

Tensors choose_branch(Selector kind, const Tensor& selector, const std::vector<Branch>& branches) {
  const char* name = name_of(kind);
  if (is_checking()) {
    Functions functions;
    for (const Branch& branch : branches) functions.emplace_back([&](const Tensors&) { return branch(); });
    auto define = [](const Functions& all, const auto&... args) {
      std::vector<Branch> own;
      for (const LeafFunction& each : all) own.emplace_back([&] { return each({}); });
      return choose_branch(args..., own);
    };
    return enter_with(name, std::move(functions), Runs::repeatedly, define, kind, selector);
  }
  const Value chosen =
      value_of(kind == Selector::index ? as_index(name, selector, branches.size()) : as_condition(name, selector));
  LeafTypes types;
  return until_types_settle([&]() -> std::optional<Tensors> {
    Branching branching(name, types);
    if (!std::ranges::all_of(branches, [&](const Branch& branch) { return branching.trace(branch); })) return {};
    return branching.finish(chosen);
  });
}

}  // namespace braze::detail
