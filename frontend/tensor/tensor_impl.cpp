#include "frontend/tensor/tensor_impl.hpp"

#include <bit>

#include "frontend/tensor/operator_scope.hpp"
#include "ir/graph/limits.hpp"
#include "runtime/device/devices.hpp"

namespace braze::frontend {

int64_t Memory::elements() const {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

bool Memory::is_contiguous() const {
  int64_t expected = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] != 1 && strides[d] != expected) return elements() == 0;
    expected *= sizes[d];
  }
  return true;
}

std::pair<uintptr_t, uintptr_t> Memory::extent(DType dtype) const {
  auto begin = std::bit_cast<uintptr_t>(address);
  if (elements() == 0) return {begin, begin};
  uintptr_t end = begin + itemsize(dtype);
  for (size_t d = 0; d < sizes.size(); ++d)
    (strides[d] < 0 ? begin : end) += (sizes[d] - 1) * strides[d] * itemsize(dtype);
  return {begin, end};
}

void require_rank(size_t rank) {
  in_operator_name([&] { ir::require_rank(rank); });
}

std::shared_ptr<TensorImpl> adopt(std::shared_ptr<std::byte> block, DType dtype, std::span<const int64_t> sizes,
                                  Device device) {
  require_rank(sizes.size());
  auto impl = std::make_shared<TensorImpl>(dtype);
  Memory& memory = impl->memory;
  for (const int64_t size : sizes) {
    memory.sizes.push_back(size);
    memory.strides.push_back(0);
  }
  int64_t count = 1;
  for (size_t d = sizes.size(); d-- > 0;)
    memory.strides[d] = std::exchange(count, ir::checked_multiply(count, sizes[d]));
  if (!block)
    block =
        in_operator_name([&] { return runtime::allocate_on(device, ir::checked_multiply(count, itemsize(dtype))); });
  memory.address = block.get();
  memory.device = device;
  memory.owner = std::move(block);
  return impl;
}

std::shared_ptr<TensorImpl> allocate_number(ir::Scalar value) {
  std::shared_ptr<TensorImpl> impl = allocate(value.dtype(), {});
  impl->is_weak = true;
  value.store(impl->memory.address);
  return impl;
}

std::shared_ptr<TensorImpl> view_of(const TensorImpl& base, std::span<const int64_t> sizes,
                                    std::span<const int64_t> strides, int64_t offset, std::optional<DType> dtype) {
  require_rank(sizes.size());
  auto impl = std::make_shared<TensorImpl>(dtype.value_or(base.dtype));
  impl->memory = {base.memory.address, {sizes.begin(), sizes.end()}, {strides.begin(), strides.end()},
                  base.memory.owner,   base.memory.is_read_only,     base.memory.device,
                  base.memory.constant};
  if (impl->memory.elements() > 0) impl->memory.address += offset * itemsize(impl->dtype);
  return impl;
}

std::string_view kind_of(const TensorImpl& impl) {
  if (impl.is_weak) return "weak ";
  if (impl.is_constant()) return "constant ";
  if (impl.gradient.tie != 0) return "tied gradient ";
  return impl.gradient.is_unused ? "unused gradient " : "";
}

std::string describe(const TensorImpl& concrete) {
  const Memory& memory = concrete.memory;
  return fmt::format("{}{}[{}]{}{}", kind_of(concrete), to_string(concrete.dtype), support::join(memory.sizes),
                     memory.device == cpu ? "" : " on " + ir::to_string(memory.device),
                     memory.is_contiguous() ? "" : fmt::format(" strides [{}]", support::join(memory.strides)));
}

}  // namespace braze::frontend
