// braze_models [--bf16] [--symbolic] [--profile] [MODEL ...] times the architectures of torch_models.py from C++, with
// random weights as constants, and prints a line of JSON for each. Give it one model to see that one's memory.
// braze_models --export FOLDER [MODEL ...] writes them there as ONNX files instead.
#include <algorithm>
#include <braze/braze.hpp>
#include <braze/onnx.hpp>
#include <iostream>
#include <map>
#include <set>

#include "timing.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

struct Layer {
  bz::nn::Linear query, key, value, output, widen, narrow;
  bz::nn::LayerNorm first_norm, second_norm;
  BRAZE_FIELDS(query, key, value, output, widen, narrow, first_norm, second_norm)

  explicit Layer(int64_t width)
      : query(width, width),
        key(width, width),
        value(width, width),
        output(width, width),
        widen(width, 4 * width),
        narrow(4 * width, width),
        first_norm(width),
        second_norm(width) {}

  Tensor attend(const Tensor& x) const {
    constexpr int64_t heads = 12;
    auto split = [&](const bz::nn::Linear& project) {
      return bz::transpose(bz::unflatten(project(x), -1, {heads, -1}), 1, 2);
    };
    const Tensor mixed = bz::scaled_dot_product_attention(split(query), split(key), split(value));
    return output(bz::flatten(bz::transpose(mixed, 1, 2), 2));
  }
  Tensor feed_forward(const Tensor& x) const { return narrow(bz::gelu(widen(x))); }
};

std::vector<Layer> make_layers(int count, int64_t width) {
  std::vector<Layer> layers;
  layers.reserve(count);
  for (int i = 0; i < count; ++i) layers.emplace_back(width);
  return layers;
}

struct Bert {
  bz::nn::Embedding words, positions;
  bz::nn::LayerNorm norm;
  std::vector<Layer> layers;
  BRAZE_FIELDS(words, positions, norm, layers)

  explicit Bert(int64_t width)
      : words(30522, width), positions(512, width), norm(width), layers(make_layers(6, width)) {}

  Tensor operator()(const Tensor& tokens) const {
    Tensor x = norm(words(tokens) + positions(bz::arange(tokens.size(1))));
    for (const Layer& layer : layers) {
      x = layer.first_norm(x + layer.attend(x));
      x = layer.second_norm(x + layer.feed_forward(x));
    }
    return x;
  }
};

struct VisionTransformer {
  bz::nn::Conv2d patches{3, 768, 16, {.stride = 16}};
  Tensor first = bz::randn({1, 1, 768}), positions = bz::randn({1, 197, 768});
  std::vector<Layer> layers = make_layers(12, 768);
  bz::nn::LayerNorm norm{768};
  bz::nn::Linear classifier{768, 1000};
  BRAZE_FIELDS(patches, first, positions, layers, norm, classifier)

  Tensor operator()(const Tensor& images) const {
    const Tensor tokens = bz::transpose(bz::flatten(patches(images), 2), 1, 2);
    Tensor x = bz::cat({bz::expand(first, {images.size(0), 1, 768}), tokens}, 1) + positions;
    for (const Layer& layer : layers) {
      x = x + layer.attend(layer.first_norm(x));
      x = x + layer.feed_forward(layer.second_norm(x));
    }
    return classifier(bz::select(norm(x), 1, 0));
  }
};

struct ConvNorm {
  bz::nn::Conv2d conv;
  bz::nn::BatchNorm norm;
  BRAZE_FIELDS(conv, norm)

  ConvNorm(int64_t in, int64_t out, int64_t size, int64_t stride = 1, int64_t groups = 1)
      : conv(in, out, size, {.stride = stride, .padding = size / 2, .groups = groups, .bias = false}), norm(out) {
    conv.weight.mul_(2);  // keeps the activations from dwindling
  }

  Tensor operator()(const Tensor& x) const { return norm(conv(x), false); }
};

struct ResNet {
  ConvNorm stem{3, 64, 7, 2};
  std::vector<std::vector<ConvNorm>> blocks;  // a fourth is on the shortcut
  bz::nn::Linear classifier{2048, 1000};
  BRAZE_FIELDS(stem, blocks, classifier)

  ResNet() {
    int64_t in = 64;
    for (const auto& [width, count] : std::map<int64_t, int>{{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
      for (int i = 0; i < count; ++i, in = 4 * width) {
        const int64_t stride = i == 0 && width > 64 ? 2 : 1;
        blocks.push_back({{in, width, 1}, {width, width, 3, stride}, {width, 4 * width, 1}});
        if (i == 0) blocks.back().emplace_back(in, 4 * width, 1, stride);
      }
    }
  }

  Tensor operator()(const Tensor& images) const {
    Tensor x = bz::max_pool2d(bz::relu(stem(images)), 3, {.stride = 2, .padding = 1});
    for (const auto& block : blocks)
      x = bz::relu(block[2](bz::relu(block[1](bz::relu(block[0](x))))) + (block.size() > 3 ? block[3](x) : x));
    return classifier(bz::flatten(bz::adaptive_avg_pool2d(x, 1), 1));
  }
};

struct MobileNet {
  std::vector<std::vector<ConvNorm>> blocks{{{3, 32, 3, 2}, {32, 32, 3, 1, 32}, {32, 16, 1}}};
  ConvNorm last{320, 1280, 1};
  BRAZE_FIELDS(blocks, last)

  MobileNet() {
    int64_t in = 16;
    for (const auto& [out, count, stride] : std::initializer_list<std::array<int64_t, 3>>{
             {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}) {
      for (int i = 0; i < count; ++i, in = out)
        blocks.push_back({{in, 6 * in, 1}, {6 * in, 6 * in, 3, i == 0 ? stride : 1, 6 * in}, {6 * in, out, 1}});
    }
  }

  Tensor operator()(Tensor x) const {
    for (const auto& block : blocks) {
      const Tensor y = block[2](bz::relu6(block[1](bz::relu6(block[0](x)))));
      x = y.size(1) == x.size(1) ? x + y : y;
    }
    return bz::relu6(last(x));
  }
};

struct Measurement {
  std::string name;
  std::set<std::string_view> flags;
  std::filesystem::path folder;  // to export it to, in place of timing it

  /// `symbolic` lists the dimensions of the input that may change.
  template <class Model>
  void run(Model model, Tensor input, const bz::Dims& symbolic) const {
    auto convert = [&](const Tensor& x) {
      return flags.contains("--bf16") && x.dtype() == bz::f32 ? x.to(bz::bf16) : x;
    };
    model = bz::constant(bz::tree_map(convert, model));
    input = convert(input);
    if (flags.contains("--symbolic")) bz::dynamic(input, symbolic);
    const auto function = bz::jit([&](const Tensor& x) { return model(x); }, {.name = name});
    if (!folder.empty()) return bz::export_onnx(folder / (name + ".onnx"), function, input);
    report_model(name, [&] { function(input); }, flags.contains("--profile"));
  }

  void run() const {
    auto tokens = [](const bz::Shape& shape) { return bz::randint(1000, 20000, shape); };
    const Tensor image = bz::randn({1, 3, 224, 224});
    if (name == "minilm_1x32") return run(Bert(384), tokens({1, 32}), {0, 1});
    if (name == "minilm_8x128") return run(Bert(384), tokens({8, 128}), {0, 1});
    if (name == "distilbert_1x128") return run(Bert(768), tokens({1, 128}), {0, 1});
    if (name == "vit_base_1") return run(VisionTransformer(), image, 0);
    if (name == "resnet50_1") return run(ResNet(), image, 0);
    if (name == "mobilenet_1") return run(MobileNet(), image, 0);
    throw std::invalid_argument("There is no model called " + name);
  }
};

}  // namespace

int main(int argc, char** argv) {
  try {
    std::vector<std::string> names;
    std::set<std::string_view> flags;
    for (const std::string_view word : std::span(argv, argc).subspan(1))
      word.starts_with("--") ? void(flags.insert(word)) : void(names.emplace_back(word));
    const std::filesystem::path folder = flags.contains("--export") ? names.at(0) : "";
    if (!folder.empty()) names.erase(names.begin());
    if (names.empty())
      names = {"minilm_1x32", "minilm_8x128", "distilbert_1x128", "vit_base_1", "resnet50_1", "mobilenet_1"};
    for (const std::string& name : names) Measurement{name, flags, folder}.run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
