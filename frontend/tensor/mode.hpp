// What operators do on this thread, and in whose name.
#pragma once
#include <optional>
#include <utility>

#include "braze/device.hpp"
#include "ir/graph/call_site.hpp"

namespace braze::frontend {

class CheckedCall;
class Trace;

/// With neither a call nor a trace, operators run at once. It never has both.
struct Mode {
  CheckedCall* call = nullptr;
  Trace* trace = nullptr;
  const char* name = nullptr;          // of the outermost operator
  const ir::CallSite* site = nullptr;  // where that was called, if the stack does not show it
  const void* entry = nullptr;         // where on the stack the jitted function was called
  std::optional<Device> device{};      // where it makes tensors
  size_t* copies = nullptr;            // counts copies of handles, for `count_copied_tensors`
};

inline Mode& mode() {
  static constinit thread_local Mode present;
  return present;
}

/// Gives a variable another value for a while.
template <class T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(before_); }

 private:
  T& variable_;
  T before_;
};

}  // namespace braze::frontend
