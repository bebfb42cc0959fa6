// The text form of a kernel, in parts that those of other levels use.
#pragma once
#include "ir/kernel/kernel.hpp"
#include "ir/text/syntax.hpp"

namespace braze::ir {

void syntax(Syntax& io, Axis& axis);
void syntax(Syntax& io, Buffer& buffer);
void syntax(Syntax& io, Block& block);
void syntax(Syntax& io, Kernel& kernel);

}  // namespace braze::ir
