// Tracing a user's function into a region.
//
// Its operators go into the trace's graph like any others, and regions are cut out of them afterwards. An outside
// storage that it touches holds a placeholder for as long as the body is open. So captures need no list, and a write to
// one is seen.
#pragma once
#include <climits>
#include <set>

#include "braze/randomness.hpp"
#include "frontend/tracing/agreement.hpp"

namespace braze::frontend {

/// Open from its making until `close`. Its nodes leave the graph when it is destroyed.
class Body {
 public:
  struct Visit {
    std::shared_ptr<TracedStorage> storage;
    ir::Value placeholder;
    ir::Value last;  // what it held when the body closed; until then, what it held before
    int outer_body;

    bool is_written() const { return last != placeholder; }
  };

  /// A part of the nodes: what leads to the results, and to the effects in a range.
  struct Cut {
    Values parameters, results;
    ir::Value first_effect = 0, effects_end = INT_MAX;
  };

  Body();
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  ~Body();

  int id() const { return id_; }

  /// A tensor for a parameter.
  Tensor placeholder(ir::Type type, bool is_weak = false);
  Tensors placeholders(const LeafTypes& types);
  void visit(const std::shared_ptr<TracedStorage>& storage);
  void close();

  // The rest is for a closed body.

  const std::vector<Visit>& visits() const { return visits_; }
  std::vector<Visit> writes() const;
  /// Null unless the value is a placeholder.
  const Visit* visit_of(ir::Value value) const;

  /// What the cut needs beyond its parameters: placeholders, outside values, and those that `is_given` picks.
  Values inputs_of(const Cut& cut, const std::function<bool(ir::Value)>& is_given = {}) const;
  /// What to pass for a placeholder or an outside value.
  ir::Value operand_for(ir::Value input) const;
  /// The parameters must include all of the cut's inputs.
  ir::Region make_region(const Cut& cut) const;
  /// Adds those inputs as the last parameters.
  Closure make_closure(Cut cut) const;

  /// Of a loop: the number of this step, which is counted only if something needs it.
  Tensor step;
  bool counts_steps = false;
  /// Of a `vmap`: how its samples draw, and which of them this is.
  std::optional<Randomness> randomness;
  Tensor sample_position;
  /// Of a `region`: the outside handles that it has used.
  std::optional<std::set<std::shared_ptr<TensorImpl>>> handles;

 private:
  bool is_outside(ir::Value value) const;
  /// In order: all that the cut needs, without looking behind the values at which it `stops`.
  Values reach(const Cut& cut, const std::function<bool(ir::Value)>& stops) const;

  Trace& trace_ = *Trace::current();
  int id_;
  ir::Value begin_;
  std::optional<ir::Value> end_;
  std::vector<Visit> visits_;  // in the order of their placeholders
};

/// Calls `attempt` until it gives a result. It gives none if it has found that a number becomes a tensor, and so its
/// functions have to be traced again with that.
template <class Attempt>
auto until_types_settle(const Attempt& attempt) {
  Trace& trace = *Trace::current();
  while (true) {
    const size_t earlier_draws = trace.draws().size();
    if (auto result = attempt()) return *std::move(result);
    trace.take_draws(earlier_draws);
  }
}

/// Rejects writes that would undo each other, when the rows or samples of `changed` are written back.
void require_separate_writes(const Body& body, const Tensors& changed);

}  // namespace braze::frontend
