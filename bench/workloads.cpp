#include "workloads.hpp"

#include <cstdlib>

#include "inputs.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

/// The first dimension of a workload, as in harness.py.
int64_t scaled(int64_t size) {
  const char* scale = std::getenv("BRAZE_BENCH_SCALE");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return size * (scale != nullptr ? std::stoll(scale) : 1);
}

Call bias_gelu(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device,
              [](const Tensor& x, const Tensor& b) { return bz::gelu(x + b, {.approximate = bz::Approximate::tanh}); },
              {in.normal({scaled(4096), 1024}), in.normal({1024})});
}

Call swiglu(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device, [](const Tensor& a, const Tensor& b) { return bz::silu(a) * b; },
              {in.normal({scaled(2048), 2048}), in.normal({scaled(2048), 2048})});
}

Call transpose_add(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device,
              [](const Tensor& x, const Tensor& y) { return bz::contiguous(bz::transpose(x, 0, 1) + y); },
              {in.normal({2048, scaled(2048)}), in.normal({scaled(2048), 2048})});
}

Call softmax(const bz::JitOptions& options, bz::Device device) {
  return bind(options, device, [](const Tensor& x) { return bz::softmax(x, -1); },
              {Inputs().normal({scaled(4096), 1024})});
}

Call add_layer_norm(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device,
              [](const Tensor& x, const Tensor& r, const Tensor& w, const Tensor& b) {
                return bz::layer_norm(x + r, {768}, {.weight = w, .bias = b});
              },
              {in.normal({scaled(4096), 768}), in.normal({scaled(4096), 768}), in.normal({768}), in.normal({768})});
}

Call column_variance(const bz::JitOptions& options, bz::Device device) {
  return bind(options, device, [](const Tensor& x) { return bz::var(x, 0); }, {Inputs().normal({scaled(4096), 1024})});
}

Call one_hot(const bz::JitOptions& options, bz::Device device) {
  auto body = [](const Tensor& labels) {
    const Tensor index = bz::unsqueeze(labels, -1);
    return bz::scatter_add(bz::zeros({labels.size(0), 128}, {.dtype = bz::i64}), -1, index, bz::ones_like(index));
  };
  return bind(options, device, body, {Inputs().integers(128, {scaled(32768)})});
}

Call histogram(const bz::JitOptions& options, bz::Device device) {
  auto body = [](const Tensor& index) {
    return bz::scatter_add(bz::zeros({1024}), 0, index, bz::ones_like(index, {.dtype = bz::f32}));
  };
  return bind(options, device, body, {Inputs().integers(1024, {scaled(1 << 22)})});
}

Tensor adam_update(Tensor weights, const Tensor& gradient, Tensor mean, Tensor square) {
  mean.mul_(0.9).add_(gradient, {.alpha = 0.1});
  square.mul_(0.999).add_(gradient * gradient, {.alpha = 0.001});
  return weights.sub_(1e-3 * mean / (bz::sqrt(square) + 1e-8));
}

Call adam(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  Call call = bind(options, device, adam_update,
                   {in.normal({scaled(1 << 22)}), in.normal({scaled(1 << 22)}), bz::zeros({scaled(1 << 22)}),
                    bz::zeros({scaled(1 << 22)})});
  call.distinct_bytes = 4.0 / 7;  // it writes three of the four tensors that it reads
  return call;
}

Call cross_entropy(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device, [](const Tensor& x, const Tensor& labels) { return bz::cross_entropy(x, labels); },
              {in.normal({scaled(4096), 1000}), in.integers(1000, {scaled(4096)})});
}

Call cumsum(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device, [](const Tensor& x) { return bz::cumsum(x, 0); }, {in.normal({scaled(4096), 1024})});
}

Call sort(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device, [](const Tensor& x) { return bz::sort(x).values; }, {in.normal({scaled(1024), 1024})});
}

Call linear_relu(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device,
              [](const Tensor& x, const Tensor& w, const Tensor& b) { return bz::relu(bz::matmul(x, w) + b); },
              {in.normal({scaled(1024), 1024}), in.normal({1024, 1024}), in.normal({1024})});
}

Call conv_relu(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device,
              [](const Tensor& x, const Tensor& w) { return bz::relu(bz::conv2d(x, w, {.padding = 1})); },
              {in.normal({scaled(8), 64, 56, 56}), in.normal({64, 64, 3, 3})});
}

Call attention(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(
      options, device,
      [](const Tensor& q, const Tensor& k, const Tensor& v) { return bz::scaled_dot_product_attention(q, k, v); },
      {in.normal({scaled(4), 8, 512, 64}), in.normal({scaled(4), 8, 512, 64}), in.normal({scaled(4), 8, 512, 64})});
}

Call flex_causal(const bz::JitOptions& options, bz::Device device) {
  auto causal = [](const Tensor&, const Tensor&, const Tensor& query, const Tensor& key) { return query >= key; };
  auto by_distance = [](const Tensor& score, const Tensor&, const Tensor& head, const Tensor& query,
                        const Tensor& key) { return score + (key - query) * (head + 1) / 64; };
  auto attend = [=, mask = bz::create_block_mask(causal, 1, 1, 1024, 1024, {.device = device})](
                    const Tensor& q, const Tensor& k, const Tensor& v) {
    return bz::flex_attention(q, k, v, {.score_mod = by_distance, .block_mask = mask});
  };
  Inputs in;
  const bz::Shape shape{scaled(2), 8, 1024, 64};
  Call call = bind(options, device, attend, {in.normal(shape), in.normal(shape), in.normal(shape)});
  call.needed_flops = 0.5;
  return call;
}

Call scan_rnn(const bz::JitOptions& options, bz::Device device) {
  auto states = [](const Tensor& first, const Tensor& xs, const Tensor& w) {
    auto cell = [&](const Tensor& h, const Tensor& x) {
      const Tensor next = bz::tanh(bz::matmul(h, w) + x);
      return std::pair(next, next);
    };
    return bz::scan(cell, first, xs).second;
  };
  Inputs in;
  return bind(options, device, states,
              {in.normal({16, 64}), in.normal({scaled(1000), 16, 64}), in.normal({64, 64}) / 8});
}

Call while_cos(const bz::JitOptions& options, bz::Device device) {
  auto repeated = [](const Tensor& count, const Tensor& first) {
    return bz::while_loop([](const Tensor& n, const Tensor&) { return n > 0; },
                          [](const Tensor& n, const Tensor& x) { return std::pair(n - 1, bz::cos(x)); },
                          std::pair(count, first))
        .second;
  };
  Inputs in;
  return bind(options, device, repeated, {bz::full({}, scaled(1000), {bz::i64}), in.normal({2, 3, 4})});
}

Call tiny_call(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  return bind(options, device, [](const Tensor& a, const Tensor& b, const Tensor& c) { return a * b + c; },
              {in.normal({scaled(16)}), in.normal({scaled(16)}), in.normal({scaled(16)})});
}

Call one_hot_loss(const bz::JitOptions& options, bz::Device device) {
  auto loss = [](const Tensor& logits, const Tensor& labels) {
    return -bz::mean(bz::sum(bz::one_hot(labels, 1000) * bz::log_softmax(logits, -1), -1));
  };
  const auto both = bz::jit(bz::value_and_grad(loss), options);
  Inputs in;
  const Tensor logits = in.normal({scaled(4096), 1000}).to(device);
  const Tensor labels = in.integers(1000, {scaled(4096)}).to(device);
  return {[=] { return both(logits, labels).second; }, [=] { return both.explain(logits, labels); },
          static_cast<int64_t>(logits.numel()) * itemsize(bz::f32)};
}

using Weights = std::vector<Tensor>;
using Loss = Tensor (*)(const Weights&, const Tensor&, const Tensor&);

Weights draw_weights(Inputs& in, const std::vector<bz::Shape>& shapes, double scale, bz::Device device) {
  Weights weights;
  for (const bz::Shape& shape : shapes) weights.push_back((in.normal(shape) * scale).to(device));
  return weights;
}

Call training(const bz::JitOptions& options, Loss loss, const Weights& weights, const Tensor& x, const Tensor& labels) {
  auto zeros = [&] { return bz::tree_map([](const Tensor& each) { return bz::zeros_like(each); }, weights); };
  const auto step = bz::jit(
      [loss, weights, means = zeros(), squares = zeros()](const Tensor& inputs, const Tensor& targets) {
        const auto [value, gradients] = bz::value_and_grad(loss)(weights, inputs, targets);
        bz::tree_map(adam_update, weights, gradients, means, squares);
        return value;
      },
      options);
  int64_t bytes = 0;
  for (const Tensor& each : weights) bytes += 3 * static_cast<int64_t>(each.numel()) * itemsize(bz::f32);
  return {[=] { return step(x, labels); }, [=] { return step.explain(x, labels); }, bytes};
}

Tensor mlp_loss(const Weights& weights, const Tensor& x, const Tensor& labels) {
  auto layer = [&](const Tensor& input, int first) { return bz::matmul(input, weights[first]) + weights[first + 1]; };
  return bz::cross_entropy(layer(bz::relu(layer(bz::relu(layer(x, 0)), 2)), 4), labels);
}

Call mlp_step(const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  const Weights weights = draw_weights(in, {{784, 512}, {512}, {512, 256}, {256}, {256, 10}, {10}}, 0.05, device);
  const Tensor x = in.normal({scaled(128), 784}).to(device);
  return training(options, mlp_loss, weights, x, in.integers(10, {scaled(128)}).to(device));
}

constexpr int64_t gpt_batch = 8, gpt_length = 128, gpt_width = 256, gpt_heads = 4, gpt_tokens = 512;

Tensor gpt_loss(const Weights& weights, const Tensor& tokens, const Tensor& labels) {
  auto normalized = [](const Tensor& x) { return bz::layer_norm(x, {gpt_width}); };
  Tensor x = bz::embedding(tokens, weights[0]) + weights[1];
  for (size_t at = 3; at < weights.size(); at += 4) {
    const Tensor all = bz::unflatten(bz::matmul(normalized(x), weights[at]), -1, {3, gpt_heads, -1});
    const std::vector<Tensor> heads = bz::unbind(bz::permute(all, {2, 0, 3, 1, 4}));
    const Tensor mixed = bz::scaled_dot_product_attention(heads[0], heads[1], heads[2], {.is_causal = true});
    x = x + bz::matmul(bz::flatten(bz::transpose(mixed, 1, 2), 2), weights[at + 1]);
    const Tensor wide = bz::gelu(bz::matmul(normalized(x), weights[at + 2]), {.approximate = bz::Approximate::tanh});
    x = x + bz::matmul(wide, weights[at + 3]);
  }
  return bz::cross_entropy(bz::flatten(bz::matmul(normalized(x), weights[2]), 0, 1), bz::flatten(labels));
}

Call gpt_step(const bz::JitOptions& options, bz::Device device) {
  constexpr int64_t width = gpt_width;
  std::vector<bz::Shape> shapes{{gpt_tokens, width}, {gpt_length, width}, {width, gpt_tokens}};
  for (int layer = 0; layer < 2; ++layer)
    shapes.insert(shapes.end(), {{width, 3 * width}, {width, width}, {width, 4 * width}, {4 * width, width}});
  Inputs in;
  const Weights weights = draw_weights(in, shapes, 0.02, device);
  const Tensor tokens = in.integers(gpt_tokens, {scaled(gpt_batch), gpt_length}).to(device);
  return training(options, gpt_loss, weights, tokens,
                  in.integers(gpt_tokens, {scaled(gpt_batch), gpt_length}).to(device));
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all{
      {"bias_gelu", bias_gelu},
      {"swiglu", swiglu},
      {"transpose_add", transpose_add},
      {"softmax", softmax},
      {"add_layer_norm", add_layer_norm},
      {"column_variance", column_variance},
      {"one_hot", one_hot},
      {"histogram", histogram},
      {"adam", adam},
      {"cross_entropy", cross_entropy},
      {"cumsum", cumsum},
      {"sort", sort},
      {"linear_relu", linear_relu},
      {"conv_relu", conv_relu},
      {"attention", attention},
      {"flex_causal", flex_causal},
      {"scan_rnn", scan_rnn},
      {"while_cos", while_cos},
      {"tiny_call", tiny_call},
      {"one_hot_loss", one_hot_loss},
      {"mlp_step", mlp_step},
      {"gpt_step", gpt_step},
  };
  return all;
}
