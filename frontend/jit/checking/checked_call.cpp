#include "frontend/jit/checking/checked_call.hpp"

#include "frontend/jit/checking/differences.hpp"

namespace braze::frontend {
namespace {

using Kind = Step::Kind;

template <class T>
bool are_equal(const std::vector<T>& logged, std::span<const T> asked) {
  if (logged.size() != asked.size()) return false;
  for (size_t i = 0; i < asked.size(); ++i) {  // these are too short for a call of memcmp to pay
    if (logged[i] != asked[i]) return false;
  }
  return true;
}

}  // namespace

void answer(Request& request) { mode().call->answer(request); }

Tensor answer_with_tensor(const Request& request) { return mode().call->answer_with_tensor(request); }

CheckedCall::CheckedCall(const TraceOptions& options, Specializations plans, detail::Call& call, Binding& binding)
    : options_(options), plans_(plans), call_(call), binding_(binding), untried_(plans.size()) {
  change_plan(nullptr);
}

CheckedCall::~CheckedCall() {
  tracer_.reset();
  Proxies::release(std::move(pool_));
}

void CheckedCall::run() {
  if (plan_ == nullptr) {
    const Log* newest = plans_.empty() ? nullptr : &plans_.back()->log;
    tracer_ = std::make_unique<LogTracer>(options_, call_, history_, newest, false);
  }
  index_arguments();
  const Override checking(mode(), {.call = this, .entry = __builtin_frame_address(0)});
  detail::Slots outcome;
  call_.invoke([this](const detail::Slots& leaves) { bind_arguments(leaves); }, outcome);
  finish(outcome);
}

void CheckedCall::finish(detail::Slots& leaves) {
  if (!guards_every_question()) leaves.dims.clear();  // they have their values already
  Operands operands;
  collect(leaves.tensors, leaves.dims, "return", operands);
  for (Tensor* tensor : leaves.tensors) Access::rebind(*tensor, nullptr);
  if (!pool_->functions.empty()) pool_->functions.clear();
  if (refused_assignment_ || pool_.use_count() > 1) reject_leak(options_.name, refused_assignment_.value_or(nullptr));
  const std::array<uint64_t, 2> counts{leaves.returned_tensors, std::min(leaves.returned_dims, leaves.dims.size())};
  ask({Kind::finish, "return", counts, operands.tensors, operands.dims, operands.values});
}

const Step& CheckedCall::apply(const Request& request) {
  if (const Step* step = match_plainly(request)) return *step;
  Operands operands;
  collect(request.arguments.tensors, request.arguments.dims, request.name, operands);
  return ask({Kind::apply, request.name, request.arguments.structure, operands.tensors, operands.dims, operands.values,
              nullptr, &request});
}

// Most steps have nothing to guard and no new operands, so no question has to be put together.
const Step* CheckedCall::match_plainly(const Request& request) {
  if (plan_ == nullptr || repetition_ || !request.arguments.dims.empty()) return nullptr;
  const Step& step = plan_->log[position_];
  auto is_in = [this](const Tensor* tensor, int slot) {
    const TensorImpl* impl = Access::impl(*tensor).get();
    if (impl == nullptr || slot == no_slot) return false;
    if (is_ours(*impl)) return as_proxy(*impl).slot == slot && !as_proxy(*impl).is_closed;
    return slot < std::ssize(call_.arguments.tensors) && call_.arguments.tensors[slot] == tensor;
  };
  if (step.kind != Kind::apply || !step.guards.empty() || step.answer.error ||
      !are_equal<uint64_t>(step.structure, request.arguments.structure) ||
      !std::ranges::equal(request.arguments.tensors, step.tensors, is_in))
    return nullptr;
  ++position_;
  return &step;
}

void CheckedCall::answer(Request& request) { deliver(apply(request), request); }

Tensor CheckedCall::answer_with_tensor(const Request& request) {
  const Step& step = apply(request);
  return Access::tensor(step.answer.is_defined.front() ? make_proxy(step.first_slot) : nullptr);
}

void CheckedCall::deliver(const Step& step, Request& request) {
  detail::Slots leaves;
  request.receive(step.answer.result.get(), leaves);
  has_seen_read_size_ |= step.answer.has_read_size;
  int slot = step.first_slot;
  for (size_t i = 0; i < leaves.tensors.size(); ++i, ++slot) {
    if (step.answer.is_defined[i]) Access::rebind(*leaves.tensors[i], make_proxy(slot));
  }
  for (size_t i = 0; i < leaves.dims.size(); ++i, ++slot) {
    const std::span<const int64_t> symbols = tracer_ ? tracer_->symbols() : binding_.symbols;
    *leaves.dims[i] = Access::dim(evaluate(step.answer.dims[i], symbols), id_, slot);
  }
}

bool CheckedCall::Question::is_that_of(const Step& step) const {
  return step.kind == kind && are_equal(step.structure, structure) && are_equal(step.tensors, tensors) &&
         are_equal(step.dims, dims);
}

const Step& CheckedCall::ask(const Question& question) {
  if (repetition_) [[unlikely]]
    return ask_again(question);
  if (question.real != nullptr) history_.reals.push_back(*question.real);
  if (plan_ != nullptr && (fits(*plan_, question) || change_plan(&question))) return plan_->log[position_++];
  if (plan_ != nullptr) start_tracing();
  Step step = to_step(question);
  ++position_;
  tracer_->add(std::move(step));
  return log().back();
}

bool CheckedCall::fits(const Specialization& plan, const Question& question) {
  const Step& step = plan.log[position_];
  return question.is_that_of(step) && !step.answer.error &&
         step.admits(history_.values_of(step), history_.real_of(step), binding_) &&
         (step.kind != Kind::finish || plan.bind(history_, binding_));
}

bool CheckedCall::agrees_so_far(const Specialization& plan) {
  if (plan.log.size() < position_ || plan.signature.match_arguments(call_.arguments, binding_) != Mismatch::none)
    return false;
  for (size_t i = 0; i < position_; ++i) {
    const Step& step = plan.log[i];
    if (!step.asks_the_same(log()[i]) || !step.answer.has_form_of(log()[i].answer) ||
        !step.admits(history_.values_of(step), history_.real_of(step), binding_))
      return false;
  }
  return true;
}

bool CheckedCall::change_plan(const Question* question) {
  closest_ = plan_;
  while (untried_ > 0) {
    const Specialization& candidate = *plans_[--untried_];
    if (!agrees_so_far(candidate)) continue;
    if (question == nullptr || fits(candidate, *question)) {
      plan_ = &candidate;
      return true;
    }
    if (!question->is_that_of(closest_->log[position_]) && question->is_that_of(candidate.log[position_]))
      closest_ = &candidate;
  }
  return false;
}

bool CheckedCall::bind(const Specialization& later) { return agrees_so_far(later) && later.bind(history_, binding_); }

Recording CheckedCall::record_general_twin(const Specialization& plan) {
  TraceOptions general = options_;
  general.allows_shortcuts = false;
  LogTracer tracer(std::move(general), call_, history_, &plan.log, false);
  for (const Step& step : plan.log) tracer.adopt(step);
  return tracer.finish();
}

void CheckedCall::start_tracing() {
  auto tracer = std::make_unique<LogTracer>(options_, call_, history_, &closest_->log, true);
  for (const Step& step : std::span(plan_->log).first(position_)) tracer->adopt(step);
  tracer_ = std::move(tracer);
  plan_ = nullptr;
  parting_ = position_;
}

Step CheckedCall::to_step(const Question& question) {
  Step step{.kind = question.kind,
            .structure = {question.structure.begin(), question.structure.end()},
            .tensors = {question.tensors.begin(), question.tensors.end()},
            .dims = {question.dims.begin(), question.dims.end()},
            .variables = std::vector<Variable>(question.values),
            .first_slot = static_cast<int>(call_.arguments.tensors.size() + call_.arguments.dims.size()),
            .first_value = static_cast<int>(history_.values.size() - question.values),
            .passed = question.real != nullptr ? static_cast<int>(history_.reals.size()) - 1 : -1,
            .name = mode().name != nullptr ? mode().name : question.name,
            .site = current_site(),
            .functions = question.functions};
  if (!log().empty()) {
    step.first_slot = log().back().first_slot + log().back().answer.slots();
    step.first_function = log().back().first_function + log().back().functions;
  }
  if (question.request != nullptr) {
    detail::Slots leaves;
    step.operation = question.request->copy(leaves);
    for (Tensor* tensor : leaves.tensors) Access::rebind(*tensor, nullptr);
  }
  return step;
}

std::optional<Difference> CheckedCall::difference() const {
  if (closest_ == nullptr) return std::nullopt;
  return find_difference(*closest_, call_.arguments, log(), history_, parting_);
}

Tensor own_literal(const std::shared_ptr<TensorImpl>& real) { return mode().call->own(real, Step::Kind::literal); }
Tensor own_blob(const std::shared_ptr<TensorImpl>& real) { return mode().call->own(real, Step::Kind::blob); }
bool are_the_same_slot(const Dim& a, const Dim& b) { return mode().call->are_the_same(a, b); }

}  // namespace braze::frontend
