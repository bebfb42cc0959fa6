// One plan serves a symbolic graph at every size, but it takes each size for a middling one, and knows no stride. That
// can cost several times the speed, as on rows of three. So beside it stand plans that are tuned to some sizes.
#pragma once
#include <map>
#include <set>

#include "driver/constants/derivations.hpp"
#include "runtime/steps/executable.hpp"

namespace braze::driver {

class TunedPlans {
 public:
  /// `usual` has values that some symbols are likely to keep. A second plan has those as constants.
  TunedPlans(ir::Graph graph, runtime::Counters& counters, bool interprets, std::map<int, int64_t> usual = {});

  /// If the call is a large one, makes a plan for the magnitudes of its sizes. Nothing else here compiles.
  void tune(std::span<const int64_t> symbols, runtime::Counters& counters) const;
  /// Tunes for a function's first call, and for the sizes that are likely to follow it.
  void prepare(std::span<const int64_t> symbols, runtime::Counters& counters) const;

  /// Null unless the graph has constant parameters. A call must then take the rest of its parameters from this.
  const Derivations* derivations() const { return derivations_.get(); }

  /// The best that there is for these symbols.
  const runtime::Executable& choose(std::span<const int64_t> symbols) const;
  /// Runs that one, and under BRAZE_CHECK the interpreter too.
  void run(const runtime::Bindings& bindings) const;
  /// Those of all its plans, each once.
  std::vector<Explanation::Kernel> kernels(std::span<const int64_t> symbols) const;

 private:
  struct Assumption {
    int64_t size = 0;  // 0 and not exact assumes nothing
    bool is_exact = false;

    auto operator<=>(const Assumption&) const = default;
  };
  using Assumptions = std::vector<Assumption>;  // for each symbol

  /// Nothing for a small call, or where the other two plans assume as much.
  std::optional<Assumptions> assume(std::span<const int64_t> symbols) const;
  std::unique_ptr<runtime::Executable> make_plan_for(const Assumptions& assumptions, runtime::Counters& counters) const;
  const runtime::Executable* find(const Assumptions& assumptions) const;

  ir::Graph graph_;
  std::unique_ptr<const Derivations> derivations_;
  std::map<int, int64_t> usual_;
  std::unique_ptr<runtime::Executable> general_, for_usual_;
  std::map<int, ir::Expr> row_lengths_;  // the symbols that are the last of several sizes, and those tensors' elements
  ir::Expr elements_;                    // a measure of the work; constant if there is nothing to tune
  mutable support::JobMutex compiling_;
  mutable support::Mutex mutex_;
  mutable std::map<Assumptions, std::unique_ptr<runtime::Executable>> tuned_;
};

}  // namespace braze::driver
