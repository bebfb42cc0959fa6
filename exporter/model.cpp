// A trace and its captures as a model, and its files.
#include <onnx/onnx_pb.h>
#include <set>

#include "braze/onnx.hpp"
#include "braze/ops/complex.hpp"
#include "braze/ops/creation.hpp"
#include "exporter/primitives.hpp"
#include "exporter/return_writes.hpp"
#include "exporter/symbols.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

namespace fs = std::filesystem;

constexpr const char* caller = "export_onnx";
// Protobuf's limit, less room for the lengths of the tensors.
constexpr size_t largest_model = (size_t{2} << 30) - (size_t{16} << 20);
// Runtimes map external tensors into memory if they start on a page. Smaller ones stay in the model.
constexpr size_t page_bytes = 4096;

PureGraph prepare(ir::Graph graph) {
  ir::place(graph, cpu);
  graph = split_complex(std::move(graph));
  for (ir::Parameter& parameter : graph.parameters) parameter.strides.assign(parameter.strides.size(), 0);
  PureGraph pure = return_writes(graph);
  for (const auto pass :
       {choose_composites, ir::remove_dead_code, ir::expand_attention, ir::densify_scatters, ir::fold_constants,
        ir::eliminate_common_subexpressions, ir::remove_proven_checks, ir::remove_dead_code})
    pure.graph = pass(pure.graph);
  return pure;
}

std::string_view bytes_of(const Tensor& dense) {
  return {static_cast<const char*>(dense.data_ptr<const void>()),
          static_cast<size_t>(dense.numel() * itemsize(dense.dtype()))};
}

/// Runtimes warn of these, which are left where a whole operator has not needed an operand.
void remove_unused_constants(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, std::set<std::string>& used) {
  for (onnx::NodeProto& node : nodes) {
    used.insert(node.input().begin(), node.input().end());
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) remove_unused_constants(*attribute.mutable_g()->mutable_node(), used);
    }
  }
  auto is_unused = [&](const onnx::NodeProto& node) {
    return node.op_type() == "Constant" && !used.contains(node.output(0));
  };
  nodes.erase(std::remove_if(nodes.begin(), nodes.end(), is_unused), nodes.end());
}

class Exporter {
 public:
  explicit Exporter(const detail::Snapshot& snapshot)
      : kept_(snapshot.kept), pure_(prepare(ir::parse(snapshot.trace))), builder_(model_, names_of_symbols(graph_)) {
    model_.set_producer_name("braze");
    model_.set_producer_version(BRAZE_VERSION);
    for (const auto& [name, kept] : kept_) {
      if (!kept.tensor.defined()) streams_[kept.state] = 0;
    }
    take_names();
    Wires parameters = add_inputs();
    std::optional<Wire> check_status;
    bind_symbols(builder_, graph_, parameters, check_status);
    Wires results = map_graph(builder_, graph_, parameters, check_status);
    add_outputs(std::move(results), parameters, check_status);
    std::set<std::string> used;
    remove_unused_constants(*model_.mutable_graph()->mutable_node(), used);
  }

  void write(const fs::path& path) {
    size_t bytes = model_.ByteSizeLong();
    for (const Tensor& tensor : tensors_) bytes += bytes_of(tensor).size();
    const std::vector<std::string_view> data = place_tensors(bytes > largest_model);
    detail::write_model(caller, {path, fs::path(path) += ".data", std::bind_front(&Exporter::serialize, this), data});
  }

 private:
  struct Output {
    std::string name;
    ir::Type type;
  };

  bool is_written(int position) const { return std::ranges::binary_search(pure_.written, position); }
  const ir::Type& type_of(int position) const { return graph_.type(graph_.parameters[position].value); }

  /// Before any node can take them.
  void take_names() {
    for (const auto& [value, name, strides, kind] : graph_.parameters)
      names_.push_back(builder_.take_name(streams_.contains(name) && kept_.contains(name) ? "generator" : name));
    for (size_t i = 0; i + pure_.written.size() < graph_.results.size(); ++i)
      outputs_.push_back({builder_.take_name(fmt::format("result{}", i)), graph_.type(graph_.results[i])});
    for (int i = 0; i < std::ssize(names_); ++i) {
      if (!is_written(i) && streams_.contains(graph_.parameters[i].name)) advanced_.push_back(i);
    }
    for (const std::vector<int>* positions : {&pure_.written, &advanced_}) {
      for (const int i : *positions) outputs_.push_back({builder_.take_name(names_[i] + "_out"), type_of(i)});
    }
    if (outputs_.empty())
      support::fail("{}: {} returns no tensor, and writes to none", caller, ir::quote_name(graph_.name));
    model_.mutable_graph()->set_name(builder_.take_name(graph_.name));
  }

  Wire add_initializer(int position, const Tensor& tensor) {
    if (is_complex(tensor.dtype())) return add_initializer(position, view_as_real(tensor));
    const ir::Type& type = type_of(position);
    onnx::TensorProto& initializer = *model_.mutable_graph()->add_initializer();
    initializer.set_name(names_[position]);
    initializer.set_data_type(static_cast<int32_t>(element_type(type.dtype)));
    bool fits = tensor.dtype() == type.dtype && tensor.dim() == type.rank();
    for (int d = 0; fits && d < type.rank(); ++d) {
      initializer.add_dims(static_cast<int64_t>(tensor.size(d)));
      fits = !type.shape[d].is_constant() || type.shape[d] == initializer.dims(d);
    }
    if (!fits)
      support::fail("{}: the captured {} is not {}, so it belongs to another trace", caller, names_[position],
                    to_string(type));
    tensors_.push_back(contiguous(tensor).to(cpu));
    return {&builder_, names_[position], type.dtype};
  }

  /// A generator's state is an input with no default, or each run would draw the same numbers.
  Wires add_inputs() {
    Wires wires;
    std::map<std::string, size_t> positions;
    auto after = [&](const std::string& state) {
      if (type_of(static_cast<int>(positions.at(state))) != ir::Type{i64, {2}})
        support::fail("{}: {} is no generator", caller, state);
      return wires[positions.at(state)] + builder_.sizes({0, streams_[state]});
    };
    for (int i = 0; i < std::ssize(names_); ++i) {
      const std::string& name = graph_.parameters[i].name;
      positions[name] = i;
      const auto kept = kept_.find(name);
      if (kept == kept_.end() || streams_.contains(name)) {
        wires.push_back(builder_.add_input(names_[i], type_of(i)));
      } else if (kept->second.tensor.defined()) {
        wires.push_back(add_initializer(i, kept->second.tensor));
        if (is_written(i)) builder_.add_input(names_[i], type_of(i));
      } else {
        wires.push_back(after(kept->second.state));
        streams_[kept->second.state] = ir::checked_add(streams_[kept->second.state], kept->second.streams);
      }
    }
    for (const auto& [state, count] : streams_) wires[positions.at(state)] = after(state);
    for (Wire& wire : wires) wire = cast(wire, held(wire.dtype));
    return wires;
  }

  void add_outputs(Wires results, const Wires& parameters, const std::optional<Wire>& check_status) {
    builder_.set_origin("output");
    for (const int position : advanced_) results.push_back(parameters[position]);
    for (size_t i = 0; i < results.size(); ++i) {
      if (check_status)  // so that no runtime prunes the checks
        results[i] = node("Gather", {node("Unsqueeze", {results[i], builder_.sizes({0})}), reshape(*check_status, {})});
      builder_.add_output(outputs_[i].name, results[i], outputs_[i].type);
    }
  }

  /// Returns the pieces of the data file.
  std::vector<std::string_view> place_tensors(bool is_too_large) {
    static constexpr std::array<char, page_bytes> padding{};
    std::vector<std::string_view> pieces;
    size_t offset = 0;
    for (int i = 0; i < std::ssize(tensors_); ++i) {
      onnx::TensorProto& initializer = *model_.mutable_graph()->mutable_initializer(i);
      const std::string_view bytes = bytes_of(tensors_[i]);
      if (!is_too_large || bytes.size() < page_bytes) {
        initializer.set_raw_data(bytes.data(), bytes.size());
        continue;
      }
      initializer.set_data_location(onnx::TensorProto::EXTERNAL);
      for (const auto& [key, value] : {std::pair("location", std::string()),
                                       {"offset", std::to_string(offset)},
                                       {"length", std::to_string(bytes.size())}}) {
        onnx::StringStringEntryProto& entry = *initializer.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
      pieces.insert(pieces.end(), {bytes, {padding.data(), -bytes.size() % page_bytes}});
      offset += bytes.size() + pieces.back().size();
    }
    return pieces;
  }

  std::string serialize(const std::string& data_name) {
    for (onnx::TensorProto& initializer : *model_.mutable_graph()->mutable_initializer()) {
      for (onnx::StringStringEntryProto& entry : *initializer.mutable_external_data()) {
        if (entry.key() == "location") entry.set_value(data_name);
      }
    }
    if (model_.ByteSizeLong() > largest_model) support::fail("{}: the model's nodes take over 2 GB", caller);
    return model_.SerializeAsString();
  }

  const std::map<std::string, detail::Kept>& kept_;
  PureGraph pure_;
  const ir::Graph& graph_ = pure_.graph;
  onnx::ModelProto model_;
  Builder builder_;
  std::vector<std::string> names_;  // of the parameters
  std::vector<Output> outputs_;
  std::map<std::string, int64_t> streams_;  // how many each generator has given out
  std::vector<int> advanced_;               // the generators that change by that alone
  std::vector<Tensor> tensors_;             // for each initializer
};

}  // namespace
}  // namespace braze::exporter

namespace braze {

void detail::write_onnx(const std::filesystem::path& path, const Snapshot& snapshot) {
  exporter::Exporter(snapshot).write(path);
}

void export_onnx(const std::filesystem::path& path, const std::filesystem::path& trace) {
  std::error_code ignored;
  for (const char* ending : {"", ".safetensors"}) {
    if (std::filesystem::equivalent(path, trace.native() + ending, ignored))
      support::fail("{}: {} belongs to the trace. Name another file for the model.", exporter::caller, path.string());
  }
  detail::write_onnx(path, detail::Snapshot::read(exporter::caller, trace));
}

}  // namespace braze
