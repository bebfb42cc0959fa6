#pragma once
#include "fusion/program.hpp"

namespace braze::fusion {

/// Makes the checking build of a program: each kernel learns the extent of its buffers, and gets a check that fails if
/// it goes outside one. It leaves the programs of regions alone.
void check_bounds(Program& program);

}  // namespace braze::fusion
