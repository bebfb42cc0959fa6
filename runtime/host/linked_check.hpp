#pragma once
#include "braze/error.hpp"
#include "ir/plan/plan.hpp"

namespace braze::runtime {

/// Throws for a check that was traced at `site`. `is_in_call` unless the thread only waits for the work that failed.
using Raise = void (*)(const std::string& message, const ir::CallSite& site, bool is_in_call);

/// A plan's check, with what this process knows of it.
struct LinkedCheck {
  ir::Check check;
  ir::CallSite site;
  Raise raise = nullptr;  // with none, the error names no line

  [[noreturn]] void fail(int64_t offender, std::span<const int64_t> symbols, bool is_in_call = true) const {
    const std::string message = describe_failure(check, offender, symbols);
    if (raise != nullptr) raise(message, site, is_in_call);
    throw Error(message);
  }
};

}  // namespace braze::runtime
