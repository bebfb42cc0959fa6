#include <fnmatch.h>

#include "braze/ops.hpp"
#include "frontend/optim/weights.hpp"
#include "frontend/tracing/overlap.hpp"
#include "ir/text/text.hpp"

namespace braze {

using namespace frontend;
using detail::Optimizer;
using detail::Parameters;

frontend::TrainedWeights::TrainedWeights(const Parameters& model) {
  for (size_t i = 0; i < model.leaves.size(); ++i) {
    if (!is_trained(model.leaves[i])) continue;
    places.push_back(i);
    tensors.push_back(*model.leaves[i].tensor);
  }
  if (tensors.empty()) reject("the model has no floating-point tensor to train. Does its BRAZE_FIELDS list them?");
  owners = detail::find_ties(tensors);
  if (detail::is_tracing()) return;
  std::vector<const TensorImpl*> distinct;
  distinct.reserve(tensors.size());
  for (int i = 0; i < std::ssize(tensors); ++i) distinct.push_back(owners[i] == i ? &resolve(tensors[i]) : nullptr);
  auto name_of = [&](int weight) { return ir::quote_name(model.leaves[places[weight]].name); };
  for (const auto& [input, leader, offset] : find_overlaps(distinct, std::vector(distinct.size(), true))) {
    if (input == leader) continue;
    reject("{} and {} share their elements, and are not one tensor. To tie weights, assign one to the other.",
           name_of(leader), name_of(input));
  }
}

void frontend::require_structure_of(const Parameters& model, const Parameters& gradients) {
  if (!std::ranges::equal(model.leaves, gradients.leaves, {}, &Parameters::Leaf::name, &Parameters::Leaf::name))
    reject("the gradients must have the structure of the model");
}

Optimizer::Optimizer(const char* name, const Parameters& model, double weight_decay, const optim::Groups& groups) {
  const OperatorScope scope(name);
  const TrainedWeights weights(model);
  auto name_of = [&](int weight) { return model.leaves[weights.places[weight]].name; };
  for (int i = 0; i < std::ssize(weights.owners); ++i) {
    if (weights.owners[i] != i) ties_[name_of(i)] = name_of(weights.owners[i]);
  }
  for (const optim::Group& group : groups) add_group(group, model, weight_decay);
  steps_ = zeros({std::ssize(weights.tensors)}, {i64, weights.tensors[0].device()});
}

const std::string& Optimizer::first_name(const std::string& name) const {
  const auto tie = ties_.find(name);
  return tie == ties_.end() ? name : tie->second;
}

void Optimizer::add_group(const optim::Group& group, const Parameters& model, double weight_decay) {
  require_not_negative({{"lr_scale", group.lr_scale.value_or(0)}, {"weight_decay", group.weight_decay.value_or(0)}});
  if (group.names.empty()) reject("a group has no names");
  for (const std::string& pattern : group.names) {
    bool has_matched = false;
    for (const Parameters::Leaf& leaf : model.leaves) {
      if (!is_trained(leaf) || (leaf.name != pattern && fnmatch(pattern.c_str(), leaf.name.c_str(), 0) != 0)) continue;
      Settings& own = groups_.try_emplace(first_name(leaf.name), Settings{1, weight_decay}).first->second;
      own = {group.lr_scale.value_or(own.lr_scale), group.weight_decay.value_or(own.weight_decay),
             group.frozen.value_or(own.frozen)};
      has_matched = true;
    }
    if (has_matched) continue;
    reject("the pattern {} matches no weight. The model has {}.", ir::quote_name(pattern),
           support::join_some(model.leaves, [](const auto& leaf) { return ir::quote_name(leaf.name); }));
  }
}

Tensor Optimizer::Update::decayed_gradient() const {
  return settings.weight_decay == 0 ? gradient : gradient + to_compute_type(parameter) * settings.weight_decay;
}

void Optimizer::Update::apply(Tensor state, const Tensor& value) const {
  state.copy_(is_used.defined() ? where(is_used, value, state) : value);
}

// As arguments of a trace, the places of a tied weight may be separate inputs.
void Optimizer::Update::move_to(const Tensor& value) const {
  apply(parameter, value);
  for (Tensor place : other_places) place.copy_(parameter);
}

detail::Moments Optimizer::make_moments(const Parameters& model) const {
  Moments moments;
  for (const Parameters::Leaf& leaf : model.leaves) {
    const bool is_frozen = groups_.contains(leaf.name) && groups_.at(leaf.name).frozen;
    if (is_trained(leaf) && !ties_.contains(leaf.name) && !is_frozen)
      moments[leaf.name] = to_compute_type(zeros_like(as_reals(*leaf.tensor)));
  }
  return moments;
}

std::vector<Optimizer::Update> Optimizer::begin_step(const Step& step, double weight_decay, const Moments& moments) {
  require_rank(step.rate, "rate", 0, 0);
  if (step.only_if) require_rank(*step.only_if, "condition", 0, 0), require_dtype(*step.only_if, "condition", boolean);
  require_structure_of(step.model, step.gradients);
  const TrainedWeights weights(step.model);
  if (steps_.size(0) != std::ssize(weights.tensors))
    reject("the optimizer was made for {} parameters, and got {}", show(steps_.size(0)), weights.tensors.size());

  std::vector<Update> updates;
  std::map<std::string, size_t> found;
  std::vector<bool> is_surely_used;
  for (int i = 0; i < std::ssize(weights.tensors); ++i) {
    const std::string& name = step.model.leaves[weights.places[i]].name;
    const std::string& owner = step.model.leaves[weights.places[weights.owners[i]]].name;
    if (first_name(owner) != first_name(name))
      reject("{} and {} were tied after the optimizer was made", ir::quote_name(owner), ir::quote_name(name));
    const auto group = groups_.find(first_name(name));
    const Settings settings = group == groups_.end() ? Settings{1, weight_decay} : group->second;
    if (settings.frozen) continue;
    const Tensor& weight = weights.tensors[i];
    const auto [entry, is_new] = found.emplace(first_name(name), updates.size());
    if (is_new)
      updates.push_back({entry->first, i, as_reals(weight), {}, {}, settings}), is_surely_used.push_back(false);
    Update& update = updates[entry->second];
    if (!is_new && weights.owners[i] == i) update.other_places.push_back(as_reals(weight));

    const Tensor& gradient = *step.gradients.leaves[weights.places[i]].tensor;
    if (!gradient.defined()) continue;
    const auto moment = moments.find(update.name);
    if (!moments.empty() && (moment == moments.end() || moment->second.shape() != as_reals(weight).shape()))
      reject("the optimizer was made for a model with no {} of shape {}", ir::quote_name(name), show(weight.shape()));
    require_shape(gradient, "gradient of " + ir::quote_name(name), weight.shape());
    require_writable(weight);
    const Tensor share = as_reals(cast(gradient, compute_type(weight.dtype())));
    update.gradient = update.gradient.defined() ? update.gradient + share : share;
    if (!mark_of(gradient).is_unused) is_surely_used[entry->second] = true;
  }
  for (size_t i = 0; i < updates.size(); ++i) {
    Update& update = updates[i];
    if (update.gradient.defined() && !is_surely_used[i]) update.is_used = any(update.gradient != 0);
    if (step.only_if) update.is_used = update.is_used.defined() ? update.is_used & *step.only_if : *step.only_if;
  }
  std::erase_if(updates, [](const Update& update) { return !update.gradient.defined(); });
  count_step(updates);
  return updates;
}

// Those under one condition are counted at once. No one reads the count of a frozen weight, or of a tie.
void Optimizer::count_step(const std::vector<Update>& updates) {
  const auto frozen = std::ranges::count_if(groups_, [](const auto& group) { return group.second.frozen; });
  auto is_like_the_first = [&](const Update& each) {
    return Access::impl(each.is_used) == Access::impl(updates[0].is_used);
  };
  auto step_of = [](const Update& update) { return update.is_used.defined() ? update.is_used : 1; };
  if (!updates.empty() && std::ssize(updates) + std::ssize(ties_) + frozen == steps_.size(0) &&
      std::ranges::all_of(updates, is_like_the_first)) {
    steps_.add_(step_of(updates[0]));
  } else {
    for (const Update& update : updates) select(steps_, 0, update.position).add_(step_of(update));
  }
}

}  // namespace braze
