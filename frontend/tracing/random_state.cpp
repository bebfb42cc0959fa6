#include "frontend/tracing/random_state.hpp"

#include <algorithm>

#include <random>
#include "braze/ops.hpp"
#include "frontend/tracing/body.hpp"
#include "support/fork.hpp"

namespace braze::frontend {
namespace {

// No element has a negative position, so these bits are used for nothing else.
Tensor varied_by(const Tensor& count, const Tensor& key, const Tensor& stream) {
  return map(ir::Op::philox, {key, stream, -1 - count});
}

/// A region is given reservations that the loops around it have varied already.
Tensor for_this_step(Tensor reservation) {
  const std::vector<Body*>& open = Trace::current()->nesting().open;
  const auto region =
      std::find_if(open.rbegin(), open.rend(), [](const Body* body) { return body->handles.has_value(); });
  for (Body* body : std::span(region.base(), open.end())) {
    if (!body->step.defined()) continue;
    body->counts_steps = true;
    const Tensor stream = select(reservation, 0, 1);
    reservation = stack({varied_by(body->step, select(reservation, 0, 0), stream), stream});
  }
  return reservation;
}

}  // namespace

std::shared_ptr<TensorImpl> make_random_state(runtime::PhiloxState start) {
  std::shared_ptr<TensorImpl> state = allocate(i64, std::array{int64_t{2}});
  generator_in(*state).set(start);
  return state;
}

const std::shared_ptr<TensorImpl>& default_random_state() {
  return support::forever([] {
    std::random_device entropy;
    return make_random_state({std::uniform_int_distribution<int64_t>()(entropy), 0});
  });
}

std::shared_ptr<TensorImpl>& own_default_state() {
  static thread_local std::shared_ptr<TensorImpl> state;
  return state;
}

runtime::GeneratorRef generator_in(const TensorImpl& state) {
  const bool is_replaced = own_default_state() && &state == default_random_state().get();
  return runtime::GeneratorRef((is_replaced ? *own_default_state() : state).memory.data());
}

Tensor reserve_streams(const Tensor& state, int64_t streams) {
  const TensorImpl& impl = resolve(state);
  if (!impl.traced) return Access::tensor(make_random_state(generator_in(impl).reserve(streams)));

  // A state that the trace has made or set is a value like any other.
  const TracedStorage& storage = *impl.traced->storage;
  if (storage.input < 0 || !storage.written.empty()) {
    Tensor before = copy_of(state);
    assign(state, before + iota(2) * streams);
    return before;
  }

  Trace& trace = *Trace::current();
  const ir::Value reservation =
      trace.add_parameter(storage.input, fmt::format("random{}", trace.draws().size()), {i64, {2}}, {1});
  trace.draws().push_back({storage.input, trace.graph().parameter_position(reservation), streams});
  return for_this_step(trace.wrap(reservation));
}

Tensor key_for_this_sample(Tensor key, const Tensor& stream) {
  if (Trace::current() == nullptr) return key;
  for (const Body* body : Trace::current()->nesting().open) {
    if (body->randomness == Randomness::error)
      reject("draws random numbers under vmap. Set its `randomness` to `shared` or `different`.");
    if (body->randomness == Randomness::different) key = varied_by(body->sample_position, key, stream);
  }
  return key;
}

}  // namespace braze::frontend
