// Running a region on many samples at once. What differs between them gets a new first dimension.
#pragma once
#include "braze/detail/control.hpp"
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {

struct Batched {
  Tensor tensor;
  bool varies = false;  // or else all samples share it
};
using BatchedList = std::vector<Batched>;

struct Batch {
  Dim size;
  Tensor is_active{};  // if defined, the other samples took another branch: they must not fail, loop or call out

  /// With the first dimension, whether or not it had it.
  Tensor spread(const Batched& x) const;
  BatchedList run(const ir::Region& region, const BatchedList& arguments) const;
};

/// A node without regions, of which some operand varies.
Tensor batch_primitive(const Batch& batch, ir::Node node, const BatchedList& operands);
BatchedList batch_control(const Batch& batch, const ir::Node& node, const BatchedList& operands);
/// `a` for the samples that are flagged, and `b` for the others.
Tensor where_samples(const Tensor& flags, const Tensor& a, const Tensor& b);

/// Traces the function on one sample, and runs it on all. Every result has the first dimension.
Tensors vectorize(const detail::LeafFunction& function, const BatchedList& arguments, const Batch& batch,
                  Randomness randomness = Randomness::error);

}  // namespace braze::frontend
