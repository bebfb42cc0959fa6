// The files in 0.1.0/ were written by that release, with the program beside them. They must always open whole.
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
namespace nn = bz::nn;
using test::make;

namespace {

fs::path released(const char* name) { return fs::path(BRAZE_RELEASE_FILES) / name; }

enum class Phase : uint8_t { warm_up, decay = 200 };

struct Model {
  nn::Conv2d conv{1, 2, {1, 1}, {.stride = {1, 1}}};
  nn::BatchNorm norm{2};
  nn::Embedding embedding{3, 2, {.padding_idx = 0}};
  nn::MultiheadAttention attention{2, 1};
  nn::LayerNorm layer_norm{2};
  nn::Dropout dropout;
  std::vector<nn::Linear> heads{nn::Linear(2, 2), nn::Linear(2, 1, {.bias = false})};
  BRAZE_FIELDS(conv, norm, embedding, attention, layer_norm, dropout, heads)
};

struct Values {
  int epoch = 0;
  uint64_t seed = 0;
  bool is_done = false;
  Phase phase = Phase::warm_up;
  float rate = 0;
  double best = 0, worst = 0;
  std::string note;
  std::vector<int> history{0, 0}, none;
  std::optional<double> limit = 0, unset;
  std::map<uint64_t, bool> seen{{UINT64_MAX, false}};
  bz::Dim width = 0;
  BRAZE_FIELDS(epoch, seed, is_done, phase, rate, best, worst, note, history, none, limit, unset, seen, width)
};

}  // namespace

TEST_CASE("the release's checkpoint gives every dtype and every kind of value", "[files]") {
  std::vector<Tensor> tensors(test::all_dtypes.size());
  Values got;
  bz::load(released("values.safetensors"), std::tie(tensors, got));
  for (size_t i = 0; i < tensors.size(); ++i)
    CHECK_HOLDS(tensors[i], make({0, 1, 1, 0, 0, 1}, test::all_dtypes[i], {2, 3}));
  CHECK(std::tuple(got.epoch, got.seed, got.is_done, got.phase) == std::tuple(-3, UINT64_MAX - 1, true, Phase::decay));
  CHECK(std::tuple(got.rate, got.best, got.worst, got.limit) == std::tuple(0.1F, 1.0 / 3, test::inf, 2.5));
  CHECK(got.note == "\"a\"\n\xc3\xa9");
  CHECK(got.history == std::vector{4, 5});
  CHECK((got.none.empty() && !got.unset && got.seen.at(UINT64_MAX) && got.width == 7));
  CHECK_HOLDS(bz::load(released("misnamed.npz")).at("tensor"), {1, 2});
}

TEST_CASE("the release's checkpoint resumes a model, its optimizers and a generator", "[files]") {
  Model model;
  bz::optim::AdamW adam(model);
  bz::optim::SGD sgd(model.heads, {.momentum = 0.9});
  bz::Generator random;
  bz::load(released("training.safetensors"), std::tie(model, adam, sgd, random));
  CHECK_HOLDS(model.heads[1].weight, {-0.06644296646118164, -0.09655779600143433});
  CHECK(model.conv.stride == std::vector<int64_t>{2, 1});
  CHECK((model.embedding.padding_idx == 1 && model.dropout.p == 0.25));
  CHECK_HOLDS(random.get_state(), {5, 1});

  const test::TemporaryFolder folder;
  bz::save(folder.path() / "again", std::tie(model, adam, sgd, random));
  const auto again = bz::load(folder.path() / "again");
  for (const auto& [name, tensor] : bz::load(released("training.safetensors"))) CHECK_HOLDS(again.at(name), tensor);

  // The file's rate of 0.25, times its momentum of 0.5 on a buffer of ones.
  sgd.step(model.heads, bz::tree_map([](const Tensor& x) { return bz::zeros_like(x); }, model.heads));
  CHECK_HOLDS(model.heads[1].weight, {-0.06644296646118164 - 0.125, -0.09655779600143433 - 0.125}, 1e-7);
}

TEST_CASE("the release's traces run, with what they captured", "[files]") {
  const auto step = bz::load_trace<std::pair<Tensor, Tensor>(Tensor)>(released("step.trace"));
  const auto [total, drawn] = step(make({1, 1}, bz::f32, {1, 2}));
  CHECK_HOLDS(total, {14, 26});
  CHECK_HOLDS(drawn, {0.0914, 0.8886}, 1e-4);
  CHECK_HOLDS(step(make({1, 0, 0, 1}, bz::f32, {2, 2})).first, {18, 32});

  const auto flow = bz::load_trace<Tensor(Tensor, Tensor, bz::Dim)>(released("flow.trace"));
  CHECK_HOLDS(flow(make({4, 1, 2}), make({2, 1}, bz::i64), 10), {30, 10});
  CHECK_HOLDS(flow(make({-4, 1, 2}), make({2, 1}, bz::i64), 10), {1, 0.5});

  const Tensor x = test::normal({1, 1, 16, 4});
  CHECK_HOLDS(bz::load_trace(released("attention.trace"))({x})[0],
              bz::scaled_dot_product_attention(x, x, x, {.is_causal = true}), 1e-5);
}

TEST_CASE("the release's trace assigns to its reference, or says why it cannot", "[files]") {
  Tensor x = make({1, 2});
  bz::load_trace<void(Tensor&)>(released("assign.trace"))(x);
  CHECK_HOLDS(x, {2, 3});
  CHECK_HOLDS(bz::load_trace<Tensor(Tensor)>(released("assign.trace"))(x), {3, 4});

  Tensor rows = make({1, 1}, bz::f32, {1, 2});
  CHECK_ERROR(bz::load_trace<void(Tensor&)>(released("step.trace"))(rows), "does not say which", "Save it again");
}

TEST_CASE("the release's captures are refused beside a trace that they do not fit", "[files]") {
  const test::TemporaryFolder folder;
  fs::copy(released("step.trace"), folder.path());
  fs::copy(released("assign.trace.safetensors"), folder.path() / "step.trace.safetensors");
  CHECK_ERROR(bz::load_trace(folder.path() / "step.trace"), "belongs to another trace");
}
