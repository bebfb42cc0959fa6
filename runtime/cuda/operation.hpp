// A step of a program, made ready to be queued on a GPU.
#pragma once
#include "fusion/program.hpp"
#include "runtime/device/module.hpp"

namespace braze::runtime::cuda {

/// As CUDA aligns an allocation, and as cuBLAS wants its workspace.
inline int64_t aligned(int64_t bytes) {
  constexpr int64_t alignment = 256;
  return ir::checked_add(bytes, alignment - 1) / alignment * alignment;
}

/// One call of a plan. The addresses are the device's.
struct Call {
  Stream stream;
  std::span<const int64_t> symbols;
  std::span<void* const> arrays;
  Report* reports;  // for each check of the program
  Report* failure;  // of the stream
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
  virtual void explain(std::span<const int64_t> /*symbols*/, Explanation& /*explanation*/) const {}
};

struct Preparation {
  Gpu& gpu;
  const fusion::Program& program;
  Counters& counters;
};

std::unique_ptr<Operation> prepare(const fusion::Launch& launch, const Preparation& with);
std::unique_ptr<Operation> prepare(const fusion::Sort& sort, const Preparation& with);
std::unique_ptr<Operation> prepare(const fusion::Product& product, const Preparation& with);

/// Whether the kernel writes to the caller's tensors, which it must not do after a check has failed.
bool writes_parameters(const fusion::Launch& launch, const fusion::Program& program);

}  // namespace braze::runtime::cuda
