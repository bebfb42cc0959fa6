// What operators do to their arguments before any primitive sees them: check, promote and broadcast.
#pragma once
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {

/// A dimension counted from the front. As in PyTorch, a tensor with no dimensions accepts 0 and -1.
int wrap_dim(int64_t dim, int64_t rank);
/// In the order given, and each at most once.
std::vector<int> wrap_dims(const Dims& dims, int64_t rank);
void require_sizes(const Shape& shape);
void require_strides(const Shape& shape, const std::vector<int64_t>& strides);
void require_floating_point(const Tensor& x);
/// Floating-point or complex.
void require_inexact(const Tensor& x);
void reject_complex(DType dtype);
void require_index(const Tensor& index);
/// `role` names the tensor in the message.
void require_rank(const Tensor& x, std::string_view role, int64_t fewest,
                  int64_t most = std::numeric_limits<int64_t>::max());
void require_dtype(const Tensor& x, std::string_view role, DType dtype);
void require_shape(const Tensor& x, std::string_view role, const Shape& shape);
/// For an operator whose shape depends on values. `advice` says what to do in a trace.
void require_values(std::string_view advice);
void reject_boolean(DType dtype);
/// Of a value with no dimensions, at run time if it is not known before. As in PyTorch, a negative integer may wrap
/// into `u8`.
void require_fits(const Tensor& value, DType dtype);
/// The same for those operands that are numbers. In `f32` they may round to infinity, which spares its kernels a check.
void require_numbers_fit(std::initializer_list<Tensor> operands, DType dtype);
/// Whether it is contiguous. For a tensor with no elements, either answer may come.
bool has_dense_strides(const Layout& layout);

/// One number for each of `count` dimensions, from that many or from one. None may be below `least`.
Shape sizes_per_dimension(const Extents& given, std::string_view role, int64_t count, int64_t least);
/// The same, made exact.
std::vector<int64_t> per_dimension(const Extents& given, std::string_view role, int64_t count, int64_t least);

/// PyTorch's `result_type`. If all are numbers, it is the type that C++ and Python would compute in.
DType result_type(std::span<const Tensor> operands);
inline DType result_type(std::initializer_list<Tensor> operands) { return result_type(std::span(operands)); }
/// The same for operators that make floats of integers.
DType inexact_result_type(std::initializer_list<Tensor> operands);
/// The same, for those of them that take no complex numbers.
DType real_result_type(std::initializer_list<Tensor> operands);
/// What a sum or a product of `x` gives: the dtype that was asked for, or else `i64` for integers and booleans.
DType sum_type(const Tensor& x, std::optional<DType> asked);
/// `f64` or `c128`.
DType widest_of_kind(DType dtype);
/// `f32` for the 16-bit floats.
DType compute_type(DType dtype);
Tensor to_compute_type(const Tensor& x);
/// What a reduction or a scan works in. A product of floats takes `f64`, lest it leave their range on the way.
DType combining_type(ir::Combine how, DType dtype);
/// `x` times an option such as `alpha`, if that is given, in the dtype of `x`. For integers it must be an integer.
Tensor scaled(const Tensor& x, const std::optional<Tensor>& factor);

Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Rejects a shape that `x` does not broadcast to.
Tensor spread_to(const Tensor& x, const Shape& shape);

/// The operands of an elementwise operator, with one shape and one compute type.
class Promoted {
 public:
  /// PyTorch multiplies and divides by a scalar as it is. Everything else rounds it to a 16-bit `dtype` first.
  enum class Scalars : uint8_t { rounded, exact };

  Promoted(std::initializer_list<Tensor> operands, DType dtype, Scalars scalars = Scalars::rounded);
  Promoted(std::initializer_list<Tensor> operands) : Promoted(operands, result_type(operands)) {}

  const Tensor& operator[](size_t position) const { return operands_[position]; }
  DType dtype() const { return dtype_; }
  /// Rounds a result to the operator's dtype or that of its parts, unless it is the boolean of a comparison.
  Tensor finish(const Tensor& result) const;

 private:
  std::vector<Tensor> operands_;
  DType dtype_;
  bool is_weak_;
};

/// An elementwise operator whose result is floating-point or complex. `formula` gets the operands in their compute
/// type.
template <class Formula, class... Operands>
Tensor inexact_formula(const Formula& formula, const Operands&... operands) {
  const Promoted in({operands...}, inexact_result_type({operands...}));
  return [&]<size_t... i>(std::index_sequence<i...>) {
    return in.finish(formula(in[i]...));
  }(std::index_sequence_for<Operands...>());
}

/// The same, for a formula that holds only for reals.
template <class Formula, class... Operands>
Tensor real_formula(const Formula& formula, const Operands&... operands) {
  (reject_complex(operands.dtype()), ...);
  return inexact_formula(formula, operands...);
}

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

}  // namespace braze::frontend
