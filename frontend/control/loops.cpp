#include "braze/detail/control.hpp"
#include "braze/ops/comparison.hpp"
#include "braze/ops/elementwise.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/body.hpp"
#include "frontend/tracing/traced_views.hpp"

namespace braze::detail {

using namespace frontend;
using ir::Op;

namespace {

Tensors carry_in_types(const char* name, const LeafTypes& types, const Tensors& next) {
  return in_types_of(name, types, next, {"in the carry", "in what the body returns"});
}

Tensors first_carry(const char* name, const Tensors& carry) {
  const OperatorScope scope(name);
  return copies_of(carry);
}

/// Adds nothing if the body turns a number of the carry into something else. `carry_types` then has that.
std::optional<Scanned> try_loop(ir::Node node, const ScanStep& step, const Scanned& inputs, LeafTypes& carry_types) {
  Trace& trace = *Trace::current();
  const std::string name = node.origin;
  LeafTypes row_types = types_of(inputs.rows);
  for (std::optional<LeafType>& type : row_types) {
    if (type) type->shape.erase(type->shape.begin());
  }
  const Values first = values_of(only_defined(carry_in_types(name.c_str(), carry_types, inputs.carry)));
  const Values sliced = values_of(only_defined(inputs.rows));

  const Tensor first_step = zeros_of({i64});
  Body body;
  body.step = first_step;
  const Scanned given{body.placeholders(carry_types), body.placeholders(row_types)};
  Body::Cut cut{values_of(only_defined(given.carry)), {}};
  const Values row_parameters = values_of(only_defined(given.rows));
  const Scanned made = step(given);
  if (promote_numbers(carry_types, made.carry)) return std::nullopt;
  const OperatorScope scope(name.c_str());
  cut.results = values_of(only_defined(carry_in_types(name.c_str(), carry_types, made.carry)));
  Tensors rows = as_tensors(made.rows);
  const LeafTypes result_types = types_of(rows);
  Tensors changed;  // the inputs whose rows it wrote to
  for (size_t i = 0; i < given.rows.size(); ++i) {
    if (!is_written(given.rows[i])) continue;
    rows.push_back(given.rows[i]);
    changed.push_back(inputs.rows[i]);
  }
  const Values stacked = values_of(only_defined(rows));
  if (body.counts_steps) assign(body.step, body.step + 1);
  body.close();
  require_separate_writes(body, changed);

  // What it writes to is carried too.
  node.operands = first;
  const std::vector<Body::Visit> writes = body.writes();
  for (const Body::Visit& write : writes) {
    node.operands.push_back(value_held(trace, write.storage));
    cut.parameters.push_back(write.placeholder);
    cut.results.push_back(write.last);
  }
  node.attributes.carried = static_cast<int>(node.operands.size());
  node.attributes.sliced = static_cast<int>(sliced.size());
  const Closure closure = body.make_closure({joined(cut.parameters, row_parameters), joined(cut.results, stacked)});
  node.operands = joined(node.operands, sliced, closure.captures);
  node.regions = {closure.region};

  const Tensors all = add_control(std::move(node));
  std::span rest(all);
  Scanned last{take_leaves(carry_types, rest), {}};
  for (size_t i = 0; i < writes.size(); ++i) value_held(trace, writes[i].storage) = value_of(rest[i]);
  rest = rest.subspan(writes.size());
  last.rows = take_leaves(result_types, rest);
  for (size_t i = 0; i < changed.size(); ++i) assign(changed[i], conform(rest[i], changed[i].shape()));
  return last;
}

/// Adds a loop, given all of its node but the body, the operands and `carried`.
Scanned add_loop(const ir::Node& node, const ScanStep& step, const Scanned& inputs) {
  LeafTypes carry_types = types_of(inputs.carry);
  return until_types_settle([&] { return try_loop(node, step, inputs, carry_types); });
}

Dim count_steps(const Tensors& xs, std::optional<Dim> length) {
  if (length && *length < 0) reject("the length is {}, and must not be negative", show(*length));
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!xs[i].defined()) continue;
    if (xs[i].dim() == 0) reject("tensor {} of xs has no dimensions, and so no rows", i);
    if (length && xs[i].size(0) != *length)
      reject("tensor {} of xs has shape {}, and must have {} rows", i, show(xs[i].shape()), show(*length));
    if (!length) length = xs[i].size(0);
  }
  if (!length) reject("xs has no tensors, so it needs a length");
  return *length;
}

Scanned split_at(const Tensors& all, size_t carried) { return {items(all, 0, carried), items(all, carried)}; }

constexpr const char* while_name = "while_loop";

void require_within_bound(const Tensor& holds) {
  const OperatorScope scope(while_name);
  check(holds, "it needs more trips than max_trips");
}

/// The state is the condition, and then the carry.
Tensors add_while(const LeafFunction& advance, const Tensors& state) {
  auto step = [&](const Scanned& given) { return Scanned{advance(given.carry), {}}; };
  return add_loop({.op = Op::while_loop, .origin = while_name}, step, {state, {}}).carry;
}

Tensors add_counted_while(const LeafFunction& advance, const Tensors& state, const Dim& max_trips) {
  auto counted = [&](const Tensors& given) {
    require_within_bound(given.back() < max_trips);
    return joined(advance(items(given, 0, state.size())), Tensors{given.back() + 1});
  };
  return items(add_while(counted, joined(state, Tensors{zeros_of({i64})})), 0, state.size());
}

/// A backward pass keeps values for each step, so it must know how many there are. Those past the end do nothing.
Tensors add_padded_while(const LeafFunction& advance, const Tensors& state, const Dim& max_trips) {
  auto step = [&](const Scanned& given) {
    const std::vector<Branch> branches{[&] { return advance(copies_of(given.carry)); }, [&] { return given.carry; }};
    return Scanned{choose_branch(Selector::condition, given.carry[0], branches), {}};
  };
  Tensors last = scan_leaves(while_name, step, {state, {}}, max_trips, false).carry;
  require_within_bound(logical_not(last[0]));
  return last;
}

}  // namespace

Scanned scan_leaves(const char* name, const ScanStep& step, const Scanned& inputs, const std::optional<Dim>& length,
                    bool reverse) {
  if (is_checking()) {
    auto on_one_list = [&](const Tensors& given) {
      const Scanned made = step(split_at(given, inputs.carry.size()));
      return joined(made.carry, made.rows);
    };
    auto define = [](const Functions& f, const char* const& caller, const Scanned& first, const auto&... rest) {
      auto own = [&](const Scanned& given) {
        return split_at(f[0](joined(given.carry, given.rows)), first.carry.size());
      };
      return scan_leaves(caller, own, first, rest...);
    };
    return enter_with(name, {on_one_list}, Runs::repeatedly, define, name, inputs, length, reverse);
  }
  Scanned fitted{first_carry(name, inputs.carry), {}};
  ir::Node node{.op = Op::loop, .attributes = {.descending = reverse}, .origin = name};
  {
    const OperatorScope scope(name);
    const Dim steps = count_steps(inputs.rows, length);
    node.attributes.size = to_expr(steps);
    for (const Tensor& x : inputs.rows) {
      Shape shape = x.defined() ? x.shape() : Shape{0};
      shape[0] = steps;
      fitted.rows.push_back(x.defined() ? conform(x, shape) : x);
    }
  }
  return add_loop(node, step, fitted);
}

Tensors repeat_while(const std::function<Tensor(const Tensors&)>& test, const LeafFunction& step, const Tensors& carry,
                     const std::optional<Dim>& max_trips) {
  if (is_checking()) {
    auto goes_on = [&](const Tensors& leaves) { return Tensors{test(leaves)}; };
    auto define = [](const Functions& f, const auto&... args) {
      return repeat_while([&](const Tensors& leaves) { return f[0](leaves)[0]; }, f[1], args...);
    };
    return enter_with(while_name, {goes_on, std::cref(step)}, Runs::repeatedly, define, carry, max_trips);
  }
  if (max_trips && *max_trips < 0)
    frontend::fail("while_loop: max_trips is {}, and must not be negative", show(*max_trips));
  auto with_condition = [&](const Tensors& leaves) {
    return joined(Tensors{as_condition(while_name, test(leaves))}, leaves);
  };
  const Tensors first = first_carry(while_name, carry);
  auto advance = [&](const Tensors& state) {
    LeafTypes types = types_of(items(state, 1));
    const Tensors next = step(items(state, 1));
    promote_numbers(types, next);
    return with_condition(carry_in_types(while_name, types, next));
  };
  const Tensors state = with_condition(first);
  if (!max_trips) return items(add_while(advance, state), 1);
  return items((is_differentiating() ? add_padded_while : add_counted_while)(advance, state, *max_trips), 1);
}

}  // namespace braze::detail
