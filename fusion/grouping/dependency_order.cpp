#include "fusion/grouping/dependency_order.hpp"

#include <algorithm>
#include <utility>

namespace braze::fusion {
namespace {

// Giving up on a search after this many edges costs a rare fusion, and keeps the time linear in the graph.
constexpr size_t longest_search = 4096;

}  // namespace

DependencyOrder::DependencyOrder(int size) {
  vertices_.reserve(size);
  for (int vertex = 0; vertex < size; ++vertex) vertices_.push_back({vertex, vertex});
}

void DependencyOrder::add_edge(int from, int to) {
  vertices_[from].successors.insert(to);
  vertices_[to].predecessors.insert(from);
}

int DependencyOrder::find(int vertex) {
  while (vertices_[vertex].parent != vertex) {
    vertex = vertices_[vertex].parent = vertices_[vertices_[vertex].parent].parent;
  }
  return vertex;
}

/// The vertices that `from` reaches and that stand between it and `to`, in order; nothing if one of them reaches `to`.
std::optional<std::vector<int>> DependencyOrder::reachable_between(int from, int to, Edges edges) {
  const auto [low, high] = std::minmax(vertices_[from].position, vertices_[to].position);
  const int64_t search = ++searches_;
  std::vector<int> found;
  size_t steps = 0;
  for (std::vector<int> pending{from}; !pending.empty();) {
    const int vertex = pending.back();
    pending.pop_back();
    for (const int next : vertices_[vertex].*edges) {
      if ((next == to && vertex != from) || ++steps > longest_search) return std::nullopt;
      const int position = vertices_[next].position;
      if (low < position && position < high && std::exchange(vertices_[next].seen_in, search) != search)
        pending.push_back(found.emplace_back(next));
    }
  }
  std::ranges::sort(found, {}, [&](int vertex) { return vertices_[vertex].position; });
  return found;
}

bool DependencyOrder::merge(int a, int b) {
  const auto [first, last] = vertices_[a].position < vertices_[b].position ? std::pair(a, b) : std::pair(b, a);
  const auto later = reachable_between(first, last, &Vertex::successors);
  const auto earlier = later ? reachable_between(last, first, &Vertex::predecessors) : std::nullopt;
  if (!later || !earlier) return false;

  // Deal the same positions out again: the lowest to what must come before the pair, the highest to what must follow.
  std::vector<int> moved = *earlier;
  moved.insert(moved.end(), {a, b});
  moved.insert(moved.end(), later->begin(), later->end());
  std::vector<int> positions;
  positions.reserve(moved.size());
  for (const int vertex : moved) positions.push_back(vertices_[vertex].position);
  std::ranges::sort(positions);
  for (size_t i = 0; i < moved.size(); ++i) vertices_[moved[i]].position = positions[i];

  auto transfer = [&](Edges forward, Edges backward) {
    for (const int other : std::exchange(vertices_[b].*forward, {})) {
      (vertices_[other].*backward).erase(b);
      if (other == a) continue;
      (vertices_[other].*backward).insert(a);
      (vertices_[a].*forward).insert(other);
    }
  };
  transfer(&Vertex::successors, &Vertex::predecessors);
  transfer(&Vertex::predecessors, &Vertex::successors);
  vertices_[b].parent = a;
  return true;
}

std::vector<int> DependencyOrder::sorted(const std::function<int(int)>& rank) const {
  std::vector<size_t> waiting(vertices_.size());
  std::set<std::pair<int, int>> ready;
  for (int vertex = 0; vertex < std::ssize(vertices_); ++vertex) {
    waiting[vertex] = vertices_[vertex].predecessors.size();
    if (vertices_[vertex].parent == vertex && waiting[vertex] == 0) ready.emplace(rank(vertex), vertex);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (const int next : vertices_[order.back()].successors) {
      if (--waiting[next] == 0) ready.emplace(rank(next), next);
    }
  }
  return order;
}

}  // namespace braze::fusion
