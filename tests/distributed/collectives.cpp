// Every rank of a job runs these. Each can make the others' inputs, and so knows the right result.
#include <sched.h>

#include <braze/distributed.hpp>
#include <numeric>

#include "distributed/observed_mpi.hpp"
#include "harness/gpu.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"
#include "idx_file.hpp"
#include "mlp.hpp"
#include "support/environment.hpp"

namespace {

namespace dist = bz::distributed;
using bz::Reduce;
using Tensors = std::vector<Tensor>;
using test::inf;

/// What `make` gives for each rank, along a first dimension.
Tensor of_all_ranks(const std::function<Tensor(int)>& make) {
  Tensors all;
  for (int rank = 0; rank < dist::get_world_size(); ++rank) all.push_back(make(rank));
  return test::interpret([&] { return bz::stack(all); });
}

Tensor own(const Tensor& all) { return bz::select(all, 0, dist::get_rank()); }

void check_every_collective(test::Mode mode, bz::DType dtype, const bz::Shape& shape) {
  const Tensor all = of_all_ranks([&](int rank) { return test::integers(shape, -100, 127, rank, dtype); });
  const int last = dist::get_world_size() - 1;
  auto collectives = [&](const Tensor& x) {
    return Tensors{dist::all_reduce(x),
                   dist::all_reduce(x, Reduce::prod),
                   dist::all_reduce(x, Reduce::amax),
                   dist::all_reduce(x, Reduce::amin),
                   dist::all_gather(x, -1),
                   dist::broadcast(x, last)};
  };
  const Tensors got = test::run(mode, collectives, own(all));
  const test::Interpreting oracle;
  const Tensors want{bz::sum(all, 0).to(dtype),
                     bz::prod(all, 0).to(dtype),
                     bz::amax(all, 0),
                     bz::amin(all, 0),
                     shape.empty() ? all : bz::cat(bz::unbind(all), -1),
                     bz::select(all, 0, last)};
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(mode, to_string(dtype), shape.size(), i);
    CHECK_HOLDS(got[i], want[i]);
  }
}

struct Model {
  bz::nn::Linear first{600, 512}, second{512, 512}, last{512, 3};
  bz::nn::Buffer steps = bz::zeros({});
  Tensor unused = bz::ones({2}, {bz::f64});
  BRAZE_FIELDS(first, second, last, steps, unused)
};

Tensor loss(const Model& model, const Tensor& x) {
  const auto layer = bz::region([](const bz::nn::Linear& linear, const Tensor& h) { return bz::tanh(linear(h)); });
  return bz::mean(bz::square(model.last(layer(model.second, layer(model.first, x)))));
}

}  // namespace

TEST_CASE("collectives work in every mode, also with no dimensions or no elements", "[ranks][brief]") {
  const test::Mode mode = EACH_MODE;
  for (const bz::Shape& shape : {bz::Shape{}, bz::Shape{0, 3}, bz::Shape{3, 67}})
    check_every_collective(mode, bz::f32, shape);
}

TEST_CASE("collectives take every dtype, and short integers wrap", "[ranks]") {
  for (const bz::DType dtype : test::all_dtypes) check_every_collective(test::Mode::interpreted, dtype, {2, 300});
}

TEST_CASE("extremes keep a NaN of any rank, and a mean is rounded once", "[ranks][brief]") {
  const bool is_first = dist::get_rank() == 0;
  const Tensor x =
      test::make(is_first ? std::vector{test::nan, 1.0, -inf, 2.0} : std::vector{1.0, test::nan, -inf, -3.0});
  CHECK_HOLDS(dist::all_reduce(x, Reduce::amax), {test::nan, test::nan, -inf, 2});
  CHECK_HOLDS(dist::all_reduce(x, Reduce::amin), {test::nan, test::nan, -inf, -3});
  CHECK_HOLDS(dist::all_reduce(test::make({60000}, bz::f16), Reduce::mean), {60000});
}

TEST_CASE("a collective takes numbers and views, and leaves them as they are", "[ranks][brief]") {
  const int ranks = dist::get_world_size();
  const test::Mode mode = EACH_MODE;
  const Tensor x = test::make({1, 2, 3, 4}, bz::f32, {2, 2});
  auto both = [](const Tensor& number, const Tensor& view) {
    return std::pair(dist::all_reduce(number), dist::broadcast(bz::transpose(view, 0, 1), 0));
  };
  auto [sum, copy] = test::run(mode, both, Tensor(0.5), x);
  CHECK_HOLDS(sum, bz::full({}, 0.5 * ranks));
  CHECK_HOLDS(copy, {1, 3, 2, 4});
  copy.zero_();
  CHECK_HOLDS(x, {1, 2, 3, 4});
}

TEST_CASE("a tensor travels in pieces", "[ranks]") {
  const int64_t count = (int64_t{1} << 23) + 5;
  const Tensor x = bz::arange(count) + dist::get_rank() * count;
  test::take_reductions();
  CHECK(bz::equal(dist::all_reduce(x), bz::arange(count) * 2 + count));
  CHECK(test::take_reductions().size() == 2);
  CHECK(bz::equal(dist::all_gather(x), bz::arange(2 * count)));
  CHECK(bz::equal(dist::broadcast(x, 1), bz::arange(count) + count));
}

TEST_CASE("collectives keep their order, whatever each rank computes and uses", "[ranks][brief]") {
  const bool is_first = dist::get_rank() == 0;
  const double ranks = dist::get_world_size();
  auto step = [&](const Tensor& x) {
    // One rank needs long for the first operand, and has no use for its result.
    const Tensor first = dist::all_reduce(is_first ? bz::sum(bz::matmul(x, x)) * 0 + 1 : bz::ones({}));
    const Tensor second = dist::all_reduce(bz::full({}, 10.0));
    dist::barrier();
    auto add = [](const Tensor& carry, const Tensor& row) { return std::pair(dist::all_reduce(carry), row); };
    return (is_first ? second : second + first - ranks) + bz::scan(add, bz::ones({}), bz::ones({2})).first;
  };
  CHECK_HOLDS(test::run(EACH_MODE, step, test::normal({8, 8})), {10 * ranks + ranks * ranks});
}

TEST_CASE("the gradient of a collective is that of the sum of all ranks' losses", "[ranks][brief]") {
  const Tensor all = of_all_ranks([](int rank) { return test::integers({2, 5}, 0, 2, rank, bz::f64); });
  using Unary = std::function<Tensor(const Tensor&)>;
  const std::vector<std::pair<Unary, Unary>> forms{
      {[](const auto& x) { return dist::all_reduce(x); }, [](const auto& xs) { return bz::sum(xs, 0); }},
      {[](const auto& x) { return dist::all_reduce(x, Reduce::mean); }, [](const auto& xs) { return bz::mean(xs, 0); }},
      {[](const auto& x) { return dist::all_reduce(x, Reduce::prod); }, [](const auto& xs) { return bz::prod(xs, 0); }},
      {[](const auto& x) { return dist::all_reduce(x, Reduce::amax); }, [](const auto& xs) { return bz::amax(xs, 0); }},
      {[](const auto& x) { return dist::all_gather(x, 1); }, [](const auto& xs) { return bz::cat(bz::unbind(xs), 1); }},
      {[](const auto& x) { return dist::broadcast(x, 1); }, [](const auto& xs) { return bz::select(xs, 0, 1); }},
      {[](const auto& x) { return dist::average_gradients(x); }, [](const auto& xs) { return bz::mean(xs, 0); }}};
  auto loss_of = [](const Tensor& y, int rank) { return bz::sum(bz::sin(y + rank) * bz::arange(y.size(1))); };
  for (const auto& form : forms) {
    CAPTURE(&form - forms.data());
    auto joint = [&](const Tensor& xs) {
      return bz::sum(of_all_ranks([&](int rank) { return loss_of(form.second(xs), rank); }));
    };
    const Tensor got = bz::grad([&](const Tensor& x) { return loss_of(form.first(x), dist::get_rank()); })(own(all));
    CHECK_HOLDS(got, own(test::interpret(bz::grad(joint), all)), 1e-12);
  }
}

TEST_CASE("collectives work under vmap", "[ranks]") {
  const Tensor all = of_all_ranks([](int rank) { return test::integers({3, 4}, 0, 9, rank, bz::f32); });
  CHECK_HOLDS(bz::vmap([](const Tensor& x) { return dist::all_reduce(x); })(own(all)), bz::sum(all, 0));
  CHECK_HOLDS(bz::vmap([](const Tensor& x) { return dist::average_gradients(x); })(own(all)), bz::mean(all, 0));
}

TEST_CASE("average_gradients takes trees of any floats, in buckets of any size", "[ranks][brief]") {
  auto tree_of = [](int rank) {
    return Tensors{test::normal({}, rank),
                   Tensor(),
                   test::normal({0, 2}),
                   test::normal({5, 3}, rank, bz::bf16),
                   test::normal({7}, rank + 9, bz::f64),
                   bz::transpose(test::normal({4, 6}, rank), 0, 1)};
  };
  const double cap = GENERATE(0.0, inf);
  auto average = [&](const Tensors& tree) { return dist::average_gradients(tree, {.bucket_cap_mb = cap}); };
  const Tensors got = test::run(EACH_MODE, average, tree_of(dist::get_rank()));
  CHECK(!got[1].defined());
  for (const size_t i : {0, 2, 3, 4, 5})
    CHECK_HOLDS(got[i], bz::mean(of_all_ranks([&](int rank) { return tree_of(rank)[i]; }), 0), 1e-6);
}

TEST_CASE("gradients set out on another thread while the backward pass goes on", "[ranks]") {
  bz::manual_seed(0);
  const Model model;
  const Tensor batches = of_all_ranks([](int rank) { return test::normal({16, 600}, rank); });
  const auto step = bz::jit([](const Model& weights, const Tensor& x) {
    return dist::average_gradients(bz::tree_map([](const Tensor& g) { return g * 2; }, bz::grad(loss)(weights, x)));
  });
  test::take_reductions();
  const bz::Profiler profiler;
  const Model got = step(model, own(batches));
  const test::TemporaryFolder folder;
  profiler.save_trace(folder.path() / "steps.json");

  const std::string steps = test::read_file(folder.path() / "steps.json");
  CHECK(steps.find("average_gradients_start") < steps.rfind("linear_backward"));
  CHECK(steps.rfind("linear_backward") < steps.find("average_gradients_wait"));
  std::vector<int64_t> sizes;
  for (const auto& [bytes, thread] : test::take_reductions()) {
    CHECK(thread != std::this_thread::get_id());
    sizes.push_back(bytes);
  }
  CAPTURE(sizes);
  CHECK(sizes.size() == 3);  // one of f64, and two for the six of f32
  CHECK(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == (513 * 3 + 601 * 512 + 513 * 512) * 4 + 16);

  const Tensors want = bz::detail::leaves_of(bz::grad(loss)(model, bz::flatten(batches, 0, 1)));
  const Tensors leaves = bz::detail::leaves_of(got);
  for (size_t i = 0; i < want.size(); ++i) {
    REQUIRE(leaves[i].defined() == want[i].defined());
    if (want[i].defined()) CHECK_HOLDS(leaves[i], want[i] * 2, 1e-6);
  }
}

TEST_CASE("ranks fill the same buckets, whatever their batch sizes and modes", "[ranks]") {
  bz::manual_seed(0);
  const Model model;
  const Tensor x = test::normal({3, 600});
  const std::array shares{bz::narrow(x, 0, 0, 2), bz::narrow(x, 0, 2, 1)};
  auto step = [&](const Tensor& share) { return dist::average_gradients(bz::grad(loss)(model, share)).first.weight; };
  const test::Mode mode = EACH_MODE;
  const Tensor got = test::run(dist::get_rank() == 0 ? test::Mode::jit : mode, step, shares.at(dist::get_rank()));
  auto alone = [&](int rank) { return bz::grad(loss)(model, shares.at(rank)).first.weight; };
  CHECK_HOLDS(got, (alone(0) + alone(1)) / 2, 1e-6);
}

TEST_CASE("in f64 the MLP follows the losses of the joint batch for a whole epoch", "[ranks]") {
  const Tensor images = read_idx("/usr/share/datasets/fashion-mnist", "train-images-idx3-ubyte");
  const Tensor labels = read_idx("/usr/share/datasets/fashion-mnist", "train-labels-idx1-ubyte").to(bz::i64);
  auto losses_of = [&](int64_t first, int64_t count) {
    bz::manual_seed(0);
    const Network network = bz::tree_map([](const Tensor& weight) { return weight.to(bz::f64); }, Network());
    bz::optim::AdamW optimizer(network);
    const auto step = bz::jit([&](const Tensor& x, const Tensor& y) {
      auto both = bz::value_and_grad([&](const Network& own) { return bz::cross_entropy(own(x), y); })(network);
      if (count < 128) both = dist::average_gradients(both);
      optimizer.step(network, both.second);
      return both.first;
    });
    std::vector<double> losses;
    for (int64_t start = first; start < 468 * 128; start += 128)
      losses.push_back(step(bz::narrow(images, 0, start, count), bz::narrow(labels, 0, start, count)).item<double>());
    return losses;
  };
  CHECK_HOLDS(test::make(losses_of(64 * dist::get_rank(), 64), bz::f64), losses_of(0, 128), 1e-10);
}

TEST_CASE("ranks divide the cores that they share", "[ranks][brief]") {
  const int ranks = dist::get_world_size();
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  CHECK(bz::get_num_threads() == std::max(CPU_COUNT(&cores) / ranks, 1));
}

TEST_CASE("bad arguments are errors, after which the job goes on", "[ranks]") {
  const Tensor x = bz::ones({2});
  CHECK_ERROR(dist::all_reduce(Tensor()), "all_reduce", "undefined");
  CHECK_ERROR(dist::all_reduce(x.to(bz::i64), Reduce::mean), "all_reduce", "i64");
  CHECK_ERROR(dist::all_gather(x, 1), "all_gather", "dimension 1");
  CHECK_ERROR(dist::broadcast(x, 2), "broadcast", "src is 2", "0 to 1");
  CHECK_ERROR(dist::average_gradients(x.to(bz::i32)), "average_gradients", "i32");
  CHECK_ERROR(dist::average_gradients(x, {.bucket_cap_mb = test::nan}), "bucket_cap_mb");
  CHECK_HOLDS(dist::all_reduce(x), {2, 2});
}

TEST_CASE("tensors on a GPU reach NCCL, or else MPI", "[ranks][gpu]") {
  const test::GpuStream stream;
  const bz::Context context({.stream = stream.get()});
  test::take_reductions();
  const test::Mode mode = GENERATE(test::Mode::eager, test::Mode::jit);
  const Tensor all = of_all_ranks([](int rank) { return test::normal({3, 5}, rank); });
  auto step = [](const Tensor& x) {
    return Tensors{dist::all_reduce(x + x), dist::all_gather(x), dist::broadcast(x, 1), dist::average_gradients(x + x)};
  };
  const Tensors got = test::run(mode, step, own(all).to(bz::cuda()));
  const Tensors want{bz::sum(all, 0) * 2, bz::flatten(all, 0, 1), bz::select(all, 0, 1), bz::sum(all, 0)};
  for (size_t i = 0; i < got.size(); ++i) {
    CHECK(got[i].device() == bz::cuda());
    CHECK_HOLDS(got[i].to(bz::cpu), want[i]);
  }
  CHECK(test::take_reductions().size() == (bz::support::environment("EMULATED_NCCL") == "1" ? 0 : 2));
}

TEST_CASE("every reduction works on a GPU", "[ranks][gpu]") {
  for (const bz::DType dtype : {bz::f32, bz::f64, bz::i32, bz::i64}) {
    const Tensor all = of_all_ranks([&](int rank) { return test::integers({7}, -9, 9, rank, dtype); });
    const Tensor x = own(all).to(bz::cuda());
    CHECK_HOLDS(dist::all_reduce(x, Reduce::prod), bz::prod(all, 0).to(dtype));
    CHECK_HOLDS(dist::all_reduce(x, Reduce::amax), bz::amax(all, 0));
    CHECK_HOLDS(dist::all_reduce(x, Reduce::amin), bz::amin(all, 0));
    CHECK(dist::all_reduce(bz::narrow(x, 0, 0, 0)).numel() == 0);
  }
}

TEST_CASE("ranks may have their tensors on different kinds of device", "[ranks][gpu][mixed]") {
  const Tensor all = of_all_ranks([](int rank) { return test::normal({5}, rank); });
  const Tensor x = own(all).to(dist::get_rank() == 0 ? bz::cuda() : bz::cpu);
  CHECK_HOLDS(dist::all_reduce(x), bz::sum(all, 0));
  CHECK_HOLDS(dist::average_gradients(x), bz::mean(all, 0));
}
