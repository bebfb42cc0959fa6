// The user's file, line and function, for messages. Only addresses are kept, until a message needs their names.
#pragma once
#include <string>
#include <string_view>

#include "braze/error.hpp"
#include "ir/graph/graph.hpp"

namespace braze::driver {

/// The stack of this thread. A null address parts the frames inside `entry`, a place on it, from their callers.
ir::CallSite capture_call_site(const void* entry = nullptr);

/// The user's innermost frame, such as "Model::forward (model.cpp:41)". Empty if there is none with a name.
std::string describe(const ir::CallSite& site);

/// An error whose message names the user's frames.
class LocatedError : public Error {
 public:
  LocatedError(const std::string& message, const ir::CallSite& site);

  Error plain;
};

/// What the error says, without the frames.
std::string_view message_of(const Error& error);

/// The error for a check that `offender` failed. The node's frames inside its function come first, then those of
/// `caller`.
[[noreturn]] void fail_check(const ir::Node& check, int64_t offender, std::span<const int64_t> symbols,
                             const ir::CallSite& caller = capture_call_site());

}  // namespace braze::driver
