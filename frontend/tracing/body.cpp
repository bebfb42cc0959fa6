#include "frontend/tracing/body.hpp"

#include <algorithm>

#include "frontend/tracing/overlap.hpp"
#include "frontend/tracing/traced_views.hpp"

namespace braze::frontend {

using ir::Op;
using ir::Value;

namespace {

// What tells a placeholder from a parameter of the trace.
constexpr int no_position = -1;

ir::Node placeholder_node(ir::Type type) {
  return {.op = Op::parameter, .type = std::move(type), .attributes = {.position = no_position}};
}

}  // namespace

Body::Body() : id_(++trace_.nesting().opened), begin_(trace_.graph().size()) {
  ir::require_region_depth(std::ssize(trace_.nesting().open) + 1);
  trace_.nesting().open.push_back(this);
}

Body::~Body() {
  if (!end_) close();
  Tape& tape = trace_.tape();
  const Value end = end_.value_or(begin_);
  std::erase_if(tape.checkpoints,
                [&](const Tape::Checkpoint& each) { return each.begin >= begin_ && each.end <= end; });
  for (Value value = begin_; value < end; ++value) {
    if (is_outside(value)) continue;
    tape.own_derivatives.erase(value);
    trace_.graph().nodes[value] = {.op = Op::full, .attributes = {.value = ir::Scalar().to(f32)}};
  }
}

Tensor Body::placeholder(ir::Type type, bool is_weak) {
  return trace_.wrap(trace_.add(placeholder_node(std::move(type))), is_weak);
}

Tensors Body::placeholders(const LeafTypes& types) {
  Tensors made;
  for (const std::optional<LeafType>& type : types) made.push_back(type ? placeholder(*type, type->is_weak) : Tensor());
  return made;
}

void Body::visit(const std::shared_ptr<TracedStorage>& storage) {
  const ir::Node& held = trace_.graph()[storage->value];
  const bool may_be_a_number = held.op == Op::full || held.op == Op::size;  // which operators ask for
  const Value placeholder = trace_.add(may_be_a_number ? held : placeholder_node(held.type));
  visits_.push_back(
      {storage, placeholder, std::exchange(storage->value, placeholder), std::exchange(storage->body, id_)});
}

void Body::close() {
  for (Visit& each : visits_) {
    std::swap(each.last, each.storage->value);
    each.storage->body = each.outer_body;
  }
  end_ = trace_.graph().size();
  trace_.nesting().open.pop_back();
}

std::vector<Body::Visit> Body::writes() const {
  std::vector<Visit> written;
  std::ranges::copy_if(visits_, std::back_inserter(written), &Visit::is_written);
  return written;
}

const Body::Visit* Body::visit_of(Value value) const {
  const auto found = std::ranges::lower_bound(visits_, value, {}, &Visit::placeholder);
  return found != visits_.end() && found->placeholder == value ? &*found : nullptr;
}

// A backward pass reads further results of a control node, wherever that stands.
bool Body::is_outside(Value value) const {
  if (value < begin_ || value >= end_) return true;
  const ir::Node& node = trace_.graph()[value];
  return node.op == Op::result ? node.operands[0] < begin_
                               : node.op == Op::parameter && node.attributes.position != no_position;
}

Values Body::reach(const Cut& cut, const std::function<bool(Value)>& stops) const {
  Values pending = cut.results;
  for (Value value = std::max(begin_, cut.first_effect); value < std::min(end_.value(), cut.effects_end); ++value) {
    if (has_effect(trace_.graph()[value])) pending.push_back(value);
  }
  std::set<Value> reached;
  auto follow = [&](const Values& values) { pending.insert(pending.end(), values.begin(), values.end()); };
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (value == ir::no_value || !reached.insert(value).second || stops(value)) continue;
    follow(trace_.graph()[value].operands);
    if (const auto own = trace_.tape().derivative_of(value)) {
      follow(own->inputs);
      follow(own->results);
    }
  }
  return {reached.begin(), reached.end()};
}

Values Body::inputs_of(const Cut& cut, const std::function<bool(Value)>& is_given) const {
  const std::set listed(cut.parameters.begin(), cut.parameters.end());
  auto stops = [&](Value value) {
    return listed.contains(value) || is_outside(value) || visit_of(value) != nullptr || (is_given && is_given(value));
  };
  Values inputs = reach(cut, stops);
  std::erase_if(inputs, [&](Value value) { return listed.contains(value) || !stops(value); });
  return inputs;
}

Value Body::operand_for(Value input) const {
  const Visit* visit = visit_of(input);
  return visit == nullptr ? input : value_held(trace_, visit->storage);
}

ir::Region Body::make_region(const Cut& cut) const {
  const ir::Graph& whole = trace_.graph();
  ir::Graph graph;
  std::map<Value, Value> renamed{{ir::no_value, ir::no_value}};
  for (const Value value : cut.parameters)
    renamed.emplace(value, graph.add_parameter(fmt::format("x{}", graph.parameters.size()), whole.type(value)));
  auto rename = [&](Value value) { return renamed.at(value); };

  Values copied = reach(cut, [&](Value value) { return renamed.contains(value); });
  std::erase_if(copied, [&](Value value) { return renamed.contains(value); });
  DerivativeNotes notes;
  for (const Value value : copied) {
    ir::Node node = whole[value];
    support::ensure(node.op != Op::parameter && !is_outside(value), "a region lacks a parameter");
    std::ranges::transform(node.operands, node.operands.begin(), rename);
    renamed[value] = graph.add(std::move(node));
    if (const auto own = trace_.tape().derivative_of(value); own && own->results.back() == value)
      notes.add(own->renamed(rename));
  }
  auto place_of = [&](Value value) {
    return static_cast<Value>(std::ssize(cut.parameters) + (std::ranges::lower_bound(copied, value) - copied.begin()));
  };
  for (const auto [begin, end] : trace_.tape().checkpoints) {
    if (place_of(begin) < place_of(end)) notes.checkpoints.push_back({place_of(begin), place_of(end)});
  }
  std::ranges::transform(cut.results, std::back_inserter(graph.results), rename);
  return keep_region(std::move(graph), std::move(notes));
}

Closure Body::make_closure(Cut cut) const {
  Values captures;
  for (const Value input : inputs_of(cut)) {
    cut.parameters.push_back(input);
    captures.push_back(operand_for(input));
  }
  return {make_region(cut), std::move(captures)};
}

void require_separate_writes(const Body& body, const Tensors& changed) {
  const std::vector<Body::Visit> writes = body.writes();
  for (auto each = changed.begin(); each != changed.end(); ++each) {
    if (std::ranges::count(writes, resolve(*each).traced->storage, &Body::Visit::storage) > 0 ||
        std::any_of(changed.begin(), each, std::bind_front(views_overlap, *each))) {
      reject(
          "the function writes to its part of a tensor, and to the same tensor by another way. It works on a copy of "
          "that part, so one of the writes would be lost.");
    }
  }
}

}  // namespace braze::frontend
