// Why a plan does not serve a call, in words.
#pragma once
#include "frontend/jit/specialization.hpp"

namespace braze::frontend {

/// Why `previous` does not serve the call that `fresh` was traced for.
std::string find_cause(const Specialization& previous, const Specialization& fresh, const detail::Flattened& arguments);

[[noreturn]] void reject_frozen(const std::string& name, std::span<const std::shared_ptr<const Specialization>> plans,
                                const detail::Flattened& arguments);

/// Traces the call again, and throws if the function now does something other than its plan.
void require_unchanged(const std::string& name, const Specialization& plan, detail::Call& call);

}  // namespace braze::frontend
