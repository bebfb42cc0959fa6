// Between DLPack's dtypes and devices, and Braze's.
#pragma once
#include <dlpack/dlpack.h>

#include "ir/graph/graph.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

constexpr DLDataType to_dlpack(DType dtype) {
  constexpr uint8_t boolean_code = 6;  // kDLBool, which headers before 0.8 lack
  uint8_t code = is_floating_point(dtype) ? kDLFloat : kDLInt;
  if (dtype == boolean) code = boolean_code;
  if (dtype == u8) code = kDLUInt;
  if (dtype == bf16) code = kDLBfloat;
  if (is_complex(dtype)) code = kDLComplex;
  return {code, static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

inline DType from_dlpack(DLDataType given) {
  for (const DType dtype : ir::all_dtypes) {
    if (to_dlpack(dtype).code == given.code && to_dlpack(dtype).bits == given.bits && given.lanes == 1) return dtype;
  }
  // Unlike a file's, unsigned elements cannot be widened: the two sides would no longer share them.
  support::fail("Braze has no dtype for type code {} with {} bits and {} lanes{}", given.code, given.bits, given.lanes,
                given.code == kDLUInt ? ". Convert the unsigned tensor to a signed dtype first." : "");
}

constexpr DLDevice to_dlpack(Device device) { return {device == cpu ? kDLCPU : kDLCUDA, device.index}; }

}  // namespace braze::runtime
