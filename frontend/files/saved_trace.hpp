// A trace in a file, and beside it a safetensors file with what the function had captured.
#pragma once
#include <filesystem>

#include "frontend/jit/record.hpp"

namespace braze::frontend {

struct SavedTrace {
  /// What fills a parameter for which no argument does.
  struct Kept {
    Tensor tensor;
    int64_t streams = 0;  // for a ticket, which has no tensor: how many it reserves,
    std::string state{};  // and the parameter that is its generator's state
  };

  std::filesystem::path path;
  ir::Graph graph;
  std::map<std::string, Kept> kept;  // by the names of parameters
};

void save_trace(const std::filesystem::path& path, const Recording& recording);

/// The graph alone. Errors name the file.
ir::Graph read_graph(const std::filesystem::path& path);
SavedTrace read_trace(const std::filesystem::path& path);
std::filesystem::path captures_beside(const std::filesystem::path& trace);

}  // namespace braze::frontend
