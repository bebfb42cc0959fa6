#pragma once
#include <map>
#include <set>

#include <mutex>
#include "frontend/tensor/tensor_impl.hpp"
#include "support/fork.hpp"

namespace braze::frontend {

/// Decides which sizes of the tensor argument at a position are symbolic.
using SizeChoice = std::function<DimSet(int argument, const TensorImpl& impl)>;

// Two sizes are common and worth exact code: a batch, and the last short one. A third means that there will be more.
inline constexpr size_t most_exact_sizes = 2;

/// The usual choice: from a function's `dynamic` option, and the sizes and marks that it has seen.
class SizeHistory {
 public:
  explicit SizeHistory(std::optional<bool> dynamic) : dynamic_(dynamic) {}
  SizeHistory(const SizeHistory& other) : dynamic_(other.dynamic_) {
    const std::scoped_lock lock(other.mutex_);
    symbolic_ = other.symbolic_;
    seen_ = other.seen_;
  }
  SizeHistory& operator=(const SizeHistory&) = delete;
  ~SizeHistory() = default;

  DimSet operator()(int argument, const TensorImpl& impl) {
    const std::scoped_lock lock(mutex_);
    const Sizes& sizes = impl.memory.sizes;
    DimSet& symbolic = symbolic_[{argument, sizes.size()}];
    for (size_t d = 0; d < sizes.size(); ++d) {
      std::set<int64_t>& seen = seen_[{argument, sizes.size(), d}];
      if (seen.size() <= most_exact_sizes) seen.insert(sizes[d]);
      if (dynamic_.value_or(seen.size() > most_exact_sizes)) symbolic |= bit_of(d);
    }
    return symbolic |= impl.dynamic_dims;
  }

 private:
  mutable support::Mutex mutex_;
  std::optional<bool> dynamic_;
  std::map<std::pair<int, size_t>, DimSet> symbolic_;                  // by argument and rank
  std::map<std::tuple<int, size_t, size_t>, std::set<int64_t>> seen_;  // and by dimension
};

}  // namespace braze::frontend
