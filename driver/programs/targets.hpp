// The processors that a program can be exported for.
#pragma once
#include "codegen/cuda/nvrtc.hpp"
#include "driver/host.hpp"
#include "ir/plan/manifest.hpp"

namespace braze::driver {

struct ProgramTarget {
  ir::Manifest::Variant variant;  // with no code yet
  Host host{};
  codegen::cuda::Target gpu{};

  Device device() const { return {variant.device, 0}; }
};

/// Such as x86-64-v3, aarch64+dotprod, native, sm_90 or compute_90. `cores` is for the CPUs but `native`.
ProgramTarget find_program_target(const std::string& name, int64_t cores);
/// This machine's, and one that most machines of its kind can run.
std::vector<std::string> usual_program_targets(Device device);

}  // namespace braze::driver
