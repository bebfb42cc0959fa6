#include "braze/constant.hpp"

#include <map>
#include "frontend/ops/common/operands.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/primitives.hpp"
#include "runtime/device/devices.hpp"

namespace braze {
namespace {

using namespace frontend;

Tensor to_constant(const Tensor& x) {
  if (resolve(x).is_constant()) return x;
  const Tensor dense = resolve(x).memory.is_contiguous() ? x : copy_of(x);
  const TensorImpl& source = resolve(dense);
  const Device device = source.memory.device;
  const int64_t bytes = source.memory.elements() * itemsize(source.dtype);
  const auto constant = in_operator_name([&] { return std::make_shared<const driver::Constant>(device, bytes); });
  runtime::copy_bytes(constant->address(), device, source.memory.data(), device, bytes);
  runtime::synchronize(device);  // any stream may read it

  auto impl = std::make_shared<TensorImpl>(source.dtype);
  impl->is_weak = resolve(x).is_weak;
  impl->memory = {constant->address(), source.memory.sizes, source.memory.strides, constant, true, device,
                  constant.get()};
  return Access::tensor(std::move(impl));
}

}  // namespace

detail::Tensors detail::to_constants(const Tensors& leaves) {
  const OperatorScope scope("constant");
  if (is_tracing()) reject("a jitted function would copy the tensors in every call. Make the constants outside it.");
  std::map<const TensorImpl*, Tensor> made;  // so that tied weights stay tied
  Tensors constants;
  for (const Tensor& leaf : leaves) {
    const auto [entry, is_new] = made.try_emplace(Access::impl(leaf).get());
    if (is_new && leaf.defined()) entry->second = to_constant(leaf);
    constants.push_back(entry->second);
  }
  return constants;
}

}  // namespace braze
