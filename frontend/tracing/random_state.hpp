// A generator's state as a tensor.
#pragma once
#include "frontend/tensor/tensor_impl.hpp"
#include "runtime/host/generator.hpp"

namespace braze::frontend {

/// Real memory, even in a trace.
std::shared_ptr<TensorImpl> make_random_state(runtime::PhiloxState start);
const std::shared_ptr<TensorImpl>& default_random_state();
/// Unless it is null, this thread draws from it in the place of that, also in the plans that have captured that.
std::shared_ptr<TensorImpl>& own_default_state();
runtime::GeneratorRef generator_in(const TensorImpl& state);

/// Reserves them in any mode, with the reservation as a tensor. In a loop, each step gets another.
Tensor reserve_streams(const Tensor& state, int64_t streams);
/// The key of a random operator, as the open `vmap`s want it.
Tensor key_for_this_sample(Tensor key, const Tensor& stream);

}  // namespace braze::frontend
