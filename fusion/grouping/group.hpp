// A group is the stages of one kernel, and the axes that they have in common, which are its grid.
//
// Within one point of the grid a stage reads only what its producers made at that same point. That is the whole
// condition for fusing, whether the stages are elementwise, reductions over rows or columns, or scatters.
#pragma once
#include "fusion/stages/stage.hpp"

namespace braze::fusion {

struct Member {
  int stage = 0;
  std::vector<int> grid;  // its own axis for each axis of the grid

  bool has_in_grid(int axis) const;
};

struct Group {
  std::vector<Member> members;  // by stage

  const Member* find(int stage) const;
  /// The group with only these axes of its grid.
  Group restricted_to(const std::vector<size_t>& axes) const;
};

/// A stage alone, with every axis in the grid that can be.
Group single(const Stages& stages, int stage);
/// The member that is a matmul or an attention, if any.
const Member* find_tiled(const Stages& stages, const Group& group);

/// Why the group would make a poor kernel, or nothing if it would make a good one.
std::optional<std::string_view> find_objection(const Stages& stages, const Group& group);

/// Takes reduced axes out of the grid where that is good for speed. Those that stay need grid accumulators.
Group settle_grid(const Stages& stages, Group group);

/// For each stage, a number by which to order the groups that are ready to run.
std::vector<int> rank_groups(const Stages& stages, const std::function<const Group&(int)>& group_of);

struct Grouping {
  struct Cut {
    int producer, consumer;
    std::string_view reason;
  };

  std::vector<Group> groups;  // in the order to run them
  std::vector<Cut> cuts;      // the reads that cross groups
};

/// Merges stages greedily, by bytes saved.
Grouping group_stages(const Stages& stages);

/// Each group with its stages, and why the others are apart.
std::string print(const Stages& stages, const Grouping& grouping);

}  // namespace braze::fusion
