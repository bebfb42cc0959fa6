#include <algorithm>

#include "ir/passes/passes.hpp"

namespace braze::ir {
namespace {

/// Makes each complex value in both of its forms. The one that nothing reads is dead code.
class ComplexSplitter {
 public:
  explicit ComplexSplitter(const Graph& graph)
      : graph_(graph), out_{graph.name, graph.symbols, graph.guards, {}, {}, {}}, forms_(graph.nodes.size()) {}

  Graph run() {
    for (auto [value, name, strides, kind] : graph_.parameters) {
      const Type& type = graph_.type(value);
      if (is_complex(type.dtype)) {
        for (Expr& stride : strides) stride *= 2;
        strides.emplace_back(1);
      }
      forms_[value].whole =
          out_.add_parameter(name, is_complex(type.dtype) ? type.reinterpreted() : type, strides, kind);
    }
    for (Value value = 0; value < graph_.size(); ++value) {
      origin_ = graph_[value].origin;
      forms_[value] = split(graph_[value], forms_[value].whole);
    }
    for (const Value result : graph_.results) out_.results.push_back(forms_[result].whole);
    return remove_dead_code(out_);
  }

 private:
  struct Forms {
    Value whole = no_value;  // its pairs, or itself if it is not complex
    std::array<Value, 2> parts{no_value, no_value};
    bool is_stored = false;  // its pairs are in memory, so views and updates apply to those
  };

  Forms split(const Node& node, Value parameter) {
    auto operand = [&](size_t position) { return forms_[node.operands[position]]; };
    if (node.op == Op::real || node.op == Op::imag) return {operand(0).parts[node.op == Op::real ? 0 : 1]};
    if (!has_result(node.op) || !is_complex(node.type.dtype)) {
      if (node.op == Op::parameter) return {parameter};
      return {node.op == Op::reinterpret ? operand(0).whole : on_wholes(node)};
    }
    switch (node.op) {
      case Op::parameter: return from_pairs(parameter, node.type);
      case Op::reinterpret: return from_pairs(operand(0).whole, node.type);
      case Op::result: return from_pairs(on_pairs(node), node.type);
      case Op::complex: return from_parts({operand(0).whole, operand(1).whole}, node.type);
      case Op::composite: return operand(0);
      default: break;
    }
    if (node.op == Op::cast && graph_.type(node.operands[0]) == node.type) return operand(0);
    const bool suits_pairs = node.op == Op::update || (category(node.op) == Category::view && node.op != Op::diagonal);
    if (suits_pairs && operand(0).is_stored) return from_pairs(on_pairs(node), node.type);
    return from_parts({on_part(node, 0), on_part(node, 1)}, node.type);
  }

  Value on_wholes(Node node) {
    for (Value& operand : node.operands) operand = forms_[operand].whole;
    split_regions_(node);
    return out_.add(std::move(node));
  }

  Value on_pairs(Node node) {
    if (node.op == Op::permute) node.attributes.dims.push_back(node.type.rank());
    node.type = node.type.reinterpreted();
    return on_wholes(std::move(node));
  }

  Value on_part(Node node, size_t part) {
    for (Value& operand : node.operands)
      operand = is_complex(graph_.type(operand).dtype) ? forms_[operand].parts[part] : forms_[operand].whole;
    node.type.dtype = real_type(node.type.dtype);
    if (node.op == Op::full) node.attributes.value = (part == 0 ? node.attributes.value : Scalar()).to(node.type.dtype);
    return out_.add(std::move(node));
  }

  Value add(Op op, std::vector<Value> operands, const Type& type, Attributes attributes = {}) {
    return out_.add({op, std::move(operands), {type.dtype, type.shape, device_}, std::move(attributes), {}, origin_});
  }

  /// That of one part of the pairs.
  static Type column_of(const Type& complex) {
    Type column = complex.reinterpreted();
    column.shape.back() = 1;
    return column;
  }

  Forms from_pairs(Value pairs, const Type& type) {
    auto part = [&](int position) {
      const Value column = add(Op::slice, {pairs}, column_of(type), {.dim = type.rank(), .start = position});
      return add(Op::reshape, {column}, type.with(real_type(type.dtype)));
    };
    return {pairs, {part(0), part(1)}, true};
  }

  Forms from_parts(std::array<Value, 2> parts, const Type& type) {
    const Type whole = type.reinterpreted();
    Value pairs = add(Op::full, {}, whole, {.value = Scalar().to(whole.dtype)});
    for (const int position : {0, 1}) {
      pairs = add(Op::update, {pairs, add(Op::reshape, {parts[position]}, column_of(type))}, whole,
                  {.dim = type.rank(), .start = position});
    }
    return {pairs, parts};
  }

  const Graph& graph_;
  Graph out_;
  std::vector<Forms> forms_;
  Device device_ = device_of(graph_);  // which is not that of a parameter that is uploaded
  std::string origin_;
  RegionChanger split_regions_{split_complex};
};

}  // namespace

bool has_complex_values(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return any_within(node, [](const Node& each) { return is_complex(each.type.dtype); });
  });
}

Graph split_complex(Graph graph) {
  if (has_complex_values(graph)) return ComplexSplitter(graph).run();
  return graph;
}

}  // namespace braze::ir
