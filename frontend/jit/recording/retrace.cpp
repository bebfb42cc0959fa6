#include "frontend/jit/recording/retrace.hpp"

#include <algorithm>
#include <cstring>

#include "frontend/jit/recording/record.hpp"
#include "frontend/tensor/door/autocast.hpp"
#include "frontend/tensor/operator_scope.hpp"

namespace braze::frontend {
namespace {

// A message names no more sizes than these.
constexpr size_t most_symbols_shown = 3;

/// The cause, unless it lies in the types and constants of the arguments.
std::optional<Difference> find_hidden_cause(const Specialization& plan, const detail::Flattened& arguments) {
  const Signature& signature = plan.signature;
  if (signature.is_interpreted != runtime::Settings::get().interpret) return {{"the interpreter was turned on or off"}};
  if (signature.is_deterministic != runtime::Settings::get().is_deterministic)
    return {{"deterministic mode was turned on or off"}};
  if (signature.detects_nan != runtime::Settings::get().detects_nan)
    return {{"the detection of NaN was turned on or off"}};
  if (signature.autocast && *signature.autocast != autocast_type()) return {{"it is called under another Autocast"}};
  Binding binding;
  switch (plan.log.empty() ? signature.match(arguments, binding) : signature.match_arguments(arguments, binding)) {
    case Mismatch::capture: return {{std::string(capture_is_gone)}};
    case Mismatch::overlap: return {{std::string(overlaps_anew)}};
    case Mismatch::guard: {
      const auto broken =
          std::ranges::find_if(signature.guards, [&](const ir::Guard& guard) { return !guard.holds(binding.symbols); });
      return describe_broken_guard("the function", *broken, plan.symbol_names, binding.symbols);
    }
    default: return std::nullopt;
  }
}

bool fits(const ArgumentText& before, const ArgumentText& now) {
  return before.pattern == now.pattern && (before.value == now.value || before.pattern != before.value);
}

/// The sizes that were to be symbolic in the plan.
SizeChoice sizes_of(const Signature& signature) {
  return [&](int argument, const TensorImpl& impl) {
    return impl.dynamic_dims |
           (argument < std::ssize(signature.tensors) ? signature.tensors[argument].dynamic_dims : 0);
  };
}

std::vector<ArgumentText> describe_arguments(detail::Call& call, const SizeChoice& sizes) {
  Trace trace("");
  const Override tracing(mode(), {.trace = &trace});
  ArgumentBinder binder(trace, sizes);
  call.describe(binder);
  return std::move(binder.texts);
}

constexpr std::string_view other_layout = "a stride changed, or a tensor became read-only";

/// With its columns closed up.
std::string line_around(std::string_view text, size_t position) {
  const size_t start = position == 0 ? 0 : text.rfind('\n', position - 1) + 1;
  std::string line;
  std::ranges::unique_copy(text.substr(start, text.find('\n', start) - start), std::back_inserter(line),
                           [](char a, char b) { return a == ' ' && b == ' '; });
  return line.substr(line.starts_with(' ') ? 1 : 0);
}

/// One that the function made for itself is new in every trace, so its elements are compared.
bool is_the_same(const Signature::Capture& before, const Signature::Capture& now) {
  if (!before.owner || !now.owner) return before.impl.lock() == now.impl.lock();
  if (before.owner->memory.device != cpu) return before.owner->memory.data() == now.owner->memory.data();
  const auto [begin, end] = before.owner->memory.extent(before.owner->dtype);
  return begin == end || std::memcmp(before.owner->memory.data(), now.owner->memory.data(), end - begin) == 0;
}

/// What differs between two tensors of one rank, if that is a dtype or a size.
std::vector<std::string> changes_of_type(const ArgumentText& before, const ArgumentText& now) {
  std::vector<std::string> changes;
  if (before.dtype.empty() || now.dtype.empty() || before.sizes.size() != now.sizes.size()) return changes;
  if (before.dtype != now.dtype) changes.push_back(fmt::format("dtype: {}, then {}", before.dtype, now.dtype));
  DimSet symbolic = before.symbolic_dims;
  for (size_t d = 0; d < now.sizes.size(); ++d, symbolic >>= 1) {
    if (before.sizes[d] != now.sizes[d] && (symbolic & 1) == 0)
      changes.push_back(fmt::format("dimension {}: {}, then {}", d, before.sizes[d], now.sizes[d]));
  }
  return changes;
}

}  // namespace

std::optional<std::string> find_changed_argument(std::span<const ArgumentText> before,
                                                 std::span<const ArgumentText> now) {
  const auto [old, fresh] = std::ranges::mismatch(before, now, fits);
  if (old == before.end() || fresh == now.end()) return std::nullopt;
  const std::string name = in_words(fresh->name);
  if (const std::vector<std::string> changes = changes_of_type(*old, *fresh); !changes.empty())
    return fmt::format("{}, {}", name, support::join(changes, std::identity(), "; "));
  const bool is_marked = old->value == fresh->value;
  return fmt::format("{}: {}, then {}", name, is_marked ? old->pattern : old->value,
                     is_marked ? fresh->pattern : fresh->value);
}

std::optional<std::string> find_changed_line(std::string_view before, std::string_view now) {
  // A longer constant shifts the columns of every line.
  for (size_t i = 0, j = 0;; ++i, ++j) {
    i = before.find_first_not_of(' ', i);
    j = now.find_first_not_of(' ', j);
    if (i == std::string_view::npos || j == std::string_view::npos) return std::nullopt;
    if (before[i] != now[j]) return fmt::format("`{}` is now `{}`", line_around(before, i), line_around(now, j));
  }
}

std::string find_cause(Specializations plans, const Specialization& fresh, const detail::Flattened& arguments) {
  // Of those that nearly fit, the oldest is the one for the usual case.
  for (const auto& plan : plans) {
    const bool is_comparable = plan == plans.back() || plan->signature.is_interpreted == fresh.signature.is_interpreted;
    if (auto cause = is_comparable ? find_hidden_cause(*plan, arguments) : std::nullopt) return cause->in_full();
  }
  const std::optional<std::string> change = find_changed_argument(plans.back()->arguments, fresh.arguments);
  if (!change) return std::string(other_layout);
  const bool is_held_exact = !fresh.signature.overlaps.empty() && fresh.signature.symbols.empty();
  return *change + (is_held_exact ? ". Written tensors that overlap have exact sizes" : "");
}

Difference describe_broken_guard(std::string_view subject, const ir::Guard& guard, std::span<const std::string> names,
                                 std::span<const int64_t> symbols) {
  std::set<int> ids;
  for_each_atom(guard.expr, [&](const ir::Atom& atom) {
    if (atom.is_leaf() && ids.size() < most_symbols_shown) ids.insert(atom.id);
  });
  auto fact = [&](int id) { return fmt::format("{} is {}", names[id], symbols[id]); };
  return {fmt::format("{} takes another way when {}", subject, support::join(ids, fact, " and ")),
          fmt::format("{} no longer holds", to_string(guard))};
}

std::string find_closest_misfit(Specializations plans, detail::Call& call) {
  std::string why = "nothing was compiled";
  size_t fewest = SIZE_MAX;
  for (const auto& plan : std::views::reverse(plans)) {
    if (const std::optional<Difference> cause = find_hidden_cause(*plan, call.arguments)) return cause->what;
    const std::vector<ArgumentText> given = describe_arguments(call, sizes_of(plan->signature));
    size_t misfits = std::max(given.size(), plan->arguments.size());
    for (size_t i = 0; i < std::min(given.size(), plan->arguments.size()); ++i)
      misfits -= fits(plan->arguments[i], given[i]) ? 1 : 0;
    if (misfits >= fewest) continue;
    fewest = misfits;
    why = find_changed_argument(plan->arguments, given).value_or(std::string(other_layout));
  }
  return why;
}

void reject_frozen(const std::string& name, const std::string& why) {
  fail("{}: the function is frozen, and no plan fits this call: {}. Give such a call to `compile` before `freeze`.",
       name, why);
}

void require_unchanged(const std::string& name, const Specialization& plan, detail::Call& call) {
  const Signature& signature = plan.signature;
  const auto fresh = record({name, sizes_of(signature)}, call).specialization;
  // At other sizes an operator may take another way to the same result, and then the texts cannot be compared.
  const bool may_differ = fresh->traced_symbols != plan.traced_symbols && fresh->signature.guards != signature.guards;
  if (may_differ || fresh->describe_arguments() != plan.describe_arguments()) return;
  std::optional<std::string> change = find_changed_line(plan.trace, fresh->trace);
  if (!change && !std::ranges::equal(signature.captures, fresh->signature.captures, is_the_same)) {
    change = "it uses another captured tensor, or makes one from other values";
  }
  if (!change && (fresh->result_tensors != plan.result_tensors || fresh->result_dims != plan.result_dims))
    change = "it returns another view or size";
  if (!change) return;
  fail(
      "{}: BRAZE_CHECK finds that the function has changed since it was traced: {}. It is not pure, so leave that "
      "option out, or pass what changes as an argument.",
      name, *change);
}

}  // namespace braze::frontend
