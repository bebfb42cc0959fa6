// Adds nodes, subgraphs and functions to a model.
#pragma once
#include <set>

#include "exporter/wire.hpp"

namespace onnx {
class ModelProto;
class ValueInfoProto;
}  // namespace onnx

namespace braze::exporter {

/// The codes of ONNX's TensorProto.DataType. The second is `uint64`, which only shifts need.
int64_t element_type(DType dtype);
extern const int64_t unsigned_element_type;

class Builder {
 public:
  using Body = std::function<Wires(const Wires& inputs)>;
  using Types = std::vector<ir::Type>;

  /// The model's own graph is open. `dimensions` are the names of the symbols.
  Builder(onnx::ModelProto& model, std::vector<std::string> dimensions);

  /// `wanted` as valid text, with a number if that has been taken.
  std::string take_name(std::string_view wanted);
  /// The nodes from here on are named after this operator.
  void set_origin(std::string_view origin);

  Wire add_input(const std::string& name, const ir::Type& type);
  void add_output(const std::string& name, const Wire& value, const ir::Type& type);
  Wires add(const std::string& op, const Wires& inputs, const std::vector<DType>& dtypes,
            const Attributes& attributes = {});
  /// `[0]`, in a node of that name which fails unless `count` is 0. ONNX has no assertion.
  Wire require_zero(const Wire& count, std::string_view complaint);

  Wire constant(ir::Scalar value);
  /// `value` is an `i64[1]`.
  void define_symbol(int id, const Wire& value) { symbols_[id] = value; }
  bool has_symbol(int id) const { return symbols_.contains(id); }
  void keep_symbols(std::map<int, Wire> symbols) { symbols_ = std::move(symbols); }
  /// As an `i64` vector, and as an `i64` with no dimensions.
  Wire sizes(const ir::Shape& shape);
  Wire number(const ir::Expr& expr);
  /// 0, 1, 2, ...
  Wire iota(const ir::Expr& length);

  /// The body sees the wires around it. The dtypes are `held`.
  Subgraph subgraph(const Types& inputs, const Types& outputs, const Body& body);
  /// The body sees its inputs and the symbols alone, and is written once for each region.
  Wires call(const ir::Graph& region, const Wires& inputs, const Body& body);

 private:
  struct Scope {
    onnx::GraphProto* graph;
    std::map<std::string, Wire> known{};  // constants and sizes, by their text
  };
  struct Function {
    std::string name;
    std::vector<DType> results;
  };

  Wire remember(const std::string& key, const std::function<Wire()>& make);
  Wire add_constant(DType dtype, const std::vector<int64_t>& dims, std::string bytes);
  Wire evaluate(const ir::Expr& expr);
  Wire evaluate(const ir::Atom& atom);
  Wire new_wire(DType dtype);
  void declare(onnx::ValueInfoProto& info, const std::string& name, const ir::Type& type) const;
  Function define(const ir::Graph& region, const Wires& inputs, const Body& body);

  onnx::ModelProto& model_;
  std::vector<std::string> dimensions_;
  std::vector<Scope> scopes_;
  std::map<int, Wire> symbols_;
  std::map<const ir::Graph*, Function> functions_;
  std::set<std::string> names_;
  std::map<std::string, int64_t> counts_;  // how often each name has been wanted
  std::string origin_ = "input";
};

}  // namespace braze::exporter
