// Why a plan does not serve a call, in words.
#pragma once
#include "frontend/jit/specialization.hpp"

namespace braze::frontend {

using Plans = std::span<const std::shared_ptr<const Specialization>>;

inline constexpr std::string_view first_call = "the first call";

/// The first way in which the arguments of one call would not fit the signature of another, such as "argument 0,
/// dimension 1: 128, then 96".
std::optional<std::string> find_changed_argument(std::span<const ArgumentText> before,
                                                 std::span<const ArgumentText> now);
/// The first line in which two traces differ.
std::optional<std::string> find_changed_line(std::string_view before, std::string_view now);

/// Why none of the plans, of which there is at least one, serves the call that `fresh` was traced for.
std::string find_cause(Plans plans, const Specialization& fresh, const detail::Flattened& arguments);

[[noreturn]] void reject_frozen(const std::string& name, Plans plans, const detail::Flattened& arguments);

/// Traces the call again, and throws if the function now does something other than its plan.
void require_unchanged(const std::string& name, const Specialization& plan, detail::Call& call);

}  // namespace braze::frontend
