// One plan serves a symbolic graph at every size, but it takes each size for a middling one. That costs several times
// the speed on rows of three, or on one long row. So a large call gets a plan for the magnitudes of its sizes.
#pragma once
#include <map>
#include <mutex>
#include <shared_mutex>

#include "runtime/executable.hpp"

namespace braze::runtime {

class TunedPlans {
 public:
  /// Makes the plan that serves every call, or else an interpreter.
  TunedPlans(ir::Graph graph, Counters& counters, bool interprets);

  /// The best there is for these symbols. With `counters`, it compiles a better one first if that is due.
  const Executable& choose(std::span<const int64_t> symbols, Counters* counters) const;
  /// Runs that one, and under BRAZE_CHECK the interpreter too.
  void run(const Bindings& bindings, Counters* counters) const;

 private:
  using Magnitudes = std::vector<int64_t>;  // for each symbol: the size that it is taken for, or 0

  const Executable* find(const Magnitudes& magnitudes) const;

  ir::Graph graph_;
  std::unique_ptr<Executable> general_;
  ir::Expr elements_;  // of the parameters and results; constant if there is nothing to tune
  mutable std::mutex compiling_;
  mutable std::shared_mutex mutex_;
  mutable std::map<Magnitudes, std::unique_ptr<Executable>> tuned_;
};

}  // namespace braze::runtime
