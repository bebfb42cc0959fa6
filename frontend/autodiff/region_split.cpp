// The region is traced again, followed by its backward pass, and both are cut out of that. The residuals are what a
// plan stores anyway: reductions, and the results of control flow. The backward region computes the rest again.
#include "frontend/autodiff/region_split.hpp"

#include <algorithm>

#include "frontend/tracing/body.hpp"

namespace braze::frontend {
namespace {

using ir::Op;
using ir::Value;

RegionSplit make_split(const ir::Region& region, const RegionSplit::Request& request) {
  const ir::Graph& whole = Trace::current()->graph();
  const size_t draws = Trace::current()->draws().size();
  Body body;
  const Value first = whole.size();
  Values inputs;
  Values active;
  for (const ir::Type& type : parameter_types(*region)) {
    inputs.push_back(value_of(body.placeholder(type)));
    if (request.active[inputs.size() - 1]) active.push_back(inputs.back());
  }
  const Values added = add_nodes_of(region, inputs);
  const Value middle = whole.size();

  Values results;
  Values ends;
  Tensors seeds;
  for (const Value result : region->results) {
    results.push_back(added[result]);
    if (!request.seeded[results.size() - 1]) continue;
    ends.push_back(results.back());
    seeds.push_back(body.placeholder(region->type(result)));
  }
  const Values seed_values = values_of(seeds);
  const Tensors found = pull_back(active, ends, seeds, request.purpose);
  RegionSplit split{request, {}, {}, {}};
  auto next = found.begin();
  for (const bool is_active : request.active) split.has_gradient.push_back(is_active && (next++)->defined());
  Body::Cut backward{joined(inputs, seed_values), values_of(only_defined(found)), middle};
  body.close();
  if (!body.writes().empty() || Trace::current()->draws().size() > draws)
    reject("within control flow, a derivative cannot write to an outside tensor or draw random numbers");

  std::set<Value> stored;
  const Flags varies = find_dependents(region, request.varying, Dependence::of_value);
  for (Value value = 0; value < region->size(); ++value) {
    const Op op = (*region)[value].op;
    if (varies[value] && category(op) == ir::Category::reduction && op != Op::scores) stored.insert(added[value]);
  }
  auto is_residual = [&](Value value) {
    const bool is_own_result =
        whole[value].op == Op::result && whole[value].operands[0] >= first && whole[value].operands[0] < middle;
    return is_own_result || stored.contains(value);
  };
  Values residuals = body.inputs_of(backward, is_residual);
  std::erase_if(residuals, std::not_fn(is_residual));
  split.forward = body.make_region({inputs, joined(results, items(inputs, 0, request.kept), residuals), 0, middle});
  backward.parameters = joined(inputs, residuals, seed_values);
  split.backward = body.make_closure(backward);
  return split;
}

}  // namespace

Tensors RegionSplit::backward_arguments(const Tensors& inputs, const Tensors& residuals,
                                        const Tensors& cotangents) const {
  return joined(inputs, residuals, only_defined(cotangents), tensors_of(backward.captures));
}

Tensors RegionSplit::gradients_in(const Tensors& results) const {
  Tensors gradients;
  auto next = results.begin();
  for (const bool is_there : has_gradient) gradients.push_back(is_there ? *next++ : Tensor());
  return gradients;
}

Tensors RegionSplit::pull(const Tensors& inputs, const Tensors& residuals, const Tensors& cotangents) const {
  return gradients_in(replay(backward.region, backward_arguments(inputs, residuals, cotangents)));
}

std::shared_ptr<const RegionSplit> split_region(const ir::Region& region, const RegionSplit::Request& request) {
  auto& known = Trace::current()->tape().splits;
  for (auto [each, end] = known.equal_range(region); each != end; ++each) {
    if (each->second->request == request) return each->second;
  }
  auto split = std::make_shared<const RegionSplit>(make_split(region, request));
  if (split->backward.captures.empty()) known.emplace(region, split);  // a captured value may not last
  return split;
}

}  // namespace braze::frontend
