#include "frontend/control/shared_regions.hpp"

#include <algorithm>

#include "braze/detail/control.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/agreement.hpp"
#include "frontend/tracing/body.hpp"
#include "frontend/tracing/random_state.hpp"
#include "frontend/tracing/traced_views.hpp"
#include "ir/text/text.hpp"

namespace braze::frontend {

using Storage = std::shared_ptr<TracedStorage>;

/// What makes a call of a region differ from another.
struct RegionSignature {
  decltype(detail::Flattened::structure) structure;
  ir::Shape dims;
  LeafTypes types;
  bool is_differentiated;  // operators then note their derivatives
  int innermost_vmap;      // which decides how it draws

  bool operator==(const RegionSignature&) const = default;
};

struct TracedRegion {
  /// A storage, or else a value.
  struct Capture {
    Storage storage;
    ir::Value value;
  };
  /// Once a variable that held it has been given another, the region may have captured the wrong one.
  struct Handle {
    std::weak_ptr<TensorImpl> impl;
    uint64_t reassignments;
  };

  RegionSignature signature;
  ir::Region region{};  // gives the results, the written arguments and the written captures
  std::shared_ptr<const void> model{};
  LeafTypes result_types{};
  std::vector<size_t> written_arguments{};
  std::vector<Storage> written_captures{};
  std::vector<Capture> captures{};
  std::vector<Handle> handles{};
  std::vector<Draw> draws{};  // each call makes these anew, and passes its reservations in the place of theirs
  int body = 0;               // unless it is open, a captured value may be gone
};

namespace {

constexpr const char* name = "region";

RegionSignature signature_of(const detail::Flattened& arguments, const Tensors& leaves) {
  Trace& trace = *Trace::current();
  RegionSignature signature{arguments.structure, {}, types_of(leaves), is_differentiating(), 0};
  for (const Dim* dim : arguments.dims) signature.dims.push_back(trace.symbols().resolve(to_expr(*dim)));
  for (std::optional<LeafType>& type : signature.types) {
    if (!type) continue;
    for (ir::Expr& size : type->shape) size = trace.symbols().resolve(size);
  }
  for (const Body* body : trace.nesting().open) {
    if (body->randomness) signature.innermost_vmap = body->id();
  }
  return signature;
}

bool is_current(const TracedRegion& traced) {
  const Nesting& nesting = Trace::current()->nesting();
  return nesting.is_open(traced.body) && std::ranges::all_of(traced.handles, [&](const TracedRegion::Handle& each) {
           const std::shared_ptr<TensorImpl> impl = each.impl.lock();
           return impl && impl->reassignments == each.reassignments && nesting.is_open(impl->traced->body);
         });
}

TracedRegion trace_region(const RegionSignature& signature, const detail::RegionFunction& function) {
  Trace& trace = *Trace::current();
  TracedRegion traced{signature};
  const size_t earlier_draws = trace.draws().size();
  Body body;
  auto& handles = body.handles.emplace();
  const Tensors arguments = body.placeholders(signature.types);
  Body::Cut cut{values_of(only_defined(arguments)), {}};
  const detail::RegionResult made = function(arguments);
  const OperatorScope scope(name);
  Tensors results = copies_of(made.leaves);
  traced.model = made.model;
  traced.result_types = types_of(results);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!is_written(arguments[i])) continue;
    traced.written_arguments.push_back(i);
    results.push_back(arguments[i]);
  }
  cut.results = values_of(only_defined(results));
  body.close();

  traced.draws = trace.take_draws(earlier_draws);
  for (const Body::Visit& write : body.writes()) {
    traced.written_captures.push_back(write.storage);
    cut.results.push_back(write.last);
  }
  for (const ir::Value input : body.inputs_of(cut)) {
    const Body::Visit* visit = body.visit_of(input);
    traced.captures.push_back({visit != nullptr ? visit->storage : nullptr, input});
    if (visit == nullptr && trace.graph()[input].op != ir::Op::parameter) traced.body = trace.nesting().innermost();
    cut.parameters.push_back(input);
  }
  for (const std::shared_ptr<TensorImpl>& impl : handles) {
    impl->is_captured = true;
    traced.handles.push_back({impl, impl->reassignments});
  }
  traced.region = body.make_region(cut);
  return traced;
}

/// A region takes its arguments and captures to be apart, which matters only for what it writes.
bool writes_what_is_shared(const TracedRegion& traced, const Tensors& leaves) {
  auto storage_of = [](const Tensor& x) { return resolve(x).traced->storage; };
  std::multiset<Storage> all;
  for (const Tensor& leaf : only_defined(leaves)) all.insert(storage_of(leaf));
  std::set<Storage> captured(traced.written_captures.begin(), traced.written_captures.end());
  for (const TracedRegion::Capture& capture : traced.captures) captured.insert(capture.storage);
  all.insert(captured.begin(), captured.end());
  std::vector<Storage> written = traced.written_captures;
  for (const size_t position : traced.written_arguments) written.push_back(storage_of(leaves[position]));
  return std::ranges::any_of(written, [&](const Storage& each) { return all.count(each) > 1; });
}

Tensors add_call(const TracedRegion& traced, const Tensors& leaves) {
  Trace& trace = *Trace::current();
  const OperatorScope scope(name);
  // A region around this one captures them too.
  for (const TracedRegion::Handle& each : traced.handles) resolve(Access::tensor(each.impl.lock()));
  Values operands;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (const auto& type = traced.signature.types[i])
      operands.push_back(value_of(conform(leaves[i], to_dims(type->shape))));
  }
  std::map<ir::Value, ir::Value> reservations;
  for (const auto [input, parameter, count] : traced.draws) {
    const Tensor reservation = reserve_streams(Tensor(trace.inputs()[input].traced), count);
    reservations[trace.graph().parameters[parameter].value] = value_of(reservation);
  }
  for (const auto& [storage, value] : traced.captures)
    operands.push_back(storage                        ? value_held(trace, storage)
                       : reservations.contains(value) ? reservations[value]
                                                      : value);
  const Tensors all =
      add_control({.op = ir::Op::call, .operands = operands, .regions = {traced.region}, .origin = name});
  std::span rest(all);
  Tensors results = take_leaves(traced.result_types, rest);
  auto next = rest.begin();
  for (const size_t position : traced.written_arguments)
    assign(leaves[position], conform(*next++, leaves[position].shape()));
  for (const Storage& storage : traced.written_captures) value_held(trace, storage) = value_of(*next++);
  return results;
}

/// A rule of the user's may differ from another in ways that only a backward pass shows.
bool has_users_rule(const ir::Region& region) {
  auto is_users = [](const auto& each) { return each.second->is_users; };
  return std::ranges::any_of(Trace::current()->tape().regions[region].own_derivatives, is_users) ||
         std::ranges::any_of(region->nodes,
                             [](const ir::Node& node) { return std::ranges::any_of(node.regions, has_users_rule); });
}

/// In a checked call the function runs every time, and calls that turn out the same share a graph.
Tensors call_and_compare(const Functions& functions, const Tensors& leaves) {
  Nesting& nesting = Trace::current()->nesting();
  if (nesting.inlines_next_region) return copies_of(functions[0](leaves));
  const auto earlier_choices = std::ssize(nesting.choices);
  const RegionSignature signature = signature_of({}, leaves);
  TracedRegion traced =
      trace_region(signature, [&](const Tensors& given) { return detail::RegionResult{{}, functions[0](given)}; });
  if (writes_what_is_shared(traced, leaves)) throw RegionMustBeInlined();
  if (!has_users_rule(traced.region)) {
    std::vector choices(nesting.choices.begin() + earlier_choices, nesting.choices.end());
    choices.push_back(signature.is_differentiated ? 1 : 0);
    for (const ir::Node& node : traced.region->nodes) {
      any_within(node, [&](const ir::Node& each) {  // an error must name the line of its own call
        if (!ir::is_check(each.op) || !each.site) return false;
        for (void* address : *each.site) choices.push_back(std::bit_cast<uintptr_t>(address));
        return false;
      });
    }
    traced.region = nesting.graphs.try_emplace({choices, print(*traced.region)}, traced.region).first->second;
  }
  return add_call(traced, leaves);
}

}  // namespace
}  // namespace braze::frontend

namespace braze::detail {

RegionResult call_region(const std::shared_ptr<const void>& identity, const Flattened& arguments,
                         const RegionFunction& function) {
  using namespace frontend;
  Tensors leaves;
  for (const Tensor* leaf : arguments.tensors) leaves.push_back(*leaf);
  if (is_checking()) {
    RegionResult made;
    auto call = [&](const Tensors& given) {
      RegionResult own = function(given);
      made.model = std::move(own.model);
      return std::move(own.leaves);
    };
    made.leaves = enter_with(name, {call}, Runs::once, call_and_compare, leaves);
    return made;
  }
  const RegionSignature signature = signature_of(arguments, leaves);
  auto& known = Trace::current()->nesting().regions;
  const auto [first, end] = known.equal_range(identity);
  auto found = std::find_if(
      first, end, [&](const auto& each) { return each.second->signature == signature && is_current(*each.second); });
  if (found == end)
    found = known.emplace(identity, std::make_shared<const TracedRegion>(trace_region(signature, function)));
  const TracedRegion& traced = *found->second;
  if (is_current(traced) && !writes_what_is_shared(traced, leaves)) return {traced.model, add_call(traced, leaves)};
  const RegionResult inlined = function(leaves);
  return {inlined.model, copies_of(inlined.leaves)};
}

}  // namespace braze::detail
