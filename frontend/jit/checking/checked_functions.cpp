// How a checked call runs the functions that an operator such as `scan` takes.
#include <cstring>

#include "frontend/jit/checking/checked_call.hpp"
#include "frontend/jit/checking/differences.hpp"

namespace braze::frontend {
namespace {

using Kind = Step::Kind;

bool have_the_same_elements(const TensorImpl& a, const TensorImpl& b) {
  const auto [begin, end] = a.memory.extent(a.dtype);
  return a.memory.strides == b.memory.strides &&
         (a.memory.data() == b.memory.data() || begin == end ||
          (a.memory.device == cpu && std::memcmp(a.memory.data(), b.memory.data(), end - begin) == 0));
}

}  // namespace

void answer(Request& request, Functions functions, Runs runs) {
  mode().call->answer(request, std::move(functions), runs);
}

void CheckedCall::answer(Request& request, Functions functions, Runs runs) {
  Operands operands;
  collect(request.arguments.tensors, request.arguments.dims, request.name, operands);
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
  if (!question.is_that_of(step) || !std::equal(values.begin(), values.end(), history_.values_of(step)) ||
      (question.real != nullptr && !have_the_same_elements(**question.real, *history_.real_of(step))))
    reject_changing_body(repetition_->name, describe_step(log(), position_), current_site());
  ++position_;
  if (step.answer.error) std::rethrow_exception(step.answer.error);
  return step;
}

}  // namespace braze::frontend
