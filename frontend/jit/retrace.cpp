#include "frontend/jit/retrace.hpp"

#include <algorithm>
#include <cstring>

#include "frontend/jit/record.hpp"

namespace braze::frontend {
namespace {

// Enough to recognize a signature by, and still a readable message.
constexpr size_t most_plans_shown = 4;

/// The cause, unless it lies in the types and constants of the arguments.
std::optional<std::string> find_hidden_cause(const Signature& signature, const detail::Flattened& arguments) {
  if (signature.is_interpreted != runtime::Settings::get().interpret) return "the interpreter was turned on or off";
  if (signature.is_deterministic != runtime::Settings::get().is_deterministic)
    return "deterministic mode was turned on or off";
  Binding binding;
  switch (signature.match(arguments, binding)) {
    case Mismatch::capture:
      return "a captured tensor was replaced or destroyed. To keep the plan, update it with copy_";
    case Mismatch::overlap: return "a tensor that is written to overlaps others in a new way";
    case Mismatch::guard: {
      const auto broken =
          std::ranges::find_if(signature.guards, [&](const ir::Guard& guard) { return !guard.holds(binding.symbols); });
      return fmt::format("{} no longer holds", to_string(*broken));
    }
    default: return std::nullopt;
  }
}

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
  if (before.owner->memory.device != cpu) return before.owner->memory.data == now.owner->memory.data;
  const auto [begin, end] = before.owner->memory.extent(before.owner->dtype);
  return begin == end || std::memcmp(before.owner->memory.data, now.owner->memory.data, end - begin) == 0;
}

/// "arg0.weight" is "argument 0 at weight".
std::string in_words(std::string name) {
  if (const size_t dot = name.find('.'); dot != std::string::npos) name.replace(dot, 1, " at ");
  return name.starts_with("arg") ? "argument " + name.substr(3) : name;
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
  const auto [old, fresh] = std::ranges::mismatch(before, now, [](const auto& a, const auto& b) {
    return a.pattern == b.pattern && (a.value == b.value || a.pattern != a.value);
  });
  if (old == before.end() || fresh == now.end()) return std::nullopt;
  const std::string name = in_words(fresh->name);
  if (const std::vector<std::string> changes = changes_of_type(*old, *fresh); !changes.empty())
    return fmt::format("{}, {}", name, ir::join(changes, std::identity(), "; "));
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

std::string find_cause(Plans plans, const Specialization& fresh, const detail::Flattened& arguments) {
  // Of those that nearly fit, the oldest is the one for the usual case.
  for (const auto& plan : plans) {
    const bool is_comparable = plan == plans.back() || plan->signature.is_interpreted == fresh.signature.is_interpreted;
    if (auto cause = is_comparable ? find_hidden_cause(plan->signature, arguments) : std::nullopt)
      return *std::move(cause);
  }
  const std::optional<std::string> change = find_changed_argument(plans.back()->arguments, fresh.arguments);
  if (!change) return "a stride changed, or a tensor became read-only";
  const bool is_held_exact = !fresh.signature.overlaps.empty() && fresh.signature.symbols.empty();
  return *change + (is_held_exact ? ". Written tensors that overlap have exact sizes" : "");
}

void reject_frozen(const std::string& name, Plans plans, const detail::Flattened& arguments) {
  const std::string given = ir::join(arguments.tensors, [](const Tensor* tensor) {
    return tensor->defined() ? describe(resolve(*tensor)) : "undefined";
  });
  const std::string known = ir::join(
      plans.last(std::min(plans.size(), most_plans_shown)),
      [&](const auto& plan) {
        const std::optional<std::string> cause = find_hidden_cause(plan->signature, arguments);
        return plan->describe_arguments() + (cause ? ", but " + *cause : "");
      },
      "; ");
  ir::fail(
      "{}: the function is frozen, and no plan fits a call with the tensors ({}). Give such arguments to `compile` "
      "before `freeze`. It has {}",
      name, given,
      plans.empty() ? "no plan." : fmt::format("{} for {}.", plans.size() == 1 ? "a plan" : "plans", known));
}

void require_unchanged(const std::string& name, const Specialization& plan, detail::Call& call) {
  const Signature& signature = plan.signature;
  const auto fresh = record(name, call, [&](int argument, const TensorImpl&) {
                       return signature.tensors[argument].dynamic_dims;
                     }).specialization;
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
  ir::fail(
      "{}: BRAZE_CHECK finds that the function has changed since it was traced: {}. Captured C++ values are constants "
      "of a plan. Pass those that change as arguments.",
      name, *change);
}

}  // namespace braze::frontend
