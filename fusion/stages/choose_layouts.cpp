// Tiles have the outputs of packed weights across lanes, and walk their inputs along the depth. So the dimensions that
// those weights index, the channels, go last in what such a stage reads and writes. Each neighbour then has the same
// axes last in its other arrays, until the choice meets an array whose layout is fixed.
#include <algorithm>
#include <numeric>
#include <queue>
#include <ranges>
#include <utility>

#include "fusion/stages/stage.hpp"

namespace braze::fusion {
namespace {

using AxisSet = std::set<int>;

void collect_axes(const ir::Expr& coordinate, AxisSet& axes) {
  ir::for_each_atom(coordinate, [&](const ir::Atom& atom) {
    if (atom.kind == ir::AtomKind::axis) axes.insert(atom.id);
  });
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Stages& stages)
      : stages_(stages), users_(stages.arrays.size()), is_settled_(stages.arrays.size()) {
    for (int id = 0; id < stages.size(); ++id) {
      for (const Read& access : accesses_of(stages[id])) users_[access.array].emplace_back(id, access.index);
      if (!stages[id].has_fixed_axes()) continue;
      for (const int array : stages[id].outputs()) is_settled_[array] = true;
      for (const Read& read : stages[id].reads) is_settled_[read.array] = true;
    }
  }

  void run() {
    for (const Stage& stage : stages_.stages) {
      for (const Read& read : stage.reads) {
        if (!stages_.packed.contains(read.array)) continue;
        AxisSet channels;
        for (const ir::Expr& coordinate : read.index) collect_axes(coordinate, channels);
        put_last(stage, channels);
      }
    }
    for (; !changed_.empty(); changed_.pop()) {
      const auto& [array, dims] = changed_.front();
      for (const auto& [user, index] : users_[array]) {
        AxisSet channels;
        for (const int dim : dims) collect_axes(index[dim], channels);
        if (!stages_[user].is<Matmul>()) put_last(stages_[user], channels);
      }
    }
  }

 private:
  static std::vector<Read> accesses_of(const Stage& stage) {
    if (stage.has_fixed_axes()) return {};
    std::vector<Read> accesses = stage.reads;
    if (stage.array >= 0) accesses.push_back({stage.array, stage.destination});
    return accesses;
  }

  void put_last(const Stage& stage, const AxisSet& channels) {
    for (const Read& access : accesses_of(stage)) {
      ir::Array& array = stages_.arrays[access.array];
      if (array.role != ir::Array::Role::temporary || is_settled_[access.array]) continue;
      std::vector<int> order(access.index.size());
      std::iota(order.begin(), order.end(), 0);
      const auto last = std::ranges::stable_partition(order, [&](int dim) {
        AxisSet axes;
        collect_axes(access.index[dim], axes);
        return axes.empty() || !std::ranges::includes(channels, axes);
      });
      if (last.empty()) continue;
      is_settled_[access.array] = true;
      std::vector<ir::Expr> strides(order.size());
      ir::Expr stride = 1;
      bool differs = false;
      for (const int dim : order | std::views::reverse) {
        strides[dim] = std::exchange(stride, stride * array.type.shape[dim]);
        differs |= array.type.shape[dim] != 1 && strides[dim] != array.strides[dim];
      }
      if (!differs) continue;
      array.strides = std::move(strides);
      changed_.emplace(access.array, std::vector(last.begin(), last.end()));
    }
  }

  Stages& stages_;
  std::vector<std::vector<std::pair<int, ir::Index>>> users_;  // for each array: stages, and where they access it
  std::vector<bool> is_settled_;
  std::queue<std::pair<int, std::vector<int>>> changed_;  // arrays, and their last dimensions
};

}  // namespace

void choose_layouts(Stages& stages) {
  if (!stages.packed.empty()) LayoutChooser(stages).run();
}

}  // namespace braze::fusion
