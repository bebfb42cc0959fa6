#include "exporter/wire.hpp"

#include <algorithm>

#include "exporter/builder.hpp"

namespace braze::exporter {

Wire Wire::like(double value) const { return builder->constant(ir::Scalar::from_real(value, dtype)); }

Wire node(const char* op, const Wires& inputs, const Attributes& attributes) {
  return inputs[0].builder->add(op, inputs, {inputs[0].dtype}, attributes)[0];
}

Wire compare(const char* op, const Wires& operands) { return operands[0].builder->add(op, operands, {boolean})[0]; }

Wire is_nan(const Wire& x) { return compare("IsNaN", {x}); }

Wire cast(const Wire& x, DType dtype) {
  return x.dtype == dtype ? x : x.builder->add("Cast", {x}, {dtype}, {{"to", element_type(dtype)}})[0];
}

Wire narrowed(const Wire& x, DType dtype) { return cast(cast(x, dtype), held(dtype)); }

Wire where(const Wire& condition, const Wire& chosen, const Wire& otherwise) {
  if (chosen.dtype == boolean) {
    const Wire if_true = condition & chosen;
    return if_true | (~condition & otherwise);
  }
  if (!is_floating_point(chosen.dtype) || !chosen.may_be_minus_zero)
    return chosen.builder->add("Where", {condition, chosen, otherwise}, {chosen.dtype})[0];
  // ONNX Runtime's `Where` keeps a -0 only in its last input, and would undo a swap that `Not` makes.
  const Wire opposite = condition ^ condition.like(1);
  if (!otherwise.may_be_minus_zero) return where(opposite, otherwise, chosen);
  const Wire if_true = where(opposite, chosen.like(1), chosen);
  return if_true * where(condition, chosen.like(1), otherwise);
}

Wire shift_bits(const Wire& x, const char* direction, const Wire& count) {
  auto to = [](int64_t type, const Wire& each) { return node("Cast", {each}, {{"to", type}}); };
  const Wires operands{to(unsigned_element_type, x), to(unsigned_element_type, count)};
  return to(element_type(x.dtype), node("BitShift", operands, {{"direction", direction}}));
}

Wire reshape(const Wire& x, const ir::Shape& shape) {
  return node("Reshape", {x, x.builder->sizes(shape)}, {{"allowzero", 1}});
}

Wire expand(const Wire& x, const ir::Shape& shape) { return node("Expand", {x, x.builder->sizes(shape)}); }

Wire transpose(const Wire& x, const std::vector<int>& dims) {
  if (std::ranges::is_sorted(dims)) return x;
  return node("Transpose", {x}, {{"perm", std::vector<int64_t>(dims.begin(), dims.end())}});
}

Wire concat(const Wires& pieces, int dim) {
  return pieces.size() == 1 ? pieces[0] : node("Concat", pieces, {{"axis", dim}});
}

Wire slice(const Wire& x, int dim, const Wire& start, const Wire& end, int64_t step) {
  return node("Slice", {x, start, end, x.builder->sizes({dim}), x.builder->sizes({step})});
}

Wire slice(const Wire& x, int dim, const ir::Expr& start, const ir::Expr& end, int64_t step) {
  const Wire first = x.builder->sizes({start});
  return slice(x, dim, first, x.builder->sizes({end}), step);
}

Wire take(const Wire& x, int dim, const Wire& index) { return node("Gather", {x, index}, {{"axis", dim}}); }

}  // namespace braze::exporter
