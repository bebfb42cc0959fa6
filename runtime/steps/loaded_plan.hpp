#pragma once
#include "braze/detail/small_vector.hpp"
#include "runtime/device/module.hpp"
#include "runtime/steps/executable.hpp"

namespace braze::runtime {

/// Runs tasks [begin, end). `buffers` has an address for each of the kernel's buffers, scratch included.
using KernelFunction = void (*)(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end);

struct CpuCode {
  std::string id;
  std::shared_ptr<const KernelFunction> function;
};

/// What a plan leaves to the process that runs it. Several threads may call its functions at once.
struct Linker {
  /// A check or a custom operator.
  struct Effect {
    ir::CallSite site;
    std::shared_ptr<const ir::Callback> callback;
  };

  std::function<CpuCode(const ir::Kernel&)> cpu_kernel{};
  std::function<std::shared_ptr<const cuda::Module>(const cuda::Gpu&, const ir::Kernel&)> gpu_kernel{};
  std::function<std::shared_ptr<const cuda::Module>(const cuda::Gpu&, const cuda::Source&)> gpu_source{};
  std::vector<Effect> effects{};  // by number
  Raise raise = nullptr;
};

using Addresses = detail::SmallVector<void*, 32>;

/// The part of a plan that is the same on every device.
class LoadedPlan : public Executable {
 public:
  LoadedPlan(std::shared_ptr<const ir::Plan> plan, const Linker& linker);

  void explain(std::span<const int64_t> symbols, Explanation& explanation) const final;

  const ir::Plan& plan() const { return *plan_; }
  LinkedCheck link(const ir::Check& check) const;
  void run_custom(const ir::Step& step, const ir::Function& function, std::span<void* const> arrays,
                  std::span<const int64_t> symbols, Device device) const;

 protected:
  /// Calls `load` for each kernel, on several threads. It returns the kernel's id.
  void load_kernels(const std::function<std::string(size_t)>& load);

 private:
  std::shared_ptr<const ir::Plan> plan_;
  std::vector<Linker::Effect> effects_;
  Raise raise_;
  std::vector<std::string> kernel_ids_;
};

/// The address of each array in one call.
template <class SlotAddress>
Addresses bind_arrays(const ir::Function& function, const Bindings& bindings, const SlotAddress& address_of_slot) {
  using Role = ir::Array::Role;
  Addresses addresses;
  for (const ir::Array& array : function.arrays) {
    if (array.role == Role::temporary) {
      addresses.push_back(array.position < 0 ? nullptr : address_of_slot(array.position));
    } else {
      addresses.push_back((array.role == Role::parameter ? bindings.parameters : bindings.results)[array.position]);
    }
  }
  return addresses;
}

}  // namespace braze::runtime
