// Against attention with all of its scores stored. They also run on a GPU.
#include "harness/same_program.hpp"

using test::normal;
using test::real;
using test::Tensors;

namespace {

Tensor causal(const Tensor& /*batch*/, const Tensor& /*head*/, const Tensor& query, const Tensor& key) {
  return query >= key;
}

/// These tests' functions work on whole grids as well as on single elements.
Tensor dense(const Tensors& in, const bz::ScoreMod& score_mod, const bz::MaskMod& mask_mod) {
  auto shared = [&](const Tensor& x) { return bz::repeat_interleave(x, in[0].size(1) / x.size(1), 1); };
  Tensor scores = bz::matmul(in[0], bz::transpose(shared(in[1]), 2, 3)) * bz::rsqrt(Tensor(in[0].size(3)));
  Tensors at;
  for (int d = 0; d < 4; ++d) {
    bz::Shape shape{1, 1, 1, 1};
    shape[d] = scores.size(d);
    at.push_back(bz::reshape(bz::arange(shape[d], {.device = scores.device()}), shape));
  }
  if (score_mod) scores = score_mod(scores, at[0], at[1], at[2], at[3]);
  const Tensor visible = mask_mod(at[0], at[1], at[2], at[3]);
  return bz::matmul(bz::softmax(bz::where(visible, scores, -1e30), -1) * visible, shared(in[2]));
}

Tensor flex(const Tensors& in, const bz::ScoreMod& score_mod, const bz::MaskMod& mask_mod, int64_t block_size = 128) {
  const bz::BlockMask mask = bz::create_block_mask(mask_mod, in[0].size(0), in[0].size(1), in[0].size(2), in[1].size(2),
                                                   {block_size, in[0].device()});
  return bz::flex_attention(in[0], in[1], in[2], {.score_mod = score_mod, .block_mask = mask, .enable_gqa = true});
}

auto with_gradients(const test::Program& attend, bool is_dynamic = false) {
  auto listed = [attend](const Tensors& in) {
    const auto [result, pullback] = bz::vjp(attend, in);
    Tensors all = std::get<0>(pullback(bz::cos(result + 1)));
    all.push_back(result);
    return all;
  };
  return bz::jit(listed, {.dynamic = is_dynamic});
}

void check_each(const Tensors& got, const Tensors& want, double tolerance) {
  for (size_t i = 0; i < want.size(); ++i) {
    CAPTURE(i);
    CHECK_HOLDS(got[i], want[i].to(got[i].dtype()), tolerance);
  }
}

Tensors in_f64(const Tensors& in) {
  return bz::tree_map([](const Tensor& x) { return x.to(bz::f64); }, in);
}

Tensors draw_inputs(int64_t heads, int64_t queries, int64_t keys, bz::DType dtype = bz::f32) {
  return {normal({2, 2 * heads, queries, 8}, 1, dtype), normal({2, heads, keys, 8}, 2, dtype),
          normal({2, heads, keys, 5}, 3, dtype)};
}

}  // namespace

TEST_CASE("flex attention and all its gradients are right at ragged lengths, with grouped heads", "[flex]") {
  auto window = [](const Tensor& batch, const Tensor& head, const Tensor& query, const Tensor& key) {
    return (query + head >= key) & (query - key < 270 - 250 * batch) & (query != 1);
  };
  auto biased = [](const Tensors& in) {
    return [&in](const Tensor& score, const Tensor&, const Tensor& head, const Tensor& query, const Tensor& key) {
      return bz::tanh(score) * bz::take(in[3], head.to(bz::i64)) +
             bz::take(in[4], (bz::abs(query - key) % 7).to(bz::i64));
    };
  };
  const auto ours = with_gradients([&](const Tensors& in) { return flex(in, biased(in), window); }, true);
  const auto theirs = with_gradients([&](const Tensors& in) { return dense(in, biased(in), window); }, true);
  for (const auto& [queries, keys] : {std::pair(400, 390), {67, 131}, {200, 3}, {3, 200}}) {
    CAPTURE(queries, keys);
    Tensors in = draw_inputs(2, queries, keys);
    in.insert(in.end(), {normal({4}, 4), normal({7}, 5)});
    const Tensors got = ours(in);
    check_each(got, theirs(in_f64(in)), 1e-4);
    CHECK_HOLDS(bz::amax(bz::abs(bz::select(got.back(), 2, 1))), {0});
  }
}

TEST_CASE("what a score_mod makes of masked pairs reaches no gradient", "[flex]") {
  auto decayed = [](const Tensors& in, bool is_safe) {
    return [&in, is_safe](const Tensor& score, const Tensor&, const Tensor&, const Tensor& query, const Tensor& key) {
      const Tensor distance = (1 + (is_safe ? bz::abs(query - key) : query - key)).to(score.dtype());
      return score / distance + in[3] * bz::log(distance);
    };
  };
  auto early = [](const Tensor&, const Tensor&, const Tensor& query, const Tensor& key) {
    return (query >= key) & (query >= 64);
  };
  Tensors in = draw_inputs(1, 150, 150);
  in.push_back(normal({}, 4));
  check_each(with_gradients([&](const Tensors& x) { return flex(x, decayed(x, false), early); })(in),
             with_gradients([&](const Tensors& x) { return dense(x, decayed(x, true), early); })(in_f64(in)), 1e-4);
}

TEST_CASE("a last block of one position counts in flex attention", "[flex]") {
  auto distance = [](const Tensor& score, const Tensor&, const Tensor&, const Tensor& query, const Tensor& key) {
    return score + (query - key);
  };
  const Tensors in{normal({1, 1, 1025, 4}, 1), normal({1, 1, 1025, 4}, 2), normal({1, 1, 1025, 4}, 3)};
  // Scores near 1024 have lost that many times the precision of f32.
  check_each(with_gradients([&](const Tensors& x) { return flex(x, distance, causal); })(in),
             with_gradients([&](const Tensors& x) { return dense(x, distance, causal); })(in_f64(in)), 1e-3);
}

TEST_CASE("flex attention takes 16-bit floats, and any size of block", "[flex][brief]") {
  const auto [dtype, block_size] = GENERATE(std::pair(bz::f16, 128), std::pair(bz::bf16, 24));
  const Tensors in = draw_inputs(1, 140, 140, dtype);
  const int64_t block = block_size;
  CHECK_HOLDS(flex(in, {}, causal, block), dense(in_f64(in), {}, causal).to(in[0].dtype()), 0x1p-7);
}

TEST_CASE("flex attention has second derivatives, to its captures too", "[flex]") {
  auto scaled = [](const Tensors& in) {
    return [&in](const Tensor& score, const Tensor&, const Tensor&, const Tensor& query, const Tensor&) {
      return score * in[3] * query;
    };
  };
  test::check_same([&](const Tensors& in) { return flex(in, scaled(in), causal); },
                   [&](const Tensors& in) { return dense(in, scaled(in), causal); },
                   {real({1, 1, 9, 2}), real({1, 1, 9, 2}, 1), real({1, 1, 9, 2}, 2), real({}, 3)});
}

TEST_CASE("empty blocks are skipped, and full ones skip the mask", "[flex][brief]") {
  auto never = [](const Tensor&, const Tensor&, const Tensor& query, const Tensor&) { return query < 0; };
  const bz::BlockMask mask(never, test::make({0, 2, 1}, bz::u8, {1, 1, 1, 3}), 20, 384);
  // A NaN that was multiplied by a weight of zero would show.
  const Tensor values = bz::reshape(bz::repeat_interleave(test::make({test::nan, 3, 100}), 128, 0), {1, 1, 384, 1});
  const bz::FlexResult result = bz::flex_attention_with_statistics(normal({1, 1, 20, 4}) * 0, normal({1, 1, 384, 4}),
                                                                   values, {.block_mask = mask});
  CHECK_HOLDS(result.output, std::vector<double>(20, 3));
  CHECK_HOLDS(result.logsumexp, std::vector(20, std::log(128)), 1e-6);
  CHECK_HOLDS(result.max_scores, std::vector<double>(20, 0));
}

TEST_CASE("flex attention over 16,384 tokens takes memory linear in the length", "[flex]") {
  const auto passes = with_gradients([](const Tensors& in) {
    auto biased = [&](const Tensor& score, const Tensor&, const Tensor&, const Tensor& query, const Tensor& key) {
      return score + bz::take(in[3], bz::clamp(query - key, 0, 31).to(bz::i64));
    };
    return flex(in, biased, causal);
  });
  auto bytes_at = [&](int64_t length) {
    Tensors in(3, bz::empty({1, 2, length, 32}, {.device = test::device()}));
    in.push_back(normal({32}));
    return passes.explain(in).temporary_bytes;
  };
  CHECK(bytes_at(16384) < 2.1 * static_cast<double>(bytes_at(8192)));
  CHECK(bytes_at(16384) < 16384 * 16384 / 4);
}

TEST_CASE("a block mask for 100,000 tokens needs no dense mask", "[flex]") {
  const auto make = bz::jit([] { return bz::create_block_mask(causal, 1, 1, 100'000, 100'000).states(); });
  CHECK(make.explain().temporary_bytes < 100'000 * 128);
  const Tensor blocks = bz::arange(782);
  CHECK(bz::all(make() == bz::sign(bz::unsqueeze(blocks, 1) - blocks) + 1).item<bool>());
}

TEST_CASE("flex attention with no keys gives zeros, and with no queries nothing", "[flex]") {
  const auto passes = with_gradients([](const Tensors& in) { return flex(in, {}, causal); });
  for (const Tensors& in : {draw_inputs(1, 40, 0), draw_inputs(1, 0, 40)}) {
    const Tensors got = passes(in);
    check_each(got, bz::tree_map([](const Tensor& x) { return bz::zeros_like(x); }, in), 0);
    CHECK(!bz::any(got.back() != 0).item<bool>());
  }
}

TEST_CASE("flex attention names what does not fit", "[flex]") {
  const Tensors in = draw_inputs(1, 6, 6);
  auto attend = [&](bz::FlexOptions options) {
    options.enable_gqa = true;
    return bz::flex_attention(in[0], in[1], in[2], options);
  };
  CHECK_ERROR(bz::flex_attention(in[0], in[1], in[2]), "flex_attention", "enable_gqa");
  CHECK_ERROR(bz::flex_attention(bz::select(in[0], 0, 0), in[1], in[2]), "query", "4 dimensions");
  CHECK_ERROR(attend({.block_mask = bz::create_block_mask(causal, 1, 1, 6, 7)}), "[1, 1, 6, 7]", "[2, 2, 6, 6]");
  CHECK_ERROR(attend({.score_mod = [&](const auto&...) { return in[0]; }}), "score_mod", "one element");
  CHECK_ERROR(bz::create_block_mask([](const auto& batch, const auto&...) { return batch; }, 1, 1, 6, 6), "mask_mod",
              "boolean");
  CHECK_ERROR(bz::create_block_mask(causal, 1, 1, 6, 6, {.block_size = 0}), "block size is 0");
  CHECK_ERROR(bz::create_block_mask(causal, 1, 1, -6, 6), "negative");
}
