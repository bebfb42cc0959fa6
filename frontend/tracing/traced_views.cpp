#include "frontend/tracing/traced_views.hpp"

#include <algorithm>

#include "frontend/tracing/body.hpp"
#include "frontend/tracing/doubtful_copies.hpp"

namespace braze::frontend {
namespace {

using ir::Op;
using ir::Value;

Value apply(Trace& trace, const ir::Node& step, Value source) {
  ir::Node node = step;
  node.operands.insert(node.operands.begin(), source);
  if (step.op != Op::reinterpret) node.type.dtype = trace.graph().type(source).dtype;
  return trace.graph().add(std::move(node));
}

Value apply(Trace& trace, const ViewSteps& steps, Value source) {
  for (const auto& step : steps) source = apply(trace, *step, source);
  return source;
}

/// Only the views that were written go back to memory, which leaves the rest to other threads and costs less. Each is
/// read through all the updates, though, so past this many the whole storage goes back instead.
void note_written(TracedStorage& storage, const ViewSteps& steps, bool has_inverse) {
  constexpr size_t most_written_views = 128;
  std::vector<ViewSteps>& written = storage.written;
  auto is_the_same = [&](const ViewSteps& other) {
    return std::ranges::equal(steps, other, [](const auto& a, const auto& b) {
      return a->op == b->op && a->type == b->type && a->attributes == b->attributes;
    });
  };
  if ((!written.empty() && written.front().empty()) || std::ranges::any_of(written, is_the_same)) return;
  if (has_inverse && has_slice(steps) && written.size() < most_written_views) {
    written.push_back(steps);
  } else {
    written.assign(1, {});
  }
}

Value reshape(Trace& trace, Value value, const ir::Shape& shape) {
  return trace.add({.op = Op::reshape, .operands = {value}, .type = trace.graph().type(value).with(shape)});
}

Value flatten(Trace& trace, Value value) { return reshape(trace, value, {trace.graph().type(value).elements()}); }

/// The value of `source` in which `step` shows `value`.
Value undo(Trace& trace, const ir::Node& step, Value source, Value value) {
  ir::Node node{.op = step.op, .operands = {value}, .type = trace.graph().type(source), .attributes = step.attributes};
  if (step.op == Op::slice) {
    node.op = Op::update;
    node.operands = {source, value};
  }
  for (int d = 0; d < std::ssize(step.attributes.dims); ++d) node.attributes.dims[step.attributes.dims[d]] = d;
  return trace.add(std::move(node));
}

/// For steps that have no inverse: the same steps, taken on the positions of the storage, say where each element goes.
Value scatter_through(Trace& trace, const ViewSteps& steps, Value source, Value value) {
  const ir::Type type = trace.graph().type(source);
  const ir::Shape flat{type.elements()};
  Value positions = reshape(trace, trace.add({.op = Op::iota, .type = {i64, flat}}), type.shape);
  positions = apply(trace, steps, positions);
  std::vector operands{flatten(trace, source), flatten(trace, positions), flatten(trace, value)};
  return reshape(trace, trace.add({.op = Op::scatter, .operands = std::move(operands), .type = type.with(flat)}),
                 type.shape);
}

/// The value of `source` in which the steps show `value`.
Value undo(Trace& trace, const ViewSteps& steps, Value source, Value value) {
  if (is_invertible(steps)) {
    std::vector<Value> sources{source};
    for (const auto& step : steps) sources.push_back(apply(trace, *step, sources.back()));
    for (size_t i = steps.size(); i-- > 0;) value = undo(trace, *steps[i], sources[i], value);
    return value;
  }
  // Positions have no parts, so they go only as far as the dtype stays.
  auto change = std::ranges::find_if(steps, [](const auto& step) { return step->op == Op::reinterpret; });
  if (change == steps.end()) return scatter_through(trace, steps, source, value);
  if (change == steps.begin()) ++change;
  const ViewSteps first(steps.begin(), change);
  return undo(trace, first, source, undo(trace, {change, steps.end()}, apply(trace, first, source), value));
}

}  // namespace

bool is_invertible(const ViewSteps& steps) {
  return std::ranges::all_of(steps, [](const auto& step) { return ir::is_invertible(step->op); });
}

bool has_slice(const ViewSteps& steps) {
  return std::ranges::any_of(steps, [](const auto& step) { return step->op == Op::slice; });
}

Value& value_held(Trace& trace, const std::shared_ptr<TracedStorage>& storage) {
  before_read(*storage);
  if (storage->body != trace.nesting().innermost()) trace.nesting().open.back()->visit(storage);
  return storage->value;
}

Value read(Trace& trace, TracedView& view) {
  if (view.derived_from != value_held(trace, view.storage)) {
    view.derived_from = view.storage->value;
    view.value = apply(trace, view.steps, view.derived_from);
  }
  return view.value;
}

void write(Trace& trace, TracedView& view, Value value) {
  before_write(view.storage);
  const Value whole = undo(trace, view.steps, value_held(trace, view.storage), value);
  note_written(*view.storage, view.steps, is_invertible(view.steps));
  view.derived_from = view.storage->value = whole;
  view.value = value;
}

void write_back(Trace& trace, const TracedStorage& storage, Value parameter) {
  for (const ViewSteps& steps : storage.written) {
    trace.add({.op = Op::write, .operands = {apply(trace, steps, parameter), apply(trace, steps, storage.value)}});
  }
}

ViewSteps strided_steps(Trace& trace, DType dtype, const Memory& memory, int64_t offset) {
  const ir::Type type{i64, {memory.sizes.begin(), memory.sizes.end()}};
  auto emit = [&](Op op, std::vector<Value> operands) {
    return trace.add({.op = op, .operands = std::move(operands), .type = type});
  };
  auto constant = [&](int64_t number) {
    return trace.add({.op = Op::full, .type = type, .attributes = {.value = ir::Scalar::from_integer(number, i64)}});
  };
  Value positions = constant(offset);
  for (size_t d = 0; d < type.shape.size(); ++d) {
    ir::Shape along(type.shape.size(), 1);
    along[d] = type.shape[d];
    const Value coordinates = reshape(trace, trace.add({.op = Op::iota, .type = {i64, {along[d]}}}), along);
    const Value spread = emit(Op::broadcast, {coordinates});
    positions = emit(Op::add, {positions, emit(Op::mul, {spread, constant(memory.strides[d])})});
  }
  const ir::Node gather{.op = Op::gather, .operands = {flatten(trace, positions)}, .type = {dtype, {type.elements()}}};
  const ir::Node unflatten{.op = Op::reshape, .type = type.with(dtype)};
  return {std::make_shared<const ir::Node>(gather), std::make_shared<const ir::Node>(unflatten)};
}

}  // namespace braze::frontend
