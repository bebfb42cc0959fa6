// Whether `reshape` and `contiguous` copy can depend on a symbolic size: at 1, a transposed tensor is contiguous. A
// guard for that would turn away a batch of 1, though only aliasing can show the difference. So a trace copies, and
// holds the guards back until something could tell: a write, a look at the strides, or a result that might alias.
#pragma once
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {

/// A storage and the copies of it that are views at some sizes.
struct DoubtfulCopies {
  std::weak_ptr<TracedStorage> original;
  std::vector<std::weak_ptr<TracedStorage>> copies{};  // since the original was last written
  std::vector<ir::Guard> guards{};                     // under which they are copies, unless
  bool has_view = false;                               // one is a view in the present call
};

/// A copy of `x`, unless `can_be_viewed` holds whatever the sizes are. Then it is undefined.
Tensor copy_unless(const Tensor& x, const std::function<bool()>& can_be_viewed);

void before_write(const std::shared_ptr<TracedStorage>& storage);
void before_read(const TracedStorage& storage);
void before_reading_strides(const Tensor& x);
void before_returning(std::span<const TracedStorage* const> results);

}  // namespace braze::frontend
