#include "importer/graph/element_types.hpp"

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::importer {
namespace {

// Braze's own come first.
constexpr auto element_types = std::to_array<ElementType>({
    {1, "float", f32, 32, true},
    {2, "uint8", u8, 8, false},
    {3, "int8", i8, 8, true},
    {5, "int16", i16, 16, true},
    {6, "int32", i32, 32, true},
    {7, "int64", i64, 64, true},
    {9, "bool", boolean, 8, false},
    {10, "float16", f16, 16, true},
    {11, "double", f64, 64, true},
    {16, "bfloat16", bf16, 16, true},
    {4, "uint16", i32, 16, false},
    {12, "uint32", i64, 32, false},
    {13, "uint64", i64, 64, false},
    {21, "uint4", u8, 4, false},
    {22, "int4", i8, 4, true},
    {25, "uint2", u8, 2, false},
    {26, "int2", i8, 2, true},
});

std::string_view kind_of(int64_t code) {
  if (code == 8) return "a string";
  if (code == 14 || code == 15) return "a complex number";
  return code >= 17 && code <= 28 ? "a float of 8 bits or fewer" : "unknown";
}

}  // namespace

const ElementType& element_type(int64_t code) {
  const auto* found = std::ranges::find(element_types, code, &ElementType::code);
  if (found == element_types.end())
    support::fail("Braze has no dtype for ONNX's type {}, which is {}", code, kind_of(code));
  return *found;
}

const ElementType& element_type(DType dtype) { return *std::ranges::find(element_types, dtype, &ElementType::dtype); }

}  // namespace braze::importer
