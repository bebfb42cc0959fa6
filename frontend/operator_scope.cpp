#include "frontend/operator_scope.hpp"

#include "frontend/tensor_impl.hpp"

namespace braze::frontend {
namespace {

const char*& outermost() {
  thread_local const char* name = nullptr;
  return name;
}

}  // namespace

OperatorScope::OperatorScope(const char* name) : is_outermost_(outermost() == nullptr) {
  if (is_outermost_) outermost() = name;
}

OperatorScope::~OperatorScope() {
  if (is_outermost_) outermost() = nullptr;
}

std::string_view OperatorScope::current() { return outermost() == nullptr ? "" : outermost(); }

int64_t show(const Dim& dim) { return Access::value(dim); }

std::string show(const Shape& shape) {
  return fmt::format("[{}]", ir::join(shape, [](const Dim& size) { return std::to_string(show(size)); }));
}

}  // namespace braze::frontend
