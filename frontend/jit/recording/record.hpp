#pragma once
#include "frontend/jit/recording/argument_binder.hpp"
#include "frontend/jit/recording/assignments.hpp"

namespace braze::frontend {

struct Recording {
  ir::Graph graph;
  std::unique_ptr<Specialization> specialization;  // all but its plans and its cause
};

enum class RecordFor : uint8_t {
  running,
  saving,  // the graph stands alone: it has each result as a value, also one that is an input, a view or a size
};

struct TraceOptions {
  std::string name;
  SizeChoice sizes;
  RecordFor purpose = RecordFor::running;
  bool keeps_sizes_exact = false;  // of captured tensors and plain Dims, however often they change
  bool holds_guards_back = true, allows_shortcuts = true, marks_constants = true;
};

/// What a trace found out about its inputs. If they overlap where it wrote, it has to be made again knowing that.
struct Footprint {
  struct Capture {
    std::shared_ptr<TensorImpl> impl;
    std::optional<int> passed_as;
    bool is_literal;
  };

  std::vector<Capture> captures;
  std::vector<bool> written;  // for the arguments, then those captures
  bool needs_exact_sizes = false;
};

/// One trace, from a call's arguments to a graph and the signature that it is right for.
class Recorder {
 public:
  Recorder(const TraceOptions& options, detail::Call& call, const Footprint* known);

  /// Traces a pure function. False if that has to be done again, with no guards held back.
  bool run_function();

  // For any other, whose steps the caller performs with this trace as the mode.

  Trace& trace() { return trace_; }
  const Tensors& tensor_arguments() const { return binder_.tensors; }
  const std::vector<Dim>& dim_arguments() const { return binder_.dims; }
  /// Adds an input that each call passes anew, and returns its position. `id` is the same in every trace of the call.
  int pass(const std::shared_ptr<TensorImpl>& impl, int id, bool is_literal, DimSet symbolic);
  /// Takes the leaves of the outcome, and leaves them empty.
  void collect(const detail::Slots& slots);

  /// Nothing if the trace is right for the way in which its inputs overlap.
  std::optional<Footprint> find_new_overlaps();
  Recording finish();

 private:
  std::vector<const TensorImpl*> input_impls();
  void add_writes();
  int add_output(ir::Value value);
  ResultRecipe recipe_for(const TensorImpl& impl, bool is_alone);
  void output_everything(const detail::Slots& slots);
  void make_recipes(const detail::Slots& slots);
  void describe_signature();

  struct Passed {
    int id;
    bool is_literal;
  };

  Trace trace_;
  detail::Call& call_;
  RecordFor purpose_;
  const Footprint* known_;
  ArgumentBinder binder_;
  std::map<int, Passed> passed_;     // by input
  std::map<int, int> inputs_by_id_;  // the reverse
  std::vector<Overlap> shared_;      // the overlaps that this trace has allowed for
  std::vector<bool> written_;
  std::map<const TensorImpl*, int> inputs_by_placeholder_;
  std::map<const TracedStorage*, int> outputs_;
  Assignments assignments_;
  std::unique_ptr<Specialization> made_ = std::make_unique<Specialization>();
};

/// Traces a pure function for this call's arguments.
Recording record(TraceOptions options, detail::Call& call);

[[noreturn]] void reject_leak(const std::string& name, const ir::CallSite& site);

}  // namespace braze::frontend
