#pragma once
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cuda {

/// CUDA C++ that needs only the prelude. Its arguments are an address for each buffer, the scalars, and the Report of
/// its stream.
std::string emit(const ir::Kernel& kernel);

}  // namespace braze::codegen::cuda
