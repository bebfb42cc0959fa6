// ONNX's element types. Some that Braze lacks are held in a wider dtype, for the few operators that need them.
#pragma once
#include <cstdint>
#include <string_view>

#include "braze/dtype.hpp"

namespace braze::importer {

struct ElementType {
  int64_t code;  // in TensorProto.DataType
  std::string_view name;
  DType dtype;
  int bits;
  bool is_signed;

  bool is_held_wider() const { return bits < 8 * itemsize(dtype) || (bits == 64 && !is_signed); }
  /// Of an integer type of under 64 bits.
  int64_t lowest() const { return is_signed ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t highest() const { return (int64_t{1} << (is_signed ? bits - 1 : bits)) - 1; }
};

/// Throws for one that Braze cannot hold.
const ElementType& element_type(int64_t code);
const ElementType& element_type(DType dtype);

}  // namespace braze::importer
