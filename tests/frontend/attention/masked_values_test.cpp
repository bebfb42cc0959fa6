// What a query does not see must not reach it, even if that is NaN, as in a cache that `empty` has made.
#include "harness/tensors.hpp"

using test::Mode;

namespace {

/// `x` with `filler` from position `first` on.
Tensor spoiled(const Tensor& x, int64_t first, double filler) {
  const Tensor copy = bz::clone(x);
  bz::slice(copy, -2, first).fill_(filler);
  return copy;
}

}  // namespace

TEST_CASE("a value that is not finite reaches only the queries that see it", "[attention][brief]") {
  const Mode mode = EACH_MODE;
  const int64_t length = GENERATE(5, 70);
  const Tensor q = test::normal({2, length, 9}, 1);
  const Tensor k = test::normal({2, length, 9}, 2);
  const Tensor v = test::normal({2, length, 9}, 3);
  auto attend = [](const Tensor& query, const Tensor& key, const Tensor& value) {
    return bz::scaled_dot_product_attention(query, key, value, {.is_causal = true});
  };
  const Tensor clean = test::interpret(attend, q, k, v);
  const Tensor bad = bz::clone(v);
  const Tensor want = bz::clone(clean);
  int feature = 0;
  for (const double filler : {test::nan, test::inf, -test::inf}) {
    bz::select(bz::select(bad, 1, -1), 1, feature).fill_(filler);
    bz::select(bz::select(want, 1, -1), 1, feature++).fill_(filler);
  }
  CAPTURE(mode, length);
  CHECK_HOLDS(test::run(mode, attend, q, k, bad), want, 1e-5);
  CHECK_HOLDS(test::run(mode, attend, q, spoiled(k, length - 1, test::nan), v), spoiled(clean, length - 1, test::nan),
              1e-5);
}

TEST_CASE("the unused part of a cache reaches no result and no gradient", "[attention]") {
  const Mode mode = GENERATE(Mode::interpreted, Mode::jit);
  const int64_t queries = GENERATE(1, 20);
  const int kind = GENERATE(0, 1, 2, 3);
  constexpr int64_t keys = 150;
  static constexpr int64_t used = 70;
  auto attend = [kind](const Tensor& query, const Tensor& key, const Tensor& value) {
    const Tensor is_used = bz::arange(key.size(2), {.device = key.device()}) < used;
    if (kind == 0) return bz::scaled_dot_product_attention(query, key, value, {is_used});
    if (kind == 1) return bz::scaled_dot_product_attention(query, key, value, {bz::where(is_used, 0.5, -test::inf)});
    auto sees = [](const Tensor&, const Tensor&, const Tensor&, const Tensor& position) { return position < used; };
    auto masked = [](const Tensor& score, const Tensor&, const Tensor&, const Tensor&, const Tensor& position) {
      return bz::where(position < used, score, -test::inf);
    };
    if (kind == 2) return bz::flex_attention(query, key, value, {.score_mod = masked});
    return bz::flex_attention(query, key, value,
                              {.block_mask = bz::create_block_mask(sees, 1, 1, query.size(2), keys)});
  };
  auto both_passes = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
    const auto [result, pullback] = bz::vjp(attend, query, key, value);
    const auto [of_query, of_key, of_value] = pullback(result);
    return std::vector{result, of_query, of_key, of_value};
  };
  const Tensor q = test::normal({1, 2, queries, 8}, 1);
  const Tensor k = test::normal({1, 2, keys, 8}, 2);
  const Tensor v = test::normal({1, 2, keys, 8}, 3);
  const std::vector<Tensor> want = test::interpret(both_passes, q, k, v);
  const std::vector<Tensor> got =
      test::run(mode, both_passes, q, spoiled(k, used, test::nan), spoiled(v, used, test::inf));
  for (size_t i = 0; i < want.size(); ++i) {
    CAPTURE(mode, queries, kind, i);
    CHECK_HOLDS(got[i], want[i], 1e-5);
  }
}
