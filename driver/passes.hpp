// A graph to a plan.
#pragma once
#include "fusion/program.hpp"

namespace braze::driver {

/// In their order.
std::vector<std::string_view> pass_names();

/// Runs the passes on a graph, up to and with `last`, or all of them. What each has made is verified.
fusion::Program lower(ir::Graph graph, const fusion::Target& target, std::string_view last = {});

/// The text of the program at the level that the pass `last` leaves it at.
std::string print(const fusion::Program& program, std::string_view last);

}  // namespace braze::driver
