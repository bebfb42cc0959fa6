// A trace in a file, and beside it a safetensors file with what the function had captured.
#pragma once
#include <filesystem>

#include "braze/detail/components.hpp"
#include "frontend/jit/record.hpp"

namespace braze::frontend {

struct SavedTrace {
  using Kept = detail::Kept;

  std::filesystem::path path;
  ir::Graph graph;
  std::map<std::string, Kept> kept;  // by the names of parameters
};

std::map<std::string, SavedTrace::Kept> kept_by(const Recording& recording);
void save_trace(const std::filesystem::path& path, const Recording& recording);

/// The graph alone. Errors name the file.
ir::Graph read_graph(const std::filesystem::path& path);
SavedTrace read_trace(const std::filesystem::path& path);
std::filesystem::path captures_beside(const std::filesystem::path& trace);

}  // namespace braze::frontend
