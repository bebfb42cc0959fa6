#include <map>

#include "harness/tensors.hpp"

using test::make;

namespace {

enum class Kind : uint8_t { plain, doubled };

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  double scale = 1;
  Kind kind = Kind::plain;
  int unlisted = 0;
  BRAZE_FIELDS(weight, bias, scale, kind)
};

struct Model {
  std::vector<Layer> layers;
  std::map<std::string, Tensor> extras;
  BRAZE_FIELDS(layers, extras)
};

Tensor forward(const Model& model, Tensor x) {
  for (const Layer& layer : model.layers) {
    x = x * layer.weight * layer.scale * (layer.kind == Kind::doubled ? 2 : 1) + layer.bias.value_or(0);
  }
  for (const auto& [name, extra] : model.extras) x = x + extra * name.size();
  return x;
}

}  // namespace

TEST_CASE("a tree's tensors are run-time values, and the rest of it joins the signature", "[jit]") {
  Model model{{{make({2}), make({1})}, {make({3}), {}}}, {{"ab", make({100})}}};
  const auto function = bz::jit(forward);
  CHECK_HOLDS(function(model, make({1})), {209});
  model.layers[1].weight = make({4});
  CHECK_HOLDS(function(model, make({1})), {212});
  CHECK(function.stats().traces == 1);

  model.layers[0].scale = 0.5;
  CHECK(function.explain(model, make({1})).cause == "argument 0 at layers.0.scale: 1, then 0.5");
  CHECK_HOLDS(function(model, make({1})), {208});
  model.layers[1].kind = Kind::doubled;
  CHECK_HOLDS(function(model, make({1})), {216});
  model.layers[1].bias = make({1});
  CHECK_HOLDS(function(model, make({1})), {217});
  model.extras = {{"abc", make({100})}};
  CHECK_HOLDS(function(model, make({1})), {317});
  model.layers.pop_back();
  CHECK_HOLDS(function(model, make({1})), {302});
}

TEST_CASE("results can be trees", "[jit]") {
  const auto function = bz::jit(
      [](const std::array<Tensor, 2>& pair, const bz::Static<double>& factor, const Tensor& undefined) {
        const std::map<int, std::vector<Tensor>> nested{{7, {pair[0] * *factor, pair[1]}}};
        return std::tuple{nested, Layer{pair[0] + pair[1], {}, 2.5}, pair[0].shape(), std::string("text"), undefined};
      },
      {.dynamic = true});
  function({make({0, 0, 0}), make({0, 0, 0})}, 1.5, {});
  const auto [nested, layer, shape, text, undefined] = function({make({2, 4}), make({1, 1})}, 1.5, {});
  CHECK_HOLDS(nested.at(7).at(0), {3, 6});
  CHECK_HOLDS(nested.at(7).at(1), {1, 1});
  CHECK_HOLDS(layer.weight, {3, 5});
  CHECK(layer.scale == 2.5);
  CHECK(shape == bz::Shape{2});
  CHECK(text == "text");
  CHECK_FALSE(undefined.defined());
  CHECK(function.stats().traces == 1);
  CHECK_HOLDS(std::get<0>(function({make({2, 4}), make({1, 1})}, -1, {})).at(7).at(0), {-2, -4});
}

TEST_CASE("a reference parameter behaves as in plain C++", "[jit]") {
  auto body = [](Layer& layer, std::vector<Tensor>& history, int& count, Tensor by_value) {
    history.push_back(layer.weight);
    layer.weight = layer.weight + 1;
    by_value = by_value * 0;
    ++count;
  };
  using Step = std::function<void(Layer&, std::vector<Tensor>&, int&, Tensor)>;
  const Step step = GENERATE_COPY(Step(body), Step(bz::jit(body)));
  const Tensor first = make({1});
  Layer layer{first, {}};
  int count = 0;
  for (int call = 0; call < 3; ++call) {
    std::vector<Tensor> history;
    count = 5;
    layer.unlisted = call;
    step(layer, history, count, first);
    CHECK_HOLDS(history.at(0), {call + 1.0});
    CHECK(layer.unlisted == call);
  }
  CHECK_HOLDS(layer.weight, {4});
  CHECK_HOLDS(first, {1});
  CHECK(count == 6);
}

TEST_CASE("what a struct does not list stays the caller's, even when the struct changes form", "[jit]") {
  const auto function = bz::jit([](Model& model) {
    model.layers[0].bias = model.layers[0].weight * 2;
    model.layers.push_back({model.extras.at("old"), {}});
    model.extras = {{"new", model.layers[0].weight}};
  });
  for (const int id : {1, 2}) {
    Model model{{{.weight = make({1.0 * id}), .bias = {}, .unlisted = id}}, {{"old", make({9})}}};
    function(model);
    CHECK(model.layers.at(0).unlisted == id);
    CHECK_HOLDS(model.layers[0].bias.value(), {2.0 * id});
    CHECK_HOLDS(model.layers.at(1).weight, {9});
    CHECK(model.extras.size() == 1);
    CHECK_HOLDS(model.extras.at("new"), {1.0 * id});
  }
  CHECK(function.stats().traces == 1);
}

TEST_CASE("one variable can be given twice, unless the function assigns to it", "[jit]") {
  Tensor x = make({1});
  bz::jit([](Tensor& a, const Tensor& b) { a += b; })(x, x);
  CHECK_HOLDS(x, {2});
  const auto reassign = bz::jit([](Tensor& a, const Tensor& b) { a = (a += b) * 1; });
  CHECK_ERROR(reassign(x, x), "one variable twice");
  CHECK_HOLDS(x, {2});
}

TEST_CASE("static parameters take and give plain values", "[jit]") {
  const auto function = bz::jit([](const Tensor& x, bz::Static<double> by, const bz::Static<std::string>& text,
                                   const char*) { return x * by + (*text).size(); });
  CHECK_HOLDS(function(make({2}), 1.5, "abc", ""), {6});
  CHECK_ERROR(function(make({2}), 1.5, "abc", nullptr), "null pointer");
}
