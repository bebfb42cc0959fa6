// How a checked call finds the slots of the user's tensors and numbers.
#include "frontend/jit/checking/checked_call.hpp"
#include "frontend/jit/checking/differences.hpp"

namespace braze::frontend {
namespace {

using Kind = Step::Kind;

// Looking through these is quicker than a hash table.
constexpr size_t most_searched_arguments = 8;

}  // namespace

void CheckedCall::index_arguments() {
  const auto& leaves = (call_.variables.tensors.empty() ? call_.arguments : call_.variables).tensors;
  is_indexed_ = leaves.size() > most_searched_arguments || !call_.variables.tensors.empty();
  for (int i = 0; i < std::ssize(leaves); ++i) {
    if (!is_indexed_) {
      call_.repeats_a_variable |= std::count(leaves.begin(), leaves.begin() + i, leaves[i]) > 0;
      continue;
    }
    int& slot = pool_->slot_of(leaves[i]);
    call_.repeats_a_variable |= slot != no_slot;
    if (slot == no_slot || leaves[i] != call_.arguments.tensors[i]) slot = i;
  }
}

int CheckedCall::find_argument(const Tensor& tensor) {
  const auto& leaves = call_.arguments.tensors;
  const auto slot =
      is_indexed_ ? pool_->find(&tensor) : static_cast<int>(std::ranges::find(leaves, &tensor) - leaves.begin());
  return slot >= 0 && slot < std::ssize(leaves) && Access::impl(*leaves[slot]) == Access::impl(tensor) ? slot : no_slot;
}

// A tensor that has been copied has a proxy by now, though perhaps that of its other place.
void CheckedCall::bind_arguments(const detail::Slots& leaves) {
  int slot = 0;
  for (Tensor* tensor : leaves.tensors) {
    if (tensor != nullptr && tensor->defined() && is_ours(*Access::impl(*tensor)))
      Access::rebind(*tensor, make_proxy(slot));
    ++slot;
  }
  for (Dim* dim : leaves.dims) {
    if (dim != nullptr) *dim = Access::dim(static_cast<int64_t>(*dim), id_, slot);
    ++slot;
  }
}

std::shared_ptr<TensorImpl> CheckedCall::copy_handle(const Tensor& tensor) {
  const std::shared_ptr<TensorImpl>& impl = Access::impl(tensor);
  if (impl->is_proxy && !is_ours(*impl)) return impl;
  Proxy& copy = pool_->make(impl->is_proxy ? as_proxy(*impl).slot : find_argument(tensor));
  if (copy.slot == no_slot) copy.real = impl->is_proxy ? as_proxy(*impl).real : impl;
  copy.is_closed = impl->is_proxy && as_proxy(*impl).is_closed;
  return {pool_, &copy};
}

const TensorImpl* CheckedCall::real_behind(const Tensor& tensor) const {
  const TensorImpl* impl = Access::impl(tensor).get();
  if (impl == nullptr || !is_ours(*impl)) return impl;
  const Proxy& proxy = as_proxy(*impl);
  if (proxy.slot == no_slot) return proxy.real.get();
  return proxy.slot < std::ssize(call_.arguments.tensors) ? Access::impl(*call_.arguments.tensors[proxy.slot]).get()
                                                          : impl;
}

bool CheckedCall::allows_assignment_over(const Tensor& variable) {
  if (!is_outside(*Access::impl(variable))) return true;
  const int slot = find_argument(variable);
  if (slot != no_slot && call_.arguments.tensors[slot] != &variable && !is_in_body_) return true;
  if (!refused_assignment_) refused_assignment_ = current_site();
  return false;
}

int CheckedCall::slot_of(const Tensor& tensor, const char* user) {
  const std::shared_ptr<TensorImpl>* impl = &Access::impl(tensor);
  if (!*impl) return no_slot;
  if (is_ours(**impl)) {
    const Proxy& proxy = as_proxy(**impl);
    if (proxy.is_closed && !is_in_rule_) reject_tensor_of_body(user);
    if (proxy.slot != no_slot) return proxy.slot;
    impl = &proxy.real;
  } else if ((*impl)->traced) {
    const OperatorScope scope(user);
    reject_foreign(**impl);
  } else if (const int argument = find_argument(tensor); argument != no_slot) {
    return argument;
  }
  int& slot = pool_->slot_of(impl->get());
  if (slot == no_slot) slot = take_real(*impl, Kind::capture, user);
  return slot;
}

int CheckedCall::take_real(const std::shared_ptr<TensorImpl>& real, Kind kind, const char* user) {
  const Memory& memory = real->memory;
  const std::array<uint64_t, 3> structure{static_cast<uint64_t>(real->dtype), memory.sizes.size(),
                                          memory.is_read_only ? 1U : 0U};
  for (const int64_t size : memory.sizes) history_.values.push_back(size);
  return ask({kind, user, structure, {}, {}, std::ssize(memory.sizes), &real}).first_slot;
}

Tensor CheckedCall::own(const std::shared_ptr<TensorImpl>& real, Kind kind) {
  return Access::tensor(make_proxy(take_real(real, kind, "tensor")));
}

Tensor CheckedCall::number(ir::Scalar value) {
  const std::array structure{static_cast<uint64_t>(value.dtype())};
  history_.values.push_back(value.dtype() == f64 ? std::bit_cast<int64_t>(value.real()) : value.integer());
  return Access::tensor(make_proxy(ask({Kind::number, "", structure, {}, {}, 1}).first_slot));
}

void CheckedCall::collect(std::span<const Tensor* const> tensors, std::span<const Dim* const> dims, const char* user,
                          Operands& operands) {
  for (const Tensor* tensor : tensors) operands.tensors.push_back(slot_of(*tensor, user));
  for (const Dim* dim : dims) {
    operands.dims.push_back(Access::slot(*dim, id_));
    if (knows(*dim)) continue;
    history_.values.push_back(static_cast<int64_t>(*dim));
    ++operands.values;
  }
}

}  // namespace braze::frontend
