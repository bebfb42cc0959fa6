#include "frontend/files/saved_trace.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "frontend/files/safetensors.hpp"
#include "ir/text.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

constexpr const char* version_key = "braze_trace_version";

/// A ticket's entry in the metadata is "STREAMS STATE".
SavedTrace::Kept parse_ticket(const MappedFile& file, const std::string& name, std::string_view text) {
  SavedTrace::Kept ticket;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), ticket.streams);
  if (error != std::errc() || end == text.end() || ticket.streams < 0)
    file.refuse("the entry for {} is damaged", ir::quote_name(name));
  ticket.state = {end + 1, text.end()};
  return ticket;
}

std::map<std::string, SavedTrace::Kept> read_captures(const fs::path& path, const ir::Graph& graph) {
  const MappedFile file(path);
  Safetensors contents = read_safetensors(file);
  if (contents.metadata[version_key] != std::to_string(ir::trace_format_version))
    file.refuse("it was not written by `save_trace`, or is of another version than {}", ir::trace_format_version);
  std::map<std::string, SavedTrace::Kept> kept;
  std::set<std::string> tensor_names;
  for (const ir::Parameter& parameter : graph.parameters) {
    const std::string& name = parameter.name;
    if (const auto ticket = contents.metadata.find(name); ticket != contents.metadata.end()) {
      kept[name] = parse_ticket(file, name, ticket->second);
      if (!tensor_names.contains(kept[name].state)) file.refuse("it belongs to another trace");
      continue;
    }
    tensor_names.insert(name);
    if (const auto tensor = contents.tensors.find(name); tensor != contents.tensors.end())
      kept[name] = {tensor->second};
  }
  return kept;
}

}  // namespace

fs::path captures_beside(const fs::path& trace) { return fs::path(trace) += ".safetensors"; }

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
  Safetensors captures;
  for (const auto& [name, kept] : kept_by(recording)) {
    if (kept.tensor.defined()) {
      captures.tensors[name] = kept.tensor;
    } else {
      captures.metadata[name] = fmt::format("{} {}", kept.streams, kept.state);
    }
  }

  NewFile file(path);
  file.write(recording.specialization->trace);
  if (!captures.tensors.empty() || !captures.metadata.empty()) {
    captures.metadata[version_key] = std::to_string(ir::trace_format_version);
    write_safetensors(captures_beside(path), captures);
  }
  file.publish();
}

ir::Graph read_graph(const fs::path& path) {
  const MappedFile file(path);
  if (const std::string_view kind = file.guess_kind(""); !kind.empty()) file.refuse("it is {}", kind);
  try {
    return ir::parse(file.bytes());
  } catch (const Error& error) {
    file.refuse("{}", error.what());
  }
}

SavedTrace read_trace(const fs::path& path) {
  SavedTrace trace{path, read_graph(path), {}};
  std::error_code ignored;
  if (fs::exists(captures_beside(path), ignored)) trace.kept = read_captures(captures_beside(path), trace.graph);
  return trace;
}

}  // namespace braze::frontend
