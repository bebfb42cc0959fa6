// What can run a graph: a plan that is loaded, or the interpreter.
#pragma once
#include <span>

#include "ir/graph/graph.hpp"
#include "runtime/host/settings.hpp"

namespace braze::runtime {

/// The memory and the symbols of one call. Parameters have the strides that the graph gives them, and results are
/// contiguous. A parameter that is written overlaps no other.
struct Bindings {
  std::span<void* const> parameters;
  std::span<void* const> results;
  std::span<const int64_t> symbols;
};

class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Any number of threads may call this at once. If a check fails, it throws, and no parameter has been written.
  virtual void run(const Bindings& bindings) const = 0;
  /// Adds its kernels, refusals and temporary bytes.
  virtual void explain(std::span<const int64_t> symbols, Explanation& explanation) const = 0;
};

}  // namespace braze::runtime
