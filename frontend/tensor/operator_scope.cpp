#include "frontend/tensor/operator_scope.hpp"

#include "frontend/tensor/tensor_impl.hpp"
#include "runtime/host/settings.hpp"

namespace braze::frontend {

OperatorScope::~OperatorScope() {
  if (!is_outermost_) return;
  mode().name = nullptr;
  mode().device.reset();
}

std::string_view OperatorScope::current() { return mode().name == nullptr ? "" : mode().name; }

Device OperatorScope::device() { return mode().device.value_or(cpu); }

void OperatorScope::choose_device(Device device) {
  if (Mode& running = mode(); running.name != nullptr && !running.device) running.device = device;
}

ir::CallSite current_site() { return mode().site != nullptr ? *mode().site : driver::capture_call_site(mode().entry); }

int64_t show(const Dim& dim) { return Access::value(dim); }

std::string show(const Shape& shape) {
  return fmt::format("[{}]", support::join(shape, [](const Dim& size) { return std::to_string(show(size)); }));
}

}  // namespace braze::frontend

void braze::detail::fail(const std::string& message) { frontend::fail("{}", message); }

void braze::detail::hide_callers() { runtime::Settings::get().names_callers = false; }
