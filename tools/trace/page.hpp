// The page that `explain --html` writes. It has no script and loads nothing.
#pragma once
#include "trace/report.hpp"

namespace braze::tools {

std::string to_html(const TraceReport& report);

/// The steps as boxes that link to `#stepN`, each with the graph of its operators inside.
std::string to_svg(const TraceReport& report, const TraceReport::Section& section);
std::string escape_html(std::string_view text);

}  // namespace braze::tools
