// What a GPU's kernels are judged and tuned by, beside the core workloads.
#include "inputs.hpp"
#include "workloads.hpp"

namespace {

namespace bz = braze;
using bz::Tensor;

Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v) {
  return bz::scaled_dot_product_attention(q, k, v, {.is_causal = q.size(2) > 1});
}

Tensor normalize(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return bz::layer_norm(x, {x.size(1)}, {.weight = weight, .bias = bias});
}

auto backward_of(Tensor (*function)(const Tensor&, const Tensor&, const Tensor&)) {
  return [function](const Tensor& cotangent, const Tensor& a, const Tensor& b, const Tensor& c) {
    auto loss = [&](const std::vector<Tensor>& in) {
      return bz::sum((function(in[0], in[1], in[2]) * cotangent).to(bz::f32));
    };
    return bz::grad(loss)(std::vector{a, b, c});
  };
}

/// Of standard normal inputs with these shapes.
template <class Body, class... Shapes>
Workload on_normal(std::string name, bz::DType dtype, Body body, const Shapes&... shapes) {
  return {std::move(name), [=](const bz::JitOptions& options, bz::Device device) {
            Inputs in;
            return bind(options, device, body, {in.normal(shapes).to(dtype)...});
          }};
}

}  // namespace

std::vector<Workload> gpu_workloads() {
  const bz::Shape wide{2, 16, 2048, 128}, narrow{2, 16, 2048, 64}, cache{4, 32, 2048, 128}, rows{8192, 1024};
  auto softmax = [](const Tensor& x) { return bz::softmax(x, -1); };
  return {
      on_normal("attention_64", bz::bf16, attend, narrow, narrow, narrow),
      on_normal("attention_128", bz::bf16, attend, wide, wide, wide),
      on_normal("attention_backward", bz::bf16, backward_of(attend), wide, wide, wide, wide),
      on_normal("attention_decoding", bz::bf16, attend, bz::Shape{4, 32, 1, 128}, cache, cache),
      on_normal("norm_backward", bz::f32, backward_of(normalize), rows, rows, bz::Shape{1024}, bz::Shape{1024}),
      on_normal("vocabulary_softmax", bz::f32, softmax, bz::Shape{256, 50'257}),
      on_normal("short_softmax", bz::f32, softmax, bz::Shape{1 << 19, 16}),
      on_normal(
          "batch_norm", bz::f32, [](const Tensor& x) { return bz::batch_norm(x, {}, {}, {.training = true}); },
          bz::Shape{32, 64, 56, 56}),
  };
}
