// The cost model: which grids make a good kernel.
#include "fusion/grouping/group.hpp"

#include <algorithm>

#include <map>
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Estimate;

// Bounds the cost of judging one merge, which keeps grouping near-linear.
constexpr size_t most_members = 64;
// Each piece of a sum that is shared among points of the grid ends in a sum across lanes, and a trip to memory.
constexpr double shortest_piece = 256;

/// The axis along which the stage moves the most bytes with a stride of one, or -1.
int contiguous_axis(const Stages& stages, const Stage& stage) {
  std::vector<Estimate> bytes(stage.axes.size());
  auto weigh = [&](int array, const ir::Index& index) {
    const ir::Expr offset = stages.offset(array, index);
    for (int axis = 0; axis < std::ssize(bytes); ++axis) {
      if (ir::stride_along(offset, axis) == ir::Expr(1)) bytes[axis] += ir::estimate(stages.arrays[array].bytes());
    }
  };
  for (const Read& read : stage.reads) weigh(read.array, read.index);
  if (stage.array >= 0) weigh(stage.array, stage.destination);
  const auto heaviest = std::ranges::max_element(bytes, [](Estimate a, Estimate b) { return seems(a < b); });
  return heaviest == bytes.end() || seems(*heaviest <= 0) ? -1 : static_cast<int>(heaviest - bytes.begin());
}

/// The product of the extents of the stage's axes that `counts` accepts.
template <class Predicate>
Estimate extent_of(const Stage& stage, const Predicate& counts) {
  Estimate total = 1;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (counts(axis)) total *= ir::estimate(stage.axes[axis].extent);
  }
  return total;
}

Estimate grid_points(const Stages& stages, const Group& group) {
  const Member& any = group.members.front();
  return extent_of(stages[any.stage], [&](int axis) { return any.has_in_grid(axis); });
}

Estimate scratch_bytes(const Stages& stages, const Group& group) {
  std::vector<const Member*> passed_on;
  for (const Member& member : group.members) {
    for (const Read& read : stages[member.stage].reads) {
      const Member* producer = group.find(read.producer);
      if (producer != nullptr && std::ranges::count(passed_on, producer) == 0) passed_on.push_back(producer);
    }
  }
  Estimate bytes = 0;
  for (const Member* member : passed_on) {
    const Stage& stage = stages[member->stage];
    bytes += static_cast<double>(itemsize(stages.arrays[stage.array].type.dtype)) *
             extent_of(stage, [&](int axis) { return !member->has_in_grid(axis) && !stage.axes[axis].is_reduced(); });
  }
  return bytes;
}

/// Whether the stage has to do its reduced axes within one point of the grid.
bool keeps_to_one_point(const Stages& stages, const Stage& stage) {
  if (stage.is<Matmul, Attention>()) return true;
  return stage.array >= 0 && stages.target.depends_on_order(stage.combine(), stages.arrays[stage.array].type.dtype);
}

/// Whether threads could not share a scatter out through private copies of its result.
bool resists_copies(const Stages& stages, const Stage& stage) {
  return stage.is<Scatter>() && stages.target.accumulation == Target::Accumulation::private_copies &&
         (stage.combine() == ir::Combine::set ||
          seems(ir::estimate(stages.arrays[stage.array].type.elements()) > ir::estimate(stage.domain())));
}

/// Whether one large stage would have its lanes across the grid, around loops of its own, and another along its loops.
/// Nothing is transposed in such a kernel, so all that one of them touches would be gathered.
bool cross_each_other(const Stages& stages, const Group& group) {
  bool wants_grid = false, wants_loops = false;
  for (const Member& member : group.members) {
    const Stage& stage = stages[member.stage];
    if (member.grid.size() == stage.axes.size() ||
        seems(ir::estimate(stage.domain()) <= static_cast<double>(stages.target.small_domain)))
      continue;
    const int axis = contiguous_axis(stages, stage);
    if (axis < 0) continue;
    auto is_own_loop = [&](int each) { return !member.has_in_grid(each); };
    auto moves_both_ways = [&](const Read& read) {
      const ir::Expr offset = stages.offset(read.array, read.index);
      auto moves_it = [&](int each) { return is_own_loop(each) && offset.contains(ir::AtomKind::axis, each); };
      return ir::stride_along(offset, axis) == ir::Expr(1) && seems(extent_of(stage, moves_it) > 1);
    };
    if (is_own_loop(axis)) {
      wants_loops |= seems(extent_of(stage, is_own_loop) > stages.target.lanes);
    } else {
      wants_grid |= seems(ir::estimate(stage.axes[axis].extent) >= stages.target.lanes) &&
                    std::ranges::any_of(stage.reads, moves_both_ways);
    }
  }
  return wants_grid && wants_loops;
}

/// A matmul or an attention shares its kernel only with an epilogue: work on its finished elements, one at a time.
std::optional<std::string_view> find_objection_to_tiles(const Stages& stages, const Group& group, const Member& tiled) {
  const Stage& stage = stages[tiled.stage];
  for (const Read& read : stage.reads) {
    if (group.find(read.producer) != nullptr) return "a matrix product reads each element of a factor many times";
  }
  const bool are_elementwise = std::ranges::all_of(group.members, [&](const Member& member) {
    const Stage& other = stages[member.stage];
    if (&member == &tiled) return member.grid.size() == single(stages, member.stage).members[0].grid.size();
    const bool is_update = other.is<Scatter>() && other.as<Scatter>().predicate == ir::no_value;
    return (other.is<Map>() || is_update) && member.grid.size() == other.axes.size();
  });
  if (!are_elementwise) return "only elementwise work can follow a matrix product in its kernel";
  return std::nullopt;
}

}  // namespace

bool Member::has_in_grid(int axis) const { return std::ranges::find(grid, axis) != grid.end(); }

const Member* Group::find(int stage) const {
  const auto found = std::ranges::lower_bound(members, stage, {}, &Member::stage);
  return found != members.end() && found->stage == stage ? &*found : nullptr;
}

Group Group::restricted_to(const std::vector<size_t>& axes) const {
  Group restricted;
  for (const Member& member : members) {
    Member& kept = restricted.members.emplace_back(Member{member.stage, {}});
    for (const size_t axis : axes) kept.grid.push_back(member.grid[axis]);
  }
  return restricted;
}

Group single(const Stages& stages, int stage) {
  Member member{stage, {}};
  for (int id = 0; id < std::ssize(stages[stage].axes); ++id) {
    const StageAxis& axis = stages[stage].axes[id];
    if (!axis.is_serial && !(axis.is_reduced() && keeps_to_one_point(stages, stages[stage]))) member.grid.push_back(id);
  }
  return {{member}};
}

const Member* find_tiled(const Stages& stages, const Group& group) {
  const auto found = std::ranges::find_if(
      group.members, [&](const Member& member) { return stages[member.stage].is<Matmul, Attention>(); });
  return found == group.members.end() ? nullptr : &*found;
}

std::optional<std::string_view> find_objection(const Stages& stages, const Group& group) {
  int cost = 0;
  bool checks = false;
  bool writes = false;
  std::map<int, const Member*> scatters;  // the first into each array
  for (const Member& member : group.members) {
    cost += stages[member.stage].cost;
    checks |= stages[member.stage].is<Check>();
    writes |= stages[member.stage].written_parameter() >= 0;
    if (stages[member.stage].is<Scatter>() &&
        scatters.try_emplace(stages[member.stage].array, &member).first->second->grid != member.grid)
      return "their threads would scatter to the same elements";
  }
  if (group.members.size() > most_members || (group.members.size() > 1 && cost > largest_kernel_cost)) {
    return "the kernel would be too long to compile quickly";
  }
  if (checks && writes) return "a check must pass before a write begins";
  if (const Member* tiled = find_tiled(stages, group)) return find_objection_to_tiles(stages, group, *tiled);

  const Target& target = stages.target;
  const Estimate points = grid_points(stages, group);
  for (const Member& member : group.members) {
    const Stage& stage = stages[member.stage];
    const Estimate inner = extent_of(stage, [&](int axis) { return !member.has_in_grid(axis); });
    if (ir::provably_at_most(stage.domain(), target.small_domain) || seems(inner <= 1)) continue;
    const bool is_row = group.members.size() > 1 && member.grid.size() + 1 == stage.axes.size();
    if (seems(points < target.fewest_grid_points) &&
        seems(inner > (is_row ? target.longest_unshared_row : target.most_unshared_work)))
      return "they share too few rows to keep the threads busy";
    if (seems(inner > target.longest_column) && seems(points < target.ample_columns) &&
        member.has_in_grid(contiguous_axis(stages, stage))) {
      return "together they would walk down long columns";
    }
    auto is_reduced = [&](int axis) { return stage.axes[axis].is_reduced(); };
    const Estimate piece = extent_of(stage, [&](int axis) { return !member.has_in_grid(axis) && is_reduced(axis); });
    if (std::ranges::any_of(member.grid, is_reduced) && seems(piece > 1) && seems(piece < shortest_piece) &&
        seems(inner > piece * shortest_piece))
      return "together they would add to many sums in short pieces";
  }
  if (cross_each_other(stages, group)) return "they run through memory in different directions";
  if (seems(scratch_bytes(stages, group) > target.most_scratch_bytes))
    return "what passes between them would not fit in cache";
  return std::nullopt;
}

Group settle_grid(const Stages& stages, Group group) {
  for (size_t m = 0; m < group.members.size(); ++m) {
    const Member& member = group.members[m];
    const Stage& stage = stages[member.stage];
    std::vector<size_t> kept;
    for (size_t axis = 0; axis < member.grid.size(); ++axis) {
      if (!stage.axes[member.grid[axis]].is_reduced()) kept.push_back(axis);
    }
    if (kept.size() == member.grid.size()) continue;
    Group narrowed = group.restricted_to(kept);
    const bool beats_one_thread = resists_copies(stages, stage) &&
                                  seems(grid_points(stages, narrowed) >= stages.target.fewest_grid_points) &&
                                  seems(scratch_bytes(stages, narrowed) <= stages.target.most_scratch_bytes);
    if (beats_one_thread || !find_objection(stages, narrowed)) group = std::move(narrowed);
  }
  return group;
}

}  // namespace braze::fusion
