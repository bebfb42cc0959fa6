// Why a plan does not serve a call, in words.
#pragma once
#include "frontend/jit/recording/specialization.hpp"

namespace braze::frontend {

using Specializations = std::span<const std::shared_ptr<const Specialization>>;

inline constexpr std::string_view first_call = "the first call";
inline constexpr std::string_view capture_is_gone =
    "a captured tensor was replaced or destroyed. To keep the plan, update it with copy_";
inline constexpr std::string_view overlaps_anew = "a tensor that is written to overlaps others in a new way";

struct Difference {
  std::string what;
  std::string formula{};  // of a guard, as the trace has it

  std::string in_full() const { return formula.empty() ? what : what + " (" + formula + ")"; }
};

/// `names` says what each symbol is to the user.
Difference describe_broken_guard(std::string_view subject, const ir::Guard& guard, std::span<const std::string> names,
                                 std::span<const int64_t> symbols);

/// The first way in which the arguments of one call would not fit the signature of another, such as "argument 0,
/// dimension 1: 128, then 96".
std::optional<std::string> find_changed_argument(std::span<const ArgumentText> before,
                                                 std::span<const ArgumentText> now);
/// The first line in which two traces differ.
std::optional<std::string> find_changed_line(std::string_view before, std::string_view now);

/// Why none of the plans, of which there is at least one, serves the call that `fresh` was traced for.
std::string find_cause(Specializations plans, const Specialization& fresh, const detail::Flattened& arguments);

/// Why the arguments fit none of the plans, by the one that comes closest.
std::string find_closest_misfit(Specializations plans, detail::Call& call);

[[noreturn]] void reject_frozen(const std::string& name, const std::string& why);

/// Traces a pure function's call again, and throws if the function now does something other than its plan.
void require_unchanged(const std::string& name, const Specialization& plan, detail::Call& call);

}  // namespace braze::frontend
