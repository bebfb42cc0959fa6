// Batches for a training loop.
#pragma once
#include <future>

#include "braze/autodiff.hpp"
#include "braze/ops/indexing.hpp"

#pragma GCC visibility push(default)
namespace braze {
namespace data {

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;  ///< leaves out a last batch that is short
  /// All ranks get as many samples. If they do not divide, the epoch's first ones come again.
  int64_t rank = 0, world_size = 1;
  /// If not given: drawn from the default generator, or 0 for several ranks, which must agree on it.
  std::optional<int64_t> seed{};
};

}  // namespace data

namespace detail {

/// Where a loader stands.
struct Progress {
  int64_t seed = 0, epoch = 0;
  int64_t position = 0;  // in samples, of all ranks
};

/// Which samples each batch has.
class Sampler {
 public:
  Sampler(int64_t samples, const data::LoaderOptions& options);

  Progress start() const;
  /// In a whole epoch.
  int64_t batches() const;
  /// Of that epoch. It rejects a position that this sampler cannot have reached.
  Tensor order(const Progress& at) const;
  Progress after(const Progress& at) const;
  /// A function for another thread. It calls `make` with the batch's positions, and a default generator of its own.
  std::function<void()> task(const Tensor& order, const Progress& at, std::function<void(const Tensor&)> make) const;

 private:
  int64_t samples_, end_;  // the second counts those that come again, and not those that are dropped
  data::LoaderOptions options_;
};

/// The first size that all of them have.
int64_t count_samples(const Tensors& leaves);

}  // namespace detail

namespace data {

/// A range over the rest of an epoch. It is a tree: saved and loaded, it goes on with the batch after the last that it
/// gave. While the loop works on one batch, another thread makes the next.
template <class Batch>
class Loader {
 public:
  /// Over the first dimension of a tree's tensors.
  Loader(const Batch& samples, const LoaderOptions& options)
      : Loader(detail::count_samples(detail::leaves_of(samples)), rows_of(samples), options) {}

  /// `make` gets the positions of a batch's samples, as an `i64` tensor. Its calls do not overlap, and end with the
  /// loop. Its random numbers follow from the seed and the batch. What it throws, the loop throws.
  Loader(int64_t samples, std::function<Batch(const Tensor&)> make, const LoaderOptions& options)
      : sampler_(samples, options), make_(std::make_shared<const Maker>(std::move(make))), at_(sampler_.start()) {}

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = ptrdiff_t;

    explicit Iterator(Loader& loader) : loader_(&loader), at_(loader.at_), order_(loader.sampler_.order(at_)) {
      request();
      ++*this;
    }

    const Batch& operator*() const { return batch_.value(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }
    void operator++(int) { ++*this; }
    Iterator& operator++() {
      batch_.reset();
      if (!next_.valid()) return *this;
      batch_.emplace(next_.get());
      loader_->at_ = at_ = loader_->sampler_.after(at_);
      if (at_.position > 0) request();
      return *this;
    }

   private:
    void request() {
      const auto made = std::make_shared<std::optional<Batch>>();
      auto make = [made, function = loader_->make_](const Tensor& positions) { made->emplace((*function)(positions)); };
      next_ = std::async(std::launch::async, [made, task = loader_->sampler_.task(order_, at_, make)] {
        task();
        return std::move(*made).value();
      });
    }

    Loader* loader_;
    detail::Progress at_;  // of the next batch
    Tensor order_;
    std::optional<Batch> batch_;
    std::future<Batch> next_;
  };

  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

  /// The batches of a whole epoch.
  int64_t batches() const { return sampler_.batches(); }
  /// How many epochs have given their last batch.
  int64_t epoch() const { return at_.epoch; }

  auto braze_fields() { return std::tie(at_.seed, at_.epoch, at_.position); }
  auto braze_fields() const { return std::tie(at_.seed, at_.epoch, at_.position); }
  static constexpr std::string_view braze_field_names() { return "seed, epoch, position"; }

 private:
  using Maker = std::function<Batch(const Tensor&)>;

  static Maker rows_of(const Batch& samples) {
    return [samples](const Tensor& positions) {
      return tree_map([&](const Tensor& x) { return index_select(x, 0, positions.to(x.device())); }, samples);
    };
  }

  detail::Sampler sampler_;
  std::shared_ptr<const Maker> make_;  // so the data that it holds is no part of the tree
  detail::Progress at_;
};

template <class Make>
Loader(int64_t, Make, const LoaderOptions&) -> Loader<std::invoke_result_t<Make, const Tensor&>>;

}  // namespace data
}  // namespace braze
#pragma GCC visibility pop
