#include "frontend/jit/checking/differences.hpp"

#include "frontend/tensor/operator_scope.hpp"

namespace braze::frontend {
namespace {

using Kind = Step::Kind;

bool gives_an_operand(const Step& step) { return step.kind <= Kind::number; }

/// The operator that a step is part of, as the user sees it: a number or a tensor belongs to the first that gets it.
const Step& operator_of(const Log& log, size_t position) {
  const Step& step = log[position];
  if (!gives_an_operand(step)) return step;
  const auto later = std::span(log).subspan(position);
  const auto user = std::ranges::find_if(
      later, [&](const Step& each) { return std::ranges::count(each.tensors, step.first_slot) > 0; });
  return user != later.end() ? *user : step;
}

std::string name_of(const Step& step) {
  if (step.kind == Kind::finish) return "the return";
  if (step.kind == Kind::leave) return fmt::format("the return to `{}`", step.name);
  if (step.name.empty()) return step.kind == Kind::number ? "no operator" : "arithmetic on sizes";
  return fmt::format("`{}`", step.name);
}

std::string place_of(const Step& step) {
  const std::string place = driver::describe(step.site);
  return place.empty() ? "" : " at " + place;
}

std::string with_place(const Step& step) { return name_of(step) + place_of(step); }

std::string show_variables(const Step& step) {
  if (step.kind == Kind::number) return to_string(to_scalar(step, step.variables.front().value));
  const std::string values =
      support::join(step.variables, [](const Variable& each) { return std::to_string(each.value); });
  if (!step.pattern) return step.variables.size() == 1 ? values : fmt::format("[{}]", values);
  return fmt::format("{}[{}]", to_string(step.pattern->dtype), values);
}

/// For a step whose symbols are not those of arguments.
void name_symbols(const Log& log, size_t position, std::vector<std::string>& names) {
  for (const Signature::Source& source : log[position].symbols) {
    const char* what = source.kind == Signature::Source::Kind::stride ? "a stride" : "a size";
    names.push_back(log[position].pattern ? fmt::format("{} of {}", what, describe_step(log, position))
                                          : describe_step(log, position));
  }
}

std::optional<Difference> find_broken_guard(const Specialization& plan, const detail::Flattened& arguments,
                                            const History& history, size_t parting) {
  Binding binding;
  plan.signature.match_arguments(arguments, binding);
  std::vector<std::string> names = plan.symbol_names;
  for (size_t i = 0; i <= parting; ++i) {
    plan.log[i].admits(history.values_of(plan.log[i]), history.real_of(plan.log[i]), binding);
    name_symbols(plan.log, i, names);
  }
  for (const ir::Guard& guard : plan.log[parting].guards) {
    if (!guard.holds(binding.symbols))
      return describe_broken_guard(with_place(plan.log[parting]), guard, names, binding.symbols);
  }
  return std::nullopt;
}

}  // namespace

std::string describe_step(const Log& log, size_t position) {
  const Step& step = log[position];
  const std::string name = name_of(operator_of(log, position));
  if (step.kind == Kind::number) return fmt::format("a number that {} gets", name);
  if (step.kind == Kind::capture) return fmt::format("a captured tensor that {} gets", name);
  return fmt::format("{} that {} gets", gives_an_operand(step) ? "a tensor" : "an argument", name);
}

Difference find_difference(const Specialization& plan, const detail::Flattened& arguments, const Log& log,
                           const History& history, size_t parting) {
  const Step& before = plan.log[parting];
  const Step& now = log[parting];
  const Step& old_operator = operator_of(plan.log, parting);
  const Step& new_operator = operator_of(log, parting);
  if (before.kind != now.kind || old_operator.name != new_operator.name) {
    if (name_of(old_operator) == name_of(new_operator)) return {with_place(new_operator) + " gets other arguments"};
    return {fmt::format("{} comes in the place of {}", with_place(new_operator), with_place(old_operator))};
  }
  if (now.answer.error || before.answer.error)
    return {with_place(new_operator) + " fails in one call and not in another"};

  const std::string subject = describe_step(log, parting) + place_of(new_operator);
  auto fits = [](const Variable& old, const Variable& fresh) { return old.is_live || old.value == fresh.value; };
  if (!gives_an_operand(now) && !before.asks_the_same(now))
    return {with_place(now) +
            (before.structure == now.structure ? " gets other tensors or sizes" : " gets other options")};
  if (!before.asks_the_same(now) || !std::ranges::equal(before.variables, now.variables, fits))
    return {fmt::format("{}: {}, then {}", subject, show_variables(before), show_variables(now))};
  if (std::optional<Difference> broken = find_broken_guard(plan, arguments, history, parting)) return *broken;
  if (now.kind != Kind::finish) return {subject + " has other strides, or another device"};
  return {std::string(plan.signature.is_stale() ? capture_is_gone : overlaps_anew)};
}

void reject_changing_body(const char* name, const std::string& what, const ir::CallSite& site) {
  throw driver::LocatedError(
      fmt::format("{}: its function does something else when it runs again: {} differs. The C++ code does not run for "
                  "each step, so keep what changes in the carry, or in a tensor that you write with copy_.",
                  name, what),
      site ? site : current_site());
}

void reject_assignment_in_body(const char* name, const ir::CallSite& site) {
  throw driver::LocatedError(
      fmt::format("{}: its function assigns to a tensor outside it. The C++ code does not run for each step or for one "
                  "branch alone, so return the tensor, carry it, or write to it with copy_.",
                  name),
      site);
}

void reject_tensor_of_body(const char* user) {
  const OperatorScope scope(user);
  reject(
      "a tensor that a branch or a loop has put into an outside container or variable is used outside it. Return it or "
      "carry it, or write it to an outside tensor with copy_.");
}

}  // namespace braze::frontend
