// A generator's state as a tensor.
#pragma once
#include "frontend/tensor/tensor_impl.hpp"
#include "runtime/host/generator.hpp"

namespace braze::frontend {

/// Real memory, even in a trace.
std::shared_ptr<TensorImpl> make_random_state(runtime::PhiloxState start);
inline runtime::GeneratorRef generator_in(const TensorImpl& state) {
  return runtime::GeneratorRef(state.memory.data());
}

/// Reserves them in any mode, with the reservation as a tensor. In a loop, each step gets another.
Tensor reserve_streams(const Tensor& state, int64_t streams);
/// The key of a random operator, as the open `vmap`s want it.
Tensor key_for_this_sample(Tensor key, const Tensor& stream);

}  // namespace braze::frontend
