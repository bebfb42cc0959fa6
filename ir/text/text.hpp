// The text form of a graph, which docs/traces.md defines.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

inline constexpr int trace_format_version = 1;

std::string print(const Graph& graph);
/// Returns a verified graph. A syntax error gives its line and column.
Graph parse(std::string_view text);

/// A name as it is if it is an identifier, and otherwise in quotes with escapes.
std::string quote_name(std::string_view name);
std::string quote(std::string_view name);

}  // namespace braze::ir
