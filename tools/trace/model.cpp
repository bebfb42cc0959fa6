// The commands on ONNX models, in a build that has that component.
#include "braze/onnx.hpp"
#include "braze/ops.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"
#include "trace/sizes.hpp"
#include "trace/source.hpp"

namespace braze::tools {

#ifdef BRAZE_HAS_ONNX

namespace {

using Named = std::map<std::string, Tensor>;

/// A dynamic size with no name is taken for the same as those at its place in other inputs.
Interface interface_of(const OnnxModel& model) {
  Interface interface{.kind = "model", .ties_sizes = false};
  for (const OnnxTensor& input : model.inputs()) {
    ir::Type type{input.dtype};
    for (const auto& [exact, name] : input.shape.value_or(std::vector<OnnxTensor::Size>())) {
      const std::string own = name.empty() ? fmt::format("dim{}", type.rank()) : name;
      const auto id = std::ranges::find(interface.symbols, own, &ir::Symbol::name) - interface.symbols.begin();
      if (!exact && id == std::ssize(interface.symbols)) interface.symbols.push_back({own});
      type.shape.push_back(exact ? ir::Expr(*exact) : ir::Expr::symbol(static_cast<int>(id)));
    }
    interface.inputs.push_back({input.name, type, input.has_default});
  }
  return interface;
}

Named by_name(const Interface& interface, const std::vector<Tensor>& tensors) {
  Named named;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) named[interface.inputs[i].name] = tensors[i];
  }
  return named;
}

/// They all differ, so that tracing takes none for another. Those after the batch suit most strides of an image.
std::map<int, int64_t> with_example_sizes(const Interface& interface, std::map<int, int64_t> sizes) {
  constexpr int64_t batch = 2, step = 32;
  int64_t next = 0;
  for (const Interface::Input& input : interface.inputs) {
    for (int d = 0; d < input.type.rank(); ++d) {
      const ir::Atom* symbol = input.type.shape[d].as_atom();
      if (symbol != nullptr && !sizes.contains(symbol->id)) sizes[symbol->id] = d == 0 ? batch : next += step;
    }
  }
  return sizes;
}

void require_symbolic(const ir::Graph& graph, const Interface& interface, const std::vector<size_t>& passed,
                      const std::map<int, int64_t>& exact) {
  for (size_t i = 0; i < passed.size(); ++i) {
    const Interface::Input& input = interface.inputs[passed[i]];
    for (int d = 0; d < input.type.rank(); ++d) {
      if (graph.type(graph.parameters[i].value).shape[d].is_constant() &&
          !with_sizes(input.type.shape[d], exact).is_constant())
        support::fail("an operator needs dimension {} of {} to be exact", d, ir::quote_name(input.name));
    }
  }
}

/// Gives the trace's parameters and symbols the model's names.
std::string renamed(const std::string& trace, const Interface& interface, const std::vector<size_t>& passed) {
  ir::Graph graph = ir::parse(trace);
  for (size_t i = 0; i < passed.size(); ++i) {
    const Interface::Input& input = interface.inputs[passed[i]];
    const ir::Shape& shape = graph.type(graph.parameters[i].value).shape;
    for (size_t d = 0; d < std::min(shape.size(), input.type.shape.size()); ++d) {
      const ir::Atom *traced = shape[d].as_atom(), *declared = input.type.shape[d].as_atom();
      if (traced == nullptr || declared == nullptr) continue;
      const std::string& name = interface.symbols[declared->id].name;
      if (std::ranges::count(graph.symbols, name, &ir::Symbol::name) == 0) graph.symbols[traced->id].name = name;
    }
  }
  return print(graph);
}

}  // namespace

Runnable run_model(const TraceOptions& trace, const RunOptions& options) {
  const Device device = chosen_device(trace).value_or(cpu);
  const OnnxModel model = import_onnx(trace.file, {.device = device});
  const Interface interface = interface_of(model);
  const Named inputs =
      by_name(interface, read_inputs(interface, options, given_sizes(interface.symbols, trace), device));
  auto call = [=] {
    Named results = model(inputs);
    Outputs outputs;
    for (const OnnxTensor& output : model.outputs()) outputs.emplace_back(output.name, results.at(output.name));
    return outputs;
  };
  return {model.outputs().size(), call};
}

Traced trace_model(const TraceOptions& trace, const RunOptions& example) {
  const OnnxModel model = import_onnx(trace.file);
  const Interface interface = interface_of(model);
  const std::map<int, int64_t> exact = given_sizes(interface.symbols, trace);
  const RunOptions made_up{.inputs = example.inputs, .fills_at_random = true};
  const std::vector<Tensor> given =
      read_inputs(interface, made_up, example.inputs.empty() ? with_example_sizes(interface, exact) : exact, cpu);
  Traced traced;
  std::vector<size_t> passed;
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined()) continue;
    std::vector<int> dims;
    for (int d = 0; d < given[i].dim(); ++d) {
      const ir::Shape& declared = interface.inputs[i].type.shape;
      if (d >= std::ssize(declared) || !with_sizes(declared[d], exact).is_constant()) dims.push_back(d);
    }
    arguments.push_back(dims.empty() ? given[i] : dynamic(given[i], dims));
    passed.push_back(i);
    traced.names.argument_names.push_back(interface.inputs[i].name);
  }
  for (const OnnxTensor& output : model.outputs()) traced.names.result_names.push_back(output.name);

  auto body = [&](const std::vector<Tensor>& tensors) {
    Named inputs;
    for (size_t i = 0; i < tensors.size(); ++i) inputs[traced.names.argument_names[i]] = tensors[i];
    const Named outputs = model(inputs);
    std::vector<Tensor> results;
    results.reserve(outputs.size());
    for (const std::string& name : traced.names.result_names) results.push_back(outputs.at(name));
    return results;
  };
  const bool is_made_up = interface.symbols.size() > exact.size() && example.inputs.empty();
  auto take = [&] {
    return detail::Snapshot::take_all("compile", jit(body, {.name = trace.file.stem(), .pure = true}), arguments);
  };
  try {
    traced.snapshots = take();
    if (is_made_up) require_symbolic(ir::parse(traced.snapshots.back().trace), interface, passed, exact);
  } catch (const Error& error) {
    if (is_made_up)
      support::fail("{}\nIt was traced at made-up sizes. Give `compile` example inputs, or fix a size with --size.",
                    error.what());
    if (example.inputs.empty()) throw;
    body(arguments);  // from which the model learns the sizes that depend on values
    traced.snapshots = take();
  }
  for (detail::Snapshot& snapshot : traced.snapshots) snapshot.trace = renamed(snapshot.trace, interface, passed);
  return traced;
}

void export_trace(const TraceOptions& trace, const std::filesystem::path& model) { export_onnx(model, trace.file); }

#else

namespace {

[[noreturn]] void refuse_models() {
  throw Error("this Braze was built without ONNX. Install libonnx-dev and libprotobuf-dev, and build it again.");
}

}  // namespace

Runnable run_model(const TraceOptions& /*trace*/, const RunOptions& /*options*/) { refuse_models(); }
Traced trace_model(const TraceOptions& /*trace*/, const RunOptions& /*example*/) { refuse_models(); }
void export_trace(const TraceOptions& /*trace*/, const std::filesystem::path& /*model*/) { refuse_models(); }

#endif

}  // namespace braze::tools
