#include "frontend/tracing/agreement.hpp"

#include <algorithm>

#include "braze/detail/control.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/primitives.hpp"

namespace braze {

using namespace frontend;

namespace {

std::string show_type(const std::optional<LeafType>& type) {
  return type ? fmt::format("{}{}", to_string(type->dtype), show(to_dims(type->shape))) : "undefined";
}

}  // namespace

Tensors frontend::copies_of(Tensors leaves) {
  for (Tensor& each : leaves) {
    if (each.defined()) each = is_weak(each) ? weaken(copy_of(each)) : copy_of(each);
  }
  return leaves;
}

Tensors frontend::as_tensors(const Tensors& leaves) {
  Tensors copies;
  for (const Tensor& each : leaves) copies.push_back(each.defined() ? copy_of(cast(each, default_dtype(each))) : each);
  return copies;
}

LeafTypes frontend::types_of(const Tensors& leaves) {
  LeafTypes types;
  for (const Tensor& each : leaves)
    types.push_back(each.defined() ? std::optional(LeafType{type_of(each), is_weak(each)}) : std::nullopt);
  return types;
}

bool frontend::promote_numbers(LeafTypes& types, const Tensors& leaves) {
  const LeafTypes before = types;
  for (size_t i = 0; i < std::min(types.size(), leaves.size()); ++i) {
    std::optional<LeafType>& type = types[i];
    if (type && type->is_weak && leaves[i].defined() && ir::kind_of(type->dtype) <= ir::kind_of(leaves[i].dtype()))
      type = {type->with(leaves[i].dtype()), is_weak(leaves[i])};
  }
  return types != before;
}

Tensors frontend::in_types_of(const char* name, const LeafTypes& models, const Tensors& leaves,
                              const std::array<std::string, 2>& roles) {
  const OperatorScope scope(name);
  if (models.size() != leaves.size())
    reject("there are {} tensors {}, and {} {}", models.size(), roles[0], leaves.size(), roles[1]);
  Tensors fitted;
  for (size_t i = 0; i < leaves.size(); ++i) {
    const std::optional<LeafType>& model = models[i];
    Tensor leaf = leaves[i];
    if (model && leaf.defined() && is_weak(leaf)) {
      leaf = cast(leaf, ir::keeps_kind(leaf.dtype(), model->dtype) ? model->dtype : default_dtype(leaf));
    }
    const bool agrees = model ? leaf.defined() && leaf.dtype() == model->dtype && leaf.shape() == to_dims(model->shape)
                              : !leaf.defined();
    if (!agrees) {
      reject("tensor {} is {} {}, and {} {}. They must agree in dtype and shape.", i, show_type(model), roles[0],
             show_type(types_of({leaf})[0]), roles[1]);
    }
    fitted.push_back(model ? copy_of(conform(leaf, to_dims(model->shape))) : leaf);
    if (model && model->is_weak) weaken(fitted.back());
  }
  return fitted;
}

Tensors frontend::take_leaves(const LeafTypes& places, std::span<const Tensor>& source) {
  Tensors leaves;
  for (const std::optional<LeafType>& place : places) {
    leaves.push_back(place ? source.front() : Tensor());
    if (place) source = source.subspan(1);
    if (place && place->is_weak) weaken(leaves.back());
  }
  return leaves;
}

Tensor frontend::as_condition(const char* name, const Tensor& x) {
  const OperatorScope scope(name);
  if (x.numel() != 1) {
    reject("the condition has shape {}, and must have one element. Reduce it with `any` or `all`, or use `where`.",
           show(x.shape()));
  }
  return emit(ir::Op::reshape, {cast(x, boolean)}, boolean, {});
}

void detail::require_same_structure(const char* name, const char* what, const Flattened& a, const Flattened& b) {
  if (a.tensors.size() != b.tensors.size())
    frontend::fail("{}: {} have {} and {} tensors, and must have as many", name, what, a.tensors.size(),
                   b.tensors.size());
  if (a.structure != b.structure || !std::ranges::equal(a.dims, b.dims, [](auto* x, auto* y) { return *x == *y; }))
    frontend::fail("{}: {} differ in a size, a key or a plain value. Only the elements of tensors may differ.", name,
                   what);
}

}  // namespace braze
