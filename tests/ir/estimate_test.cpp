#include "ir/expr/estimate.hpp"

#include <set>

#include "harness/tensors.hpp"

using bz::ir::Estimate;
using bz::ir::Expr;

static_assert(!std::equality_comparable<Estimate>);
static_assert(!std::is_constructible_v<double, Estimate> && !std::is_constructible_v<Expr, Estimate>);
static_assert(!std::is_constructible_v<bool, decltype(Estimate() < Estimate())>);

TEST_CASE("an estimate gives only numbers within the range that is asked for", "[ir]") {
  CHECK(bz::ir::estimate(Expr::symbol(0) * 3).clamped(1, 10'000) == 3 * bz::ir::typical_size);
  CHECK(bz::ir::estimate(-7).clamped(0, 100) == 7);
  CHECK(Estimate(test::inf).clamped(2, 9) == 9);
  CHECK(Estimate(test::nan).clamped(2, 9) == 2);
}

TEST_CASE("distorted estimates fall on both sides of the truth", "[ir]") {
  std::set<int64_t> seen;
  for (uint64_t seed = 1; seed <= 50; ++seed) {
    bz::ir::distort_estimates(seed);
    seen.insert(bz::ir::estimate(100).clamped(0, 1'000'000));
  }
  bz::ir::distort_estimates(0);
  CHECK(*seen.begin() < 4);
  CHECK(*seen.rbegin() > 10'000);
}
