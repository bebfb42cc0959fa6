// The two ends of a grid accumulator on the CPU: filling its private copies, and merging them.
#pragma once
#include <cstddef>

#include "ir/kernel/kernel.hpp"

namespace braze::runtime {

void fill(void* address, int64_t elements, ir::Scalar value);
/// What a private copy starts from. Merging that leaves the destination as it is, even a -0.
ir::Scalar start_of_copy(const ir::Buffer& buffer);

struct Copies {
  const std::byte* first;
  int64_t count;
  int64_t pitch;  // in bytes
};

/// Combines the copies into elements [begin, end) of `destination`, in their order. f32 is merged in f64.
void merge(void* destination, const Copies& copies, int64_t begin, int64_t end, const ir::Buffer& buffer);

}  // namespace braze::runtime
