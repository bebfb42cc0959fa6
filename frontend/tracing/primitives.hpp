// The primitives as functions on tensors. Every operator is written over these, so few need ask whether they are
// being traced. They check nothing that the verifier would: operands must already agree in dtype and shape.
#pragma once
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {

/// Any primitive but a view; `full` and `size` only in a trace. An effect returns an undefined tensor.
Tensor emit(ir::Op op, std::initializer_list<Tensor> operands, DType dtype, const Shape& shape,
            ir::Attributes attributes = {});
/// What `emit` makes of arithmetic on complex numbers, for which there are no primitives. It is in ops/complex/.
Tensor emit_complex(ir::Op op, std::span<const Tensor> operands, DType dtype, const Shape& shape,
                    const ir::Attributes& attributes);
/// An elementwise primitive other than `cast`.
Tensor map(ir::Op op, std::initializer_list<Tensor> operands);
Tensor cast(const Tensor& x, DType dtype);
Tensor iota(const Dim& count, DType dtype = i64);
/// `dims` are in rising order.
Tensor reduce(ir::Combine how, const Tensor& x, const std::vector<int>& dims, bool keepdim);
Tensor scan(ir::Combine how, const Tensor& x, int dim);
/// `x` with a slice replaced.
Tensor update(const Tensor& x, const Tensor& piece, int dim, const Dim& start);
/// [batch, rows, summed] with [batch, summed, columns]. Each of those is any number of dimensions.
Tensor contract(const Tensor& left, const Tensor& right, int batch, int summed);

/// Which pairs of a row and a column count; see ir::Attributes. Only a trace can have a block.
struct Sparsity {
  int triangle = 0, block = 0;
  Tensor states{};

  Sparsity transposed() const;
};
/// `scores` or `mix`, of matrices with the same batch.
Tensor multiply_matrices(ir::Op op, const Tensor& left, const Tensor& right, const Sparsity& sparsity);

/// A tensor with no dimensions.
Tensor scalar(ir::Scalar value, bool is_weak = false);
/// The value of a number, unless it is a run-time value of a trace.
std::optional<ir::Scalar> known_number(const Tensor& x);
/// The same for an integer, which may also be a symbolic size.
std::optional<Dim> known_size(const Tensor& x);
bool is_weak(const Tensor& x);
/// Marks a new tensor with no dimensions as a number.
Tensor weaken(Tensor x);

/// What a number becomes when it is stored: `boolean`, `i64`, `f32` or `c64`.
DType default_dtype(const Tensor& x);

/// A view primitive, given the layout that it leads to.
Tensor view(const Tensor& x, ir::Op op, Layout layout, ir::Attributes attributes = {});
/// A view of complex numbers as pairs, or of pairs whose strides allow that as complex numbers.
Tensor reinterpreted(const Tensor& x);
/// `x` with its sizes spelled as in `shape`, to which they are equal.
Tensor conform(const Tensor& x, const Shape& shape);
/// A contiguous copy.
Tensor copy_of(const Tensor& x);
void require_writable(const Tensor& x);
/// Writes `value` to the elements of `destination`, whose type it has.
void assign(const Tensor& destination, const Tensor& value);

/// These fail when the values are known: unless each is in [lowest, size), or if one is zero.
void check_index(const Tensor& index, const Dim& size, const Dim& lowest = 0);
void check(const Tensor& condition, std::string otherwise);

}  // namespace braze::frontend
