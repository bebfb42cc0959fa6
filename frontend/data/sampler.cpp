#include "braze/data.hpp"
#include "braze/ops.hpp"
#include "braze/settings.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/random_state.hpp"
#include "runtime/device/devices.hpp"

namespace braze::detail {

using namespace frontend;

namespace {

// Keeps the arithmetic on positions and streams from overflowing.
constexpr int64_t most_samples = int64_t{1} << 40;
// A batch's random operators take one stream each, and it has these to itself.
constexpr int64_t streams_each_batch = int64_t{1} << 20;

/// With the constant of SplitMix64, so that no epoch of one seed is another of the next.
int64_t key_of(const Progress& at) {
  return static_cast<int64_t>(static_cast<uint64_t>(at.seed) +
                              0x9e3779b97f4a7c15 * (static_cast<uint64_t>(at.epoch) + 1));
}

void reject_tracing() {
  if (is_tracing()) frontend::fail("Loader: it cannot be part of a jitted function. Pass that its batches.");
}

}  // namespace

Sampler::Sampler(int64_t samples, const data::LoaderOptions& options) : samples_(samples), end_(0), options_(options) {
  reject_tracing();
  const OperatorScope scope("Loader");
  const auto [batch_size, shuffle, drop_last, rank, ranks, seed] = options;
  if (samples < 1 || samples > most_samples) reject("needs from 1 to {} samples, and got {}", most_samples, samples);
  if (batch_size < 1) reject("batch_size must be positive, and is {}", batch_size);
  if (rank < 0 || rank >= ranks || ranks > most_samples) reject("there is no rank {} in a world of {}", rank, ranks);
  const int64_t each = drop_last ? samples / ranks / batch_size * batch_size : (samples + ranks - 1) / ranks;
  if (each == 0) reject("drop_last leaves no batch of {}, from {} samples", batch_size, samples);
  options_.batch_size = std::min(batch_size, each);
  end_ = each * ranks;
}

Progress Sampler::start() const {
  if (options_.seed || options_.world_size > 1) return {options_.seed.value_or(0)};
  return {randint(std::numeric_limits<int64_t>::max(), Shape()).item<int64_t>()};
}

int64_t Sampler::batches() const { return (end_ / options_.world_size - 1) / options_.batch_size + 1; }

Tensor Sampler::order(const Progress& at) const {
  reject_tracing();
  if (at.epoch < 0 || at.position < 0 || at.position >= end_ || at.position % options_.world_size != 0) {
    frontend::fail("Loader: it was loaded at sample {} of epoch {}, which does not fit {} samples on {} ranks",
                   at.position, at.epoch, samples_, options_.world_size);
  }
  return options_.shuffle ? randperm(samples_, {Generator(key_of(at))}) : Tensor();
}

Progress Sampler::after(const Progress& at) const {
  const int64_t position = at.position + options_.batch_size * options_.world_size;
  return position < end_ ? Progress{at.seed, at.epoch, position} : Progress{at.seed, at.epoch + 1};
}

std::function<void()> Sampler::task(const Tensor& order, const Progress& at,
                                    std::function<void(const Tensor&)> make) const {
  const int64_t first = at.position + options_.rank;
  const int64_t count = std::min(options_.batch_size, (end_ - at.position) / options_.world_size);
  return [=, *this, make = std::move(make), stream = runtime::current_stream()] {
    const Context beside_the_step({.threads = 1, .stream = stream});
    const Override own_numbers(own_default_state(), make_random_state({key_of(at), (first + 1) * streams_each_batch}));
    const Tensor places = remainder(arange(count) * options_.world_size + first, samples_);
    make(order.defined() ? index_select(order, 0, places) : places);
  };
}

int64_t count_samples(const Tensors& leaves) {
  const OperatorScope scope("Loader");
  std::optional<Dim> count;
  for (const Tensor& leaf : leaves) {
    if (!leaf.defined()) continue;
    if (leaf.dim() == 0) reject("a tensor has no dimensions, and so no samples");
    if (count && *count != leaf.size(0)) reject("the tensors have {} and {} samples", show(*count), show(leaf.size(0)));
    count = leaf.size(0);
  }
  return static_cast<int64_t>(count.value_or(0));
}

}  // namespace braze::detail
