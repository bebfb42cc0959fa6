// A trace in a file, and beside it a safetensors file with what the function had captured.
#pragma once
#include <filesystem>

#include "frontend/jit/recording/assignments.hpp"
#include "frontend/jit/recording/record.hpp"
#include "frontend/jit/saving/captures.hpp"

namespace braze::frontend {

struct SavedTrace {
  using Kept = detail::Kept;

  std::filesystem::path path;
  ir::Graph graph;
  std::map<std::string, Kept> kept{};  // by the names of parameters
  std::optional<Assignments> assignments{};
};

std::map<std::string, SavedTrace::Kept> kept_by(const Recording& recording);
void save_trace(const std::filesystem::path& path, const Recording& recording);

/// The graph alone, in primitives. Errors name the file.
ir::Graph read_graph(const std::filesystem::path& path);
SavedTrace read_trace(const std::filesystem::path& path);
/// Throws if `output` is one of the files of the trace that it is made from.
void require_outside_trace(const std::filesystem::path& output, const std::filesystem::path& trace);

}  // namespace braze::frontend
