// One element, and what each elementwise primitive means for it. Constant folding and the interpreter compute with
// these; the emitters do not.
#pragma once
#include <span>
#include <string>

#include "ir/graph/primitive.hpp"

namespace braze::ir {

/// One of a complex dtype has no imaginary part, and is never loaded or stored.
class Scalar {
 public:
  Scalar() = default;
  /// These convert to `dtype` as `cast` does.
  static Scalar from_integer(int64_t value, DType dtype);
  static Scalar from_real(double value, DType dtype);
  static Scalar load(const void* address, DType dtype);

  void store(void* address) const;
  Scalar to(DType dtype) const;

  DType dtype() const { return dtype_; }
  /// The value of a boolean or an integer.
  int64_t integer() const { return bits_; }
  double real() const;
  /// The element as it lies in memory, zero-extended.
  uint64_t stored_bits() const;

  /// Of the bits: 0.0 and -0.0 differ, and a NaN equals itself.
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(DType dtype, int64_t bits) : dtype_(dtype), bits_(bits) {}

  DType dtype_ = i64;
  int64_t bits_ = 0;  // an integer, or the double that equals a floating-point value
};

/// Any elementwise primitive. `dtype` is that of the result.
Scalar apply(Op op, std::span<const Scalar> operands, DType dtype);
Scalar combine(Combine how, Scalar old, Scalar value);
/// The result of a reduction over nothing.
Scalar identity(Combine how, DType dtype);

/// Text that reads back as the same value.
std::string to_string(Scalar scalar);
std::optional<Scalar> parse_scalar(std::string_view text, DType dtype);

}  // namespace braze::ir
