#pragma once
#include "fusion/constants/constancy.hpp"
#include "fusion/target.hpp"

namespace braze::fusion {

/// If the contraction is of rounded inputs and quantized weights, has it read their codes and scales from panels, which
/// it returns.
std::vector<ir::Value> pack_codes(ir::Graph& out, ir::Node& contraction, Constancy& constancy, const Cores& cores);

}  // namespace braze::fusion
