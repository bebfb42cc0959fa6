#include "frontend/tracing/devices.hpp"

#include "braze/cuda.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/primitives.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/host/settings.hpp"

namespace braze {

using namespace frontend;

int cuda_device_count() { return runtime::count_gpus(); }

void synchronize(Device device) { runtime::synchronize(device); }

void synchronize_checks(Device device) {
  if (runtime::has_open_checks(device)) runtime::synchronize(device);
}

void set_allow_tf32(bool allowed) { runtime::Settings::get().allows_tf32 = allowed; }

void set_deterministic(bool enabled) { runtime::Settings::get().is_deterministic = enabled; }

Device Tensor::device() const {
  if (is_checking()) return enter("device", [](const Tensor& x) { return x.device(); }, *this);
  const TensorImpl& impl = resolve(*this);
  if (!impl.traced) return impl.memory.device;
  Trace& trace = *Trace::current();
  const int input = impl.traced->storage->input;
  return input < 0 ? trace.device() : trace.inputs()[input].impl->memory.device;
}

Tensor Tensor::to(Device device) const {
  if (is_outermost()) return enter("to", [](const Tensor& x, const Device& to) { return x.to(to); }, *this, device);
  const TensorImpl& impl = resolve(*this);
  in_operator_name([&] { runtime::require_device(device); });
  if (!impl.traced) return device == impl.memory.device ? *this : Access::tensor(copy_to(*this, device));
  const int input = impl.traced->storage->input;
  if (input >= 0 && this->device() == device) return *this;
  work_on(device);
  if (input < 0) return *this;
  Trace::current()->inputs()[input].may_be_uploaded = true;
  return copy_of(*this);
}

void frontend::work_on(const std::optional<Device>& device) {
  if (!device) return;
  in_operator_name([&] { runtime::require_device(*device); });
  OperatorScope::choose_device(*device);
  if (Trace* trace = Trace::current()) trace->work_on(*device);
}

std::shared_ptr<TensorImpl> frontend::copy_to(const Tensor& x, Device device) {
  const Tensor dense = resolve(x).memory.is_contiguous() ? x : copy_of(x);
  const TensorImpl& source = resolve(dense);
  std::shared_ptr<TensorImpl> copy = allocate(source.dtype, source.memory.sizes, device);
  runtime::copy_bytes(copy->memory.data(), device, source.memory.data(), source.memory.device,
                      source.memory.elements() * itemsize(source.dtype));
  return copy;
}

std::shared_ptr<TensorImpl> frontend::on_cpu(const Tensor& x) {
  return Access::impl(x)->memory.device == cpu ? Access::impl(x) : copy_to(x, cpu);
}

bool frontend::is_single(const TensorImpl& impl) {
  const auto [begin, end] = impl.memory.extent(impl.dtype);
  return std::cmp_less_equal(end - begin, itemsize(impl.dtype));
}

Device frontend::device_for(const ir::Node& node, std::span<const TensorImpl* const> operands) {
  const TensorImpl* decider = nullptr;
  for (const TensorImpl* operand : operands) {
    if (operand->memory.device == cpu && is_single(*operand)) continue;
    if (decider != nullptr && decider->memory.device != operand->memory.device) {
      reject("the tensors are on {} and on {}. Move one with `to`.", ir::to_string(decider->memory.device),
             ir::to_string(operand->memory.device));
    }
    decider = operand;
  }
  if (decider != nullptr) return decider->memory.device;
  // Arithmetic on numbers stays on the CPU. A copy of one is a tensor.
  if (node.op == ir::Op::write) return cpu;
  return node.type.rank() > 0 || node.op == ir::Op::cast ? OperatorScope::device() : cpu;
}

}  // namespace braze
