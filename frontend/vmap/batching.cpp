#include "frontend/vmap/batching.hpp"

#include <algorithm>

#include "braze/ops/reduction.hpp"
#include "braze/ops/view.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/agreement.hpp"
#include "frontend/tracing/body.hpp"
#include "frontend/tracing/traced_views.hpp"

namespace braze::frontend {
namespace {

using ir::Op;
using ir::Value;

/// The rule of each sample. An input that they share gets the sum. After the inputs comes `Batch::is_active`.
Rule batch_rule(Rule rule, Flags varies) {
  return [rule = std::move(rule), varies = std::move(varies)](const Tensors& cotangents, const Tensors& in,
                                                              const Tensors& out) {
    BatchedList all;
    for (const Tensor& each : joined(cotangents, out)) all.push_back({each, true});
    for (size_t i = 0; i < varies.size(); ++i) all.push_back({in[i], varies[i]});
    const size_t count = out.size();
    auto for_one = [&](const Tensors& own) {
      return rule(items(own, 0, count), items(own, 2 * count), items(own, count, 2 * count));
    };
    Tensors gradients = vectorize(for_one, all, {out[0].size(0), in.back()});
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined() && !varies[i]) gradients[i] = sum(gradients[i], 0);
    }
    return gradients;
  };
}

class Batcher {
 public:
  Batcher(const Batch& batch, const ir::Region& region, const BatchedList& arguments)
      : batch_(batch), region_(*region), notes_(trace_.tape().regions[region]), arguments_(arguments) {}

  BatchedList run() {
    Values starts;  // where the trace stood before each node
    for (Value value = 0; value < region_.size(); ++value) {
      starts.push_back(trace_.graph().size());
      values_.push_back(compute(value));
      const auto own = notes_.derivative_of(value);
      if (own && own->results.back() == value && is_differentiating()) note_again(*own);
    }
    starts.push_back(trace_.graph().size());
    for (const auto [begin, end] : notes_.checkpoints)
      trace_.tape().checkpoints.push_back({starts[begin], starts[end]});
    return pick(region_.results);
  }

 private:
  BatchedList pick(const Values& values) const {
    BatchedList picked;
    for (const Value value : values) picked.push_back(value == ir::no_value ? Batched() : values_[value]);
    return picked;
  }

  Batched compute(Value value) {
    ir::Node node = region_[value];
    const int position = node.attributes.position;
    if (node.op == Op::parameter) {
      const auto& [tensor, varies] = arguments_[position];
      return {conform(tensor, spliced(to_dims(node.type.shape), 0, 0, varies ? Shape{batch_.size} : Shape())), varies};
    }
    if (node.op == Op::result) return control_results_[node.operands[0]][position];
    const BatchedList operands = pick(node.operands);
    const bool varies = std::ranges::any_of(operands, &Batched::varies);
    if (varies && node.regions.empty()) return {batch_primitive(batch_, std::move(node), operands), true};
    if (varies) {
      control_results_[value] = batch_control(batch_, node, operands);
      return {};
    }
    for (size_t i = 0; i < operands.size(); ++i) node.operands[i] = value_of(operands[i].tensor);
    const Value added = trace_.graph().add(node);
    if (!node.regions.empty()) {
      for (const Tensor& result : results_of(added)) control_results_[value].push_back({result});
    }
    return {ir::has_result(node.op) ? trace_.wrap(added) : Tensor()};
  }

  void note_again(const OwnDerivative& own) {
    const bool varies = std::ranges::any_of(pick(joined(own.inputs, own.results)), &Batched::varies);
    OwnDerivative again{{}, {}, own.rule, own.is_users};
    Flags varying_inputs;
    for (const Batched& input : pick(own.inputs)) {
      again.inputs.push_back(values_of({input.tensor})[0]);
      varying_inputs.push_back(input.varies);
    }
    if (varies) {
      again.rule = batch_rule(own.rule, std::move(varying_inputs));
      again.inputs.push_back(values_of({batch_.is_active})[0]);
    }
    Tensors results;
    for (const Batched& result : pick(own.results)) results.push_back(varies ? batch_.spread(result) : result.tensor);
    for (size_t i = 0; i < results.size(); ++i) {
      values_[own.results[i]] = {placeholder_for(results[i]), varies};
      again.results.push_back(value_of(values_[own.results[i]].tensor));
    }
    trace_.tape().add(std::move(again));
  }

  Trace& trace_ = *Trace::current();
  const Batch& batch_;
  const ir::Graph& region_;
  const DerivativeNotes& notes_;
  const BatchedList& arguments_;
  BatchedList values_;
  std::map<Value, BatchedList> control_results_;
};

void write_outside(const std::shared_ptr<TracedStorage>& storage, const Batched& value) {
  if (value.varies) {
    reject(
        "the function writes values that differ between samples to a tensor that they share. Return them, or map over "
        "that tensor too.");
  }
  const Value written = value_of(value.tensor);
  value_held(*Trace::current(), storage) = written;
}

}  // namespace

Tensor Batch::spread(const Batched& x) const {
  if (x.varies || !x.tensor.defined()) return x.tensor;
  auto with_first = [&](Op op, const Tensor& source, const Dim& first) {
    return emit(op, {source}, source.dtype(), spliced(x.tensor.shape(), 0, 0, {first}));
  };
  return with_first(Op::broadcast, with_first(Op::reshape, x.tensor, 1), size);
}

BatchedList Batch::run(const ir::Region& region, const BatchedList& arguments) const {
  return Batcher(*this, region, arguments).run();
}

Tensors vectorize(const detail::LeafFunction& function, const BatchedList& arguments, const Batch& batch,
                  Randomness randomness) {
  BatchedList inputs;
  LeafTypes sample_types;
  for (const auto& [tensor, varies] : arguments) {
    std::optional<LeafType>& type = sample_types.emplace_back();
    if (!varies || !tensor.defined()) continue;
    inputs.push_back({copy_of(tensor), true});
    type = {{tensor.dtype(), to_exprs(part_of(tensor.shape(), 1, tensor.dim()))}};
  }

  Body body;
  Tensors samples;
  Body::Cut cut;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<LeafType>& type = sample_types[i];
    samples.push_back(type ? body.placeholder(*type) : arguments[i].tensor);
    if (type) cut.parameters.push_back(value_of(samples.back()));
  }
  body.randomness = randomness;
  body.sample_position = body.placeholder({i64});
  cut.parameters.push_back(value_of(body.sample_position));
  Tensors results = function(samples);
  const OperatorScope scope("vmap");
  results = as_tensors(results);
  const LeafTypes result_types = types_of(results);
  Tensors changed;  // the arguments whose samples it wrote to
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!sample_types[i] || !is_written(samples[i])) continue;
    results.push_back(samples[i]);
    changed.push_back(arguments[i].tensor);
  }
  cut.results = values_of(only_defined(results));
  body.close();
  require_separate_writes(body, changed);

  const std::vector<Body::Visit> writes = body.writes();
  for (const Body::Visit& write : writes) cut.results.push_back(write.last);
  const Closure closure = body.make_closure(cut);
  inputs.push_back({iota(batch.size), true});
  for (const Tensor& capture : tensors_of(closure.captures)) inputs.push_back({capture});
  const BatchedList made = batch.run(closure.region, inputs);
  const size_t count = made.size() - writes.size();
  Tensors all;
  for (size_t i = 0; i < count; ++i) all.push_back(copy_of(batch.spread(made[i])));
  for (size_t i = 0; i < writes.size(); ++i) write_outside(writes[i].storage, made[count + i]);
  std::span<const Tensor> rest(all);
  results = take_leaves(result_types, rest);
  for (size_t i = 0; i < changed.size(); ++i) assign(changed[i], conform(rest[i], changed[i].shape()));
  return results;
}

}  // namespace braze::frontend

namespace braze::detail {

Tensors map_samples(const LeafFunction& function, const Tensors& leaves,
                    const std::vector<std::optional<int64_t>>& dims, int64_t out_dim, Randomness randomness) {
  using namespace frontend;
  if (is_checking()) {
    auto define = [](const Functions& f, const auto&... args) { return map_samples(f[0], args...); };
    return enter_with("vmap", {std::cref(function)}, Runs::once, define, leaves, dims, out_dim, randomness);
  }
  BatchedList arguments;
  std::optional<Dim> size;
  for (size_t i = 0; i < leaves.size(); ++i) {
    const OperatorScope scope("vmap");
    const std::optional<int64_t> dim = leaves[i].defined() ? dims[i] : std::nullopt;
    if (dim && leaves[i].dim() == 0)
      reject("tensor {} has no dimensions to map over. Give its argument std::nullopt in in_dims.", i);
    arguments.push_back({dim ? movedim(leaves[i], *dim, 0) : leaves[i], dim.has_value()});
    if (!dim) continue;
    const Dim own = arguments.back().tensor.size(0);
    if (size && own != *size) reject("tensor {} has {} samples, and an earlier one has {}", i, show(own), show(*size));
    if (!size) size = own;
  }
  if (!size) frontend::fail("vmap: no tensor is mapped over");
  Tensors results = vectorize(function, arguments, {*size}, randomness);
  const OperatorScope scope("vmap");
  for (Tensor& each : results) {
    if (each.defined() && out_dim != 0) each = copy_of(movedim(each, 0, out_dim));
  }
  return results;
}

}  // namespace braze::detail
