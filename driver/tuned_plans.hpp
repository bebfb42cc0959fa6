// One plan serves a symbolic graph at every size, but it takes each size for a middling one, and knows no stride. That
// can cost several times the speed, as on rows of three. So beside it stand plans that are tuned to some sizes.
#pragma once
#include <map>

#include "driver/constants/derivations.hpp"
#include "driver/size_classes.hpp"
#include "runtime/steps/executable.hpp"
#include "runtime/steps/phases.hpp"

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

  /// Whether the graph reads sizes from tensors. A call then starts with `read_sizes`, and takes its parameters and its
  /// symbols from that.
  bool has_phases() const { return !earlier_.empty(); }
  runtime::Addresses read_sizes(runtime::PhasedCall& call) const;

  /// Of the plans that a call with these symbols runs.
  void explain(std::span<const int64_t> symbols, Explanation& explanation) const;
  /// Runs the best plan that there is for the symbols, and under BRAZE_CHECK the interpreter too.
  void run(const runtime::Bindings& bindings) const;
  /// Those of all its plans, each once.
  std::vector<Explanation::Kernel> kernels(std::span<const int64_t> symbols) const;

 private:
  struct EarlierPhase {
    ir::Phase phase;
    std::unique_ptr<const TunedPlans> plans;
  };

  /// Leaves the last phase as the graph.
  std::vector<EarlierPhase> split_off_phases(runtime::Counters& counters, bool interprets,
                                             const std::map<int, int64_t>& usual);
  const runtime::Executable& choose(std::span<const int64_t> symbols) const;
  const runtime::Executable* find(const Assumptions& assumptions) const;

  ir::Graph graph_;
  std::unique_ptr<const Derivations> derivations_;
  ir::Phase last_phase_;
  std::vector<EarlierPhase> earlier_;
  SizeClasses classes_;
  std::unique_ptr<runtime::Executable> general_, for_usual_;
  mutable support::JobMutex compiling_;
  mutable support::Mutex mutex_;
  mutable std::map<Assumptions, std::unique_ptr<runtime::Executable>> tuned_;
};

}  // namespace braze::driver
