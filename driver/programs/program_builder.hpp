// Graphs to the manifest and the sections of a program's file.
#pragma once

#include "ir/plan/manifest.hpp"

namespace braze::driver {

/// The graph of one signature. Its parameters are those of the manifest.
struct ExportedGraph {
  ir::Graph graph;
  std::vector<std::vector<int64_t>> tuned_to{};  // values of its symbols
  std::map<int, int64_t> usual{};
};

class ProgramBuilder {
 public:
  /// The bytes must outlive this.
  int add_section(std::string_view bytes);
  /// The same for code, which is stored once however often it is added.
  int add_code(std::string bytes);
  /// With no targets, those that are usual for the device.
  void add_variants(std::vector<std::string> targets, Device device, int64_t cores,
                    std::span<const ExportedGraph> graphs);

  ir::Manifest manifest;
  std::vector<std::string_view> sections;

 private:
  std::map<std::string, int> code_;
};

}  // namespace braze::driver
