#include "exporter/builder.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "ir/expr/bounds.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

// The first with bitwise operators, and with scatters that take extremes.
constexpr int64_t opset = 18;
constexpr const char* own_domain = "braze";
// Protobuf reads messages that nest 100 deep, and each subgraph takes three of those levels.
constexpr size_t deepest_subgraphs = 30;

template <class Proto>
void import_opsets(Proto& proto) {
  proto.add_opset_import()->set_version(opset);
  onnx::OperatorSetIdProto& own = *proto.add_opset_import();
  own.set_domain(own_domain);
  own.set_version(1);
}

void assign(AttributeProto& attribute, int64_t value) {
  attribute.set_type(AttributeProto::INT);
  attribute.set_i(value);
}
void assign(AttributeProto& attribute, float value) {
  attribute.set_type(AttributeProto::FLOAT);
  attribute.set_f(value);
}
void assign(AttributeProto& attribute, const std::string& value) {
  attribute.set_type(AttributeProto::STRING);
  attribute.set_s(value);
}
void assign(AttributeProto& attribute, const std::vector<int64_t>& values) {
  attribute.set_type(AttributeProto::INTS);
  attribute.mutable_ints()->Add(values.begin(), values.end());
}
void assign(AttributeProto& attribute, const Subgraph& graph) {
  attribute.set_type(AttributeProto::GRAPH);
  attribute.mutable_g()->Swap(graph.get());
}

/// Protobuf's readers refuse a name that is not UTF-8, and C strings end at a zero.
std::string printable(std::string_view text) {
  std::string shown;
  for (const char c : text) shown += c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("%{:02X}", uint8_t(c));
  return shown.empty() ? "_" : shown;
}

}  // namespace

const int64_t unsigned_element_type = TensorProto::UINT64;

int64_t element_type(DType dtype) {
  switch (dtype) {
    case boolean: return TensorProto::BOOL;
    case u8: return TensorProto::UINT8;
    case i8: return TensorProto::INT8;
    case i16: return TensorProto::INT16;
    case i32: return TensorProto::INT32;
    case i64: return TensorProto::INT64;
    case f16: return TensorProto::FLOAT16;
    case bf16: return TensorProto::BFLOAT16;
    case f32: return TensorProto::FLOAT;
    default: return TensorProto::DOUBLE;
  }
}

Builder::Builder(onnx::ModelProto& model, std::vector<std::string> dimensions)
    : model_(model), dimensions_(std::move(dimensions)), scopes_{{model.mutable_graph()}} {
  model.set_ir_version(8);  // that of the opset
  import_opsets(model);
  std::ranges::transform(dimensions_, dimensions_.begin(), printable);
}

std::string Builder::take_name(std::string_view wanted) {
  const std::string stem = printable(wanted);
  std::string name = stem;
  while (!names_.insert(name).second) name = fmt::format("{}_{}", stem, ++counts_[stem]);
  return name;
}

void Builder::set_origin(std::string_view origin) { origin_ = origin; }

Wire Builder::new_wire(DType dtype) { return {this, take_name(origin_), dtype}; }

void Builder::declare(onnx::ValueInfoProto& info, const std::string& name, const ir::Type& type) const {
  info.set_name(name);
  onnx::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(element_type(type.dtype)));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const ir::Expr& size : type.shape) {
    if (size.is_constant()) {
      shape.add_dim()->set_dim_value(size.constant());
    } else {
      shape.add_dim()->set_dim_param(to_string(size, dimensions_));
    }
  }
}

Wire Builder::add_input(const std::string& name, const ir::Type& type) {
  declare(*scopes_.back().graph->add_input(), name, type);
  return {this, name, type.dtype};
}

// An output has to be that of a node in its own graph, and no other output.
void Builder::add_output(const std::string& name, const Wire& value, const ir::Type& type) {
  node("Identity", {cast(value, type.dtype)});
  onnx::GraphProto& graph = *scopes_.back().graph;
  graph.mutable_node()->rbegin()->set_output(0, name);
  declare(*graph.add_output(), name, type);
}

Wires Builder::add(const std::string& op, const Wires& inputs, const std::vector<DType>& dtypes,
                   const Attributes& attributes) {
  onnx::NodeProto& added = *scopes_.back().graph->add_node();
  added.set_op_type(op);
  for (const Wire& input : inputs) added.add_input(input.name);
  Wires outputs;
  for (const DType dtype : dtypes) added.add_output(outputs.emplace_back(new_wire(dtype)).name);
  added.set_name(outputs[0].name);
  for (const auto& [name, value] : attributes) {
    AttributeProto& attribute = *added.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& each) { assign(attribute, each); }, value);
  }
  return outputs;
}

Wire Builder::require_zero(const Wire& count, std::string_view complaint) {
  // OpenVINO lets an index out of bounds pass, drops a reshape of one dimension, and tests a computed shape only once.
  const Wire numbers = node("Range", {number(0), reshape(count, {}) + number(1), number(1)});
  const Wire zero = node("Reshape", {numbers, sizes({1, 1})}, {{"allowzero", 1}});
  scopes_.back().graph->mutable_node()->rbegin()->set_name(take_name(complaint));
  return node("ReduceSum", {zero, sizes({0})}, {{"keepdims", 0}});
}

Wire Builder::remember(const std::string& key, const std::function<Wire()>& make) {
  // A constant of an outer graph is an input to an inner one, whose shapes could then not be inferred.
  const auto found = scopes_.back().known.find(key);
  if (found != scopes_.back().known.end()) return found->second;
  const Wire made = make();
  return scopes_.back().known[key] = made;
}

Wire Builder::add_constant(DType dtype, const std::vector<int64_t>& dims, std::string bytes) {
  return remember(fmt::format("{} {} {}", to_string(dtype), dims.size(), bytes), [&] {
    Wire made = add("Constant", {}, {dtype})[0];
    AttributeProto& value = *scopes_.back().graph->mutable_node()->rbegin()->add_attribute();
    value.set_name("value");
    value.set_type(AttributeProto::TENSOR);
    value.mutable_t()->set_data_type(static_cast<int32_t>(element_type(dtype)));
    value.mutable_t()->mutable_dims()->Add(dims.begin(), dims.end());
    value.mutable_t()->set_raw_data(std::move(bytes));
    return made;
  });
}

Wire Builder::constant(ir::Scalar value) {
  std::string bytes(itemsize(value.dtype()), 0);
  value.store(bytes.data());
  Wire made = add_constant(value.dtype(), {}, std::move(bytes));
  made.may_be_minus_zero = value == ir::Scalar::from_real(-0.0, value.dtype());
  return made;
}

Wire Builder::sizes(const ir::Shape& shape) {
  if (std::ranges::all_of(shape, &ir::Expr::is_constant)) {
    const std::vector<int64_t> values = ir::evaluate(shape, {});
    return add_constant(i64, {std::ssize(values)},
                        {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)});
  }
  return remember(to_string(shape), [&] {
    if (shape.size() == 1) return evaluate(shape[0]);
    Wires pieces;
    for (const ir::Expr& size : shape) pieces.push_back(sizes({size}));
    return concat(pieces, 0);
  });
}

Wire Builder::number(const ir::Expr& expr) {
  if (expr.is_constant()) return constant(ir::Scalar::from_integer(expr.constant(), i64));
  return remember(to_string(expr), [&] { return reshape(sizes({expr}), {}); });
}

Wire Builder::iota(const ir::Expr& length) { return node("Range", {number(0), number(length), number(1)}); }

Wire Builder::evaluate(const ir::Expr& expr) {
  std::optional<Wire> total;
  if (expr.constant() != 0) total = sizes({expr.constant()});
  for (const auto& [coefficient, factors] : expr.terms()) {
    Wire product = evaluate(*factors[0]);
    for (const ir::AtomRef& factor : std::span(factors).subspan(1)) product = product * evaluate(*factor);
    if (coefficient != 1) product = product * number(coefficient);
    total = total ? *total + product : product;
  }
  return *total;
}

Wire Builder::evaluate(const ir::Atom& atom) {
  if (atom.is_leaf()) return symbols_.at(atom.id);
  const Wire left = sizes({atom.left});
  if (atom.kind == ir::AtomKind::min || atom.kind == ir::AtomKind::max)
    return node(atom.kind == ir::AtomKind::min ? "Min" : "Max", {left, sizes({atom.right})});
  const Wire divisor = sizes({ir::max(atom.right, 1)});
  const Wire rest = node("Mod", {left, divisor});  // with the sign of the divisor
  const Wire result = atom.kind == ir::AtomKind::mod ? rest : (left - rest) / divisor;
  return ir::provably_at_most(1, atom.right) ? result : result * sizes({ir::min(atom.right, 1)});
}

Subgraph Builder::subgraph(const Types& inputs, const Types& outputs, const Body& body) {
  if (scopes_.size() > deepest_subgraphs)
    support::fail("export_onnx: {} is nested over {} deep, which protobuf cannot read", origin_, deepest_subgraphs);
  auto graph = std::make_shared<onnx::GraphProto>();
  const std::string origin = origin_;
  graph->set_name(take_name(origin));
  scopes_.push_back({graph.get()});
  Wires given;
  for (const ir::Type& type : inputs) given.push_back(add_input(take_name(origin), type.with(held(type.dtype))));
  const Wires made = body(given);
  origin_ = origin;
  for (size_t i = 0; i < made.size(); ++i)
    add_output(take_name(origin), made[i], outputs[i].with(held(outputs[i].dtype)));
  scopes_.pop_back();
  return graph;
}

Builder::Function Builder::define(const ir::Graph& region, const Wires& inputs, const Body& body) {
  onnx::FunctionProto function;
  Function defined{take_name(origin_), {}};
  function.set_domain(own_domain);
  function.set_name(defined.name);
  import_opsets(function);

  onnx::GraphProto nodes;
  std::vector<Scope> outer_scopes = std::exchange(scopes_, {{&nodes}});
  const std::map<int, Wire> outer_symbols = symbols_;
  const std::string origin = origin_;
  Wires given = inputs;
  for (Wire& input : given) function.add_input((input = new_wire(input.dtype)).name);
  for (auto& [id, symbol] : symbols_) function.add_input((symbol = new_wire(i64)).name);
  for (const Wire& result : body(given)) {
    function.add_output(node("Identity", {result}).name);
    defined.results.push_back(result.dtype);
  }
  scopes_ = std::move(outer_scopes);
  symbols_ = outer_symbols;
  origin_ = origin;

  function.mutable_node()->Swap(nodes.mutable_node());
  *model_.add_functions() = std::move(function);
  return functions_[&region] = defined;
}

Wires Builder::call(const ir::Graph& region, const Wires& inputs, const Body& body) {
  const Function function = functions_.contains(&region) ? functions_.at(&region) : define(region, inputs, body);
  Wires passed = inputs;
  for (const auto& [id, symbol] : symbols_) passed.push_back(symbol);
  Wires results = add(function.name, passed, function.results);
  scopes_.back().graph->mutable_node()->rbegin()->set_domain(own_domain);
  return results;
}

}  // namespace braze::exporter
