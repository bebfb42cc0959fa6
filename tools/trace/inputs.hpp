// The arguments of `run`, from files.
#pragma once
#include "commands.hpp"
#include "frontend/jit/saving/replayer.hpp"

namespace braze::tools {

/// A tensor for each parameter that the replayer takes. `sizes` are for those that are made up.
std::vector<Tensor> read_inputs(const frontend::Replayer& replayer, const RunOptions& options,
                                std::map<int, int64_t> sizes);

}  // namespace braze::tools
