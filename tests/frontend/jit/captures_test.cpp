// A jitted function sees all that the plain function would see.
#include <thread>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

using test::make;

namespace {

struct Scaled {
  Tensor weight;
  double scale = 1;  // not listed
  BRAZE_FIELDS(weight)

  Tensor forward(const Tensor& x) const { return x * weight * scale; }
  Tensor accumulate(const Tensor& x) { return weight = weight + x; }
  Tensor cool(const Tensor& x) { return x * (scale /= 2); }
};

struct Layer {
  Tensor weight = make({2});
  BRAZE_FIELDS(weight)

  Layer() = default;
  Layer(const Layer&) = default;
  Layer& operator=(const Layer&) = default;
  virtual ~Layer() = default;
  virtual Tensor forward(const Tensor& x) const { return x * weight; }
};

struct Negated : Layer {
  Tensor forward(const Tensor& x) const override { return -x * weight; }
};

int64_t kernels_made_by(const std::function<void()>& action) {
  const bz::Stats before = bz::stats();
  action();
  return bz::stats().kernels_compiled + bz::stats().kernels_loaded - before.kernels_compiled - before.kernels_loaded;
}

}  // namespace

TEST_CASE("a captured number is right at every size, and becomes a run-time value", "[jit]") {
  const bool is_dynamic = GENERATE(false, true);
  std::optional<test::Interpreting> interpreting;
  if (GENERATE(false, true)) interpreting.emplace();
  double scale = 0;
  int64_t shift = 0;
  const auto f = bz::jit([&](const Tensor& x) { return bz::sum(x * scale) + shift; }, {.dynamic = is_dynamic});
  for (int round = 0; round < 10; ++round) {
    for (const int size : {2, 3, 0}) {
      scale += 0.5;
      ++shift;
      CHECK_HOLDS(f(bz::ones({size})), {size * scale + static_cast<double>(shift)});
    }
  }
  CHECK(f.stats().traces == (is_dynamic ? 2 : 6));
}

TEST_CASE("the function runs once in each call, however that ends up with a plan", "[jit]") {
  int runs = 0;
  const auto f = bz::jit([&](const Tensor& x) { return ++runs % 3 == 0 ? -x : x * runs; });
  for (int call = 1; call <= 12; ++call) CHECK_HOLDS(f(make({1})), {call % 3 == 0 ? -1.0 : call});
  CHECK(runs == 12);
  CHECK(f.stats().traces == 3);
}

TEST_CASE("numbers become run-time values in two branches that take turns", "[jit]") {
  int step = 0;
  const auto f = bz::jit([&](const Tensor& x) { return step % 2 == 0 ? -x + step : bz::abs(x) * step; });
  for (; step < 40; ++step) CHECK_HOLDS(f(make({1})), {step % 2 == 0 ? step - 1.0 : step});
  CHECK(f.stats().traces <= 4);
}

TEST_CASE("captured containers, pointers, options and literals are live", "[jit]") {
  std::vector<Tensor> terms;
  auto layer = std::make_shared<Scaled>(Scaled{make({2})});
  std::optional<Tensor> bias;
  std::vector<float> table{1};
  double slope = 0.5;
  const auto f = bz::jit([&](const Tensor& x) {
    Tensor y = bz::leaky_relu(layer->forward(x), slope) + bz::sum(bz::tensor(table));
    for (const Tensor& term : terms) y = y + term;
    return bias ? y + *bias : y;
  });
  const Tensor x = make({-1});
  CHECK_HOLDS(f(x), {0});
  const auto old = std::exchange(layer, std::make_shared<Scaled>(Scaled{make({4})}));
  CHECK_HOLDS(f(x), {-1});
  table[0] = 5;
  CHECK_HOLDS(f(x), {3});
  CHECK(f.stats().traces == 1);  // other tensors of the same type need no other plan
  slope = 1;
  CHECK_HOLDS(f(x), {1});
  terms = {make({10}), make({20})};
  CHECK_HOLDS(f(x), {31});
  terms[1] = terms[0];
  CHECK_HOLDS(f(x), {21});
  bias = make({100, 200});
  CHECK_HOLDS(f(x), {121, 221});
  bias = bz::select(bz::reshape(make({1, 2, 3, 4}), {2, 2}), 1, 1);
  CHECK_HOLDS(f(x), {23, 25});
}

TEST_CASE("the options that are put on schedules become run-time values", "[jit]") {
  double rate = 0;
  auto body = [&](const Tensor& x) {
    const Tensor mean = bz::zeros({2});
    bz::batch_norm(x, mean, bz::ones({2}), {.training = true, .momentum = rate});
    return bz::dropout(bz::elu(bz::leaky_relu(x, rate), rate), rate, true, {bz::Generator(1)}) + mean;
  };
  const auto f = bz::jit(body);
  const Tensor x = test::normal({20, 2});
  for (int step = 1; step < 10; ++step) {
    rate = step / 10.0;
    CHECK_HOLDS(f(x), test::interpret(body, x), 1e-6);
  }
  CHECK(f.stats().traces == 2);
}

TEST_CASE("a captured position or length becomes symbolic with its third value", "[jit]") {
  const Tensor x = bz::arange(50.0);
  int at = 2;
  const auto f = bz::jit([&](const Tensor& all) { return bz::select(all, 0, at) + bz::sum(bz::ones({at})); });
  for (; at < 50; ++at) CHECK_HOLDS(f(x), {2.0 * at});
  CHECK(f.stats().traces == 3);
  CHECK_ERROR(f(x), "select: index 50 is out of bounds");
}

TEST_CASE("a plain number that is made of a symbolic size is a run-time value from the start", "[jit]") {
  const auto f = bz::jit([](const Tensor& x) {
    const auto count = static_cast<int64_t>(x.size(0));
    return bz::sum(bz::reshape(x, {count, 1}) * (1 / static_cast<double>(count))) + count;
  });
  f.compile(bz::dynamic(bz::ones({3})));
  f.freeze();
  for (const int count : {1, 2, 8}) CHECK_HOLDS(f(bz::ones({count})), {1.0 + count});
}

TEST_CASE("a number that an operator must know stays a constant", "[jit]") {
  int count = 1;
  const auto f = bz::jit([&](const Tensor& x) { return bz::sum(bz::repeat_interleave(x, count)); });
  for (; count < 5; ++count) CHECK_HOLDS(f(make({1, 2})), {3.0 * count});
}

TEST_CASE("unlisted members and loaded values are live", "[jit]") {
  Scaled model{make({2})};
  const auto forward = bz::jit(&Scaled::forward);
  CHECK_HOLDS(forward(model, make({1})), {2});
  model.scale = 3;
  CHECK_HOLDS(forward(model, make({1})), {6});
  CHECK_HOLDS(bz::jit(&Scaled::accumulate)(model, make({5})), {7});
  CHECK_HOLDS(model.weight, {7});
  const auto cool = bz::jit(&Scaled::cool);
  for (const double expected : {12, 6, 3}) CHECK_HOLDS(cool(model, make({8})), {expected});

  const test::TemporaryFolder folder;
  bz::nn::LayerNorm norm(2);
  const auto normalize = bz::jit([&](const Tensor& x) { return norm(x); });
  CHECK_HOLDS(normalize(make({0, 2})), {-1, 1}, 1e-4);
  bz::save(folder.path() / "norm.safetensors", bz::nn::LayerNorm(2, {.eps = 3}));
  bz::load(folder.path() / "norm.safetensors", norm);
  CHECK_HOLDS(normalize(make({0, 2})), {-0.5, 0.5}, 1e-6);
}

TEST_CASE("a reference parameter is the caller's own object", "[jit]") {
  struct Counting {
    std::vector<Tensor> weights{make({2})};
    mutable std::atomic<int> calls = 0;  // so it cannot be copied
    BRAZE_FIELDS(weights)
    BRAZE_IGNORE(calls)

    Tensor forward(const Tensor& x) const { return x * weights[0] * ++calls; }
  };
  const Counting counting;
  const auto forward = bz::jit(&Counting::forward);
  for (const double expected : {2, 4, 6}) CHECK_HOLDS(forward(counting, make({1})), {expected});

  std::vector history{make({1})};
  const auto append = bz::jit([](std::vector<Tensor>& all, const Tensor& ids) {
    all.push_back(bz::index_select(all.back(), 0, ids) + 1);
    all.front() = all.front() * 10;
  });
  append.compile(history, make({0}, bz::i64));
  CHECK_ERROR(append(history, make({1}, bz::i64)), "out of bounds");
  append(history, make({0}, bz::i64));
  CHECK_HOLDS(bz::cat(history), {10, 2});
}

TEST_CASE("one variable that is given twice needs no plan of its own", "[jit]") {
  const auto f = bz::jit([](const Tensor& a, const Tensor& b, Tensor c) { return c = a * 100 + b * 10 + c; });
  const Tensor x = make({1});
  f.compile(x, x, x);
  f.freeze();
  CHECK_HOLDS(f(x, make({2}), make({3})), {123});
  CHECK_HOLDS(f(make({2}), x, x), {211});
}

TEST_CASE("a captured vector that the function makes grow keeps its tensors", "[jit]") {
  std::vector kept{make({1})};
  CHECK_ERROR(bz::jit([&] { kept.reserve(100); })(), "left in a variable outside");
  CHECK_HOLDS(kept[0] + 1, {2});
}

TEST_CASE("a virtual method is that of the object, or for a pure function an error", "[jit]") {
  const Layer plain;
  const Negated negated;
  const Layer* layer = &plain;
  const auto captured = bz::jit([&](const Tensor& x) { return layer->forward(x); });
  CHECK_HOLDS(captured(make({1})), {2});
  layer = &negated;
  CHECK_HOLDS(captured(make({1})), {-2});
  CHECK_HOLDS(bz::jit(&Layer::forward)(plain, make({1})), {2});
  CHECK_HOLDS(bz::jit(&Layer::forward)(negated, make({1})), {-2});
  CHECK_ERROR(bz::jit(&Layer::forward, {.pure = true})(negated, make({1})), "is derived from");
}

TEST_CASE("the bodies of transforms and of control flow are live, inside jit and outside", "[jit]") {
  double scale = 1;
  bool squares = false;
  auto cell = [&](const Tensor& x) { return (squares ? x * x : x) * scale; };
  auto slope = bz::custom_vjp([](const Tensor& x) { return bz::clone(x); },
                              [&](const Tensor& g, const Tensor&, const Tensor& x) { return g * cell(x); });
  auto counted = [&](const Tensor& n, const Tensor& x) { return std::pair(n + 1, cell(x)); };
  const std::vector<std::function<Tensor(const Tensor&)>> ways{
      [&](const Tensor& x) { return bz::grad([&](const Tensor& y) { return bz::sum(y * cell(x)); })(bz::ones({2})); },
      [&](const Tensor& x) { return bz::grad([&](const Tensor& y) { return bz::sum(slope(y)); })(x); },
      [&](const Tensor& x) {
        return bz::jvp([&](const Tensor& y) { return y * cell(x); }, std::tuple(x), {1.0}).second;
      },
      [&](const Tensor& x) {
        return std::get<0>(bz::vjp([&](const Tensor& y) { return y * cell(x); }, x).second(1.0));
      },
      [&](const Tensor& x) { return bz::vmap(cell)(x); },
      [&](const Tensor& x) { return bz::map(cell, x); },
      bz::region(cell),
      [&](const Tensor& x) { return bz::checkpoint(cell)(x); },
      [&](const Tensor& x) { return bz::cond(bz::sum(x) > 0, cell, bz::neg, x); },
      [&](const Tensor& x) {
        return bz::while_loop([](const Tensor& n, const Tensor&) { return n < 1; }, counted, std::pair(Tensor(0), x))
            .second;
      },
      [&](const Tensor& x) { return bz::map(bz::region(bz::vmap(cell)), bz::unsqueeze(x, 0)); },
  };
  const int number = GENERATE(range(0, 11));
  const bool is_jitted = GENERATE(false, true);
  CAPTURE(number, is_jitted);
  const auto& way = ways.at(number);
  const auto f = is_jitted ? bz::jit(way) : way;
  auto visit = [&](int first) {
    for (int call = first; call < first + 6; ++call) {
      scale = call;
      squares = call % 2 == 0;
      CHECK_HOLDS(bz::flatten(f(make({2, 3}))), {(squares ? 4 : 2) * scale, (squares ? 9 : 3) * scale});
    }
  };
  visit(1);
  CHECK(kernels_made_by([&] { visit(11); }) == 0);
}

TEST_CASE("a transform outside jit stops compiling for new sizes", "[jit]") {
  auto loss = [](const Tensor& x) { return bz::sum(x * x) / static_cast<double>(x.size(0)); };
  auto visit = [&](int first, int end) {
    for (int size = first; size < end; ++size) {
      const Tensor x = make(std::vector<double>(size, size));
      CHECK_HOLDS(bz::grad(loss)(x), std::vector<double>(size, 2), 1e-6);
      CHECK_HOLDS(std::get<0>(bz::vjp(loss, x).second(2.0)), std::vector<double>(size, 4), 1e-6);
    }
  };
  visit(2, 9);
  CHECK(kernels_made_by([&] { visit(9, 30); }) == 0);
}

TEST_CASE("two calls of a region differ if what it captures has changed between them", "[jit]") {
  double scale = 0;
  const auto step = bz::region([&](const Tensor& x) { return x * scale; });
  const auto f = bz::jit([&](const Tensor& x) {
    Tensor y = x;
    for (const double each : {2, 3, 4}) {
      scale = each;
      y = step(y);
    }
    return y;
  });
  CHECK_HOLDS(f(make({1})), {24});
}

TEST_CASE("a body that assigns to an outside tensor, or changes as it runs, is an error", "[jit]") {
  const test::Mode mode = EACH_MODE;
  auto run = [&](const std::function<Tensor(const Tensor&)>& body) { return test::run(mode, body, make({1, 2})); };
  CHECK_ERROR(run([](const Tensor& x) {
                Tensor total = bz::zeros({});
                return bz::map([&](const Tensor& row) { return total = total + row; }, x);
              }),
              "map: its function assigns to a tensor outside it");
  CHECK_ERROR(run([](const Tensor& x) {
                Tensor chosen;
                bz::cond(bz::sum(x) < 0, [&] { chosen = x; }, [] {});
                return chosen;
              }),
              "cond: its function assigns to a tensor outside it");
  CHECK_ERROR(run([](const Tensor& x) {
                double t = 0;
                return bz::map([&](const Tensor& row) { return row * (t += 0.1); }, x);
              }),
              "map: its function does something else", "a number that `mul` gets");
  CHECK_ERROR(run([](const Tensor& x) {
                bool is_first = true;
                return bz::map([&](const Tensor& row) { return std::exchange(is_first, false) ? -row : row; }, x);
              }),
              "map: its function does something else", "`neg`");
  CHECK_ERROR(run([](const Tensor& x) {
                return bz::jit([](const Tensor& y) {
                  std::vector<Tensor> all;
                  bz::cond(bz::sum(y) < 0, [&] { all.push_back(y); }, [] {});
                  return bz::cat(all);
                })(x);
              }),
              "cat: ", "outside container");
  const std::vector layers{make({1}), make({2})};
  CHECK_ERROR(run([&](const Tensor& x) {
                size_t next = 0;
                return bz::map([&](const Tensor& row) { return row * layers.at(next++); }, x);
              }),
              "map: its function does something else");
  CHECK_HOLDS(run([](const Tensor& x) {
                auto with_own_handles = [&](const Tensor& row) {
                  Tensor own = x;
                  own = own * row + bz::tensor({1.F});
                  return bz::sum(own);
                };
                return bz::map(with_own_handles, x);
              }),
              {5, 8});
}

TEST_CASE("a body that starts to change in a later call is an error then", "[jit]") {
  double t = 1;
  double dt = 0;
  const auto f =
      bz::jit([&](const Tensor& x) { return bz::map([&](const Tensor& row) { return row * (t += dt); }, x); });
  for (const double start : {1, 2, 3}) {
    t = start;
    CHECK_HOLDS(f(make({1})), {start});
  }
  dt = 1;
  CHECK_ERROR(f(make({1})), "does something else");
}

TEST_CASE("an error that the function catches leaves its plan right", "[jit]") {
  Tensor other = make({1, 2, 3});
  const auto f = bz::jit([&](const Tensor& x) {
    try {
      return bz::vmap([&](const Tensor& each) { return each * bz::sum(x + other); })(x);
    } catch (const bz::Error&) {
      return -x;
    }
  });
  for (int round = 0; round < 3; ++round) {
    other = make({1, 2, 3});
    CHECK_HOLDS(f(make({1, 2})), {-1, -2});
    other = make({1, 2});
    CHECK_HOLDS(f(make({1, 2})), {6, 12});
  }
  CHECK(f.stats().traces == 2);
}

TEST_CASE("a write to a capture that comes to overlap an argument gets another plan", "[jit]") {
  Tensor target = make({1, 2});
  const auto add_to = bz::region([](Tensor sum, const Tensor& x) { return sum.add_(1) * x; });
  const auto f = bz::jit([&](const Tensor& x) { return add_to(target, x); });
  CHECK_HOLDS(f(make({5, 5})), {10, 15});
  CHECK_HOLDS(f(target), {9, 16});
  CHECK_HOLDS(f(make({1, 1})), {4, 5});
}

TEST_CASE("each thread's call sees its own captures", "[threads]") {
  static thread_local int scale = 0;
  const auto f = bz::jit(bz::grad([](const Tensor& x) { return bz::sum(scale > 100 ? x * scale : x * x * scale); }));
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        for (scale = thread; scale < 200; scale += 4)
          wrong += f(bz::ones({})).item<double>() != (scale > 100 ? scale : 2 * scale) ? 1 : 0;
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(f.stats().traces < 20);
}

TEST_CASE("a pure function runs only to be traced, and may own what cannot be copied", "[jit]") {
  int runs = 0;
  const auto f =
      bz::jit([&, two = std::make_unique<int>(2)](const Tensor& x) { return ++runs, x * *two; }, {.pure = true});
  for (int call = 0; call < 3; ++call) CHECK_HOLDS(f(make({1})), {2});
  CHECK(runs == 1);
}

TEST_CASE("a clone of a tree shares no elements with it", "[jit]") {
  const bz::nn::BatchNorm model(2);
  bz::nn::BatchNorm copy = bz::clone(model);
  copy.running_var.fill_(5);
  CHECK_HOLDS(model.running_var, {1, 1});
  CHECK_HOLDS(bz::tree_map(bz::clone, copy).running_var, {5, 5});
}
