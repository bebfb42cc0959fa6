// A step of a plan, made ready to be queued on a GPU.
#pragma once
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime::cuda {

/// One call of a plan. The addresses are the device's.
struct Call {
  Stream stream;
  std::span<const int64_t> symbols;
  std::span<void* const> arrays;
  std::span<void* const> parameters;  // where the caller has them, which for numbers is on the host
  Report* reports;                    // for each check of the function
  Report* failure;                    // of the stream
  std::byte* workspace;
  bool allows_tf32;
};

class Operation {
 public:
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  virtual void enqueue(const Call& call) const = 0;
  virtual int64_t workspace_bytes(std::span<const int64_t> /*symbols*/) const { return 0; }
  /// Whether a CUDA graph can record it: it neither waits nor reads the host's memory.
  virtual bool can_be_recorded() const { return true; }
};

/// The code of one plan.
class Modules {
 public:
  using Ref = std::shared_ptr<const Module>;

  Modules(const Gpu& gpu, const Linker& linker) : gpu_(gpu), linker_(linker) {}

  Ref of(const Source& source) const;
  /// Of steps.cuh.
  Ref of_steps(DType element) const;

  std::vector<Ref> of_kernels;

 private:
  const Gpu& gpu_;
  const Linker& linker_;
};

std::unique_ptr<Operation> prepare_launch(const Gpu& gpu, const ir::Launch& launch, const ir::Kernel& kernel,
                                          const ir::Function& function, const Modules& modules);

}  // namespace braze::runtime::cuda
