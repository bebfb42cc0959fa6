// A dependency graph whose vertices can be merged, and which stays acyclic.
#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <vector>

namespace braze::fusion {

/// Keeps a topological order as Pearce and Kelly do, so a merge looks only at what lies between its two vertices.
class DependencyOrder {
 public:
  explicit DependencyOrder(int size);

  /// Before any merge, and from a lower vertex to a higher one.
  void add_edge(int from, int to);
  /// The vertex that `vertex` has been merged into.
  int find(int vertex);
  /// Merges `b` into `a`, unless a path through a third vertex joins them or cannot be ruled out quickly.
  bool merge(int a, int b);
  /// The remaining vertices, each after those it depends on. Of those that are ready, the lowest rank goes first.
  std::vector<int> sorted(const std::function<int(int)>& rank) const;

 private:
  struct Vertex {
    int parent, position;
    std::set<int> successors{}, predecessors{};
    int64_t seen_in = 0;  // the last search that reached it
  };
  using Edges = std::set<int> Vertex::*;

  std::optional<std::vector<int>> reachable_between(int from, int to, Edges edges);

  std::vector<Vertex> vertices_;
  int64_t searches_ = 0;
};

}  // namespace braze::fusion
