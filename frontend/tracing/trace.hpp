// Recording operators into a graph.
//
// The graph is functional, but the code being traced is not: its tensors alias and are written to. So a traced tensor
// is what a real one is, a view of a storage, and it is the storage that has a value in the graph. A write gives the
// storage a new value, and every view of it is derived again when next read.
#pragma once
#include <unordered_map>
#include <unordered_set>

#include "frontend/tensor/mode.hpp"
#include "frontend/tensor/tensor_impl.hpp"
#include "frontend/tracing/symbols.hpp"
#include "frontend/tracing/tape.hpp"
#include "ir/graph/limits.hpp"

namespace braze::frontend {

/// The sizes and strides that a tensor has, or would have outside `jit`.
struct Layout {
  Shape sizes, strides;
  Dim offset = 0;  // from the first element of the storage

  static Layout contiguous(const Shape& sizes);
};

/// Lead from a storage's value to a view's; see traced_views.hpp.
using ViewSteps = std::vector<std::shared_ptr<const ir::Node>>;

struct DoubtfulCopies;

struct TracedStorage {
  ir::Value value;
  int body = 0;                      // the one that `value` belongs to
  int input = -1;                    // the trace's input whose memory it is, if any
  std::vector<ViewSteps> written{};  // the views that were written through
  std::shared_ptr<DoubtfulCopies> doubts{};
  bool is_outdated = false;  // of one of those copies
};

struct TracedView {
  std::shared_ptr<TracedStorage> storage;
  ViewSteps steps;
  Layout layout;
  bool is_read_only = false;

  ir::Value value = ir::no_value;
  ir::Value derived_from = ir::no_value;  // the storage's value when `value` was made
  std::shared_ptr<const uint64_t> trace;  // its id; the holders are counted when the trace ends
  int body = 0;                           // the one that made it
};

/// Real memory that the trace reads or writes: an argument, or a tensor that the function captured or made.
struct Input {
  std::shared_ptr<TensorImpl> impl;  // null for an undefined argument
  Tensor traced;
  ir::Value parameter = ir::no_value;  // what a write to its storage writes to
  ir::Shape sizes{}, strides{};        // as the signature has them
  bool may_be_uploaded = false;        // to the trace's GPU, whatever its size
  std::optional<bool> is_constant{};   // if the trace tells constants apart

  /// Whether the function made it for itself, like a literal, so that only the trace holds it.
  bool is_orphan() const { return impl.use_count() == 1; }
  TracedView& view() const { return *Access::impl(traced)->traced; }
};

/// One use of a generator. Each call reserves its streams before it runs, in the order of the trace.
struct Draw {
  int input = 0;      // the generator's state
  int parameter = 0;  // gets the PhiloxState
  int64_t count = 0;
};

class Body;
struct TracedRegion;

/// The functions that are being traced for control flow; see body.hpp. They count from 1, and 0 is the trace.
struct Nesting {
  std::vector<Body*> open;  // the innermost is last
  int opened = 0;
  std::multimap<std::shared_ptr<const void>, std::shared_ptr<const TracedRegion>> regions;  // by their functions
  ir::SizeLimiter limiter;

  // For the regions of a checked call.
  std::vector<uint64_t> choices;  // the options that its operators have been given, in order
  std::map<std::pair<std::vector<uint64_t>, std::string>, ir::Region> graphs;  // by those and their text
  bool inlines_next_region = false;

  int innermost() const;
  bool is_open(int body) const;
};

class Trace {
 public:
  explicit Trace(std::string name);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() = default;

  static Trace* current() { return mode().trace; }

  uint64_t id() const { return *id_; }
  ir::Graph& graph() { return graph_; }
  Symbols& symbols() { return symbols_; }
  Tape& tape() { return tape_; }
  Nesting& nesting() { return nesting_; }
  std::vector<Input>& inputs() { return inputs_; }
  std::vector<Draw>& draws() { return draws_; }
  /// Those from `first` on, which then reserve no streams.
  std::vector<Draw> take_draws(size_t first);
  const std::vector<int>& parameter_inputs() const { return parameter_inputs_; }

  /// A trace works on one device. That is the CPU until an input or an operator names another.
  Device device() const { return device_.value_or(cpu); }
  void work_on(Device device);
  /// Gives the values of the finished graph their devices.
  void place(ir::Graph& graph) const;

  /// Adds a node in the name of the operator that is running.
  ir::Value add(ir::Node node);
  /// A tensor with storage of its own.
  Tensor wrap(ir::Value value, bool is_weak = false) const;
  Tensor make_tensor(DType dtype, bool is_weak, TracedView view) const;

  /// Makes real memory a parameter.
  Tensor add_input(const std::shared_ptr<TensorImpl>& impl, std::string name, DimSet symbolic = 0);
  /// Like a capture, but each call starts from the elements that it has now.
  Tensor add_constant(const std::shared_ptr<TensorImpl>& impl);
  Tensor as_constant(int input);
  std::string name_capture() { return "capture" + std::to_string(named_captures_++); }
  std::string name_constant() const { return "constant" + std::to_string(inputs_.size()); }
  /// A parameter that starts at the first element of that input.
  ir::Value add_parameter(int input, std::string name, ir::Type type, std::vector<ir::Expr> strides);

  // For a pure function, whose C++ code runs in the trace.

  /// The traced tensor for `tensor`, which captures it if it is a real one.
  std::shared_ptr<TensorImpl> lift(const std::shared_ptr<TensorImpl>& impl);
  /// What a copy of a handle to `impl` holds.
  std::shared_ptr<TensorImpl> copy_handle(const std::shared_ptr<TensorImpl>& impl);
  /// Not if an outside variable holds it, since later calls would not repeat that. The attempt counts as a leak.
  bool allows_assignment_over(const TensorImpl& held);
  /// The arguments have been copied and bound. A tensor that was copied and not bound is in no list of fields.
  void start_function();

  /// Lets go of its own traced tensors, and says whether anyone else still holds one, or tried to.
  bool has_leaked();

  // See doubtful_copies.hpp. If the second is set, the trace is wrong, and has to be made again without the first.
  bool holds_guards_back = false, has_copied_a_view = false;
  bool marks_constants = false, marks_composites = false;

 private:
  std::shared_ptr<const uint64_t> id_;
  ir::Graph graph_;
  std::optional<Device> device_;
  Symbols symbols_;
  Tape tape_;
  Nesting nesting_;
  std::vector<Input> inputs_;
  std::vector<int> parameter_inputs_;
  std::vector<Draw> draws_;
  std::unordered_map<const TensorImpl*, int> captures_;
  std::unordered_set<const TensorImpl*> unlisted_;
  int named_captures_ = 0;
  bool has_started_ = false;
  bool has_refused_assignment_ = false;
};

/// The tensor as the present mode sees it: traced in a trace, and real outside. Rejects one that cannot be used, and
/// so any in a checked call.
TensorImpl& resolve(const Tensor& tensor);
/// For one that is neither real nor of the present trace or call.
[[noreturn]] void reject_foreign(const TensorImpl& impl);
[[noreturn]] void reject_lack_of_memory();
Layout layout_of(const Tensor& tensor);
/// In a trace, this makes symbolic sizes exact.
Sizes to_sizes(const Shape& shape);

}  // namespace braze::frontend
