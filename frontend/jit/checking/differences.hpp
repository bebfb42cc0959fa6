// How a call has departed from a log, in the user's terms.
#pragma once
#include "frontend/jit/recording/retrace.hpp"

namespace braze::frontend {

/// Such as "a number that `mul` gets".
std::string describe_step(const Log& log, size_t position);

/// `log` is that of a call which the plan fitted up to the step at `parting`.
Difference find_difference(const Specialization& plan, const detail::Flattened& arguments, const Log& log,
                           const History& history, size_t parting);

[[noreturn]] void reject_changing_body(const char* name, const std::string& what, const ir::CallSite& site);
[[noreturn]] void reject_assignment_in_body(const char* name, const ir::CallSite& site);
[[noreturn]] void reject_tensor_of_body(const char* user);

}  // namespace braze::frontend
