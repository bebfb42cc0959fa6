#include <ranges>

#include "braze/autodiff.hpp"
#include "braze/control.hpp"
#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

// A trace writes out a loop whose shapes change, if it has no more trips than this.
constexpr int64_t most_unrolled_trips = 1024;

Tensors as_tensors(const Call& c, std::span<const Value> values) {
  Tensors tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) {
    if (value.foreign_type != nullptr) support::fail("Braze cannot do this in {}", value.foreign_type->name);
    tensors.push_back(value.to_tensor(c.evaluator.device()));
  }
  return tensors;
}

Values inputs_between(const Call& c, size_t first, size_t end) {
  Values values;
  for (size_t i = first; i < end; ++i) values.push_back(c.value(i));
  return values;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const auto& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

std::optional<bool> known_truth(const Call& c, const Value& value) {
  const std::optional<Shape> known = detail::known_sizes(value.to_tensor(c.evaluator.device()));
  return known ? std::optional(Call::only(*known) != 0) : std::nullopt;
}

Results branch(const Call& c) {
  const Graph &if_true = c.graph("then_branch"), &if_false = c.graph("else_branch");
  if (const std::optional<bool> truth = known_truth(c, c.value(0)))
    return c.evaluator.run(*truth ? if_true : if_false, {});
  auto function_of = [&](const Graph& graph) {
    c.evaluator.keep_sizes_known(graph);
    return [&] { return as_tensors(c, c.evaluator.run(graph, {})); };
  };
  return cond(c[0], function_of(if_true), function_of(if_false));
}

/// Stacks what each trip has given after its carry. With no trip, only the declarations tell their types.
Tensors stack_rows(const Call& c, const Graph& body, const std::vector<Tensors>& trips, size_t first) {
  Tensors stacked;
  for (size_t i = first; i < body.outputs.size(); ++i) {
    Tensors rows;
    rows.reserve(trips.size());
    for (const Tensors& trip : trips) rows.push_back(trip[i - first]);
    Shape none{0};
    for (const OnnxTensor::Size& size : body.declared_outputs[i].shape.value_or(std::vector<OnnxTensor::Size>()))
      none.push_back(size.exact.value_or(0));
    stacked.push_back(rows.empty() ? zeros(none, c.as(body.declared_outputs[i].dtype)) : stack(rows));
  }
  return stacked;
}

bool draws_numbers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
           node.op == "Dropout" || std::ranges::any_of(node.attributes, [](const auto& each) {
             const auto* inner = std::get_if<std::shared_ptr<const Graph>>(each.second.get());
             return inner != nullptr && draws_numbers(**inner);
           });
  });
}

/// The body takes the trip's number, the condition and the carry. It gives the next two of those, and then rows.
class Loop {
 public:
  explicit Loop(const Call& c) : c_(c), body_(c.graph("body")), carry_(inputs_between(c, 2, c.node.inputs.size())) {
    support::require(body_.inputs.size() == carry_.size() + 2 && body_.outputs.size() > carry_.size(),
                     "its body does not fit its inputs");
  }

  Values run() const {
    if (!detail::is_tracing()) return unroll(std::numeric_limits<int64_t>::max());
    c_.evaluator.keep_sizes_known(body_);
    try {
      const Tensors results = trace();
      return {results.begin(), results.end()};
    } catch (const Error&) {
      if (!c_.has(0) || !c_.known_sizes(0)) throw;
      return unroll(most_unrolled_trips);
    }
  }

 private:
  Value first_condition() const { return c_.has(1) ? c_.value(1) : ones({}, c_.as(boolean)); }
  Values step(const Value& trip, const Value& goes_on, const Values& carry) const {
    return c_.evaluator.run(body_, joined<Value>({trip, goes_on}, carry));
  }

  Values unroll(int64_t most_trips) const {
    const int64_t limit = c_.has(0) ? Call::only(c_.integers(0)) : std::numeric_limits<int64_t>::max();
    Value goes_on = first_condition();
    Values carry = carry_;
    std::vector<Tensors> trips;
    for (int64_t trip = 0; trip < limit; ++trip) {
      const std::optional<bool> truth = c_.has(1) ? known_truth(c_, goes_on) : true;
      support::require(truth && trip < most_trips,
                       "its shapes change from trip to trip, and a trace cannot write all trips out");
      if (!*truth) break;
      const Values made = step(Sizes{{trip}, true}, goes_on, carry);
      goes_on = made.front();
      std::copy_n(made.begin() + 1, carry.size(), carry.begin());
      trips.push_back(as_tensors(c_, std::span(made).subspan(1 + carry.size())));
    }
    return joined(carry, stack_rows(c_, body_, trips, 1 + carry.size()));
  }

  /// Whether the body passes its condition on as it came, as that of a `for` loop does.
  bool keeps_condition() const {
    int value = body_.outputs.front();
    for (const Node& node : std::views::reverse(body_.nodes)) {
      if (node.op == "Identity" && node.outputs == std::vector{value} && node.inputs.size() == 1)
        value = node.inputs.front();
    }
    return value == body_.inputs[1];
  }

  Tensors scan_for(const Dim& trips) const {
    auto advance = [&](const Tensors& carry, const Tensor& trip) {
      const Tensors made = as_tensors(c_, step(trip, ones({}, c_.as(boolean)), {carry.begin(), carry.end()}));
      const auto rows = made.begin() + 1 + std::ssize(carry);
      return std::pair(Tensors(made.begin() + 1, rows), Tensors(rows, made.end()));
    };
    const auto [carry, rows] = scan(advance, as_tensors(c_, carry_), c_.range(trips));
    return joined(carry, rows);
  }

  Tensors trace() const {
    if (c_.has(0) && (!c_.has(1) || (keeps_condition() && known_truth(c_, c_.value(1)) == true)))
      return scan_for(c_.read_size(clamp_min(c_.scalar(0), 0)));
    const Tensor limit = c_.has(0) ? c_.scalar(0) : Tensor(std::numeric_limits<int64_t>::max());
    auto goes_on = [&](const Tensors& state) { return (state[0] < limit) & (state[1] | !c_.has(1)); };
    auto advance = [&](const Tensors& state) {
      const Values made = step(state[0], state[1], {state.begin() + 2, state.end()});
      return joined<Tensor>({state[0] + 1, reshape(as_tensors(c_, {made.data(), 1}).front(), {})},
                            as_tensors(c_, {made.data() + 1, carry_.size()}));
    };
    const Tensors first =
        joined<Tensor>({zeros({}, c_.as(i64)), reshape(first_condition().to_tensor(c_.evaluator.device()), {})},
                       as_tensors(c_, carry_));
    const Tensors last = while_loop(goes_on, advance, first);
    if (body_.outputs.size() == 1 + carry_.size()) return {last.begin() + 2, last.end()};
    // The rows need their number first, so the trips are made twice.
    support::require(!draws_numbers(body_), "a trace cannot count the trips of a loop that draws random numbers");
    return scan_for(c_.read_size(last.front()));
  }

  const Call& c_;
  const Graph& body_;
  Values carry_;
};

Results scan_rows(const Call& c) {
  support::require(c.opset() >= 9, "Braze reads it from opset 9 on");
  const Graph& body = c.graph("body");
  const auto scanned = static_cast<size_t>(c.integer("num_scan_inputs"));
  const size_t carried = c.node.inputs.size() - scanned;
  support::require(scanned > 0 && scanned <= c.node.inputs.size() && body.outputs.size() >= carried,
                   "its body does not fit its inputs");
  auto option = [&](const char* name, size_t i) {
    const Ints list = c.attribute(name, Ints());
    return i < list.size() ? list[i] : 0;
  };
  Tensors carry = as_tensors(c, inputs_between(c, 0, carried)), xs, rows;
  for (size_t i = 0; i < scanned; ++i) {
    const Tensor x = movedim(c[carried + i], option("scan_input_axes", i), 0);
    xs.push_back(option("scan_input_directions", i) != 0 ? flip(x, 0) : x);
  }
  auto advance = [&](const Tensors& state, const Tensors& row) {
    const Tensors made = as_tensors(c, c.evaluator.run(body, joined(Values(state.begin(), state.end()), row)));
    return std::pair(Tensors(made.begin(), made.begin() + std::ssize(state)),
                     Tensors(made.begin() + std::ssize(state), made.end()));
  };
  if (detail::is_tracing()) {
    c.evaluator.keep_sizes_known(body);
    std::tie(carry, rows) = scan(advance, carry, xs);
  } else {
    support::require(std::ranges::all_of(xs, [&](const Tensor& x) { return x.size(0) == xs[0].size(0); }),
                     "its inputs differ in length");
    std::vector<Tensors> trips(static_cast<size_t>(xs[0].size(0)));
    for (size_t trip = 0; trip < trips.size(); ++trip)
      std::tie(carry, trips[trip]) = advance(carry, tree_map([&](const Tensor& x) { return select(x, 0, trip); }, xs));
    rows = stack_rows(c, body, trips, carried);
  }
  for (size_t i = 0; i < rows.size(); ++i)
    carry.push_back(movedim(option("scan_output_directions", i) != 0 ? flip(rows[i], 0) : rows[i], 0,
                            option("scan_output_axes", i)));
  return carry;
}

}  // namespace

Operators control_operators() {
  return {
      {"If", branch},
      {"Loop", [](const Call& c) { return Loop(c).run(); }},
      {"Scan", scan_rows},
  };
}

}  // namespace braze::importer
