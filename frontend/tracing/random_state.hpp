// A generator's state is an i64[2]: Philox's key, and the next stream that is unused. Each random operator takes one
// stream, and numbers its elements within it, so a value depends on neither the threads nor the fusion.
#pragma once
#include "frontend/tensor/tensor_impl.hpp"

namespace braze::frontend {

/// The state as it was when some streams were reserved.
struct PhiloxState {
  int64_t key = 0, stream = 0;
};

/// Real memory, even in a trace.
std::shared_ptr<TensorImpl> make_random_state(PhiloxState start);
void set_random_state(const TensorImpl& state, PhiloxState start);

/// Atomic, so threads that share a generator never draw the same numbers.
PhiloxState advance(const TensorImpl& state, int64_t streams);
/// For a call that failed. It does nothing if another thread has drawn since.
void rewind(const TensorImpl& state, PhiloxState reservation, int64_t streams);

/// The same in any mode, with the reservation as a tensor. In a loop, each step gets another.
Tensor reserve_streams(const Tensor& state, int64_t streams);
/// The key of a random operator, as the open `vmap`s want it.
Tensor key_for_this_sample(Tensor key, const Tensor& stream);

}  // namespace braze::frontend
