// The user's file, line and function, for messages. Only addresses are kept, until a message needs their names.
#pragma once
#include <string>
#include <string_view>

#include "braze/error.hpp"
#include "ir/graph.hpp"

namespace braze::runtime {

/// The stack of this thread.
ir::CallSite capture_call_site();

/// The user's innermost frame, such as "Model::forward (model.cpp:41)". Empty if there is none with a name.
std::string describe(const ir::CallSite& site);

/// An error whose message ends with the user's frames.
class LocatedError : public Error {
 public:
  LocatedError(const std::string& message, const ir::CallSite& site);

  size_t message_length;
};

/// What the error says, without the frames.
std::string_view message_of(const Error& error);

/// The error for a check that `offender` failed. `otherwise` serves if the node has no site.
[[noreturn]] void fail_check(const ir::Node& check, int64_t offender, std::span<const int64_t> symbols,
                             const ir::CallSite& otherwise = capture_call_site());

}  // namespace braze::runtime
