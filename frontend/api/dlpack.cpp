#include "braze/dlpack.hpp"

#include <algorithm>

#include "braze/ops/creation.hpp"
#include "frontend/api/dlpack_versioned.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/trace.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/device/dlpack_types.hpp"

namespace braze {

using namespace frontend;

namespace {

// Later minor versions add codes, and keep the layout.
constexpr DLPackVersion version{1, 0};

template <class Managed>
struct Export {
  Memory memory;
  Managed managed{};
};

/// Holds nothing until the tensor has been made, so that an error leaves the struct with its owner.
template <class Managed>
struct Import {
  Managed* managed = nullptr;

  ~Import() {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }
};

template <class Managed>
Managed* export_as(const Tensor& x, const ExportOptions& options) {
  const TensorImpl& impl = resolve(x);
  if (impl.traced) reject_lack_of_memory();
  const Device device = impl.memory.device;
  if (options.stream) runtime::make_wait(device, *options.stream);
  auto* made = new Export<Managed>{impl.memory};
  made->managed.dl_tensor = {made->memory.data(),
                             runtime::to_dlpack(device),
                             static_cast<int>(x.dim()),
                             runtime::to_dlpack(impl.dtype),
                             made->memory.sizes.data(),
                             made->memory.strides.data(),
                             0};
  made->managed.manager_ctx = made;
  made->managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager_ctx); };
  return &made->managed;
}

template <class Managed>
Tensor import_from(Managed* managed, bool is_read_only) {
  const DLTensor& given = managed->dl_tensor;
  const bool is_on_gpu = given.device.device_type == kDLCUDA;
  if (!is_on_gpu && given.device.device_type != kDLCPU && given.device.device_type != kDLCUDAHost) {
    reject("Braze runs on the CPU and on CUDA, and the memory is on a device of type {}",
           static_cast<int>(given.device.device_type));
  }
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr))
    reject("the tensor has {} dimensions and no sizes for them", given.ndim);

  const auto owner = std::make_shared<Import<Managed>>();
  const std::span sizes(given.shape, given.ndim);
  BlobOptions options{.device = is_on_gpu ? cuda(given.device.device_id) : cpu, .owner = owner};
  for (int d = 0; given.strides != nullptr && d < given.ndim; ++d) {
    options.strides.push_back(sizes[d] > 1 ? given.strides[d] : std::max<int64_t>(given.strides[d], 0));
  }
  void* first = given.data == nullptr ? nullptr : static_cast<std::byte*>(given.data) + given.byte_offset;
  const DType dtype = in_operator_name([&] { return runtime::from_dlpack(given.dtype); });
  Tensor imported = is_read_only ? from_blob(static_cast<const void*>(first), sizes, dtype, options)
                                 : from_blob(first, sizes, dtype, options);
  owner->managed = managed;
  return imported;
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& x, const ExportOptions& options) {
  const OperatorScope scope("to_dlpack");
  if (resolve(x).memory.is_read_only)
    reject(
        "the tensor is read-only, and the receiver could write to it. Export a clone, or use `to_dlpack_versioned`.");
  return export_as<DLManagedTensor>(x, options);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x, const ExportOptions& options) {
  const OperatorScope scope("to_dlpack_versioned");
  auto* managed = export_as<DLManagedTensorVersioned>(x, options);
  managed->version = version;
  managed->flags = resolve(x).memory.is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const OperatorScope scope("from_dlpack");
  if (managed == nullptr) reject("the pointer is null");
  return import_from(managed, false);
}

Tensor detail::from_dlpack_versioned(DLManagedTensorVersioned* managed) {
  const OperatorScope scope("from_dlpack");
  if (managed == nullptr) reject("the pointer is null");
  if (managed->version.major != version.major) {
    reject("the struct is of DLPack {}.{}, and Braze reads version {}", managed->version.major, managed->version.minor,
           version.major);
  }
  return import_from(managed, (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}

}  // namespace braze
