// The `argsort` primitive on the CPU.
#pragma once
#include <cstddef>
#include <cstdint>

#include "braze/dtype.hpp"

namespace braze::runtime {

int threads_for_sorting(int64_t rows, int64_t length);

struct Rows {
  const void* data;
  DType dtype;
  int64_t count, length;
  int threads = threads_for_sorting(count, length);
};

int64_t argsort_workspace_bytes(const Rows& rows);
/// Writes the first `kept` positions of each row in sorted order. Equal keys keep their order, and NaN is the largest.
void argsort(const Rows& rows, bool descending, int64_t kept, int64_t* positions, std::byte* workspace);

}  // namespace braze::runtime
