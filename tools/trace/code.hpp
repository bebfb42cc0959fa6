// The code of a kernel of a trace file.
#pragma once
#include "fusion/program.hpp"

namespace braze::tools {

/// Needs no toolkit, and lacks the prelude.
std::string cuda_source_of(const fusion::Launch& launch, const fusion::Program& program);

}  // namespace braze::tools
