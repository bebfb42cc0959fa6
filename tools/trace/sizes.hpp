// The options that the commands on traces share.
#pragma once
#include "commands.hpp"
#include "ir/graph/graph.hpp"

namespace braze::tools {

/// The value of each symbol that `--size` names, by its number.
std::map<int, int64_t> given_sizes(const std::vector<ir::Symbol>& symbols, const TraceOptions& options);
ir::Expr with_sizes(const ir::Expr& expr, const std::map<int, int64_t>& sizes);
/// Makes those symbols exact, and throws if the graph does not allow that.
void fix_sizes(ir::Graph& graph, const std::map<int, int64_t>& sizes);

std::optional<Device> chosen_device(const TraceOptions& options);

}  // namespace braze::tools
