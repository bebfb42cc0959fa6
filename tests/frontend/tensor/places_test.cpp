// Messages name the user's file, line and function. This file alone is compiled with debug information.
#include <source_location>

#include "harness/tensors.hpp"

using test::make;

namespace {

std::string line_after(int lines, std::source_location where = std::source_location::current()) {
  return "places_test.cpp:" + std::to_string(where.line() + lines) + ")";
}

struct Tower {
  std::vector<bz::nn::Linear> layers;
  BRAZE_FIELDS(layers)

  static inline const std::string line = line_after(2);
  Tensor forward(Tensor x) const {
    for (const bz::nn::Linear& layer : layers) x = layer(x);
    return x;
  }
};

std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const bz::Error& error) {
    return error.what();
  }
  return "";
}

template <class Body>
auto in_some_way(const Body& body) -> decltype(std::function(body)) {
  const int way = GENERATE(0, 1, 2);
  if (way == 0) return body;
  return bz::jit(body, {.pure = way == 2});
}

}  // namespace

TEST_CASE("a wrong shape is reported with the line and the function", "[jit]") {
  const Tower tower{{{2, 3}, {4, 2}}};
  const auto f = in_some_way([&](const Tensor& x) { return tower.forward(x); });
  CHECK_ERROR(f(bz::ones({2})), "linear: ", "\n  at Tower::forward (" + Tower::line);
}

TEST_CASE("an error that a kernel finds names the operator's line, in a loop and under grad too", "[jit]") {
  const std::string line = line_after(2);
  auto look_up = [](const Tensor& table, const Tensor& ids) {
    const Tensor rows = bz::embedding(ids, table);
    return bz::sum(rows * rows);
  };
  const Tensor table = bz::ones({3, 2});
  const Tensor ids = make({1, 3}, bz::i64);
  CHECK_ERROR(in_some_way(look_up)(table, ids), "embedding: index 3", line);
  CHECK_ERROR(bz::grad(look_up)(table, ids), "embedding: index 3", line);
  CHECK_ERROR(bz::map([&](const Tensor& id) { return look_up(table, id); }, ids), "embedding: index 3", line);
}

TEST_CASE("an error that a kernel finds names the call that failed, and not the one that was traced", "[jit]") {
  const auto take = bz::region([](const Tensor& x, const Tensor& ids) { return bz::index_select(x, 0, ids); });
  const Tensor x = make({1});
  const Tensor bad = make({1}, bz::i64);
  take(x, bad * 0);
  CHECK_ERROR(take(x, bad), "index 1", line_after(0));
  const std::string second = line_after(3);
  const auto both = bz::jit([&](const Tensor& ids) {
    const Tensor first = take(x, ids * 0);
    return take(first, ids);
  });
  CHECK_ERROR(both(bad), "index 1", second);
}

TEST_CASE("an error of a backward pass names the line of the forward call", "[jit]") {
  const std::string line = line_after(2);
  auto halve = [](const Tensor& x) {
    const Tensor y = bz::while_loop([](const Tensor& v) { return v > 1; }, [](const Tensor& v) { return v / 2; }, x);
    return y * y;
  };
  CHECK_ERROR(in_some_way([&](const Tensor& x) { return bz::grad(halve)(x); })(bz::ones({})), "max_trips", line);
}

TEST_CASE("explain and a frozen function name the operator and the line that differed", "[jit]") {
  double scale = 1;
  bool negates = false;
  const std::string product = line_after(3);
  const std::string negation = line_after(3);
  const auto f = bz::jit([&](const Tensor& x) {
    const Tensor y = x * scale;
    return negates ? -y : y;
  });
  const Tensor x = make({1});
  f(x);
  scale = 2;
  const std::string cause = f.explain(x).cause;
  CHECK_THAT(cause, Catch::Matchers::StartsWith("a number that `mul` gets at "));
  CHECK_THAT(cause, Catch::Matchers::EndsWith(product + ": 1, then 2"));
  f.freeze();
  scale = 3;
  CHECK_HOLDS(f(x), {3});
  negates = true;
  CHECK_ERROR(f(x), "frozen", "`neg` at ", negation);
}

TEST_CASE("a frozen function's message is short, and names the argument that differs", "[jit]") {
  Tower tower{std::vector(100, bz::nn::Linear(2, 2))};
  const auto f =
      bz::jit([](const Tower& model, const Tensor& x) { return model.layers[0](x); }, {.pure = GENERATE(false, true)});
  for (const int batch : {2, 3}) f.compile(tower, bz::ones({batch, 2}));
  f.freeze();
  tower.layers[7].bias = bz::ones({5});
  const std::string message = message_of([&] { f(tower, bz::ones({2, 2})); });
  CHECK(message.find("argument 0 at layers.7.bias, dimension 0: 2, then 5") != std::string::npos);
  CHECK(message.size() < 500);
}

TEST_CASE("functions that share a plan each name their own line", "[jit]") {
  const std::string first_line = line_after(1);
  const auto first = bz::jit([](const Tensor& i) { return bz::one_hot(i, 3); });
  const std::string second_line = line_after(1);
  const auto second = bz::jit([](const Tensor& i) { return bz::one_hot(i, 3); });
  CHECK_ERROR(first(make({5}, bz::i64)), "one_hot: ", first_line);
  CHECK_ERROR(second(make({5}, bz::i64)), "one_hot: ", second_line);
}
