// One node, as its operator sees it.
#pragma once
#include "braze/ops.hpp"
#include "importer/evaluation/evaluator.hpp"
#include "support/diagnostics.hpp"

namespace braze::importer {

class Call {
 public:
  Call(const Node& of, Evaluator& in) : node(of), evaluator(in) {}

  const Node& node;
  Evaluator& evaluator;

  int64_t opset() const { return node.opset; }
  bool wants(size_t output) const { return output < node.outputs.size() && node.outputs[output] != left_out; }

  // Inputs, by position.

  bool has(size_t input) const { return value(input).exists(); }
  const Value& value(size_t input) const;
  Tensor operator[](size_t input) const;
  std::optional<Tensor> optional(size_t input) const {
    return has(input) ? std::optional((*this)[input]) : std::nullopt;
  }
  /// All of them, which must have one dtype.
  Tensors operands() const;
  const Tensors& sequence(size_t input) const;
  /// These two also take a type that a dtype only holds.
  Tensor held(size_t input) const;
  const ElementType& type_of(size_t input) const;
  /// Its one element, with no dimensions.
  Tensor scalar(size_t input) const { return reshape((*this)[input], {}); }

  // The elements of an input. See `detail::known_sizes` and its like.

  std::optional<Shape> known_sizes(size_t input) const;
  Shape sizes(size_t input) const;
  Dim size(size_t input) const { return only(sizes(input)); }
  /// A size that the node has computed.
  Dim read_size(const Tensor& x) const;
  /// These cannot depend on values in a trace.
  Reals numbers(size_t input) const;
  Ints integers(size_t input) const;
  /// For a list that was an attribute in older opsets.
  std::optional<Ints> integers(size_t input, std::string_view name) const;

  // Attributes, by name.

  bool has(std::string_view name) const { return node.attributes.contains(name); }
  template <class T>
  const T& attribute(std::string_view name) const {
    const T* found = has(name) ? std::get_if<T>(node.attributes.find(name)->second.get()) : nullptr;
    if (found == nullptr) support::fail("its attribute {} is {}", name, has(name) ? "of another type" : "missing");
    return *found;
  }
  template <class T>
  T attribute(std::string_view name, T otherwise) const {
    if (has(name)) return attribute<T>(name);
    return otherwise;
  }
  int64_t integer(std::string_view name) const { return only(attribute<Ints>(name)); }
  int64_t integer(std::string_view name, int64_t otherwise) const { return has(name) ? integer(name) : otherwise; }
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  double real(std::string_view name, double otherwise) const {
    return has(name) ? only(attribute<Reals>(name)) : otherwise;
  }
  /// It must be one of the choices, and is the first if it is not given.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// Counted from the front.
  int64_t axis(int64_t otherwise, const Tensor& x) const { return wrap_axis(integer("axis", otherwise), x.dim()); }
  DType dtype(std::string_view name, DType otherwise) const;
  const Graph& graph(std::string_view name) const { return *attribute<std::shared_ptr<const Graph>>(name); }

  // New tensors, on the model's device.

  TensorOptions as(DType dtype) const { return {dtype, evaluator.device()}; }
  Tensor range(const Dim& count, DType dtype = i64) const { return arange(count, as(dtype)); }

  static int64_t wrap_axis(int64_t axis, int64_t rank);

  template <class List>
  static List::value_type only(const List& list) {
    if (list.size() != 1) support::fail("it is given {} values in the place of one", list.size());
    return list.front();
  }
};

/// A vector as a tensor of that rank, which lies along `axis`.
Tensor along(const Tensor& vector, int64_t axis, int64_t rank);
/// 16-bit floats as `f32`.
Tensor widened(const Tensor& x);
Dim product(const Shape& shape);
/// The sizes from `first` up to `end`.
Shape part(const Shape& shape, int64_t first, int64_t end);
Shape operator+(Shape a, const Shape& b);
/// From `first` up to `end`.
Ints axes_between(int64_t first, int64_t end);
void require_rank(const Tensor& x, std::string_view role, int64_t least, int64_t most);

}  // namespace braze::importer
