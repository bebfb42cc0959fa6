// One plan serves a symbolic graph at every size, but it takes each size for a middling one, and knows no stride. That
// can cost several times the speed, as on rows of three. So a large call gets a plan that is tuned to its sizes.
#pragma once
#include <map>
#include <mutex>
#include <shared_mutex>

#include "runtime/executable.hpp"

namespace braze::runtime {

class TunedPlans {
 public:
  /// Makes the plan that serves every call, or else an interpreter. `usual` has values that some symbols are likely
  /// to keep. A tuned plan has those as constants, and knows the magnitudes of the others.
  TunedPlans(ir::Graph graph, Counters& counters, bool interprets, std::map<int, int64_t> usual = {});

  /// The best there is for these symbols. With `counters`, it compiles a better one first if that is due.
  const Executable& choose(std::span<const int64_t> symbols, Counters* counters) const;
  /// Runs that one, and under BRAZE_CHECK the interpreter too.
  void run(const Bindings& bindings, Counters* counters) const;

 private:
  struct Assumption {
    int64_t size = 0;  // 0 and not exact assumes nothing
    bool is_exact = false;

    auto operator<=>(const Assumption&) const = default;
  };
  using Assumptions = std::vector<Assumption>;  // for each symbol

  Assumption assume(int symbol, int64_t value) const;
  const Executable* find(const Assumptions& assumptions) const;

  ir::Graph graph_;
  std::unique_ptr<Executable> general_;
  std::map<int, int64_t> usual_;
  ir::Expr elements_;  // a measure of the work; constant if there is nothing to tune
  mutable std::mutex compiling_;
  mutable std::shared_mutex mutex_;
  mutable std::map<Assumptions, std::unique_ptr<Executable>> tuned_;
};

}  // namespace braze::runtime
