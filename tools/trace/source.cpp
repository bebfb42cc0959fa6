#include "trace/source.hpp"

#include "frontend/files/formats.hpp"
#include "frontend/jit/saving/loaded_program.hpp"
#include "frontend/jit/saving/replayer.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/split_phases.hpp"
#include "ir/text/text.hpp"
#include "runtime/program/file.hpp"
#include "trace/sizes.hpp"

namespace braze::tools {
namespace {

using Tensors = std::vector<Tensor>;

std::vector<Dim> given_dims(const std::vector<int>& ids, const std::vector<ir::Symbol>& symbols,
                            const std::map<int, int64_t>& sizes) {
  std::vector<Dim> dims;
  for (const int id : ids) {
    if (!sizes.contains(id)) support::fail("the trace needs a value for {0}, such as --size {0}=1", symbols[id].name);
    dims.emplace_back(sizes.at(id));
  }
  return dims;
}

detail::Flattened flatten_call(const Tensors& tensors, const std::vector<Dim>& dims) {
  detail::Flattened flattened;
  detail::walk_tuple<false>(std::tie(tensors, dims), flattened);
  return flattened;
}

Runnable run_saved_trace(const TraceOptions& trace, const RunOptions& options) {
  frontend::SavedTrace saved = frontend::read_trace(trace.file);
  const Device device = chosen_device(trace).value_or(device_of(saved.graph));
  const auto replayer = std::make_shared<const frontend::Replayer>(std::move(saved), device);
  const ir::Graph& graph = replayer->graph();
  Interface interface{"trace", graph.symbols};
  for (const size_t position : replayer->passed_parameters())
    interface.inputs.push_back({graph.parameters[position].name, graph.type(graph.parameters[position].value)});
  const std::map<int, int64_t> sizes = given_sizes(graph.symbols, trace);
  const std::vector<Dim> dims = given_dims(replayer->passed_symbols(), graph.symbols, sizes);
  const Tensors arguments = read_inputs(interface, options, sizes, device);
  const auto function = jit([=](const Tensors& tensors) { return replayer->replay(flatten_call(tensors, dims)); },
                            {.name = graph.name, .pure = true});
  auto call = [=] {
    Outputs outputs;
    for (const Tensor& result : function(arguments))
      outputs.emplace_back(fmt::format("result{}", outputs.size()), result);
    return outputs;
  };
  return {graph.results.size(), call, replayer->written(arguments)};
}

Runnable run_program(const TraceOptions& trace, const RunOptions& options) {
  support::require(!options.checks, "--check needs a graph to interpret, and a program has only machine code");
  const auto loaded =
      std::make_shared<const frontend::LoadedProgram>(trace.file, LoadProgramOptions{chosen_device(trace)});
  const ir::Manifest& manifest = loaded->program().manifest();
  const ir::Manifest::Signature& signature = manifest.signatures.back();
  Interface interface{"program"};
  for (const std::string& name : signature.names) interface.symbols.push_back({name});
  std::vector<int> integers;
  for (const std::string& name : manifest.integers) {
    integers.push_back(static_cast<int>(std::ranges::find(signature.names, name) - signature.names.begin()));
    if (integers.back() == std::ssize(signature.names)) integers.back() = static_cast<int>(interface.symbols.size());
    interface.symbols.resize(std::max<size_t>(interface.symbols.size(), integers.back() + 1));
    interface.symbols[integers.back()] = {name, true};
  }
  std::vector<const ir::Manifest::Parameter*> passed;
  for (const ir::Manifest::Parameter& parameter : manifest.parameters) {
    if (parameter.role != ir::Manifest::Parameter::Role::argument) continue;
    interface.inputs.push_back({parameter.name, signature.arguments[passed.size()]});
    passed.push_back(&parameter);
  }
  const std::map<int, int64_t> sizes = given_sizes(interface.symbols, trace);
  const std::vector<Dim> dims = given_dims(integers, interface.symbols, sizes);
  Tensors arguments = read_inputs(interface, options, sizes, loaded->program().device());
  std::map<std::string, Tensor> written;
  for (size_t i = 0; i < passed.size(); ++i) {
    if (passed[i]->is_generator) arguments[i] = arguments[i].to(cpu);
    if (passed[i]->is_written) written[passed[i]->name] = arguments[i];
  }
  auto call = [=, names = manifest.results] {
    Outputs outputs;
    for (const Tensor& result : loaded->run(flatten_call(arguments, dims)))
      outputs.emplace_back(names[outputs.size()], result);
    return outputs;
  };
  return {manifest.results.size(), call, written};
}

/// With the options' sizes, and on their device.
ir::Graph as_chosen(ir::Graph graph, const TraceOptions& trace) {
  fix_sizes(graph, given_sizes(graph.symbols, trace));
  if (const std::optional<Device> device = chosen_device(trace)) place(graph, *device);
  return graph;
}

}  // namespace

SourceKind kind_of_source(const std::filesystem::path& file) {
  const std::string start = frontend::InputFile(file).text(0, runtime::program_magic.size());
  if (start == runtime::program_magic || frontend::extension_of(file) == ".braze") return SourceKind::program;
  // A model starts with the tag of its version, and no text does.
  return start.front() == '\x08' || frontend::extension_of(file) == ".onnx" ? SourceKind::model : SourceKind::trace;
}

Runnable open_to_run(const TraceOptions& trace, const RunOptions& options) {
  const SourceKind kind = kind_of_source(trace.file);
  if (kind == SourceKind::model) return run_model(trace, options);
  return kind == SourceKind::program ? run_program(trace, options) : run_saved_trace(trace, options);
}

Traced open_to_export(const TraceOptions& trace, const RunOptions& example) {
  if (kind_of_source(trace.file) == SourceKind::model) return trace_model(trace, example);
  support::require(example.inputs.empty(), "a trace has its sizes already, and takes no example inputs");
  detail::Snapshot snapshot = detail::Snapshot::read("compile", trace.file);
  const std::string comment = snapshot.trace.substr(snapshot.trace.rfind('}') + 1);
  snapshot.trace = print(as_chosen(ir::parse(snapshot.trace), trace)) + comment;
  return {{std::move(snapshot)}};
}

std::vector<ir::Graph> open_to_lower(const TraceOptions& trace) {
  ir::Graph graph;
  if (kind_of_source(trace.file) == SourceKind::model) {
    TraceOptions on_cpu = trace;
    on_cpu.device.clear();
    const detail::Snapshot snapshot = trace_model(on_cpu, {}).snapshots.front();
    graph = ir::remove_composites(ir::parse(snapshot.trace));
    for (ir::Parameter& parameter : graph.parameters) {
      const auto kept = snapshot.kept.find(parameter.name);
      if (kept != snapshot.kept.end() && kept->second.tensor.defined()) parameter.kind = ir::Parameter::Kind::constant;
    }
    place(graph, chosen_device(trace).value_or(cpu));
  } else {
    graph = as_chosen(frontend::read_graph(trace.file), trace);
    place(graph, device_of(graph));
  }
  if (!ir::reads_sizes(graph)) return {std::move(graph)};
  std::vector<ir::Graph> phases;
  for (ir::PhaseGraph& each : ir::split_phases(graph)) phases.push_back(std::move(each.graph));
  return phases;
}

}  // namespace braze::tools
