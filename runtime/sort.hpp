// The `argsort` primitive on the CPU.
#pragma once
#include <cstdint>

#include "braze/dtype.hpp"

namespace braze::runtime {

struct Rows {
  const void* data;
  DType dtype;
  int64_t count, length;
};

/// Writes the first `kept` positions of each row in sorted order. Equal keys keep their order, and NaN is the largest.
void argsort(const Rows& rows, bool descending, int64_t kept, int64_t* positions);

}  // namespace braze::runtime
