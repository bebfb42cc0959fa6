#pragma once
#include "braze/shape.hpp"
#include "driver/llvm/call_sites.hpp"
#include "frontend/tensor/mode.hpp"
#include "support/diagnostics.hpp"

namespace braze::frontend {

/// Names the operator that is running on this thread. The outermost one is the user's, so that is the name that
/// nodes and errors get.
class OperatorScope {
 public:
  explicit OperatorScope(const char* name) : is_outermost_(mode().name == nullptr) {
    if (is_outermost_) mode().name = name;
  }
  OperatorScope(const OperatorScope&) = delete;
  OperatorScope& operator=(const OperatorScope&) = delete;
  ~OperatorScope();

  /// Empty outside any operator.
  static std::string_view current();

  /// Where the running operator makes tensors. The first choice holds, and with none it is the CPU.
  static Device device();
  static void choose_device(Device device);

 private:
  bool is_outermost_;
};

/// Where the user's program has called the running operator.
ir::CallSite current_site();

/// Throws a braze::Error that names that place.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw driver::LocatedError(fmt::format(format, std::forward<Args>(args)...), current_site());
}

/// The same, and it starts with the operator's name.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  const std::string_view name = OperatorScope::current();
  fail("{}{}{}", name, name.empty() ? "" : ": ", fmt::format(format, std::forward<Args>(args)...));
}

/// For calls into the layers below, whose errors know of no operator.
template <class Action>
auto in_operator_name(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    reject("{}", driver::message_of(error));
  }
}

/// For messages: the values in the present call, with no guard.
int64_t show(const Dim& dim);
std::string show(const Shape& shape);

}  // namespace braze::frontend
