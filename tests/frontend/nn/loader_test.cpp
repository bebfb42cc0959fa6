#include <thread>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

using bz::data::Loader;

namespace {

using Batches = std::vector<std::vector<double>>;

Batches rest_of(Loader<Tensor>& loader) {
  Batches all;
  for (const Tensor& batch : loader) all.push_back(batch.to_vector<double>());
  return all;
}

Batches epoch_of(int64_t samples, const bz::data::LoaderOptions& options) {
  Loader loader(bz::arange(samples), options);
  const Batches all = rest_of(loader);
  CHECK(std::ssize(all) == loader.batches());
  return all;
}

}  // namespace

TEST_CASE("a loader gives each rank its share, and a short last batch", "[training]") {
  CHECK(epoch_of(5, {.batch_size = 2}) == Batches{{0, 1}, {2, 3}, {4}});
  CHECK(epoch_of(5, {.batch_size = 2, .drop_last = true}) == Batches{{0, 1}, {2, 3}});
  CHECK(epoch_of(2, {.batch_size = std::numeric_limits<int64_t>::max()}) == Batches{{0, 1}});
  CHECK(epoch_of(5, {.batch_size = 2, .rank = 0, .world_size = 2}) == Batches{{0, 2}, {4}});
  CHECK(epoch_of(5, {.batch_size = 2, .rank = 1, .world_size = 2}) == Batches{{1, 3}, {0}});
  std::vector<double> seen;
  for (const int rank : {0, 1, 2})
    std::ranges::copy(epoch_of(30, {.batch_size = 10, .shuffle = true, .rank = rank, .world_size = 3})[0],
                      std::back_inserter(seen));
  CHECK(seen[1] != 3);
  CHECK(std::ranges::is_permutation(seen, bz::arange(30).to_vector<double>()));
}

TEST_CASE("a resumed loader gives the same bits, whatever the loop draws meanwhile", "[training]") {
  const auto noisy = bz::jit([](const Tensor& positions) { return positions + bz::rand({positions.size(0)}); });
  const test::TemporaryFolder folder;
  const int saved_after = GENERATE(2, 4);
  Loader first(7, noisy, {.batch_size = 2, .shuffle = true});
  Batches all;
  while (first.epoch() < 2) {
    for (const Tensor& batch : first) {
      all.push_back(batch.to_vector<double>());
      noisy(batch);
      if (std::ssize(all) == saved_after) bz::save(folder.path() / "loader.safetensors", first);
    }
  }
  CHECK(all[0] != all[4]);

  Loader second(7, noisy, {.batch_size = 2, .shuffle = true});
  bz::load(folder.path() / "loader.safetensors", second);
  const Tensor state = bz::default_generator().get_state();
  Batches resumed(all.begin(), all.begin() + saved_after);
  while (second.epoch() < 2) std::ranges::copy(rest_of(second), std::back_inserter(resumed));
  CHECK(resumed == all);
  CHECK_HOLDS(bz::default_generator().get_state(), state);
}

TEST_CASE("what a loader's function throws reaches the loop, and the batch comes again", "[training]") {
  int calls = 0;
  auto make = [&, loop = std::this_thread::get_id()](const Tensor& positions) {
    if (++calls == 2) throw std::out_of_range(std::this_thread::get_id() == loop ? "here" : "elsewhere");
    return positions;
  };
  Loader loader(3, make, {});
  CHECK_THROWS_WITH(rest_of(loader), "elsewhere");
  CHECK(rest_of(loader) == Batches{{1}, {2}});
}

TEST_CASE("a loader refuses what makes no sense", "[training]") {
  const Tensor three = bz::arange(3);
  CHECK_ERROR(Loader(std::pair(three, bz::arange(4)), {}), "Loader", "3 and 4 samples");
  CHECK_ERROR(Loader(bz::ones({}), {}), "no dimensions");
  CHECK_ERROR(Loader(bz::arange(0), {}), "samples");
  CHECK_ERROR(Loader(three, {.batch_size = 0}), "batch_size");
  CHECK_ERROR(Loader(three, {.batch_size = 4, .drop_last = true}), "no batch");
  CHECK_ERROR(Loader(three, {.rank = 1}), "rank 1");
  const test::TemporaryFolder folder;
  Loader longer(bz::arange(9), {.batch_size = 5}), shorter(three, {});
  longer.begin();
  bz::save(folder.path() / "loader.safetensors", longer);
  bz::load(folder.path() / "loader.safetensors", shorter);
  CHECK_ERROR(shorter.begin(), "sample 5", "3 samples");
}
