// Places the boxes of a directed graph in rows, so that every edge runs downwards and passes through no box.
#pragma once
#include <set>
#include <span>
#include <vector>

namespace braze::tools {

struct Point {
  double x = 0, y = 0;
};

struct Extent {
  double width = 0, height = 0;
};

/// From a box to a later one.
using Edge = std::pair<size_t, size_t>;

struct Layout {
  Extent extent;
  std::vector<Point> corners;  // at the top left
  /// For each edge, the ends of its vertical stretches: those of the first, then those of the second, and so on.
  std::vector<std::vector<Point>> routes;
};

Layout lay_out(std::span<const Extent> boxes, const std::set<Edge>& edges, Extent gap);

}  // namespace braze::tools
