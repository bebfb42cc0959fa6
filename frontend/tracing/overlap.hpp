// Inputs that share memory. That matters only where one of them is written, and then it is part of the signature.
#pragma once
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {

/// `input` begins `offset` bytes after `leader`, which has the lowest address of all that they overlap with.
struct Overlap {
  int input, leader;
  int64_t offset;

  bool operator==(const Overlap&) const = default;
};

/// Errs toward overlap where strides are irregular. A leader is listed only if it overlaps itself.
std::vector<Overlap> find_overlaps(std::span<const TensorImpl* const> inputs, const std::vector<bool>& written);

/// The same for two traced tensors. If they share a storage, the answer takes exact sizes, and guards them.
bool views_overlap(const Tensor& a, const Tensor& b);

/// Whether each is just its leader given again.
bool are_identical(std::span<const Overlap> overlaps, const std::function<const TensorImpl*(int)>& impl_of);

/// Makes each set of overlapping inputs views of one traced storage. Unless they are identical, their sizes must be
/// exact.
void share_storage(Trace& trace, std::span<const Overlap> overlaps);

}  // namespace braze::frontend
