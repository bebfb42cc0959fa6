#include "frontend/door/checked_call.hpp"

#include <cstring>

#include "frontend/door/differences.hpp"
#include "frontend/unusable_tensor.hpp"

namespace braze::frontend {
namespace {

using Kind = Step::Kind;

// Looking through these is quicker than a hash table.
constexpr size_t most_searched_arguments = 8;

template <class T>
bool are_equal(const std::vector<T>& logged, std::span<const T> asked) {
  if (logged.size() != asked.size()) return false;
  for (size_t i = 0; i < asked.size(); ++i) {  // these are too short for a call of memcmp to pay
    if (logged[i] != asked[i]) return false;
  }
  return true;
}

bool asks_the_same(const Step& step, const auto& question) {
  return step.kind == question.kind && are_equal(step.structure, question.structure) &&
         are_equal(step.tensors, question.tensors) && are_equal(step.dims, question.dims);
}

bool have_the_same_elements(const TensorImpl& a, const TensorImpl& b) {
  const auto [begin, end] = a.memory.extent(a.dtype);
  return a.memory.strides == b.memory.strides &&
         (a.memory.data == b.memory.data || begin == end ||
          (a.memory.device == cpu && std::memcmp(a.memory.data, b.memory.data, end - begin) == 0));
}

}  // namespace

void answer(Request& request) { mode().call->answer(request); }

Tensor answer_with_tensor(const Request& request) { return mode().call->answer_with_tensor(request); }

void answer(Request& request, Functions functions, Runs runs) {
  mode().call->answer(request, std::move(functions), runs);
}

CheckedCall::CheckedCall(const TraceOptions& options, Plans plans, detail::Call& call, Binding& binding)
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

void CheckedCall::index_arguments() {
  const auto& leaves = (call_.variables.tensors.empty() ? call_.arguments : call_.variables).tensors;
  is_indexed_ = leaves.size() > most_searched_arguments || !call_.variables.tensors.empty();
  for (int i = 0; i < std::ssize(leaves); ++i) {
    if (!is_indexed_) {
      call_.repeats_a_variable |= std::count(leaves.begin(), leaves.begin() + i, leaves[i]) > 0;
      continue;
    }
    int& slot = pool_->slot_of(leaves[i]);
    call_.repeats_a_variable |= slot != no_slot;
    if (slot == no_slot || leaves[i] != call_.arguments.tensors[i]) slot = i;
  }
}

int CheckedCall::find_argument(const Tensor& tensor) {
  const auto& leaves = call_.arguments.tensors;
  const auto slot =
      is_indexed_ ? pool_->find(&tensor) : static_cast<int>(std::ranges::find(leaves, &tensor) - leaves.begin());
  return slot >= 0 && slot < std::ssize(leaves) && Access::impl(*leaves[slot]) == Access::impl(tensor) ? slot : no_slot;
}

// A tensor that has been copied has a proxy by now, though perhaps that of its other place.
void CheckedCall::bind_arguments(const detail::Slots& leaves) {
  int slot = 0;
  for (Tensor* tensor : leaves.tensors) {
    if (tensor != nullptr && tensor->defined() && is_ours(*Access::impl(*tensor)))
      Access::rebind(*tensor, make_proxy(slot));
    ++slot;
  }
  for (Dim* dim : leaves.dims) {
    if (dim != nullptr) *dim = Access::dim(static_cast<int64_t>(*dim), id_, slot);
    ++slot;
  }
}

void CheckedCall::finish(detail::Slots& leaves) {
  if (!guards_every_question()) leaves.dims.clear();  // they have their values already
  Operands operands;
  collect(leaves, "return", operands);
  for (Tensor* tensor : leaves.tensors) Access::rebind(*tensor, nullptr);
  if (!pool_->functions.empty()) pool_->functions.clear();
  if (refused_assignment_ || pool_.use_count() > 1) reject_leak(options_.name, refused_assignment_.value_or(nullptr));
  const std::array<uint64_t, 2> counts{leaves.returned_tensors, std::min(leaves.returned_dims, leaves.dims.size())};
  ask({Kind::finish, "return", counts, operands.tensors, operands.dims, operands.values});
}

std::shared_ptr<TensorImpl> CheckedCall::copy_handle(const Tensor& tensor) {
  const std::shared_ptr<TensorImpl>& impl = Access::impl(tensor);
  if (impl->is_proxy && !is_ours(*impl)) return impl;
  Proxy& copy = pool_->make(impl->is_proxy ? as_proxy(*impl).slot : find_argument(tensor));
  if (copy.slot == no_slot) copy.real = impl->is_proxy ? as_proxy(*impl).real : impl;
  copy.is_closed = impl->is_proxy && as_proxy(*impl).is_closed;
  return {pool_, &copy};
}

bool CheckedCall::allows_assignment_over(const Tensor& variable) {
  if (!is_outside(*Access::impl(variable))) return true;
  const int slot = find_argument(variable);
  if (slot != no_slot && call_.arguments.tensors[slot] != &variable && !is_in_body_) return true;
  if (!refused_assignment_) refused_assignment_ = current_site();
  return false;
}

int CheckedCall::slot_of(const Tensor& tensor, const char* user) {
  const std::shared_ptr<TensorImpl>* impl = &Access::impl(tensor);
  if (!*impl) return no_slot;
  if (is_ours(**impl)) {
    const Proxy& proxy = as_proxy(**impl);
    if (proxy.is_closed && !is_in_rule_) reject_tensor_of_body(user);
    if (proxy.slot != no_slot) return proxy.slot;
    impl = &proxy.real;
  } else if ((*impl)->traced) {
    const OperatorScope scope(user);
    reject_foreign(**impl);
  } else if (const int argument = find_argument(tensor); argument != no_slot) {
    return argument;
  }
  int& slot = pool_->slot_of(impl->get());
  if (slot == no_slot) slot = take_real(*impl, Kind::capture, user);
  return slot;
}

int CheckedCall::take_real(const std::shared_ptr<TensorImpl>& real, Kind kind, const char* user) {
  const Memory& memory = real->memory;
  const std::array<uint64_t, 3> structure{static_cast<uint64_t>(real->dtype), memory.sizes.size(),
                                          memory.is_read_only ? 1U : 0U};
  for (const int64_t size : memory.sizes) history_.values.push_back(size);
  return ask({kind, user, structure, {}, {}, std::ssize(memory.sizes), &real}).first_slot;
}

Tensor CheckedCall::own(const std::shared_ptr<TensorImpl>& real, Kind kind) {
  return Access::tensor(make_proxy(take_real(real, kind, "tensor")));
}

Tensor CheckedCall::number(ir::Scalar value) {
  const std::array structure{static_cast<uint64_t>(value.dtype())};
  history_.values.push_back(value.dtype() == f64 ? std::bit_cast<int64_t>(value.real()) : value.integer());
  return Access::tensor(make_proxy(ask({Kind::number, "", structure, {}, {}, 1}).first_slot));
}

void CheckedCall::collect(const auto& leaves, const char* user, Operands& operands) {
  for (const Tensor* tensor : leaves.tensors) operands.tensors.push_back(slot_of(*tensor, user));
  for (const Dim* dim : leaves.dims) {
    operands.dims.push_back(Access::slot(*dim, id_));
    if (knows(*dim)) continue;
    history_.values.push_back(static_cast<int64_t>(*dim));
    ++operands.values;
  }
}

const Step& CheckedCall::apply(const Request& request) {
  if (const Step* step = match_plainly(request)) return *step;
  Operands operands;
  collect(request.arguments, request.name, operands);
  return ask({Kind::apply, request.name, request.arguments.structure, operands.tensors, operands.dims, operands.values,
              nullptr, &request});
}

// Most steps have only proxies and arguments for operands, and nothing to guard, and so need no question to be put
// together.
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
  int slot = step.first_slot;
  for (size_t i = 0; i < leaves.tensors.size(); ++i, ++slot) {
    if (step.answer.is_defined[i]) Access::rebind(*leaves.tensors[i], make_proxy(slot));
  }
  for (size_t i = 0; i < leaves.dims.size(); ++i, ++slot) {
    const std::span<const int64_t> symbols = tracer_ ? tracer_->symbols() : binding_.symbols;
    *leaves.dims[i] = Access::dim(evaluate(step.answer.dims[i], symbols), id_, slot);
  }
}

void CheckedCall::answer(Request& request, Functions functions, Runs runs) {
  Operands operands;
  collect(request.arguments, request.name, operands);
  request.arguments.structure.push_back(functions.size());
  auto& table = pool_->functions;
  const size_t first = ask({Kind::open, request.name, request.arguments.structure, operands.tensors, operands.dims,
                            operands.values, nullptr, &request, static_cast<int>(functions.size())})
                           .first_function;
  table.resize(std::max(table.size(), first + functions.size()));
  std::ranges::move(functions, table.begin() + static_cast<ptrdiff_t>(first));

  while (log()[position_ - 1].answer.callee >= 0) {
    Operands results;
    try {
      const Override inside(is_in_rule_, is_in_rule_ || std::cmp_less(log()[position_ - 1].answer.callee, first));
      results = runs == Runs::once ? call_function(request.name) : call_body(request.name);
    } catch (...) {
      abandon(request.name);
      throw;
    }
    ask({Kind::leave, request.name, std::array<uint64_t, 1>{0}, results.tensors});
  }
  deliver(log()[position_ - 1], request);
}

CheckedCall::Operands CheckedCall::call_function(const char* name) {
  const Step& step = log()[position_ - 1];
  Tensors arguments(step.answer.is_defined.size());
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (step.answer.is_defined[i]) Access::rebind(arguments[i], make_proxy(step.first_slot + i));
  }
  Operands results;
  for (const Tensor& result : pool_->functions[step.answer.callee](arguments))
    results.tensors.push_back(slot_of(result, name));
  return results;
}

// The plan runs a body any number of times, so it must do the same each time. A second run shows whether it does.
CheckedCall::Operands CheckedCall::call_body(const char* name) {
  auto run_once = [&] {
    const Override inside(pool_->body_start, pool_->size());
    const Override in_a_body(is_in_body_, true);
    const bool was_clean = !refused_assignment_;
    Operands results = call_function(name);
    if (was_clean && refused_assignment_) reject_assignment_in_body(name, *refused_assignment_);
    pool_->close(pool_->body_start);
    return results;
  };
  const size_t start = position_;
  const Operands results = run_once();
  if (repetition_) return results;
  const Override again(repetition_, Repetition{name, position_});
  const Override from_the_start(position_, start);
  const bool returns_the_same = run_once().tensors == results.tensors;
  skip_captures();
  if (position_ < repetition_->end) reject_changing_body(name, describe_step(log(), position_), nullptr);
  if (!returns_the_same) reject_changing_body(name, "what it returns", current_site());
  return results;
}

void CheckedCall::abandon(const char* name) noexcept {
  try {
    ask({Kind::leave, name, std::array<uint64_t, 1>{1}});
  } catch (...) {  // NOLINT(bugprone-empty-catch): the operator fails, and the caller gets the function's own error
  }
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

void CheckedCall::skip_captures() {
  while (position_ < repetition_->end && log()[position_].kind == Kind::capture) ++position_;
}

const Step& CheckedCall::ask_again(const Question& question) {
  const detail::SmallVector<int64_t, 8> values(history_.values.end() - question.values, history_.values.end());
  history_.values.resize(history_.values.size() - values.size());
  skip_captures();
  if (position_ == repetition_->end)
    reject_changing_body(repetition_->name, "the number of its operators", current_site());
  const Step& step = log()[position_];
  if (!asks_the_same(step, question) || !std::equal(values.begin(), values.end(), history_.values_of(step)) ||
      (question.real != nullptr && !have_the_same_elements(**question.real, *history_.real_of(step))))
    reject_changing_body(repetition_->name, describe_step(log(), position_), current_site());
  ++position_;
  if (step.answer.error) std::rethrow_exception(step.answer.error);
  return step;
}

bool CheckedCall::fits(const Specialization& plan, const Question& question) {
  const Step& step = plan.log[position_];
  return asks_the_same(step, question) && !step.answer.error &&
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
    if (!asks_the_same(closest_->log[position_], *question) && asks_the_same(candidate.log[position_], *question))
      closest_ = &candidate;
  }
  return false;
}

bool CheckedCall::bind(const Specialization& later) { return agrees_so_far(later) && later.bind(history_, binding_); }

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

}  // namespace braze::frontend
