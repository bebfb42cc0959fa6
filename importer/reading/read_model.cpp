#include "importer/reading/read_model.hpp"

#include <deque>
#include <ranges>
#include <set>
#include <unordered_map>

#include "importer/operators/operators.hpp"
#include "importer/operators/patterns.hpp"
#include "importer/reading/literals.hpp"
#include "importer/reading/message.hpp"
#include "importer/reading/node_order.hpp"
#include "ir/graph/limits.hpp"
#include "ir/text/text.hpp"

namespace braze::importer {
namespace {

// Before the first, operators broadcast in another way.
constexpr int64_t oldest_opset = 7, newest_opset = 29;
// Functions that call each other can stand for exponentially many nodes. A large model has a few hundred thousand
// names.
constexpr int64_t most_names = 2'000'000;
constexpr int deepest_nesting = 64;
// The numbers of NodeProto.overload, FunctionProto.attribute_proto and FunctionProto.overload.
constexpr int node_overload = 8, function_defaults = 11, function_overload = 13;

std::string shown(const std::string& name) { return ir::quote(name.substr(0, longest_shown_name)); }

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t opset_in(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports, int64_t otherwise) {
  const auto found = std::ranges::find_if(imports, is_default_domain, &onnx::OperatorSetIdProto::domain);
  return found == imports.end() ? otherwise : found->version();
}

OnnxTensor declaration_of(const onnx::ValueInfoProto& info) {
  OnnxTensor declared{info.name()};
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  if (type.elem_type() != 0) declared.dtype = element_type(type.elem_type()).dtype;
  if (!type.has_shape()) return declared;
  ir::require_rank(type.shape().dim_size());
  auto& shape = declared.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& size : type.shape().dim()) {
    const bool is_exact = size.has_dim_value() && size.dim_value() >= 0;  // some tools write -1 for any
    shape.push_back({is_exact ? std::optional(size.dim_value()) : std::nullopt, size.dim_param()});
  }
  return declared;
}

class ModelReader {
 public:
  ModelReader(onnx::ModelProto& proto, const std::filesystem::path& path, Device device)
      : proto_(proto), literals_(path, device) {
    model_.name = path.stem();
    model_.device = device;
    for (onnx::FunctionProto& function : *proto.mutable_functions()) {
      Function& own =
          functions_[{function.domain(), function.name(), newer_fields(function, function_overload)}] = {&function};
      for (const std::string& bytes : newer_fields(function, function_defaults))
        support::require(own.defaults.emplace_back().ParseFromString(bytes), "a function's attribute is damaged");
    }
  }

  Model read() {
    onnx::GraphProto& graph = *proto_.mutable_graph();
    require_supported(graph);
    support::require(graph.output_size() > 0, "it has no output");
    Scope scope{.opset = opset_in(proto_.opset_import(), 0)};
    model_.graph = read_graph(graph, scope);
    for (const onnx::TensorProto& each : graph.initializer())
      model_.initializers[each.name()] = scope.values.at(each.name());
    for (const onnx::ValueInfoProto& input : graph.input())
      model_.inputs.emplace_back(declaration_of(input)).has_default = model_.initializers.contains(input.name());
    return std::move(model_);
  }

 private:
  struct Function {
    onnx::FunctionProto* proto = nullptr;
    std::deque<onnx::AttributeProto> defaults{};
  };

  /// The names of a graph, or of one call of a function.
  struct Scope {
    int64_t opset;
    const Scope* outer = nullptr;
    const std::map<std::string, std::shared_ptr<const Attribute>, std::less<>>* attributes = nullptr;  // of the call
    int depth = 0;
    std::unordered_map<std::string_view, int> values{};
  };

  Function* find_function(const onnx::NodeProto& node) {
    const auto found = functions_.find({node.domain(), node.op_type(), newer_fields(node, node_overload)});
    return found == functions_.end() ? nullptr : &found->second;
  }

  /// Before any weight is read, and all in one error.
  void require_supported(const onnx::GraphProto& graph) {
    std::set<std::string> lacking;
    std::set<const Function*> seen;
    for (std::vector pending{&graph.node()}; !pending.empty();) {
      const NodeProtos& nodes = *pending.back();
      pending.pop_back();
      for (const onnx::NodeProto& node : nodes) {
        for (const onnx::AttributeProto& attribute : node.attribute()) pending.push_back(&attribute.g().node());
        if (const Function* function = find_function(node)) {
          if (seen.insert(function).second) pending.push_back(&function->proto->node());
        } else if (!is_default_domain(node.domain()) || find_operator(node.op_type()) == nullptr) {
          const std::string name = (is_default_domain(node.domain()) ? "" : node.domain() + '.') + node.op_type();
          const std::string text = shown(name);
          lacking.insert(text.substr(1, text.size() - 2));
        }
      }
    }
    if (!lacking.empty()) support::fail("Braze lacks these operators: {}", support::join(lacking));
    support::require(graph.sparse_initializer_size() == 0, "Braze reads no sparse initializers");
    for (const auto* values : {&graph.input(), &graph.output()}) {
      for (const onnx::ValueInfoProto& value : *values) {
        if (!value.type().has_tensor_type())
          support::fail("{} is no tensor, and Braze takes and gives only those", shown(value.name()));
        const ElementType& type = element_type(value.type().tensor_type().elem_type());
        if (type.is_held_wider())
          support::fail("{} is {}, for which Braze has no dtype", shown(value.name()), type.name);
      }
    }
  }

  void count(std::string_view name) {
    constexpr int64_t usual_length = 128;
    names_ += 1 + std::ssize(name) / usual_length;
    if (names_ > most_names) support::fail("with its functions written out, it uses over {} names", most_names);
  }

  int define(const std::string& name, Scope& scope, std::shared_ptr<const Literal> literal = nullptr) {
    count(name);
    if (name.empty()) return left_out;
    const auto value = static_cast<int>(model_.literals.size());
    model_.literals.push_back(std::move(literal));
    if (!scope.values.emplace(name, value).second) support::fail("{} is defined twice", shown(name));
    return value;
  }

  int find(const std::string& name, const Scope& scope) {
    count(name);
    if (name.empty()) return left_out;
    for (const Scope* each = &scope; each != nullptr; each = each->outer) {
      if (const auto found = each->values.find(name); found != each->values.end()) return found->second;
    }
    support::fail("{} is used and not defined, or depends on itself", shown(name));
  }

  /// Null for one that refers to an attribute which the call has not given.
  std::shared_ptr<const Attribute> read_attribute(onnx::AttributeProto& proto, const Scope& scope) {
    using Type = onnx::AttributeProto;
    count(proto.name());
    if (!proto.ref_attr_name().empty()) {
      if (scope.attributes == nullptr || !scope.attributes->contains(proto.ref_attr_name())) return nullptr;
      return scope.attributes->at(proto.ref_attr_name());
    }
    auto share = [](Attribute value) { return std::make_shared<const Attribute>(std::move(value)); };
    if (proto.type() == Type::GRAPH) {
      Scope inner{scope.opset, &scope, scope.attributes, scope.depth + 1};
      return share(std::make_shared<const Graph>(read_graph(*proto.mutable_g(), inner)));
    }
    std::shared_ptr<const Attribute>& known = attributes_[&proto];
    if (known) return known;
    switch (proto.type()) {
      case Type::INT: return known = share(Ints{proto.i()});
      case Type::INTS: return known = share(Ints(proto.ints().begin(), proto.ints().end()));
      case Type::FLOAT: return known = share(Reals{proto.f()});
      case Type::FLOATS: return known = share(Reals(proto.floats().begin(), proto.floats().end()));
      case Type::STRING: return known = share(Texts{proto.s()});
      case Type::STRINGS: return known = share(Texts(proto.strings().begin(), proto.strings().end()));
      case Type::TENSOR: return known = share(literals_.read(*proto.mutable_t()));
      case Type::TYPE_PROTO: return nullptr;  // of an empty optional, which needs none
      default: support::fail("the attribute {} is of a kind that Braze does not read", shown(proto.name()));
    }
  }

  void inline_call(const onnx::NodeProto& call, Node node, Function& function, Scope& scope, Graph& graph) {
    onnx::FunctionProto& body = *function.proto;
    Scope inner{opset_in(body.opset_import(), scope.opset), nullptr, &node.attributes, scope.depth + 1};
    for (onnx::AttributeProto& each : function.defaults)
      node.attributes.emplace(each.name(), read_attribute(each, inner));
    if (call.input_size() > body.input_size() || call.output_size() > body.output_size())
      support::fail("a call of {} has more inputs or outputs than that function", shown(body.name()));
    node.inputs.resize(body.input_size(), left_out);
    for (int i = 0; i < body.input_size(); ++i) count(body.input(i)), inner.values[body.input(i)] = node.inputs[i];
    read_nodes(*body.mutable_node(), inner, graph);
    for (int i = 0; i < call.output_size(); ++i) {
      if (!call.output(i).empty() && !scope.values.emplace(call.output(i), find(body.output(i), inner)).second)
        support::fail("{} is defined twice", shown(call.output(i)));
    }
  }

  void read_nodes(NodeProtos& nodes, Scope& scope, Graph& graph) {
    if (scope.depth > deepest_nesting) support::fail("its graphs and functions nest over {} deep", deepest_nesting);
    for (const int position : order_nodes(nodes)) {
      onnx::NodeProto& proto = nodes[position];
      count(proto.op_type());
      Node node{proto.name().substr(0, longest_shown_name), proto.op_type(), nullptr, scope.opset};
      for (const std::string& input : proto.input()) node.inputs.push_back(find(input, scope));
      for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
        if (auto value = read_attribute(attribute, scope)) node.attributes[attribute.name()] = std::move(value);
      }
      if (Function* function = find_function(proto)) {
        inline_call(proto, std::move(node), *function, scope, graph);
        continue;
      }
      if (scope.opset < oldest_opset || scope.opset > newest_opset)
        support::fail("it has opset {}, and Braze reads {} to {}", scope.opset, oldest_opset, newest_opset);
      const Operator* known = find_operator(node.op);
      if (known == nullptr) support::fail("Braze lacks the operator {}", shown(node.op));
      node.run = known->run;
      for (const std::string& output : proto.output()) node.outputs.push_back(define(output, scope));
      if (const auto seed = node.attributes.find("seed"); seed != node.attributes.end())
        node.generator = seeded(*seed->second);
      graph.nodes.push_back(std::move(node));
    }
  }

  static Generator seeded(const Attribute& seed) {
    const auto* reals = std::get_if<Reals>(&seed);
    const auto* integers = std::get_if<Ints>(&seed);
    if (reals != nullptr && !reals->empty()) return Generator(std::bit_cast<uint64_t>(reals->front()));
    return Generator(integers != nullptr && !integers->empty() ? integers->front() : 0);
  }

  /// Fills in the captures, and the last uses.
  static void trace_uses(Graph& graph, int first_own) {
    std::set<int> used(graph.outputs.begin(), graph.outputs.end());
    for (Node& node : std::views::reverse(graph.nodes)) {
      auto use = [&](int value) {
        if (used.insert(value).second && value >= first_own) node.last_uses.push_back(value);
      };
      std::ranges::for_each(node.inputs, use);
      for (const auto& [name, attribute] : node.attributes) {
        if (const auto* inner = std::get_if<std::shared_ptr<const Graph>>(attribute.get()))
          std::ranges::for_each((*inner)->captures, use);
      }
    }
    graph.captures.assign(used.upper_bound(left_out), used.lower_bound(first_own));
  }

  Graph read_graph(onnx::GraphProto& proto, Scope& scope) {
    const auto first_own = static_cast<int>(model_.literals.size());
    Graph graph;
    std::unordered_map<std::string_view, int> defaults;
    for (onnx::TensorProto& each : *proto.mutable_initializer()) {
      support::require(!each.name().empty(), "an initializer has no name");
      defaults[each.name()] = define(each.name(), scope, literals_.read(each));
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      support::require(!input.name().empty(), "an input has no name");
      const auto initializer = defaults.extract(input.name());
      graph.inputs.push_back(initializer ? initializer.mapped() : define(input.name(), scope));
    }
    read_nodes(*proto.mutable_node(), scope, graph);
    for (const onnx::ValueInfoProto& output : proto.output()) {
      support::require(!output.name().empty(), "an output has no name");
      graph.outputs.push_back(find(output.name(), scope));
      graph.declared_outputs.push_back(declaration_of(output));
    }
    recognize_patterns(graph);
    trace_uses(graph, first_own);
    return graph;
  }

  onnx::ModelProto& proto_;
  LiteralReader literals_;
  Model model_;
  std::map<std::tuple<std::string, std::string, Texts>, Function> functions_;  // by domain, name and overload
  std::map<const onnx::AttributeProto*, std::shared_ptr<const Attribute>> attributes_;
  int64_t names_ = 0;
};

}  // namespace

Model read_model(const std::filesystem::path& path, Device device) {
  const detail::OpenFile file = detail::open_file(caller, path, true);
  try {
    const ModelMessage message(file);
    return ModelReader(message.proto(), path, device).read();
  } catch (const Error& error) {
    support::fail("{}: {}: {}", caller, path.string(), error.what());
  }
}

}  // namespace braze::importer
