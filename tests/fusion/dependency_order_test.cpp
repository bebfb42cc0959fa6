#include "fusion/grouping/dependency_order.hpp"

#include <algorithm>
#include <random>

#include "harness/catch.hpp"

namespace {

using Edges = std::vector<std::pair<int, int>>;
using braze::fusion::DependencyOrder;

bool joined_through_a_third(DependencyOrder& order, const Edges& edges, int from, int to) {
  std::set<int> reached{from};
  for (size_t round = 0; round < edges.size(); ++round) {
    for (const auto& [tail, head] : edges) {
      if (!reached.contains(order.find(tail))) continue;
      if (order.find(head) != to) reached.insert(order.find(head));
      if (order.find(head) == to && order.find(tail) != from) return true;
    }
  }
  return false;
}

}  // namespace

TEST_CASE("a merge is refused exactly when it would close a cycle", "[fusion]") {
  constexpr int size = 14;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 engine(seed);
    auto any_vertex = [&] { return static_cast<int>(engine() % size); };
    DependencyOrder order(size);
    Edges edges;
    while (edges.size() < 18) {
      const int tail = any_vertex();
      if (const int head = any_vertex(); tail < head) order.add_edge(edges.emplace_back(tail, head).first, head);
    }
    for (int attempt = 0; attempt < 12; ++attempt) {
      const int a = order.find(any_vertex());
      const int b = order.find(any_vertex());
      if (a == b) continue;
      const bool closes_a_cycle =
          joined_through_a_third(order, edges, a, b) || joined_through_a_third(order, edges, b, a);
      REQUIRE(order.merge(a, b) == !closes_a_cycle);
    }
    const std::vector<int> sorted = order.sorted([](int vertex) { return -vertex; });
    for (const auto& [tail, head] : edges) {
      REQUIRE(std::ranges::find(sorted, order.find(head)) != sorted.end());
      REQUIRE(std::ranges::find(sorted, order.find(tail)) <= std::ranges::find(sorted, order.find(head)));
    }
  }
}
