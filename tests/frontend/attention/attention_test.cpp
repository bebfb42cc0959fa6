// The tiled kernels of attention, against its definition. They also run on a GPU.
#include "harness/tensors.hpp"

using test::normal;

namespace {

using Tensors = std::vector<Tensor>;
using Attend = std::function<Tensor(const Tensors&)>;

Tensor by_definition(const Tensors& in, const Tensor& added) {
  const Tensor scores = bz::matmul(in[0], bz::transpose(in[1], -1, -2)) * bz::rsqrt(Tensor(in[0].size(-1))) + added;
  return bz::matmul(bz::softmax(scores, -1), in[2]);
}

Tensor causal_mask(const Tensors& in) {
  return bz::where(bz::arange(in[1].size(-2)) <= bz::unsqueeze(bz::arange(in[0].size(-2)), 1), 0, -test::inf);
}

Tensor tiled(const Tensors& in, const bz::AttentionOptions& options = {}) {
  return bz::scaled_dot_product_attention(in[0], in[1], in[2], options);
}

/// The gradients of all inputs, and then the result.
auto both_passes(const Attend& attend, bool is_dynamic = false) {
  const auto gradient = bz::grad([attend](const Tensors& in) {
    const Tensor result = attend(in);
    return std::pair(bz::sum(bz::sin(result + 1)), result);
  });
  auto listed = [gradient](const Tensors& in) {
    auto [all, result] = gradient(in);
    all.push_back(result);
    return all;
  };
  return bz::jit(listed, {.dynamic = is_dynamic});
}

void check_all(const Tensors& got, const Tensors& want, double tolerance = 2e-5) {
  for (size_t i = 0; i < want.size(); ++i) {
    CAPTURE(i);
    CHECK_HOLDS(got[i], want[i].to(got[i].dtype()), tolerance);
  }
}

Tensors draw(int64_t heads, int64_t queries, int64_t keys, int64_t depth, int64_t features) {
  return {normal({heads, queries, depth}, 1), normal({heads, keys, depth}, 2), normal({heads, keys, features}, 3)};
}

Tensors converted(const Tensors& in, bz::DType dtype) {
  return bz::tree_map([&](const Tensor& x) { return x.to(dtype); }, in);
}

}  // namespace

TEST_CASE("tiled attention and its gradients are right at ragged lengths", "[attention]") {
  const bool is_causal = GENERATE(false, true);
  const auto ours = both_passes([&](const Tensors& in) { return tiled(in, {.is_causal = is_causal}); }, true);
  const auto theirs =
      both_passes([&](const Tensors& in) { return by_definition(in, is_causal ? causal_mask(in) : 0); }, true);
  for (const auto& [queries, keys] : {std::pair(67, 131), {131, 67}, {200, 3}, {3, 200}}) {
    CAPTURE(is_causal, queries, keys);
    const Tensors in = draw(2, queries, keys, 12, 5);
    check_all(ours(in), theirs(converted(in, bz::f64)));
  }
}

TEST_CASE("a block of one position at the end of attention counts", "[attention]") {
  auto distance = [](const Tensors& in) {
    const Tensor positions = bz::arange(in[0].size(-2), {in[0].dtype()});
    return (bz::unsqueeze(positions, 1) - positions) + causal_mask(in);
  };
  const Tensors in = draw(1, 1025, 1025, 4, 4);
  const Tensors want =
      both_passes([&](const Tensors& x) { return by_definition(x, distance(x)); })(converted(in, bz::f64));
  const Attend attend = [&](const Tensors& x) { return tiled(x, {.attn_mask = distance(x)}); };
  check_all(both_passes(attend)(converted(in, bz::f64)), want, 1e-10);
}

TEST_CASE("a query whose keys are all masked has zeros and no gradient", "[attention]") {
  const int64_t length = GENERATE(4, 150);
  const Attend attend = [&](const Tensors& in) {
    return tiled(in, {.attn_mask = bz::unsqueeze(bz::arange(length) != 1, 1)});
  };
  const Tensors in = draw(1, length, length, 8, 8);
  const Tensors got = both_passes(attend)(in);
  for (const size_t i : {0, 3}) CHECK_HOLDS(bz::select(got[i], 1, 1), std::vector<double>(8));
  for (const Tensor& each : got) CHECK(bz::all(bz::isfinite(each)).item<bool>());
  check_all(got, test::interpret(both_passes(attend), in));
}

TEST_CASE("a mask of numbers has a gradient, and heads may be shared", "[attention]") {
  const Tensors in{normal({4, 70, 8}, 1), normal({2, 90, 8}, 2), normal({2, 90, 8}, 3), normal({70, 90}, 4)};
  const Attend grouped = [](const Tensors& x) { return tiled(x, {.attn_mask = x[3], .enable_gqa = true}); };
  const Attend repeated = [](const Tensors& x) {
    return by_definition({x[0], bz::repeat_interleave(x[1], 2, 0), bz::repeat_interleave(x[2], 2, 0)}, x[3]);
  };
  check_all(both_passes(grouped)(in), both_passes(repeated)(converted(in, bz::f64)));
}

TEST_CASE("attention drops the same weights in both passes", "[attention][brief]") {
  const auto passes = both_passes([](const Tensors& in) { return tiled(in, {.dropout_p = 0.3, .is_causal = true}); });
  const Tensors in = draw(2, 70, 70, 8, 8);
  bz::manual_seed(1);
  const Tensors got = passes(in);
  bz::manual_seed(1);
  check_all(got, test::interpret(passes, in));
}

TEST_CASE("attention in half precision sums in f32", "[attention]") {
  const bz::DType dtype = GENERATE(bz::f16, bz::bf16);
  const Tensors in{bz::zeros({1, 40, 8}, {dtype, test::device()}), bz::zeros({1, 5000, 8}, {dtype, test::device()}),
                   bz::full({1, 5000, 8}, 100, {dtype, test::device()})};
  CHECK_HOLDS(tiled(in), std::vector<double>(320, 100));
}

TEST_CASE("attention with no keys gives zeros, and with no queries nothing", "[attention]") {
  const auto passes = both_passes([](const Tensors& in) { return tiled(in); });
  for (const Tensors& in : {draw(2, 40, 0, 8, 8), draw(2, 0, 40, 8, 8), draw(0, 40, 40, 8, 8)}) {
    const Tensors got = passes(in);
    check_all(got, {bz::zeros_like(in[0]), bz::zeros_like(in[1]), bz::zeros_like(in[2]), bz::zeros_like(in[0])});
  }
}

TEST_CASE("attentions over parts of the keys join by their logsumexp", "[attention]") {
  const Attend joined = [](const Tensors& in) {
    const Tensors keys = bz::chunk(in[1], 2, -2);
    const Tensors values = bz::chunk(in[2], 2, -2);
    const auto [first, of_first] = bz::attention_with_logsumexp(in[0], keys[0], values[0]);
    const auto [second, of_second] = bz::attention_with_logsumexp(in[0], keys[1], values[1]);
    return bz::lerp(first, second, bz::unsqueeze(bz::sigmoid(of_second - of_first), -1));
  };
  const Tensors in = draw(2, 50, 150, 8, 8);
  check_all(both_passes(joined)(in),
            both_passes([](const Tensors& x) { return by_definition(x, 0); })(converted(in, bz::f64)));
}

TEST_CASE("attention is one kernel, and its memory is linear in the length", "[attention][brief]") {
  const Attend attend = [](const Tensors& in) { return tiled(in, {.is_causal = true}); };
  auto of_length = [](int64_t length) { return Tensors(3, bz::empty({2, length, 32}, {.device = test::device()})); };
  const bz::Explanation forward = bz::jit(attend).explain(of_length(16384));
  CHECK(forward.kernels.size() == 1);
  CHECK(forward.temporary_bytes == 0);
  constexpr int64_t bytes_of_one_input = int64_t{2} * 16384 * 32 * sizeof(float);
  CHECK(both_passes(attend).explain(of_length(16384)).temporary_bytes <= 3 * bytes_of_one_input);
}

TEST_CASE("a few queries with grouped heads attend to a cache that is written in place", "[attention]") {
  const auto [heads, shared, queries] =
      GENERATE(std::tuple{6, 2, 1}, std::tuple{2, 2, 1}, std::tuple{4, 1, 5}, std::tuple{4, 2, 3});
  const bz::DType dtype = queries == 3 ? bz::bf16 : bz::f32;
  const Tensor keys = normal({2, shared, 150, 20}, 1, dtype), values = normal({2, shared, 150, 12}, 2, dtype);
  auto attend = [&, count = queries](const Tensors& in, const bz::Dim& position) {
    bz::narrow(keys, 2, position, count).copy_(in[1]);
    bz::narrow(values, 2, position, count).copy_(in[2]);
    bz::AttentionOptions options{.enable_gqa = true};
    if (count > 1) options.attn_mask = bz::arange(position + count) <= bz::unsqueeze(bz::arange(count), 1) + position;
    return tiled({in[0], bz::narrow(keys, 2, 0, position + count), bz::narrow(values, 2, 0, position + count)},
                 options);
  };
  const auto step = bz::jit(attend);
  for (const int position : {70, 0, 1, 63, 64, 150 - queries}) {
    CAPTURE(heads, shared, queries, position);
    const Tensors in{normal({2, heads, queries, 20}, position, dtype),
                     normal({2, shared, queries, 20}, position + 1, dtype),
                     normal({2, shared, queries, 12}, position + 2, dtype)};
    const Tensor result = step(in, position);
    CHECK_HOLDS(bz::narrow(keys, 2, position, queries), in[1]);
    auto seen = [&, end = position + queries, copies = heads / shared](const Tensor& cache) {
      return bz::repeat_interleave(bz::narrow(cache, 2, 0, end), copies, 1);
    };
    const Tensor mask =
        bz::where(bz::arange(position + queries) <= bz::unsqueeze(bz::arange(queries), 1) + position, 0, -test::inf);
    check_all({result}, {by_definition(converted({in[0], seen(keys), seen(values)}, bz::f32), mask.to(keys.device()))},
              dtype == bz::f32 ? 2e-5 : 1e-2);
    if (test::device() != bz::cpu) continue;
    // The kernel's grid has the heads of the keys, and no copy is made of the cache.
    const bz::Explanation plan = step.explain(in, position);
    CHECK(plan.temporary_bytes < 150 * 12 * 4);
    CHECK(std::ranges::count_if(plan.kernels,
                                [](const auto& kernel) { return kernel.code.find(" @ ") != std::string::npos; }) == 1);
  }
}

TEST_CASE("few queries have the gradients of the definition, and are blind to what is masked", "[attention]") {
  const Tensors in{normal({4, 1, 8}, 1), normal({2, 90, 8}, 2), normal({2, 90, 5}, 3)};
  const Tensor mask = bz::where(normal({4, 1, 90}, 4) > 0, 0, -test::inf);
  auto grouped = [&](const Tensors& x) { return tiled(x, {.attn_mask = mask, .enable_gqa = true}); };
  auto repeated = [&](const Tensors& x) {
    return by_definition({x[0], bz::repeat_interleave(x[1], 2, 0), bz::repeat_interleave(x[2], 2, 0)}, mask);
  };
  const Tensors expected = both_passes(repeated)(in);
  check_all(both_passes(grouped)(in), expected);
  const Tensor is_unseen = bz::transpose(bz::amax(bz::reshape(mask, {2, 2, 90}), 1, {.keepdim = true}), 1, 2) < 0;
  check_all({bz::jit(grouped)(Tensors{in[0], in[1], bz::where(is_unseen, test::nan, in[2])})}, {expected.back()});
}

TEST_CASE("with few queries and grouped heads, errors show the shapes that were passed", "[attention]") {
  const test::Mode mode = EACH_MODE;
  auto attend = [](const Tensors& in) { return tiled(in, {.attn_mask = in[3], .enable_gqa = true}); };
  const Tensor query = normal({1, 4, 1, 8}), key = normal({1, 2, 9, 8});
  for (const int rows : {9, 0})
    CHECK_ERROR(test::run(mode, attend, Tensors{query, key, key, normal({rows, 9})}),
                "does not broadcast to [1, 4, 1, 9]");
  CHECK_ERROR(test::run(mode, attend, Tensors{normal({1, 4, 3, 7}), key, key, normal({9})}), "[1, 4, 3, 7]");
}
