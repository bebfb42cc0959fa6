// What the commands are given: a trace, an ONNX model or a program.
#pragma once
#include "braze/export.hpp"
#include "commands.hpp"
#include "trace/inputs.hpp"

namespace braze::tools {

enum class SourceKind : uint8_t { trace, model, program };
SourceKind kind_of_source(const std::filesystem::path& file);

using Outputs = std::vector<std::pair<std::string, Tensor>>;

/// Something to run, with its arguments read.
struct Runnable {
  size_t result_count;
  std::function<Outputs()> call;
  std::map<std::string, Tensor> written{};
};
Runnable open_to_run(const TraceOptions& trace, const RunOptions& options);

/// A trace, or a model traced at the sizes of the example inputs, or at made-up ones.
struct Traced {
  std::vector<detail::Snapshot> snapshots;
  ProgramOptions names{};
};
Traced open_to_export(const TraceOptions& trace, const RunOptions& example = {});

/// The graph of each phase, with the options' sizes and on their device.
std::vector<ir::Graph> open_to_lower(const TraceOptions& trace);

// In model.cpp.
Runnable run_model(const TraceOptions& trace, const RunOptions& options);
Traced trace_model(const TraceOptions& trace, const RunOptions& example);

}  // namespace braze::tools
