// What a saved function had captured: a safetensors file beside its trace, which names that trace by a digest.
//
// Two files cannot be replaced at once. So the older captures are set aside until the new trace is in place, and a
// reader of the older trace finds them there, even if the writer was killed.
#pragma once
#include "braze/detail/components.hpp"
#include "frontend/files/file.hpp"
#include "ir/graph/graph.hpp"

namespace braze::frontend {

using KeptByName = std::map<std::string, detail::Kept>;

std::filesystem::path captures_beside(const std::filesystem::path& trace);

/// `text` is what the file at `trace` holds, and `graph` what it says.
KeptByName read_captures(const std::filesystem::path& trace, std::string_view text, const ir::Graph& graph);
/// Replaces both files, or neither.
void write_trace_and_captures(const std::filesystem::path& trace, std::string_view text, const KeptByName& kept);

}  // namespace braze::frontend
