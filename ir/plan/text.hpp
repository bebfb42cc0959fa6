// The text form of a plan, in parts that those of other levels use.
#pragma once
#include "ir/kernel/text.hpp"
#include "ir/plan/plan.hpp"

namespace braze::ir {

void syntax(Syntax& io, Array& array);
void syntax(Syntax& io, RoutineCall& call);

}  // namespace braze::ir
