// What goes to cuBLASLt, cuDNN and the tensor cores, against the interpreter.
#include "harness/gpu.hpp"

namespace {

using test::integers;
using test::normal;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

Tensors on_gpu(const Tensors& all) {
  return bz::tree_map([](const Tensor& x) { return x.to(test::gpu); }, all);
}

/// The gradients, and then the result. The cotangent is of -1, 0 and 1.
auto both_passes(const Function& function) {
  return [function](const Tensors& given) {
    Tensors all = bz::grad([&](const Tensors& in) {
      const Tensor result = function(in).to(bz::f64);
      return bz::sum(result * bz::reshape(bz::arange(result.numel()) % 7 % 3 - 1, result.shape()));
    })(given);
    all.push_back(function(given));
    return all;
  };
}

void check_all(const Tensors& got, const Tensors& want, double tolerance) {
  for (size_t i = 0; i < want.size(); ++i) {
    CAPTURE(i);
    test::check_trees(got[i], want[i], tolerance);
  }
}

void check_both_passes(const Function& function, const Tensors& in, double tolerance) {
  check_all(bz::jit(both_passes(function))(on_gpu(in)), test::interpret(both_passes(function), in), tolerance);
}

/// Their sums are exact in f32, so any second rounding shows.
Tensors whole_numbers(bz::DType dtype, const std::vector<bz::Shape>& shapes) {
  Tensors all;
  for (const bz::Shape& shape : shapes) all.push_back(integers(shape, -9, 9, all.size(), dtype));
  return all;
}

Tensor off_by_one_element(const Tensor& x) {
  return bz::reshape(bz::narrow(bz::cat({bz::zeros({1}, {x.dtype()}), bz::flatten(x)}).to(test::gpu), 0, 1, x.numel()),
                     x.shape());
}

// As for PyTorch's flash attention: the weights are rounded to 16 bits before they meet the values.
double tolerance_of_attention(bz::DType dtype) { return dtype == bz::bf16 ? 2e-2 : 3e-3; }

Tensors heads(bz::DType dtype, int queries, int keys, int width, int value_width) {
  return {normal({1, 2, queries, width}, 1, dtype), normal({1, 1, keys, width}, 2, dtype),
          normal({1, 1, keys, value_width}, 3, dtype)};
}

}  // namespace

TEST_CASE("a product adds its bias and then rounds once", "[cuda]") {
  const Function linear = [](const Tensors& in) { return bz::linear(in[0], in[1], in[2]); };
  for (const bz::DType dtype : {bz::bf16, bz::f16, bz::f32, bz::f64})
    check_both_passes(linear, whole_numbers(dtype, {{3, 11, 40}, {19, 40}, {19}}), 0);

  const auto symbolic = bz::jit(linear, {.dynamic = true});
  for (const auto& [rows, depth] : {std::pair(33, 40), {33, 0}, {0, 40}}) {
    const Tensors in = whole_numbers(bz::bf16, {{rows, depth}, {19, depth}, {19}});
    CHECK_HOLDS(symbolic(bz::tree_map(off_by_one_element, in)), test::interpret(linear, in));
  }
  auto others = [](const Tensor& a, const Tensor& row) {
    const Tensor kept = bz::matmul(a, a);
    return std::tuple(bz::matmul(a + 1, a) + bz::unsqueeze(row, 1), bz::matmul(a + 2, a) + a, kept + row, kept);
  };
  test::check_on_gpu(others, integers({16, 16}, -9, 9, 0, bz::f32), integers({16}, -9, 9, 1, bz::f32));
}

TEST_CASE("convolutions and their gradients, in their own types", "[cuda]") {
  struct Case {
    bz::DType dtype;
    bz::Shape images, filters;
    bz::ConvOptions options;
  };
  const std::vector<Case> cases{
      {bz::bf16, {2, 5, 9, 8}, {6, 5, 3, 3}, {.padding = 1}},
      {bz::f32, {2, 8, 11, 9}, {12, 4, 3, 2}, {.stride = {2, 1}, .padding = {1, 0}, .groups = 2}},
      {bz::f16, {1, 4, 10, 12}, {5, 4, 1, 3}, {.padding = {0, 2}, .dilation = 2}},
      {bz::bf16, {3, 4, 21}, {7, 4, 4}, {.padding = bz::same}},
      {bz::f64, {2, 4, 4, 5, 6}, {4, 4, 2, 3, 2}, {.stride = 2, .padding = 1}},
      {bz::bf16,
       {2, 8, 4, 7, 6},
       {8, 4, 2, 3, 2},
       {.stride = {1, 2, 1}, .padding = {0, 1, 2}, .dilation = {1, 1, 2}, .groups = 2}}};
  for (const Case& each : cases) {
    CAPTURE(each.dtype, each.images);
    const Function convolve = [&](const Tensors& in) {
      bz::ConvOptions options = each.options;
      options.bias = in[2];
      return std::array{bz::conv1d, bz::conv2d, bz::conv3d}.at(in[0].dim() - 3)(in[0], in[1], options);
    };
    const Tensors in = whole_numbers(each.dtype, {each.images, each.filters, {each.filters[0]}});
    const auto compiled = bz::jit(both_passes(convolve));
    const Tensors want = test::interpret(both_passes(convolve), in);
    check_all(compiled(on_gpu(in)), want, 0);
    check_all(compiled(bz::tree_map(off_by_one_element, in)), want, 0);
  }
}

TEST_CASE("a convolution with symbolic sizes", "[cuda]") {
  const Tensor filters = integers({6, 5, 3, 3}, -9, 9, 1, bz::bf16), moved = filters.to(test::gpu);
  const auto convolve =
      bz::jit([&](const Tensor& x) { return bz::conv2d(x, moved, {.stride = 2, .padding = 1}); }, {.dynamic = true});
  for (const auto& [batch, side] : {std::pair(2, 9), {3, 12}, {0, 9}}) {
    const Tensor x = integers({batch, 5, side, side + 1}, -9, 9, 0, bz::bf16);
    CHECK_HOLDS(convolve(x.to(test::gpu)), bz::conv2d(x, filters, {.stride = 2, .padding = 1}));
  }
}

TEST_CASE("attention on the tensor cores, with ragged tiles and heads", "[cuda][models]") {
  for (const auto& [dtype, queries, keys, width, value_width, is_causal] :
       {std::tuple(bz::bf16, 64, 128, 64, 64, false),
        {bz::f16, 70, 70, 40, 24, true},
        {bz::bf16, 19, 83, 9, 17, false}}) {
    CAPTURE(dtype, queries, keys, width);
    const Function attend = [is_causal = is_causal](const Tensors& in) {
      return bz::scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = is_causal, .enable_gqa = true});
    };
    check_both_passes(attend, heads(dtype, queries, keys, width, value_width), tolerance_of_attention(dtype));
  }
}

TEST_CASE("attention on the tensor cores, with symbolic lengths", "[cuda]") {
  const Function attend = [](const Tensors& in) {
    auto fixed = [](const Tensor& x) {
      return bz::reshape(x, {1, x.size(1), x.size(2), static_cast<int64_t>(x.size(3))});
    };
    return bz::scaled_dot_product_attention(fixed(in[0]), fixed(in[1]), fixed(in[2]), {.enable_gqa = true});
  };
  const auto compiled = bz::jit(attend, {.dynamic = true});
  for (const auto& [queries, keys] : {std::pair(70, 65), {3, 130}, {65, 2}, {0, 5}, {5, 0}}) {
    const Tensors in = heads(bz::bf16, queries, keys, 32, 32);
    CHECK_HOLDS(compiled(on_gpu(in)), test::interpret(attend, in), tolerance_of_attention(bz::bf16));
  }
}

TEST_CASE("flex attention on the tensor cores, where what is masked out may be NaN", "[cuda]") {
  constexpr int length = 100, seen = 90;
  const Function attend = [](const Tensors& in) {
    auto is_visible = [](const Tensor&, const Tensor&, const Tensor& i, const Tensor& j) {
      return (i >= j) & (j < seen);
    };
    auto by_distance = [](const Tensor& score, const Tensor&, const Tensor& head, const Tensor& i, const Tensor& j) {
      return bz::tanh(score) + (j - i) * (head + 1) / 16;
    };
    const bz::BlockMask mask = bz::create_block_mask(is_visible, 1, 1, length, length, {64, in[0].device()});
    return bz::flex_attention(in[0], in[1], in[2], {.score_mod = by_distance, .block_mask = mask, .enable_gqa = true});
  };
  const Tensors in = heads(bz::f16, length, length, 32, 32);
  check_both_passes(attend, in, tolerance_of_attention(bz::f16));

  for (const int i : {1, 2}) bz::slice(in[i], 2, seen).fill_(test::nan);
  const Tensor want = test::interpret(attend, in);
  CHECK(!bz::any(bz::isnan(want)).item<bool>());
  CHECK_HOLDS(bz::jit(attend)(on_gpu(in)), want, tolerance_of_attention(bz::f16));
}

TEST_CASE("decoding attention sums over many keys, with grouped heads too", "[cuda][models]") {
  for (const int groups : {8, 2}) {
    auto attend = [](const Tensor& q, const Tensor& k, const Tensor& v) {
      return bz::scaled_dot_product_attention(q, k, v, {.enable_gqa = true});
    };
    const Tensor q = normal({1, 8, 1, 64}, 1), k = normal({1, groups, 1100, 64}, 2),
                 v = normal({1, groups, 1100, 64}, 3);
    test::check_on_gpu(attend, q, k, v);
    const Tensors narrow{q.to(bz::bf16), k.to(bz::bf16), v.to(bz::bf16)}, moved = on_gpu(narrow);
    CHECK_HOLDS(bz::jit(attend)(moved[0], moved[1], moved[2]), test::interpret(attend, narrow[0], narrow[1], narrow[2]),
                2e-3);
  }
}
