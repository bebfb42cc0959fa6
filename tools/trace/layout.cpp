// After Sugiyama, Tagawa and Toda (1981). An edge that skips rows has a thin slot in each, which all edges from one box
// share. Sweeps then pull each slot towards its neighbours in the rows above and below.
#include "trace/layout.hpp"

#include <algorithm>
#include <numeric>

namespace braze::tools {
namespace {

// Further sweeps change little.
constexpr int ordering_sweeps = 8, settling_sweeps = 12;
// The room for an edge, as a share of the gap between boxes.
constexpr double lane_share = 0.35;

struct Slot {
  double width;  // with its share of the gaps
  double centre = 0;
  std::vector<size_t> above{}, below{};
};

/// As late as can be for a box with no input, and as early as can be for the others.
std::vector<size_t> choose_rows(size_t count, const std::set<Edge>& edges) {
  std::vector<size_t> rows(count);
  for (const auto& [from, to] : edges) rows[to] = std::max(rows[to], rows[from] + 1);
  std::vector<size_t> latest(count, count);
  for (const auto& [from, to] : edges) latest[from] = std::min(latest[from], rows[to] - 1);
  for (size_t box = 0; box < count; ++box) {
    if (rows[box] == 0 && latest[box] < count) rows[box] = latest[box];
  }
  return rows;
}

class Placer {
 public:
  Placer(std::span<const Extent> boxes, const std::set<Edge>& edges, Extent gap)
      : boxes_(boxes), edges_(edges), gap_(gap), row_of_(choose_rows(boxes.size(), edges)), lanes_(boxes.size()) {
    for (size_t box = 0; box < boxes.size(); ++box)
      lanes_[box] = {add_slot(row_of_[box], boxes[box].width + gap.width)};
    for (const auto& [from, to] : edges) {
      std::vector<size_t>& lane = lanes_[from];
      while (row_of_[from] + lane.size() < row_of_[to]) {
        lane.push_back(add_slot(row_of_[from] + lane.size(), gap.width * lane_share));
        join(lane[lane.size() - 2], lane.back());
      }
      join(lane[row_of_[to] - row_of_[from] - 1], to);
    }
  }

  Layout run() {
    for (int sweep = 0; sweep < ordering_sweeps + settling_sweeps; ++sweep) {
      const bool is_down = sweep % 2 == 0;
      for (size_t i = 0; i < rows_.size(); ++i) {
        std::vector<size_t>& row = rows_[is_down ? i : rows_.size() - 1 - i];
        const bool is_ordering = sweep < ordering_sweeps;
        for (const size_t slot : row) pull(slots_[slot], is_down || !is_ordering, !is_down || !is_ordering);
        if (is_ordering) std::ranges::stable_sort(row, {}, [&](size_t slot) { return slots_[slot].centre; });
        separate(row);
      }
    }
    return draw();
  }

 private:
  size_t add_slot(size_t row, double width) {
    rows_.resize(std::max(rows_.size(), row + 1));
    rows_[row].push_back(slots_.size());
    slots_.push_back({width});
    return slots_.size() - 1;
  }

  void join(size_t upper, size_t lower) {
    slots_[upper].below.push_back(lower);
    slots_[lower].above.push_back(upper);
  }

  void pull(Slot& slot, bool up, bool down) const {
    std::vector<size_t> neighbours = up ? slot.above : std::vector<size_t>();
    if (down) neighbours.insert(neighbours.end(), slot.below.begin(), slot.below.end());
    double sum = 0;
    for (const size_t each : neighbours) sum += slots_[each].centre;
    if (!neighbours.empty()) slot.centre = sum / static_cast<double>(neighbours.size());
  }

  /// Moves the slots as little as will keep them apart and in order: those that collide move as one block.
  void separate(std::span<const size_t> row) {
    struct Block {
      size_t count;
      double sum;  // of where each slot would have the row start
      double start() const { return sum / static_cast<double>(count); }
    };
    std::vector<Block> blocks;
    double offset = 0;
    for (const size_t each : row) {
      Block block{1, slots_[each].centre - slots_[each].width / 2 - offset};
      offset += slots_[each].width;
      for (; !blocks.empty() && blocks.back().start() > block.start(); blocks.pop_back())
        block = {block.count + blocks.back().count, block.sum + blocks.back().sum};
      blocks.push_back(block);
    }
    offset = 0;
    auto next = row.begin();
    for (const Block& block : blocks) {
      for (size_t i = 0; i < block.count; ++i) {
        Slot& slot = slots_[*next++];
        slot.centre = block.start() + offset + slot.width / 2;
        offset += slot.width;
      }
    }
  }

  Layout draw() const {
    double left = slots_[0].centre;
    double right = left;
    for (const Slot& slot : slots_) {
      left = std::min(left, slot.centre - slot.width / 2);
      right = std::max(right, slot.centre + slot.width / 2);
    }
    std::vector<double> tops(rows_.size() + 1);
    for (size_t box = 0; box < boxes_.size(); ++box)
      tops[row_of_[box] + 1] = std::max(tops[row_of_[box] + 1], boxes_[box].height + gap_.height);
    std::partial_sum(tops.begin(), tops.end(), tops.begin());

    Layout layout{{right - left, tops.back() - gap_.height}, {}, {}};
    for (size_t box = 0; box < boxes_.size(); ++box)
      layout.corners.push_back({slots_[box].centre - boxes_[box].width / 2 - left, tops[row_of_[box]]});
    for (const auto& [from, to] : edges_) {
      std::vector<Point>& route = layout.routes.emplace_back();
      for (size_t row = row_of_[from]; row < row_of_[to]; ++row) {
        const double x = slots_[lanes_[from][row - row_of_[from]]].centre - left;
        route.push_back({x, tops[row] + (row == row_of_[from] ? boxes_[from].height : 0)});
        route.push_back({x, tops[row + 1] - gap_.height});
      }
      // It enters on the side that it comes from, so that several can be told apart.
      const double centre = slots_[to].centre - left;
      const double reach = boxes_[to].width / 3;
      route.insert(route.end(), 2,
                   {centre + std::clamp((route.back().x - centre) / 4, -reach, reach), tops[row_of_[to]]});
    }
    return layout;
  }

  std::span<const Extent> boxes_;
  const std::set<Edge>& edges_;
  Extent gap_;
  std::vector<size_t> row_of_;
  std::vector<std::vector<size_t>> lanes_;  // for each box: its own slot, and then one in each row that its edges skip
  std::vector<Slot> slots_;                 // those of the boxes come first
  std::vector<std::vector<size_t>> rows_;
};

}  // namespace

Layout lay_out(std::span<const Extent> boxes, const std::set<Edge>& edges, Extent gap) {
  return boxes.empty() ? Layout() : Placer(boxes, edges, gap).run();
}

}  // namespace braze::tools
