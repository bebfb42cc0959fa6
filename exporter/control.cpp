// A region that checks anything gives its check status as a last result, so that no runtime drops the check as unused.
#include <algorithm>

#include "exporter/primitives.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

using ir::Op;
using Types = Builder::Types;

std::vector<DType> dtypes_of(const Types& types) {
  std::vector<DType> dtypes;
  for (const ir::Type& type : types) dtypes.push_back(held(type.dtype));
  return dtypes;
}

class ControlMapper {
 public:
  ControlMapper(Builder& builder, const Use& use)
      : builder_(builder), node_(use.node), checks_(ir::has_effect(use.node)), results_(ir::result_types(use.node)) {
    for (size_t i = 0; i < use.operands.size(); ++i) operands_.push_back(use.whole(i));
  }

  Wires run(std::optional<Wire>& check_status) {
    Wires results;
    if (node_.op == Op::cond) {
      results = choose(0, node_.regions.size());
    } else if (node_.op == Op::call) {
      results = builder_.call(*node_.regions[0], operands_, [&](const Wires& given) { return enter(0, given); });
    } else {
      results = loop();
    }
    if (checks_) join(check_status, results.back());
    return results;
  }

 private:
  Wires enter(size_t region, const Wires& parameters, std::optional<Wire> check_status = {}) const {
    Wires results = map_graph(builder_, *node_.regions[region], parameters, check_status);
    if (checks_) results.push_back(check_status ? *check_status : builder_.sizes({0}));
    return results;
  }

  /// Halving [first, end) keeps many branches from nesting deeply.
  Wires choose(size_t first, size_t end) const {
    if (end - first == 1) return enter(first, {operands_.begin() + 1, operands_.end()});
    const size_t middle = (first + end) / 2;
    Types types = results_;
    if (checks_) types.push_back({i64, {1}});
    auto branch = [&](size_t from, size_t to) {
      return builder_.subgraph({}, types, [&](const Wires&) { return choose(from, to); });
    };
    const Wire& selector = operands_[0];
    const Wire takes_first = selector.dtype == boolean ? selector : selector < middle;
    return builder_.add("If", {takes_first}, dtypes_of(types),
                        {{"then_branch", branch(first, middle)}, {"else_branch", branch(middle, end)}});
  }

  /// `given` is the number of the step, the condition, the carries and the check_status. ONNX wants all but the first
  /// back, and then the rows.
  Wires step(const Wires& given) const {
    const ir::Attributes& at = node_.attributes;
    Wires parameters = operands_;
    std::copy_n(given.begin() + 2, at.carried, parameters.begin());
    const Wire row = at.descending ? builder_.number(at.size - 1) - given[0] : given[0];
    for (Wire& rows : std::span(parameters).subspan(at.carried, at.sliced)) rows = take(rows, 0, row);
    Wires made = enter(0, parameters, checks_ ? std::optional(given.back()) : std::nullopt);
    if (checks_) std::rotate(made.begin() + at.carried, made.end() - 1, made.end());
    const Wire goes_on = node_.op == Op::loop ? given[1] : made[0];
    made.insert(made.begin(), goes_on);
    return made;
  }

  Wires loop() const {
    const ir::Attributes& at = node_.attributes;
    const bool is_counted = node_.op == Op::loop;
    Wires inputs{is_counted ? builder_.number(at.size) : Wire(),
                 is_counted ? builder_.constant(ir::Scalar::from_integer(1, boolean)) : operands_[0]};
    Types state{{boolean}};
    inputs.insert(inputs.end(), operands_.begin(), operands_.begin() + at.carried);
    state.insert(state.end(), results_.begin(), results_.begin() + at.carried);
    if (checks_) {
      inputs.push_back(builder_.sizes({0}));
      state.push_back({i64, {1}});
    }
    Types taken = state;
    taken.insert(taken.begin(), {i64});
    const ir::Graph& body = *node_.regions[0];
    for (const ir::Value row : std::span(body.results).subspan(at.carried)) state.push_back(body.type(row));

    const Subgraph graph = builder_.subgraph(taken, state, [&](const Wires& given) { return step(given); });
    Wires results = builder_.add("Loop", inputs, dtypes_of({state.begin() + 1, state.end()}), {{"body", graph}});
    if (checks_) std::rotate(results.begin() + at.carried, results.begin() + at.carried + 1, results.end());
    for (size_t i = at.carried; i < results_.size(); ++i) {
      results[i] = reshape(results[i], results_[i].shape);  // with no step, a runtime cannot know it
      if (at.descending) results[i] = take(results[i], 0, -1 - builder_.iota(at.size));
    }
    return results;
  }

  Builder& builder_;
  const ir::Node& node_;
  bool checks_;
  Types results_;
  Wires operands_;
};

}  // namespace

Wires map_control(Builder& builder, const Use& use, std::optional<Wire>& check_status) {
  if (use.node.op == Op::custom) {
    support::fail(
        "export_onnx: {} is a custom operator or a collective, whose code ONNX cannot hold. Leave it out of the "
        "function.",
        use.node.attributes.message);
  }
  return ControlMapper(builder, use).run(check_status);
}

}  // namespace braze::exporter
