#pragma once
#include "codegen/cuda/schedule.hpp"

namespace braze::codegen::cuda {

inline constexpr const char* plain_entry = "kernel";
inline constexpr const char* packed_entry = "packed_kernel";

/// CUDA C++ that needs only the prelude. Its arguments are an address for each buffer, the scalars, and the Report of
/// its stream. A kernel that `stops_on_failure` does nothing once that has failed.
std::string emit(const ir::Kernel& kernel, const Schedule& schedule, bool stops_on_failure);

}  // namespace braze::codegen::cuda
