#include "frontend/tracing/regions.hpp"

#include <algorithm>

namespace braze::frontend {

using ir::Op;
using ir::Value;

Values values_of(const Tensors& tensors) {
  Values values;
  for (const Tensor& each : tensors) values.push_back(each.defined() ? value_of(each) : ir::no_value);
  return values;
}

Tensors tensors_of(std::span<const Value> values) {
  Tensors tensors;
  for (const Value value : values) tensors.push_back(value == ir::no_value ? Tensor() : Trace::current()->wrap(value));
  return tensors;
}

bool is_written(const Tensor& x) { return x.defined() && !resolve(x).traced->storage->written.empty(); }

ir::Type type_of(const Tensor& x) {
  const Value value = value_of(x);
  return Trace::current()->graph().type(value);
}

Tensor zeros_of(const ir::Type& type) {
  return emit(Op::full, {}, type.dtype, to_dims(type.shape), {.value = ir::Scalar().to(type.dtype)});
}

Tensors only_defined(const Tensors& tensors) {
  Tensors defined;
  std::ranges::copy_if(tensors, std::back_inserter(defined), &Tensor::defined);
  return defined;
}

ir::Region keep_region(ir::Graph graph, DerivativeNotes notes) {
  ir::Region region = std::make_shared<const ir::Graph>(std::move(graph));
  Trace::current()->nesting().limiter.admit(region);
  Trace::current()->tape().regions[region] = std::move(notes);
  return region;
}

Values add_nodes_of(const ir::Region& region, const Values& arguments) {
  ir::Graph& graph = Trace::current()->graph();
  Tape& tape = Trace::current()->tape();
  const DerivativeNotes& notes = tape.regions[region];
  Values renamed;
  Values starts;  // where the trace stood before each node
  auto rename = [&](Value value) { return value == ir::no_value ? value : renamed[value]; };
  for (Value value = 0; value < region->size(); ++value) {
    ir::Node node = (*region)[value];
    starts.push_back(graph.size());
    std::ranges::transform(node.operands, node.operands.begin(), rename);
    renamed.push_back(node.op == Op::parameter ? arguments[node.attributes.position] : graph.add(std::move(node)));
    if (const auto own = notes.derivative_of(value); own && own->results.back() == value)
      tape.add(own->renamed(rename));
  }
  starts.push_back(graph.size());
  for (const auto [begin, end] : notes.checkpoints) tape.checkpoints.push_back({starts[begin], starts[end]});
  return renamed;
}

Tensors replay(const ir::Region& region, const Tensors& arguments) {
  Values given;
  for (size_t i = 0; i < arguments.size(); ++i)
    given.push_back(value_of(conform(arguments[i], to_dims(region->type(region->parameters[i].value).shape))));
  const Values added = add_nodes_of(region, given);
  Tensors results;
  for (const Value result : region->results) results.push_back(Trace::current()->wrap(added[result]));
  return results;
}

Tensors add_control(ir::Node node) {
  if (!node.site) node.site = current_site();
  return results_of(Trace::current()->graph().add(std::move(node)));
}

Tensors results_of(Value control, size_t first) {
  ir::Graph& graph = Trace::current()->graph();
  const std::vector<ir::Type> types = result_types(graph[control]);
  Values results;
  for (size_t position = first; position < types.size(); ++position) {
    results.push_back(graph.add({.op = Op::result,
                                 .operands = {control},
                                 .type = types[position],
                                 .attributes = {.position = static_cast<int>(position)},
                                 .origin = graph[control].origin}));
  }
  return tensors_of(results);
}

Dependents find_dependents(const ir::Node& control, const Flags& operands, Dependence kind) {
  const size_t count = control.regions.back()->results.size();
  Dependents found{items(operands, control.op == Op::cond ? 1 : 0), Flags(count)};
  if (std::ranges::count(operands, true) == 0) return found;
  if (control.op == Op::custom) return {found.parameters, Flags(count, true)};
  for (bool has_grown = true; has_grown;) {
    const Flags before = found.parameters;
    for (const ir::Region& region : control.regions) {
      const Flags inner = find_dependents(region, found.parameters, kind);
      for (size_t i = 0; i < count; ++i) found.results[i] = found.results[i] || inner[region->results[i]];
    }
    const bool is_steered =
        control.op == Op::cond ? operands[0] : control.op == Op::while_loop && (found.results[0] || operands[0]);
    if (is_steered) found.results.assign(count, true);
    for (int i = 0; i < control.attributes.carried; ++i)
      found.parameters[i] = found.results[i] = found.parameters[i] || found.results[i];
    has_grown = found.parameters != before;
  }
  return found;
}

Flags find_dependents(const ir::Region& region, const Flags& parameters, Dependence kind) {
  const DerivativeNotes& notes = Trace::current()->tape().regions[region];
  Flags depends(region->nodes.size());
  std::map<Value, Flags> control_results;
  auto any_of = [&](const Values& values) {
    return std::ranges::any_of(values, [&](Value each) { return each != ir::no_value && depends[each]; });
  };
  for (Value value = 0; value < region->size(); ++value) {
    const ir::Node& node = (*region)[value];
    if (!node.regions.empty()) {
      Flags operands;
      for (const Value operand : node.operands) operands.push_back(depends[operand]);
      control_results[value] = find_dependents(node, operands, kind).results;
    } else if (kind == Dependence::of_derivative && !passes_derivatives(node)) {
      continue;
    } else if (node.op == Op::parameter || node.op == Op::result) {
      depends[value] =
          (node.op == Op::result ? control_results[node.operands[0]] : parameters)[node.attributes.position];
    } else if (const auto own = notes.derivative_of(value)) {
      auto has_dependent_operand = [&](Value result) { return any_of((*region)[result].operands); };
      depends[value] = any_of(own->inputs) || std::ranges::any_of(own->results, has_dependent_operand);
    } else {
      depends[value] = any_of(node.operands);
    }
  }
  return depends;
}

}  // namespace braze::frontend
