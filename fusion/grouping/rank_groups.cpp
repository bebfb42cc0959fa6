// Writes go last: once nothing else needs the old values or can fail, they can be made in place. One that follows a
// reduction goes as soon as that holds, since its operands are large to keep.
#include <algorithm>

#include <ranges>
#include "fusion/grouping/group.hpp"

namespace braze::fusion {

namespace {

const Member* find_last_reduction(const Stages& stages, const Group& group) {
  if (const Member* tiled = find_tiled(stages, group)) return tiled;
  const auto members = std::views::reverse(group.members);
  const auto found = std::ranges::find_if(members, [&](const Member& each) { return stages[each.stage].is<Reduce>(); });
  return found == members.end() ? nullptr : &*found;
}

}  // namespace

std::vector<int> rank_groups(const Stages& stages, const std::function<const Group&(int)>& group_of) {
  std::vector<int> ranks(stages.size());
  std::vector<int> last_reads(stages.arrays.size());
  int last_fallible = 0;
  auto writes = [&](const Member& member) { return stages[member.stage].written_parameter() >= 0; };
  for (int id = 0; id < stages.size(); ++id) {
    const Group& group = group_of(id);
    ranks[id] = group.members.back().stage + (std::ranges::any_of(group.members, writes) ? stages.size() : 0);
    if (stages[id].can_fail()) last_fallible = std::max(last_fallible, ranks[id]);
    const bool may_move = ranks[id] >= stages.size() && find_last_reduction(stages, group) != nullptr;
    for (const Read& read : stages[id].reads) {
      auto is_own = [&](const Member& member) { return stages[member.stage].written_parameter() == read.array; };
      if (!may_move || std::ranges::none_of(group.members, is_own))
        last_reads[read.array] = std::max(last_reads[read.array], ranks[id]);
    }
  }
  std::vector<int> doubled;  // to leave room just after each
  for (int id = 0; id < stages.size(); ++id) {
    const Member* reduction = ranks[id] >= stages.size() ? find_last_reduction(stages, group_of(id)) : nullptr;
    int earliest = reduction != nullptr ? std::max(reduction->stage, last_fallible) : ranks[id];
    for (const Member& member : group_of(id).members) {
      if (reduction != nullptr && writes(member))
        earliest = std::max(earliest, last_reads[stages[member.stage].written_parameter()]);
    }
    doubled.push_back(2 * earliest + static_cast<int>(reduction != nullptr));
  }
  return doubled;
}

}  // namespace braze::fusion
