#pragma once
#include "exporter/builder.hpp"

namespace braze::exporter {

std::vector<std::string> names_of_symbols(const ir::Graph& graph);

/// Gives each symbol that the graph needs a value: from the shapes of the parameters, or as an input of its own. What
/// the trace has assumed of them joins the check status.
void bind_symbols(Builder& builder, const ir::Graph& graph, const Wires& parameters, std::optional<Wire>& check_status);

/// For a `read_size`. Each guard is tested once its symbols are there.
void read_symbol(Builder& builder, const ir::Graph& graph, const ir::Expr& size, const Wire& value,
                 std::optional<Wire>& check_status);

}  // namespace braze::exporter
