// What goes around a step. The formulas are held to PyTorch's in tests/python/test_layers.py.
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace optim = bz::optim;

namespace {

struct Twice {
  Tensor first = test::make({1, 2}), other = test::make({3}), second = first;
  BRAZE_FIELDS(first, other, second)
};

/// The gradient of the tied weight is {3, 4}, in two parts.
Tensor tied_loss(const Twice& model) {
  return bz::sum(model.first + model.second * bz::arange(2, 4)) + 0 * bz::sum(model.other);
}

Tensor rosenbrock(const Tensor& p) {
  const Tensor a = p[bz::Slice(0, -1)], b = p[bz::Slice(1, {})];
  return bz::sum(100 * bz::square(b - a * a) + bz::square(1 - a));
}

struct DetectingNan {
  DetectingNan() { bz::set_detect_nan(true); }
  DetectingNan(const DetectingNan&) = delete;
  DetectingNan& operator=(const DetectingNan&) = delete;
  ~DetectingNan() { bz::set_detect_nan(false); }
};

}  // namespace

TEST_CASE("a tied weight has one norm and one update", "[training]") {
  const test::Mode mode = EACH_MODE;
  const Twice model;
  optim::SGD optimizer(model, {.lr = 1});
  Twice gradients = test::run(mode, [](const Twice& own) { return bz::grad(tied_loss)(own); }, model);
  CHECK_HOLDS(gradients.first + gradients.second, {3, 4});
  CHECK_HOLDS(optim::clip_grad_norm_(gradients, 2.5), {5});
  test::run(mode, [&](const Twice& own, const Twice& given) { optimizer.step(own, given); }, model, gradients);
  CHECK_HOLDS(model.second, {-0.5, 0}, 1e-6);

  const Twice copy = bz::clone(model);
  CHECK(copy.first.data_ptr() == copy.second.data_ptr());
  CHECK(copy.first.data_ptr() != model.first.data_ptr());
  CHECK(bz::nn::summary(model).ends_with("tied to first\n3 trained and 0 other elements, in 0.0 MB\n"));
}

TEST_CASE("groups give weights their own settings", "[training]") {
  const Twice model;
  optim::SGD optimizer(model, {.lr = 1, .momentum = 0.9, .weight_decay = 1},
                       {{.names = {"*"}, .lr_scale = 0.5}, {.names = {"second"}, .frozen = true}});
  test::run(EACH_MODE, [&] { optimizer.step(model, bz::grad(tied_loss)(model)); });
  CHECK_HOLDS(bz::cat({model.first, model.other}), {1, 2, 1.5});
  CHECK_ERROR(optim::Adam(model, {}, {{.names = {"other", "*bias"}}}), "Adam", "*bias", "matches no weight");
  CHECK_ERROR(optim::Adam(model, {}, {{.names = {"other"}, .lr_scale = -1}}), "lr_scale");
}

TEST_CASE("accumulated gradients are those of the whole batch", "[training]") {
  const test::Mode mode = EACH_MODE;
  const bz::nn::Linear layer(3, 2);
  const Tensor x = test::normal({5, 3});
  const auto slopes =
      bz::grad([](const bz::nn::Linear& own, const Tensor& rows) { return bz::mean(bz::square(own(rows))); });
  optim::Accumulator sums(layer);
  for (int round = 0; round < 2; ++round) {
    for (const Tensor& part : bz::split(x, 3))
      test::run(mode, [&](const Tensor& rows) { sums.add(slopes(layer, rows), rows.size(0)); }, part);
    CHECK_HOLDS(test::run(mode, [&] { return sums.take(); }).weight, slopes(layer, x).weight, 1e-6);
  }
  const Twice tied;
  optim::Accumulator of_tied(tied);
  test::run(mode, [&] { of_tied.add(bz::grad(tied_loss)(tied)); });
  Twice mean = of_tied.take();
  CHECK_HOLDS(optim::clip_grad_norm_(mean, 9), {5});
}

TEST_CASE("a moving average copies counters, and moves a tied weight once", "[training]") {
  std::pair model{bz::nn::BatchNorm(1), Twice()};
  auto average = bz::clone(model);
  model.first(test::make({1, 3}, bz::f32, {2, 1}), true);
  model.second.first.add_(4);
  test::run(EACH_MODE, [&](const Tensor& decay) { optim::update_average_(average, model, decay); }, 0.75);
  CHECK_HOLDS(average.first.num_batches_tracked, {1});
  CHECK_HOLDS(average.first.running_mean, {0.05}, 1e-6);
  CHECK_HOLDS(average.second.second, {2, 3});
  CHECK_ERROR(optim::update_average_(average, model, 1.5), "decay");
}

TEST_CASE("Autocast follows PyTorch's rules", "[training]") {
  const bz::nn::Linear layer(4, 4);
  const Tensor x = test::normal({2, 4});
  auto loss = [&](const bz::nn::Linear& own) {
    const bz::Autocast mixed(bz::bf16);
    const Tensor y = own(x);
    CHECK(y.dtype() == bz::bf16);
    CHECK(bz::softmax(y, 1).dtype() == bz::bf16);
    CHECK(bz::matmul(x.to(bz::f64), own.weight.to(bz::f64)).dtype() == bz::f64);
    Tensor value = bz::mse_loss(y, x);
    const bz::Autocast off(bz::f32);
    CHECK(own(x).dtype() == bz::f32);
    return value;
  };
  auto by_hand = [&](const bz::nn::Linear& own) {
    return bz::mse_loss(bz::linear(x.to(bz::bf16), own.weight.to(bz::bf16), own.bias.value().to(bz::bf16)).to(bz::f32),
                        x);
  };
  CHECK_HOLDS(loss(layer), by_hand(layer));
  CHECK_HOLDS(test::run(EACH_MODE, [&] { return bz::grad(loss)(layer); }).weight, bz::grad(by_hand)(layer).weight,
              1e-6);
  CHECK_ERROR(bz::Autocast(bz::f64), "Autocast", "f64");
}

TEST_CASE("a function called under Autocast gets a plan for that", "[training]") {
  const auto square = bz::jit([](const Tensor& x) { return bz::matmul(x, x); }, {.pure = GENERATE(false, true)});
  for (const bz::DType dtype : {bz::f32, bz::f16, bz::bf16, bz::f32, bz::f16}) {
    const bz::Autocast mixed(dtype);
    CHECK(square(bz::eye(3)).dtype() == dtype);
  }
  CHECK(square.stats().traces == 3);
}

TEST_CASE("a scaled loss keeps small gradients, and a step that overflows is skipped", "[training]") {
  const test::Mode mode = EACH_MODE;
  const Tensor weight = test::make({0}, bz::f32, {1, 1});
  optim::SGD optimizer(weight, {.lr = 0x1p30, .momentum = 0.5});
  optim::GradScaler scaler({.growth_interval = 2});
  auto step = [&](const Tensor& factor) {
    Tensor gradient = bz::grad([&](const Tensor& own) {
      const bz::Autocast mixed(bz::f16);
      return scaler.scale(bz::sum(bz::matmul(own, bz::ones({1, 1})).to(bz::f32) * factor));
    })(weight);
    const Tensor is_finite = scaler.unscale_(gradient);
    optimizer.step(weight, gradient, {}, is_finite);
  };
  test::run(mode, step, 0x1p-30);
  CHECK_HOLDS(weight, {-1});
  test::run(mode, step, 1.0);
  CHECK_HOLDS(bz::stack({weight[{0, 0}], scaler.get_scale()}), {-1, 32768});
  for (int i = 0; i < 2; ++i) test::run(mode, step, 0x1p-30);
  CHECK_HOLDS(bz::stack({weight[{0, 0}], scaler.get_scale()}), {-4.25, 65536});
}

TEST_CASE("L-BFGS finds the end of Rosenbrock's valley, and resumes", "[training]") {
  Tensor point = test::make({-1.2, 1, -1.2, 1, 0.5}, bz::f64);
  const auto both = bz::jit(bz::value_and_grad(rosenbrock));
  int evaluations = 0;
  auto evaluate = [&] { return ++evaluations, both(point); };
  optim::LBFGS optimizer(point, {.tolerance_change = 1e-20, .history_size = 7});
  optimizer.step(point, evaluate);
  const test::TemporaryFolder folder;
  bz::save(folder.path() / "run.safetensors", std::tie(point, optimizer));
  const double second = optimizer.step(point, evaluate);
  for (int i = 0; i < 4; ++i) optimizer.step(point, evaluate);
  CHECK_HOLDS(point, {1, 1, 1, 1, 1}, 1e-6);
  CHECK(evaluations < 150);
  bz::load(folder.path() / "run.safetensors", std::tie(point, optimizer));
  CHECK(optimizer.step(point, evaluate) == second);
  CHECK_ERROR(bz::jit([&] { optimizer.step(point, evaluate); })(), "LBFGS", "Jit what it evaluates");
}

TEST_CASE("L-BFGS backs away from where the loss is not a number", "[training]") {
  const Tensor x = test::make({0.3}, bz::f64);
  auto loss = [](const Tensor& own) { return bz::sum(100 * own - bz::log(own)); };
  optim::LBFGS(x).step(x, [&] { return bz::value_and_grad(loss)(x); });
  CHECK_HOLDS(x, {0.01}, 1e-6);
}

TEST_CASE("schedules hold their ends", "[training]") {
  const optim::Schedule rate = optim::warmup(4, optim::linear(1, 10, 0.5));
  CHECK(std::vector{rate(0), rate(1), rate(4), rate(9), rate(14), rate(99)} ==
        std::vector<double>{0, 0.25, 1, 0.75, 0.5, 0.5});
  const optim::Schedule drops = optim::multi_step(8, {5, 2}, 0.5);
  CHECK(std::vector{drops(1), drops(2), drops(5)} == std::vector<double>{8, 4, 2});
  CHECK(optim::cosine(1, 0, 0.25)(0) == 0.25);
  CHECK(optim::one_cycle(1, 1)(0) > 0);
  CHECK_ERROR(optim::steps(1, 0), "steps");
}

TEST_CASE("initializers have PyTorch's spreads", "[training]") {
  namespace init = bz::nn::init;
  const Tensor w = bz::empty({200, 50, 2});
  auto spread = [&] { return bz::std(w) * 100; };
  init::xavier_uniform_(w, 2);
  CHECK_HOLDS(spread(), {200 * std::sqrt(2.0 / 500)}, 0.03);
  init::kaiming_normal_(w, {.a = 1, .mode = init::Fan::out});
  CHECK_HOLDS(spread(), {5}, 0.03);
  init::kaiming_uniform_(w);
  CHECK_HOLDS(bz::amax(w), {std::sqrt(6.0 / 100)}, 1e-3);
  init::trunc_normal_(w, 1, 2, 21, 23);
  CHECK_HOLDS(bz::mean(w), {21.196}, 1e-3);
  init::orthogonal_(w, 3);
  CHECK_HOLDS(bz::matmul(bz::adjoint(bz::flatten(w, 1)), bz::flatten(w, 1)), 9 * bz::eye(100), 1e-4);
  CHECK_ERROR(init::xavier_normal_(bz::empty({3})), "xavier_normal_", "2 dimensions");
}

TEST_CASE("a recurrent layer serves any sizes, and ignores its padding", "[training]") {
  const bz::nn::LSTM layer(2, 3, {.num_layers = 2, .bidirectional = true});
  const test::Mode mode = EACH_MODE;
  Tensor x = test::normal({4, 2, 2});
  x[{bz::Slice(2, 4), 1}] = test::nan;
  auto slope = [&](const Tensor& steps, const Tensor& lengths) {
    auto loss = [&](const bz::nn::LSTM& own) { return bz::sum(own(steps, {.lengths = lengths}).first); };
    return bz::grad(loss)(layer).weights.at("weight_ih_l0_reverse");
  };
  const Tensor apart =
      slope(x[{bz::Slice(), 0}], test::make({4}, bz::i64)) + slope(x[{bz::Slice(0, 2), 1}], test::make({2}, bz::i64));
  CHECK_HOLDS(test::run(mode, slope, x, test::make({4, 2}, bz::i64)), apart, 1e-5);
  auto outputs = [&](const Tensor& steps) { return layer(steps).first; };
  CHECK(test::run(mode, outputs, bz::zeros({0, 2, 2})).shape() == bz::Shape{0, 2, 6});
  CHECK(test::run(mode, outputs, bz::zeros({3, 0, 2})).shape() == bz::Shape{3, 0, 6});
  CHECK_HOLDS(bz::vmap(outputs, {.in_dims = {1}, .out_dim = 1})(x), outputs(x), 1e-6);
  CHECK_ERROR(slope(x, test::make({5, 2}, bz::i64)).to_vector<float>(), "nn::LSTM", "length");
  CHECK_ERROR(layer(bz::zeros({4, 3})), "nn::LSTM", "[4, 3]");
  CHECK_ERROR(bz::nn::GRU(2, 3)(x, {.state = bz::zeros({2, 3})}), "nn::GRU", "[1, 2, 3]");
}

TEST_CASE("the first operator that gives a NaN is named", "[training]") {
  const test::Mode mode = EACH_MODE;
  auto run = [&](auto body, double value) {
    return test::run(mode, body, test::make({4, value})).template to_vector<float>();
  };
  auto forward = [](const Tensor& x) { return bz::exp(bz::nan_to_num(bz::sqrt(x - 1))); };
  auto backward = [](const Tensor& x) { return bz::grad([](const Tensor& y) { return bz::sum(0 * bz::sqrt(y)); })(x); };
  auto in_a_loop = [](const Tensor& x) {
    return bz::scan([](const Tensor& y, std::tuple<>) { return std::pair(bz::log(y), std::tuple()); }, x, std::tuple(),
                    {.length = 3})
        .first;
  };
  auto within = [](const Tensor& x) {
    return bz::grad([](const Tensor& y) { return bz::sum(bz::sinc(y) + bz::xlogy(y * 0, 2)); })(x);
  };
  CHECK(run(forward, 0)[1] == 1);
  const DetectingNan detecting;
  CHECK_ERROR(run(forward, 0), "sqrt: its result holds the first NaN");
  CHECK_ERROR(run(backward, 0), "sqrt_backward: its result holds the first NaN");
  CHECK_ERROR(run(in_a_loop, 2), "log: its result holds the first NaN");
  CHECK(run(within, 0)[1] == 0);
}
