// Exporters write some operators out in parts. Whole, attention stores no scores, and a log-softmax keeps more digits.
#pragma once
#include "importer/graph/graph.hpp"

namespace braze::importer {

/// Lets the last node of each such group compute it from the group's inputs. A trace then drops the others.
void recognize_patterns(Graph& graph);

}  // namespace braze::importer
