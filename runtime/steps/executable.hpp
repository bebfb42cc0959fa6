// A graph made runnable, by the compiler or by the interpreter.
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
namespace braze::driver {
using runtime::Counters;
using runtime::Executable;
struct Host;

/// Simplifies, fuses and compiles for the graph's device.
std::unique_ptr<Executable> make_plan(const ir::Graph& graph, Counters& counters);
/// As if the CPU had other cores, caches or vectors.
std::unique_ptr<Executable> make_plan(const ir::Graph& graph, Counters& counters, const Host& processor);

/// Runs the graph as it is, one primitive at a time, in plain C++. All of its memory is the CPU's.
std::unique_ptr<Executable> make_interpreter(ir::Graph graph);

}  // namespace braze::driver
