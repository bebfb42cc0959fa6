#include "frontend/jit/checking/log_tracer.hpp"

#include <deque>

#include <set>
#include "frontend/control/shared_regions.hpp"
#include "frontend/jit/checking/coroutine.hpp"
#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {
namespace {

using Kind = Step::Kind;

/// Unwinds the definition of an operator whose function has thrown.
struct Abandoned {};
/// The log has been changed, and has to be traced from its start.
struct Restart {};

/// A run-time number costs a kernel next to nothing. A symbolic size does, so it gets the same patience as an
/// argument's.
int changes_before_live(Kind kind) { return kind == Kind::number ? 1 : static_cast<int>(most_exact_sizes); }

}  // namespace

/// One trace of the log.
class LogTracer::Pass {
 public:
  explicit Pass(LogTracer& owner)
      : options_(owner.options_),
        log_(owner.log_),
        history_(owner.history_),
        recorder_(owner.options_, owner.call_, owner.footprint_ ? &*owner.footprint_ : nullptr) {
    trace_.start_function();
    for (const Tensor& tensor : recorder_.tensor_arguments()) slots_.push_back({Access::impl(tensor)});
    for (const Dim& dim : recorder_.dim_arguments()) slots_.push_back({nullptr, dim});
  }
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  ~Pass() {
    for (; !frames_.empty(); frames_.pop_back()) {
      frames_.back().is_abandoned = true;
      frames_.back().coroutine->resume();
    }
  }

  Recorder& recorder() { return recorder_; }

  /// Gives the step its answer.
  void perform(size_t position) {
    Step& step = log_[position];
    const Override in_the_trace(mode(), {.trace = &trace_, .site = &step.site});
    const auto earlier_guards = std::ssize(trace_.graph().guards);
    const size_t earlier_symbols = trace_.graph().symbols.size();
    step.answer = {};
    step.symbols.clear();
    step.input = -1;
    foresee_changes(position);
    note_choices(step);
    try {
      dispatch(position);
    } catch (const Error&) {
      pin_numbers(step);
      step.answer.error = std::current_exception();
    } catch (const Abandoned&) {
      step.answer.error = std::current_exception();
    }
    if (trace_.has_copied_a_view) {
      options_.holds_guards_back = false;
      throw Restart();
    }
    add_guesses(trace_, earlier_symbols, step.symbols);
    step.guards.assign(trace_.graph().guards.begin() + earlier_guards, trace_.graph().guards.end());
  }

 private:
  struct Slot {
    std::shared_ptr<TensorImpl> tensor;
    Dim dim{};
  };

  /// The definition of an operator that takes functions. It is suspended while the steps of one of them are performed.
  struct Frame {
    size_t opening;
    ir::CallSite site;
    std::optional<Coroutine> coroutine{};
    bool is_abandoned = false;
    int callee = -1;     // which it is waiting for
    Tensors exchange{};  // the arguments of that, and then its results
    std::shared_ptr<const void> result{};
    detail::Slots leaves{};  // of the result
    std::exception_ptr error{};
  };

  void dispatch(size_t position) {
    Step& step = log_[position];
    switch (step.kind) {
      case Kind::capture:
      case Kind::literal:
      case Kind::blob: return take_real(step);
      case Kind::number: return take_number(step);
      case Kind::apply: return apply(step);
      case Kind::open: return open(position);
      case Kind::leave: return leave(step);
      case Kind::finish: return finish(step);
    }
  }

  /// A plain number that the function has made of a symbolic size changes with that. So do, most likely, the variables
  /// that equal it, and the next number, as in `x / sqrt(double(size))`.
  void foresee_changes(size_t position) {
    for (const auto& all = history_.conversions; conversions_ < all.size() && all[conversions_].position <= position;) {
      const Dim& dim = slots_[all[conversions_++].slot].dim;
      if (Access::symbolic(dim) == nullptr) continue;
      converted_.insert(static_cast<double>(show(dim)));
      awaits_number_ = true;
    }
    Step& step = log_[position];
    const bool is_number = step.kind == Kind::number;
    for (Variable& variable : step.variables) {
      const double value = is_number ? to_scalar(step, variable.value).real() : static_cast<double>(variable.value);
      const bool is_equal = step.kind != Kind::capture && std::ranges::count(converted_, value) > 0;
      variable.is_live |= is_equal || (is_number && std::exchange(awaits_number_, false));
      variable.is_live &= !variable.is_pinned;
    }
  }

  /// Two calls of a region can share its graph only if their operators were given the same options.
  void note_choices(const Step& step) {
    if (step.kind == Kind::capture || trace_.nesting().open.empty()) return;
    std::vector<uint64_t>& choices = trace_.nesting().choices;
    choices.insert(choices.end(), step.structure.begin(), step.structure.end());
    for (const Variable& variable : step.variables) choices.push_back(variable.is_live ? 0 : variable.value);
  }

  /// An operator may need to know a number, as `repeat_interleave` does.
  void pin_numbers(const Step& failed) {
    bool has_pinned = false;
    for (Step& step : log_) {
      if (step.kind != Kind::number || std::ranges::count(failed.tensors, step.first_slot) == 0) continue;
      Variable& number = step.variables.front();
      has_pinned |= number.is_live;
      number.is_pinned |= number.is_live;
    }
    if (has_pinned) throw Restart();
  }

  void give(Step& step, const Tensor& tensor) {
    step.answer.is_defined.push_back(tensor.defined());
    slots_.push_back({Access::impl(tensor)});
  }

  void give(Step& step, std::shared_ptr<const void> result, const detail::Slots& leaves) {
    for (Tensor* tensor : leaves.tensors) {
      give(step, *tensor);
      Access::rebind(*tensor, nullptr);
    }
    for (Dim* dim : leaves.dims) {
      step.answer.dims.push_back(to_expr(*dim));
      step.answer.has_read_size |= trace_.symbols().is_read(step.answer.dims.back());
      slots_.push_back({nullptr, std::exchange(*dim, 0)});
    }
    step.answer.result = std::move(result);
  }

  void take_real(Step& step) {
    const std::shared_ptr<TensorImpl>& real = history_.reals[step.passed];
    const bool is_literal = step.kind == Kind::literal;
    DimSet symbolic = real->dynamic_dims;
    for (size_t d = 0; d < step.variables.size(); ++d) symbolic |= step.variables[d].is_live ? bit_of(d) : 0;
    const auto known_symbols = std::ssize(trace_.symbols().values());
    step.input = recorder_.pass(real, step.first_slot, is_literal, symbolic);
    const Input& input = trace_.inputs()[step.input];
    step.pattern = pattern_of(input, symbolic);
    step.symbols = sources_in(input, step.input, known_symbols);
    for (size_t d = 0; d < step.variables.size(); ++d) step.variables[d].is_live = !input.sizes[d].is_constant();
    give(step, is_literal ? trace_.as_constant(step.input) : input.traced);
  }

  void take_number(Step& step) {
    if (!step.variables.front().is_live) return give(step, scalar(to_scalar(step, *history_.values_of(step)), true));
    step.input = recorder_.pass(history_.input_of(step), step.first_slot, true, 0);
    give(step, trace_.as_constant(step.input));
  }

  Tensor tensor_in(int slot) const { return slot == no_slot ? Tensor() : Access::tensor(slots_[slot].tensor); }

  /// What fills the leaves of the step's operation.
  detail::Call::Binder operands_of(Step& step) {
    std::vector<Dim> dims;
    int plain = 0;
    for (const int slot : step.dims) {
      if (slot != no_slot) {
        dims.push_back(slots_[slot].dim);
        continue;
      }
      const Variable& variable = step.variables[plain];
      if (variable.is_live) step.symbols.push_back({Signature::Source::Kind::dim_argument, 0, plain});
      dims.push_back(variable.is_live ? to_dim(trace_.symbols().add(variable.value, true)) : variable.value);
      ++plain;
    }
    return [this, tensors = step.tensors, dims = std::move(dims)](const detail::Slots& leaves) {
      for (size_t i = 0; i < tensors.size(); ++i)
        Access::rebind(*leaves.tensors[i], Access::impl(tensor_in(tensors[i])));
      for (size_t i = 0; i < dims.size(); ++i) *leaves.dims[i] = dims[i];
    };
  }

  void apply(Step& step) {
    const OperatorScope scope(step.name.c_str());
    detail::Slots leaves;
    std::shared_ptr<const void> result = step.operation->run(operands_of(step), {}, leaves);
    give(step, std::move(result), leaves);
  }

  /// A rule of `custom_vjp` is called by a later operator than the one that was given it.
  Tensors wait_for(int function, const Tensors& arguments) {
    Frame& frame = frames_.back();
    frame.callee = function;
    frame.exchange = arguments;
    frame.coroutine->suspend();
    if (frame.is_abandoned) throw Abandoned();
    return std::move(frame.exchange);
  }

  void open(size_t position) {
    Step& step = log_[position];
    Functions functions;
    for (int i = 0; i < step.functions; ++i)
      functions.emplace_back(std::bind_front(&Pass::wait_for, this, step.first_function + i));
    trace_.nesting().inlines_next_region = step.is_inlined;
    Frame& frame = frames_.emplace_back(position, step.site);
    auto run = [&frame, &trace = trace_, operation = step.operation, bind = operands_of(step), functions] {
      mode() = {.trace = &trace, .site = &frame.site};
      try {
        frame.result = operation->run(bind, functions, frame.leaves);
      } catch (...) {
        frame.error = std::current_exception();
      }
    };
    try {
      frame.coroutine.emplace(std::move(run));
    } catch (const std::system_error& error) {
      frames_.pop_back();
      fail("{}: tracing it needs a thread: {}", step.name, error.what());
    }
    resume(step);
  }

  void leave(Step& step) {
    Frame& frame = frames_.back();
    frame.is_abandoned = step.structure.front() != 0;
    frame.exchange.clear();
    for (const int slot : step.tensors) frame.exchange.push_back(tensor_in(slot));
    resume(step);
  }

  /// Until the innermost definition calls a function or returns.
  void resume(Step& step) {
    Frame& frame = frames_.back();
    frame.callee = -1;
    frame.coroutine->resume();
    step.answer.callee = frame.callee;
    if (frame.callee >= 0) {
      for (const Tensor& argument : frame.exchange) give(step, argument);
      return;
    }
    const std::exception_ptr error = frame.error;
    Step& opening = log_[frame.opening];
    if (!error) give(step, frame.result, frame.leaves);
    frames_.pop_back();
    try {
      if (error) std::rethrow_exception(error);
    } catch (const RegionMustBeInlined&) {
      opening.is_inlined = true;
      throw Restart();
    }
  }

  /// Its structure is the numbers of tensors and Dims that are returned, before those of reference parameters.
  void finish(Step& step) {
    Tensors tensors(step.tensors.size());
    std::vector<Dim> dims(step.dims.size());
    detail::Slots leaves;
    for (Tensor& tensor : tensors) leaves.leaf(tensor);
    for (Dim& dim : dims) leaves.leaf(dim);
    operands_of(step)(leaves);
    leaves.returned_tensors = step.structure[0];
    leaves.returned_dims = step.structure[1];
    recorder_.collect(leaves);
  }

  TraceOptions& options_;
  Log& log_;
  const History& history_;
  Recorder recorder_;
  Trace& trace_ = recorder_.trace();
  std::vector<Slot> slots_;
  std::deque<Frame> frames_;
  size_t conversions_ = 0;  // how many it has seen
  std::set<double> converted_;
  bool awaits_number_ = false;
};

LogTracer::LogTracer(TraceOptions options, detail::Call& call, const History& history, const Log* model,
                     bool counts_changes)
    : options_(std::move(options)), call_(call), history_(history), model_(model), counts_changes_(counts_changes) {}

LogTracer::~LogTracer() = default;

std::span<const int64_t> LogTracer::symbols() const { return pass_->recorder().trace().symbols().values(); }

void LogTracer::learn_from_model(Step& step) {
  if (model_ != nullptr && (log_.size() >= model_->size() || !(*model_)[log_.size()].asks_the_same(step)))
    model_ = nullptr;
  for (size_t i = 0; i < step.variables.size(); ++i) {
    Variable& variable = step.variables[i] = {history_.values_of(step)[i]};
    if (model_ == nullptr) continue;
    const Variable& before = (*model_)[log_.size()].variables[i];
    variable.changes = before.changes + (counts_changes_ && before.value != variable.value ? 1 : 0);
    variable.is_live = variable.changes >= changes_before_live(step.kind) &&
                       (step.kind == Kind::number || !options_.keeps_sizes_exact);
  }
}

void LogTracer::adopt(Step step) {
  learn_from_model(step);
  log_.push_back(std::move(step));
}

void LogTracer::add(Step step) {
  adopt(std::move(step));
  catch_up();
}

void LogTracer::start_over() {
  pass_.reset();
  performed_ = 0;
}

void LogTracer::perform_again(size_t position) {
  Step::Answer& answer = log_[position].answer;
  const Step::Answer before = answer;
  try {
    pass_->perform(position);
    if (answer.has_form_of(before)) return;
    if (answer.error) std::rethrow_exception(answer.error);
    fail("{}: {} has given two answers to one call", options_.name, log_[position].name);
  } catch (...) {
    answer = before;
    throw;
  }
}

void LogTracer::catch_up() {
  while (performed_ < log_.size()) {
    try {
      if (!pass_) pass_ = std::make_unique<Pass>(*this);
      for (; performed_ + 1 < log_.size(); ++performed_) perform_again(performed_);
      pass_->perform(performed_++);
    } catch (const Restart&) {
      start_over();
    } catch (...) {
      start_over();
      throw;
    }
  }
  if (log_.back().answer.error) std::rethrow_exception(log_.back().answer.error);
}

Recording LogTracer::finish() {
  catch_up();
  footprint_ = pass_->recorder().find_new_overlaps();
  if (footprint_) {
    start_over();
    catch_up();
  }
  Recording recording = pass_->recorder().finish();
  recording.specialization->set_log(log_);
  return recording;
}

}  // namespace braze::frontend
