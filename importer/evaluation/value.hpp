// What a name of the model stands for in one evaluation.
#pragma once
#include "importer/graph/graph.hpp"

namespace braze::importer {

/// Elements of a list or a scalar of `i64`, in a form that the body of a loop can compute with too.
struct Sizes {
  Shape elements;
  bool is_scalar;
};

struct Value {
  Value() = default;
  Value(Tensor tensor, const ElementType* type = nullptr)
      : content(std::move(tensor)), foreign_type(type != nullptr && type->is_held_wider() ? type : nullptr) {}
  Value(const Literal* literal)
      : content(literal), foreign_type(literal->type->is_held_wider() ? literal->type : nullptr) {}
  Value(Sizes sizes) : content(std::move(sizes)) {}
  static Value sequence(Tensors tensors);

  /// False for an input that is left out, and for an empty optional.
  bool exists() const { return content.index() != 0; }
  bool is_sequence() const { return std::holds_alternative<Tensors>(content); }
  const Literal* literal() const;
  Tensor to_tensor(Device device) const;

  std::variant<std::monostate, Tensor, const Literal*, Sizes, Tensors> content;
  const ElementType* foreign_type = nullptr;  // if its dtype only holds it
};
using Values = std::vector<Value>;

struct Results {
  Results(Tensor tensor) : values{std::move(tensor)} {}
  Results(Value value) : values{std::move(value)} {}
  Results(Values all) : values(std::move(all)) {}
  Results(const Tensors& tensors) : values(tensors.begin(), tensors.end()) {}
  Results(std::initializer_list<Tensor> tensors) : values(tensors.begin(), tensors.end()) {}

  Values values;
};

}  // namespace braze::importer
