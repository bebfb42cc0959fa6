// Sequences and optionals, which exist only while a model is traced.
#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

/// It may be one past the end if `may_be_end`.
Tensors::iterator place_in(const Call& c, size_t input, Tensors& tensors, bool may_be_end = false) {
  const int64_t count = std::ssize(tensors);
  const int64_t position = c.has(input) ? Call::only(c.integers(input)) : count - (may_be_end ? 0 : 1);
  return may_be_end && position == count ? tensors.end() : tensors.begin() + Call::wrap_axis(position, count);
}

Results element_at(const Call& c) {
  Tensors tensors = c.sequence(0);
  return *place_in(c, 1, tensors);
}

Results inserted(const Call& c) {
  Tensors tensors = c.sequence(0);
  tensors.insert(place_in(c, 2, tensors, true), c[1]);
  return Value::sequence(std::move(tensors));
}

Results erased(const Call& c) {
  Tensors tensors = c.sequence(0);
  tensors.erase(place_in(c, 1, tensors));
  return Value::sequence(std::move(tensors));
}

Results split_to_sequence(const Call& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(0, x);
  if (!c.has(1)) return Value::sequence(c.flag("keepdims", true) ? split(x, 1, axis) : unbind(x, axis));
  return Value::sequence(c[1].dim() == 0 ? split(x, c.size(1), axis) : split_with_sizes(x, c.sizes(1), axis));
}

Results mapped(const Call& c) {
  const Graph& body = c.graph("body");
  std::vector<Tensors> made(body.outputs.size());
  for (size_t i = 0; i < c.sequence(0).size(); ++i) {
    Values inputs;
    for (size_t input = 0; input < c.node.inputs.size(); ++input) {
      const bool is_mapped = c.value(input).is_sequence();
      support::require(!is_mapped || c.sequence(input).size() == c.sequence(0).size(),
                       "its sequences differ in length");
      inputs.push_back(is_mapped ? c.sequence(input)[i] : c.value(input));
    }
    const Values outputs = c.evaluator.run(body, inputs);
    for (size_t output = 0; output < made.size(); ++output)
      made[output].push_back(outputs[output].to_tensor(c.evaluator.device()));
  }
  Values sequences;
  std::ranges::transform(made, std::back_inserter(sequences), Value::sequence);
  return sequences;
}

Results optional_element(const Call& c) {
  support::require(c.has(0), "the optional is empty");
  return c.value(0);
}

}  // namespace

Operators sequences_operators() {
  return {
      {"ConcatFromSequence",
       [](const Call& c) { return (c.flag("new_axis") ? stack : cat)(c.sequence(0), c.integer("axis")); }},
      {"Optional", [](const Call& c) { return c.value(0); }},
      {"OptionalGetElement", optional_element},
      {"OptionalHasElement", [](const Call& c) { return full({}, c.has(0), c.as(boolean)); }},
      {"SequenceAt", element_at},
      {"SequenceConstruct", [](const Call& c) { return Value::sequence(c.operands()); }},
      {"SequenceEmpty", [](const Call&) { return Value::sequence({}); }},
      {"SequenceErase", erased},
      {"SequenceInsert", inserted},
      {"SequenceLength", [](const Call& c) { return Value(Sizes{{c.sequence(0).size()}, true}); }},
      {"SequenceMap", mapped},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace braze::importer
