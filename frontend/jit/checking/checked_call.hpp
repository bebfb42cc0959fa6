// One call of a function that is not pure. The user's C++ runs once, on proxies, and each step is compared with the log
// of a plan and answered from it. Where they differ, the call goes on with another plan that agrees so far. With none
// left, the steps so far are traced, and so is the rest.
#pragma once
#include "frontend/jit/checking/log_tracer.hpp"
#include "frontend/jit/checking/proxies.hpp"
#include "frontend/jit/recording/retrace.hpp"
#include "frontend/tensor/door/door.hpp"

namespace braze::frontend {

class CheckedCall {
 public:
  /// The last of the plans is tried first.
  CheckedCall(const TraceOptions& options, Specializations plans, detail::Call& call, Binding& binding);
  CheckedCall(const CheckedCall&) = delete;
  CheckedCall& operator=(const CheckedCall&) = delete;
  ~CheckedCall();

  /// The plan that fits as far as the call has come, if any.
  const Specialization* plan() const { return plan_; }
  /// Runs the user's function. If it ends with a plan, that one is bound.
  void run();

  // For a call that has ended without a plan.

  Recording record() { return tracer_->finish(); }
  std::chrono::steady_clock::time_point start_of_tracing() const { return tracer_->start; }
  /// Binds a plan if it fits the whole call.
  bool bind(const Specialization& later);
  /// Nothing if no plan was for such arguments.
  std::optional<Difference> difference() const;

  /// Traces the log of the call's plan again, with no shortcuts.
  Recording record_general_twin(const Specialization& plan);

  // For the door.

  void answer(Request& request);
  Tensor answer_with_tensor(const Request& request);
  void answer(Request& request, Functions functions, Runs runs);
  Tensor number(ir::Scalar value);
  /// For a literal or a blob.
  Tensor own(const std::shared_ptr<TensorImpl>& real, Step::Kind kind);
  /// Whether it stems from a size or an argument of this call. Any other is a plain value.
  bool knows(const Dim& dim) const { return Access::slot(dim, id_) != no_slot; }
  void note_conversion(const Dim& dim) {
    if (knows(dim) && !repetition_) history_.conversions.push_back({position_, Access::slot(dim, id_)});
  }
  bool are_the_same(const Dim& a, const Dim& b) const {
    return Access::slot(a, id_) == Access::slot(b, id_) && show(a) == show(b);
  }
  /// A saved trace has no C++ to run, so its guards must hold all that the function has learnt of its sizes. And of a
  /// size that the plan reads, the C++ sees only a guess.
  bool guards_every_question() const { return options_.purpose == RecordFor::saving || has_seen_read_size_; }

  // For handles.

  /// Whether a copy of a handle needs a proxy of its own: a real tensor does, and one from outside the present body.
  static bool is_outside(const TensorImpl& impl) { return impl.is_proxy ? !is_own_proxy(impl) : !impl.traced; }
  std::shared_ptr<TensorImpl> copy_handle(const Tensor& tensor);
  /// The caller's tensor that a proxy stands for. Of any other handle, its own.
  const TensorImpl* real_behind(const Tensor& tensor) const;
  /// Not over such a tensor, but for one of a reference parameter. The error comes when the function returns.
  bool allows_assignment_over(const Tensor& variable);

 private:
  /// A step as the present call asks it. Its variables are the last values of the history.
  struct Question {
    Step::Kind kind;
    const char* name;
    std::span<const uint64_t> structure;
    std::span<const int> tensors{}, dims{};
    ptrdiff_t values = 0;
    const std::shared_ptr<TensorImpl>* real = nullptr;
    const Request* request = nullptr;
    int functions = 0;

    bool is_that_of(const Step& step) const;
  };
  struct Operands {
    detail::SmallVector<int, 16> tensors;
    detail::SmallVector<int, 8> dims;
    ptrdiff_t values = 0;
  };

  /// The second run of a body.
  struct Repetition {
    const char* name;
    size_t end;  // of the first run's steps
  };

  static const Proxy& as_proxy(const TensorImpl& impl) { return static_cast<const Proxy&>(impl); }
  bool is_ours(const TensorImpl& impl) const { return impl.is_proxy && as_proxy(impl).owner == pool_.get(); }
  std::shared_ptr<TensorImpl> make_proxy(int slot) { return {pool_, &pool_->make(slot)}; }

  const Step& apply(const Request& request);
  const Step* match_plainly(const Request& request);
  void deliver(const Step& step, Request& request);
  void finish(detail::Slots& leaves);
  const Step& ask(const Question& question);
  bool fits(const Specialization& plan, const Question& question);
  bool agrees_so_far(const Specialization& plan);
  bool change_plan(const Question* question);
  void start_tracing();
  Step to_step(const Question& question);

  // In checked_operands.cpp.
  void index_arguments();
  void bind_arguments(const detail::Slots& leaves);
  /// The slot of a real tensor that is a leaf of the arguments.
  int find_argument(const Tensor& tensor);
  int slot_of(const Tensor& tensor, const char* user);
  int take_real(const std::shared_ptr<TensorImpl>& real, Step::Kind kind, const char* user);
  void collect(std::span<const Tensor* const> tensors, std::span<const Dim* const> dims, const char* user,
               Operands& operands);

  // In checked_functions.cpp. The first two call the function that the last step has asked for.
  Operands call_function(const char* name);
  Operands call_body(const char* name);
  void abandon(const char* name) noexcept;
  const Step& ask_again(const Question& question);
  void skip_captures();

  const Log& log() const { return tracer_ ? tracer_->log() : plan_->log; }

  const TraceOptions& options_;
  Specializations plans_;
  detail::Call& call_;
  Binding& binding_;
  std::shared_ptr<Proxies> pool_ = Proxies::acquire();
  const uint64_t id_ = pool_->next_id();
  History& history_ = pool_->history;

  // The steps before `position_` are those of `plan_`, or else of `tracer_`. Only a repetition moves it back.
  size_t untried_;  // plans
  const Specialization* plan_ = nullptr;
  const Specialization* closest_ = nullptr;  // the last one that fitted, until `parting_`
  size_t parting_ = 0;
  std::unique_ptr<LogTracer> tracer_;  // from there on
  size_t position_ = 0;

  bool has_seen_read_size_ = false;
  bool is_indexed_ = false;  // whether the addresses of the arguments are in the table
  bool is_in_body_ = false;  // of a loop or a branch
  bool is_in_rule_ = false;  // of a derivative, which runs after the body that it was given in has returned
  std::optional<Repetition> repetition_;
  std::optional<ir::CallSite> refused_assignment_;
};

}  // namespace braze::frontend
