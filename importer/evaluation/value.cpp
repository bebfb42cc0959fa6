#include "importer/evaluation/value.hpp"

#include "braze/ops.hpp"
#include "support/diagnostics.hpp"

namespace braze::importer {
namespace {

/// A trace gets each as a number. It could not look into a tensor that it had captured.
template <class Numbers>
Tensor from_numbers(const Numbers& numbers, const Shape& shape, DType dtype, Device device) {
  const TensorOptions options{dtype, device};
  if (numbers.empty()) return zeros(shape, options);
  if (numbers.size() == 1) return full(shape, numbers.front(), options);
  if (!detail::is_tracing()) {
    if constexpr (std::same_as<Numbers, Shape>) {
      Ints plain;
      for (const Dim& size : numbers) plain.push_back(static_cast<int64_t>(size));
      return tensor(plain).to(device);
    } else {
      return tensor(numbers, shape).to(dtype).to(device);
    }
  }
  Tensors pieces;
  pieces.reserve(numbers.size());
  for (const auto& number : numbers) pieces.push_back(full({1}, number, options));
  return reshape(cat(pieces), shape);
}

}  // namespace

Value Value::sequence(Tensors tensors) {
  Value made;
  made.content = std::move(tensors);
  return made;
}

const Literal* Value::literal() const {
  const auto* found = std::get_if<const Literal*>(&content);
  return found == nullptr ? nullptr : *found;
}

Tensor Value::to_tensor(Device device) const {
  if (const auto* tensor = std::get_if<Tensor>(&content)) return *tensor;
  if (const auto* sizes = std::get_if<Sizes>(&content))
    return from_numbers(sizes->elements, sizes->is_scalar ? Shape() : Shape{sizes->elements.size()}, i64, device);
  const Literal* stored = literal();
  if (stored == nullptr) support::fail("it needs a tensor, and is given {}", exists() ? "a sequence" : "nothing");
  if (!stored->elements) return stored->tensor;
  return std::visit(
      [&](const auto& numbers) { return from_numbers(numbers, stored->sizes, stored->type->dtype, device); },
      *stored->elements);
}

}  // namespace braze::importer
