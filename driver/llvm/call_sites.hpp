// The user's file, line and function, for messages. Only addresses are kept, until a message needs their names.
#pragma once
#include <string>
#include <string_view>

#include "braze/error.hpp"
#include "ir/graph/call_site.hpp"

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

/// A `runtime::Raise`. The frames of `site` inside its function come first, and then those of this thread.
[[noreturn]] void raise_at(const std::string& message, const ir::CallSite& site, bool is_in_call);

}  // namespace braze::driver
