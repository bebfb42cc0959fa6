#include "ir/plan/text.hpp"

namespace braze::ir {
namespace {

/// Those that a routine or a control step can have.
void syntax(Syntax& io, Attributes& at) {
  io.option(" size=", at.size);
  io.option(" carried=", at.carried);
  io.option(" sliced=", at.sliced);
  io.flag(" descending", at.descending);
  io.option(" dim=", at.dim);
  io.flag(" on pairs", at.pairs);
}

void arrays_syntax(Syntax& io, std::vector<int>& operands, std::vector<int>& results) {
  io("(");
  io.list("a", ", a", operands, [&](int& array, size_t) { io(array); });
  io(")");
  io.list(" -> a", ", a", results, [&](int& array, size_t) { io(array); });
}

void syntax(Syntax& io, Launch& launch) {
  io(" k", launch.kernel, "(");
  io.list("", ", ", launch.bindings, [&](Launch::Binding& binding, size_t) {
    if (!io.optional("_", binding.index < 0)) io("a", binding.index);
    io.option(" + ", binding.offset);
  });
  io(")");
  io.option(" with ", launch.scalars);
}

void syntax(Syntax& io, TestChecks& test) { io(" ", test.checks); }

void syntax(Syntax& io, Control& control) {
  io(" ", control.op);
  io.list(" f", ", f", control.regions, [&](int& function, size_t) { io(function); });
  arrays_syntax(io, control.operands, control.results);
  syntax(io, control.attributes);
  io.option(" moving=", control.moving);
  auto& [rows, parts, operands] = control.split;
  if (io.optional(" in ", parts > 1)) io(parts, " parts of ", rows, " rows of ", operands);
}

void syntax(Syntax& io, Custom& custom) {
  io(" e", custom.effect);
  arrays_syntax(io, custom.operands, custom.results);
}

template <class Action>
bool action_syntax(Syntax& io, Step& step, std::string_view word) {
  if (!io.optional(word, step.as<Action>() != nullptr)) return false;
  syntax(io, io.is_parsing() ? step.action.emplace<Action>() : std::get<Action>(step.action));
  return true;
}

void syntax(Syntax& io, Step& step) {
  if (!action_syntax<Launch>(io, step, "launch") && !action_syntax<TestChecks>(io, step, "test checks") &&
      !action_syntax<RoutineCall>(io, step, "routine") && !action_syntax<Control>(io, step, "control") &&
      !action_syntax<Custom>(io, step, "custom"))
    io.expected("a step");
  io.option("  # ", step.work.operators);
  io.option(", bytes ", step.work.bytes);
  io.option(", flops ", step.work.flops);
}

/// A line for each, which starts with `prefix` and its number.
template <class T, class Each>
void lines(Syntax& io, std::string_view prefix, std::vector<T>& items, const Each& each) {
  io.list(prefix, prefix, items, [&](T& item, size_t number) {
    io.label("", number);
    io(": ");
    each(item);
    io("\n");
  });
}

void syntax(Syntax& io, Function& function) {
  io.start_scope();
  lines(io, "slot ", function.slots, [&](Expr& bytes) { io(bytes, " bytes"); });
  lines(io, "a", function.arrays, [&](Array& array) { syntax(io, array); });
  lines(io, "check ", function.checks, [&](Check& check) {
    io("e", check.effect, " ", check.origin, " ", check.message);
    if (io.optional(" below ", check.size.has_value())) io(check.size ? *check.size : check.size.emplace());
  });
  lines(io, "step ", function.steps, [&](Step& step) { syntax(io, step); });
  lines(io, "refusal ", function.refusals, [&](Refusal& each) {
    io(each.producer, " in ", each.from, ", ", each.consumer, " in ", each.to, ", ", each.reason);
  });
}

void plan_syntax(Syntax& io, Plan& plan) {
  if (io.optional("uploads ", !plan.uploads.empty())) io(plan.uploads, "\n");
  io.list("k", "k", plan.kernels, [&](Kernel& kernel, size_t number) {
    io.label("", number);
    io(": ");
    syntax(io, kernel);
  });
  io.list("function f", "function f", plan.functions, [&](Function& function, size_t number) {
    io.label("", number);
    io(":\n");
    syntax(io, function);
  });
}

}  // namespace

void syntax(Syntax& io, Array& array) {
  io(array.type.dtype, array.type.shape);
  const std::vector<Expr> contiguous = contiguous_strides(array.type.shape);
  if (io.is_parsing()) array.strides = contiguous;
  io.option(" strides ", array.strides, contiguous);
  io.choice(array.role, {" parameter", " result", " temporary"});
  io.option(array.role == Array::Role::temporary ? " in slot " : " at ", array.position, -1);
}

void syntax(Syntax& io, RoutineCall& call) {
  auto view_syntax = [&](View& view, size_t) {
    if (io.optional("_", view.array < 0)) return;
    io("a", view.array);
    io.option(" + ", view.offset);
    io(view.sizes, " strides ", view.strides);
  };
  io(" ", call.op);
  io.list("(", ", ", call.operands, view_syntax);
  io.list(") -> ", ", ", call.results, view_syntax);
  syntax(io, call.attributes);
  if (!io.optional(" convolving in groups ", call.convolution.has_value())) return;
  auto& [groups, strides, dilations, paddings, gives_filters] =
      call.convolution ? *call.convolution : call.convolution.emplace();
  io(groups, " strides ", strides, " dilations ", dilations, " paddings ", paddings);
  io.flag(" for filters", gives_filters);
}

std::string print(const Plan& plan) { return Syntax::print(plan, plan_syntax); }

Plan parse_plan(std::string_view text) { return Syntax::parse(text, plan_syntax); }

}  // namespace braze::ir
