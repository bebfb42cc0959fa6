#include "harness/random_network.hpp"

#include "harness/dice.hpp"

namespace test {
namespace {

/// Each layer is tried in the interpreter as it is added, which gives the next one its shape.
class NetworkMaker {
 public:
  explicit NetworkMaker(uint64_t seed) : dice_(seed), seed_(seed) {}

  RandomNetwork run() {
    const Interpreting interpreting;
    dtype_ = dice_.pick(std::array{bz::f32, bz::f32, bz::f32, bz::bf16, bz::f16, bz::f64});
    const bz::Shape shape{dice_.pick(std::array{1, 1, 2}), channels(), 3 + dice_.below(7), 3 + dice_.below(9)};
    made_.input = x_ = integers(shape, -3, 3, seed_, dtype_);
    if (dice_.one_in(5)) made_.input = x_ = bz::movedim(bz::contiguous(bz::movedim(x_, 1, -1)), -1, 1);
    for (int remaining = 2 + dice_.below(3); remaining > 0; --remaining) {
      switch (dice_.below(8)) {
        case 0: add("pool", pool()); break;
        case 1: add("project", project()); break;
        case 2: add("join", join()); break;
        case 3: add("repeat", repeat()); break;
        default: add("convolve", convolve(dice_.one_in(3)));
      }
    }
    if (dice_.one_in(2)) add("classify", classify());
    made_.run = [layers = layers_](Tensor x, const Weights& weights) {
      for (const Layer& layer : layers) x = layer(x, weights);
      return x;
    };
    return made_;
  }

 private:
  using Weights = std::vector<Tensor>;
  using Layer = std::function<Tensor(const Tensor&, const Weights&)>;

  int64_t channels() { return dice_.pick(std::array{1, 3, 8, 12, 16, 24, 33, 40, 72}); }

  size_t draw(const bz::Shape& shape) {
    made_.weights.push_back(integers(shape, -2, 2, seed_ + made_.weights.size() + 1, dtype_));
    return made_.weights.size() - 1;
  }

  void add(const char* name, const Layer& layer) {
    layers_.emplace_back([layer](const Tensor& x, const Weights& weights) { return bz::fmod(layer(x, weights), 4); });
    x_ = layers_.back()(x_, made_.weights);
    made_.description += name + std::string(" ");
  }

  Layer convolve(bool keeps_shape) {
    const auto in = static_cast<int64_t>(x_.size(1));
    const int64_t groups = dice_.one_in(2) ? 1 : (in % 4 == 0 && dice_.one_in(3) ? 2 : in);
    const int64_t out =
        keeps_shape ? in : (groups == 1 ? channels() : groups * dice_.pick(std::array{1, 1, groups == 2 ? 9 : 2}));
    const int64_t size = dice_.pick(std::array{1, 3, 3});
    const int64_t stride = keeps_shape ? 1 : 1 + dice_.below(2);
    const int64_t dilation = 1 + dice_.below(2);
    const size_t filters = draw({out, in / groups, size, size});
    const size_t bias = draw({out});
    return [=](const Tensor& x, const Weights& weights) {
      const Tensor y =
          bz::conv2d(x, weights[filters], {weights[bias] * 2, stride, size / 2 * dilation, dilation, groups});
      return keeps_shape ? bz::relu(y) + x : y;
    };
  }

  Layer pool() {
    return [stride = 1 + dice_.below(2)](const Tensor& x, const Weights&) {
      return bz::max_pool2d(x, 3, {.stride = stride, .padding = 1});
    };
  }

  Layer project() {
    const bool is_transposed = dice_.one_in(2);
    const size_t matrix = is_transposed ? draw({channels(), x_.size(1)}) : draw({x_.size(1), channels()});
    return [=](const Tensor& x, const Weights& weights) {
      const Tensor rows = bz::movedim(x, 1, -1);
      return bz::movedim(is_transposed ? bz::linear(rows, weights[matrix]) : bz::matmul(rows, weights[matrix]), -1, 1);
    };
  }

  Layer join() {
    return [branch = convolve(true)](const Tensor& x, const Weights& weights) {
      return bz::slice(bz::cat({bz::fmod(branch(x, weights), 4), x}, 1), 1, 0, 80);
    };
  }

  Layer repeat() {
    return [body = convolve(true), is_loop = dice_.one_in(2)](const Tensor& x, const Weights& weights) {
      auto once = [&](const Tensor& y) { return bz::fmod(body(y, weights), 4); };
      if (!is_loop) return bz::cond(bz::sum(x.to(bz::f32)) > 0, once, [&](const Tensor& y) { return once(-y); }, x);
      return bz::scan([&](const Tensor& y, const Tensor&) { return std::pair(once(y), nullptr); }, x,
                      bz::zeros({2}, {.device = device()}))
          .first;
    };
  }

  Layer classify() {
    const bool pools = dice_.one_in(2);
    const size_t matrix = draw({dice_.pick(std::array{2, 10, 70, 130}), pools ? x_.size(1) : x_.numel() / x_.size(0)});
    return [=](const Tensor& x, const Weights& weights) {
      return bz::linear(pools ? bz::amax(x, {2, 3}) : bz::flatten(x, 1), weights[matrix]);
    };
  }

  Dice dice_;
  uint64_t seed_;
  bz::DType dtype_ = bz::f32;
  Tensor x_;
  std::vector<Layer> layers_;
  RandomNetwork made_;
};

}  // namespace

RandomNetwork random_network(uint64_t seed) { return NetworkMaker(seed).run(); }

}  // namespace test
