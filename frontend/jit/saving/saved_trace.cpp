#include "frontend/jit/saving/saved_trace.hpp"

#include "frontend/files/formats.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

/// What `action` gives, with the file's name in its errors.
template <class Action>
auto in_file(const fs::path& path, const Action& action) try {
  return action();
} catch (const Error& error) {
  reject("{}: {}", path.string(), driver::message_of(error));
}

std::string read_text(const fs::path& path) {
  const InputFile file(path);
  refuse_known_formats(file);
  in_file(path, [&] { ir::require_text_length(file.size()); });
  return file.text(0, file.size());
}

}  // namespace

std::map<std::string, SavedTrace::Kept> kept_by(const Recording& recording) {
  const auto& [graph, made] = recording;
  const Signature& signature = made->signature;
  if (!signature.overlaps.empty())
    reject("a tensor that the function writes to overlaps another. Save it for arguments that are apart.");

  std::map<std::string, SavedTrace::Kept> kept;
  std::map<int, std::string> names;  // of inputs
  std::map<size_t, Draw> draws;
  for (const Draw& draw : made->draws) draws[draw.parameter] = draw;
  for (size_t position = 0; position < graph.parameters.size(); ++position) {
    const std::string& name = graph.parameters[position].name;
    const int input = made->parameter_inputs[position];
    if (draws.contains(position)) {
      kept[name] = {{}, draws[position].count, names.at(input)};
      continue;
    }
    names[input] = name;
    if (const auto capture = input - std::ssize(signature.tensors); capture >= 0)
      kept[name] = {Access::tensor(signature.captures[capture].impl.lock())};
  }
  return kept;
}

void save_trace(const fs::path& path, const Recording& recording) {
  const OperatorScope scope("save_trace");
  require_fitting_name(path, "a trace", {".trace"});
  write_trace_and_captures(path, recording.specialization->trace, kept_by(recording));
}

ir::Graph read_graph(const fs::path& path) {
  const std::string text = read_text(path);
  return in_file(path, [&] { return ir::remove_composites(ir::parse(text)); });
}

SavedTrace read_trace(const fs::path& path) {
  const std::string text = read_text(path);
  SavedTrace trace{path, in_file(path, [&] { return ir::parse(text); })};
  trace.assignments = in_file(path, [&] { return read_assignments(text, trace.graph.results.size()); });
  trace.kept = read_captures(path, text, trace.graph);
  return trace;
}

void require_outside_trace(const fs::path& output, const fs::path& trace) {
  std::error_code ignored;
  for (const fs::path& part : {trace, captures_beside(trace)}) {
    if (fs::equivalent(output, part, ignored))
      reject("{} would replace the trace, or what it captured. Name another file.", output.string());
  }
}

}  // namespace braze::frontend
