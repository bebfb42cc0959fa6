#include <numeric>

#include "harness/graphs.hpp"
#include "harness/system.hpp"

TEST_CASE("one call of a routine gives all of its results that are used", "[operators]") {
  const bz::ir::Graph graph = bz::ir::parse(R"(graph g(x: f32[2, 4]) -> f32[2, 3], i64[2, 3] {
    keys = argsort x, position=1, descending=true : f32[2, 3]
    order = argsort x, descending=true : i64[2, 3]
    return keys, order
  })");
  CHECK(test::plan_of(graph).functions.at(0).steps.size() == 1);
  const Tensor x = test::make({1, test::nan, 3, 3, -1, -4, 0, -2}, bz::f32, {2, 4});
  for (const auto& results : {test::run_compiled(graph, {x}), test::run_interpreted(graph, {x})}) {
    CHECK_HOLDS(results[0], {test::nan, 3, 3, 0, -1, -2});
    CHECK_HOLDS(results[1], {1, 2, 3, 2, 0, 3});
  }
  CHECK_ERROR(
      bz::ir::parse("graph g(x: f32[4]) -> f32[4] {\ny = argsort x, position=2, descending=true : f32[4]\nreturn y\n}"),
      "argsort");
}

// The interpreter calls the same routine, so the standard library is the judge here.
TEST_CASE("sorting agrees with std::stable_sort by comparison, by radix, with a heap and on many threads",
          "[operators]") {
  const auto [length, kept] = GENERATE(std::pair{9, 9}, std::pair{1500, 1500}, std::pair{1500, 7},
                                       std::pair{50'001, 50'001}, std::pair{50'001, 9000}, std::pair{50'001, 40});
  const test::Threads threads(kept == 9000 ? 5 : 3);
  const bool descending = GENERATE(false, true);
  for (const bz::DType dtype : {bz::u8, bz::i16, bz::i64, bz::f32, bz::f64}) {
    const Tensor x =
        test::integers({length}, dtype == bz::u8 ? 0 : -30'000, dtype == bz::u8 ? 2 : 30'000, length, dtype);
    const std::vector<double> keys = x.to_vector<double>();
    std::vector<double> order(length);
    std::iota(order.begin(), order.end(), 0);
    auto key_at = [&](double position) { return keys[static_cast<size_t>(position)]; };
    std::ranges::stable_sort(order, {},
                             [&, sign = descending ? -1 : 1](double position) { return sign * key_at(position); });
    order.resize(kept);
    const auto [values, indices] = bz::topk(x, kept, 0, {.largest = descending});
    CHECK_HOLDS(indices, order);
    std::ranges::transform(order, order.begin(), key_at);
    CHECK_HOLDS(values, order);
  }
}
