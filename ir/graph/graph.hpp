// The graph: SSA over tensors, functional apart from its ordered effects.
#pragma once
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "braze/device.hpp"
#include "ir/expr/shape.hpp"
#include "ir/graph/call_site.hpp"
#include "ir/graph/scalar.hpp"

namespace braze::ir {

/// A node, and the value that it defines, by its position in the graph.
using Value = int;
inline constexpr Value no_value = -1;

struct Type {
  DType dtype = f32;
  Shape shape{};
  Device device{};

  Expr elements() const { return product(shape); }
  int rank() const { return static_cast<int>(shape.size()); }
  Type with(DType other) const { return {other, shape, device}; }
  Type with(Shape other) const { return {dtype, std::move(other), device}; }
  /// The same memory: complex numbers as a last dimension of 2, or the other way.
  Type reinterpreted() const;
  bool operator==(const Type&) const = default;
};

/// The primitive table says which of these a node uses. The others keep their defaults.
struct Attributes {
  Scalar value{};
  Combine combine = Combine::set;
  int dim = 0;
  std::vector<int> dims{};
  Expr start{};
  int64_t step = 1;
  Expr size{};
  int position = 0;
  int batch = 0;   // how many dimensions lead both operands of a contraction
  int summed = 0;  // how many end the first and follow the batch in the second
  bool descending = false;
  int triangle = 0;    // 1 if only pairs with column <= row count, and -1 for column >= row
  int block = 0;       // unless 0, a further operand has a BlockState for each pair, the same in squares of this side
  int carried = 0;     // how many operands of a loop or a custom operator are updated, and are its first results
  int sliced = 0;      // how many follow those, and give a loop one row for each step
  bool pairs = false;  // whether the operands of a routine are complex numbers, as a last dimension of 2
  std::string message{};

  bool operator==(const Attributes&) const = default;
};

struct Graph;
/// A nested graph. It sees its parent's symbols, and values only through its parameters.
using Region = std::shared_ptr<const Graph>;

/// Contiguous memory that a custom operator is given.
struct Argument {
  void* data = nullptr;
  DType dtype = f32;
  std::vector<int64_t> sizes;
};

/// A user's function. It updates the carried operands where they are, and fills the other results.
using Callback = std::function<void(std::span<const Argument> operands, std::span<const Argument> results, Device)>;

struct Node {
  Op op = Op::full;
  std::vector<Value> operands{};
  Type type{};
  Attributes attributes{};
  std::vector<Region> regions{};
  std::string origin{};  // the user's operator
  std::shared_ptr<const Callback> callback{};
  CallSite site{};
  int effect = -1;  // of a check or a custom operator: the number by which a plan names it
};

/// Something that tracing assumed about the symbols: how `expr` relates to zero.
struct Guard {
  enum class Relation : uint8_t { zero, nonzero, nonnegative };

  Expr expr;
  Relation relation = Relation::zero;

  bool holds(std::span<const int64_t> symbols) const;
  bool operator==(const Guard&) const = default;
};

struct Parameter {
  enum class Kind : uint8_t {
    variable,
    constant,  // its elements never change, so work on them can be done once
    packed,    // such work has laid it out for the contractions that read it
  };

  Value value = no_value;
  std::string name;
  std::vector<Expr> strides;  // in elements
  Kind kind = Kind::variable;
};

struct Symbol {
  std::string name;
  bool is_signed = false;
  int64_t typical = 0;   // what its atoms tell the cost models
  bool is_read = false;  // a `read_size` gives it, and no caller
};

/// Nodes stand after their operands, and effects happen in the order of their nodes. A parameter always reads as it
/// was on entry: a `write` takes effect after everything else, once every check has passed. It may go to a view of a
/// parameter, and writes that overlap must agree. Results are contiguous and share no memory.
struct Graph {
  std::string name;
  std::vector<Symbol> symbols;  // of a region: none
  std::vector<Guard> guards;
  std::vector<Parameter> parameters;
  std::vector<Node> nodes;
  std::vector<Value> results;

  Value add(Node node);
  Value add_parameter(std::string parameter_name, Type type, std::vector<Expr> strides, Parameter::Kind kind = {});
  Value add_parameter(std::string parameter_name, const Type& type, Parameter::Kind kind = {});
  Expr add_symbol(std::string symbol_name, bool is_signed = false);

  const Node& operator[](Value value) const { return nodes[value]; }
  const Type& type(Value value) const { return nodes[value].type; }
  Value size() const { return static_cast<Value>(nodes.size()); }
  /// The position among the parameters of a `parameter` node.
  int parameter_position(Value value) const { return nodes[value].attributes.position; }
};

/// Changes the regions of nodes. One that several nodes share is changed once, and stays shared.
class RegionChanger {
 public:
  explicit RegionChanger(std::function<Graph(const Graph&)> change) : change_(std::move(change)) {}

  void operator()(Node& node);

 private:
  std::function<Graph(const Graph&)> change_;
  std::map<Region, Region> changed_;
};

/// Whether it holds for the node, or for any in its regions.
bool any_within(const Node& node, const std::function<bool(const Node&)>& holds);
/// Whether the node, or anything in its regions, must happen even if no value needs it.
bool has_effect(const Node& node);
/// Any product as a `contract`: how many dimensions are its batch, and how many it sums over.
std::pair<int, int> batch_and_summed(const Node& product);
/// The types that `result` can read from a control node.
Type result_type(const Node& control, size_t position);
std::vector<Type> result_types(const Node& control);
std::vector<Type> parameter_types(const Graph& graph);
/// The operands of a control node that go to the parameters of its regions.
std::span<const Value> passed_operands(const Node& control);
/// The region of a `cond` that its first operand picks.
size_t chosen_region(Scalar selector, size_t count);
/// The views that lead to `value`, last first, and then what they are views of.
std::vector<Value> view_chain(const Graph& graph, Value value);
/// The position of the parameter that a `write` goes to.
int written_parameter(const Graph& graph, const Node& write);
/// Whether it shows a packed parameter, perhaps widened or decoded.
bool is_packed(const Graph& graph, Value value);
/// Whether it is a cast from a 16-bit float to f32.
bool is_widening(const Graph& graph, Value value);
Value without_reshapes(const Graph& graph, Value value);
/// How many operands and results name each value.
std::vector<int> count_uses(const Graph& graph);
/// Whether it depends on a symbol that is read from a tensor.
bool has_read_size(const Graph& graph, const Expr& expr);
/// Replaces symbols in every size, stride and attribute, in regions too. Guards are left alone.
void substitute_symbols(Graph& graph, const Substitution& replace);
/// Where it runs. A graph on a GPU has all of its values there, but for parameters that it copies from the CPU.
Device device_of(const Graph& graph);
/// Puts every value there, in regions too.
void place(Graph& graph, Device device);
/// For a custom operator that was parsed from text.
[[noreturn]] void fail_for_lack_of_callback(std::string_view name);

std::string to_string(Device device);
std::string to_string(const Type& type, std::span<const std::string> names = {});
std::string to_string(const Guard& guard, std::span<const std::string> names = {});

}  // namespace braze::ir
