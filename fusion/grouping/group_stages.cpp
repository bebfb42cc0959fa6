#include <algorithm>

#include "fusion/grouping/dependency_order.hpp"
#include "fusion/grouping/group.hpp"
#include "ir/expr/estimate.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

// A merge that fails because a third stage lies between the two can succeed once that stage has joined one of them.
constexpr int most_rounds = 4;
// Pairing each reader of an array with only its nearest forerunners keeps the number of candidates linear.
constexpr size_t siblings_per_read = 3;

constexpr int unmatched = -1;

/// Two stages that would save memory traffic by sharing a kernel.
struct Link {
  int first, second;
  std::vector<int> counterparts;  // for each axis of `first`, the axis of `second` that moves with it
  ir::Estimate bytes;
  bool is_dependency;  // `second` reads `first`; otherwise both read a third array
  std::string_view refusal{};
};

std::vector<int> match_producer(const Stage& producer, const Read& read) {
  std::vector<int> counterparts(producer.axes.size(), unmatched);
  for (int axis = 0; axis < std::ssize(producer.axes); ++axis) {
    if (producer.axes[axis].is_reduced() || read.index.empty()) continue;
    const ir::Expr position = coordinate(producer, axis, read.index);
    const ir::Atom* atom = position.as_atom();
    if (atom != nullptr && atom->kind == ir::AtomKind::axis && atom->left == producer.axes[axis].extent) {
      counterparts[axis] = atom->id;
    }
  }
  return counterparts;
}

struct Reader {
  int stage;
  ir::Expr offset;
};

std::vector<int> match_sibling(const Stages& stages, const Reader& first, const Reader& second) {
  const std::vector<StageAxis>& ours = stages[first.stage].axes;
  const std::vector<StageAxis>& theirs = stages[second.stage].axes;
  std::vector<int> counterparts(ours.size(), unmatched);
  for (int axis = 0; axis < std::ssize(ours); ++axis) {
    const std::optional<ir::Expr> stride = ir::stride_along(first.offset, axis);
    for (int other = 0; stride && *stride != 0 && other < std::ssize(theirs); ++other) {
      if (ours[axis].extent == theirs[other].extent && stride == ir::stride_along(second.offset, other)) {
        counterparts[axis] = other;
      }
    }
  }
  return counterparts;
}

/// Whether they combine into the same array in the same way, so that their elements may take turns.
bool commute(const Stage& a, const Stage& b) {
  return a.is<Scatter>() && b.is<Scatter>() && a.array == b.array && a.combine() == b.combine() &&
         a.combine() != ir::Combine::set &&
         std::ranges::equal(a.axes, b.axes, [](const StageAxis& x, const StageAxis& y) {
           return x.extent == y.extent && x.dim == y.dim && x.stride == y.stride;
         });
}

class Grouper {
 public:
  explicit Grouper(const Stages& stages) : stages_(stages), order_(stages.size()), dependencies_(stages.size()) {
    for (int stage = 0; stage < stages.size(); ++stage) groups_.push_back(single(stages, stage));
    collect_links();
  }

  Grouping run() {
    std::vector<Link*> by_saving;
    by_saving.reserve(links_.size());
    for (Link& link : links_) by_saving.push_back(&link);
    std::ranges::stable_sort(by_saving, [](const Link* a, const Link* b) { return seems(a->bytes > b->bytes); });
    bool changed = true;
    for (int round = 0; changed && round < most_rounds; ++round) {
      changed = false;
      for (Link* link : by_saving) changed |= try_merge(*link);
    }
    return finish();
  }

 private:
  void collect_links() {
    std::vector<std::vector<Reader>> readers(stages_.arrays.size());
    for (int id = 0; id < stages_.size(); ++id) {
      const Stage& stage = stages_[id];
      for (const int earlier : stage.after) order_.add_edge(earlier, id);
      for (const Read& read : stage.reads) {
        const ir::Estimate bytes = ir::estimate(stages_.arrays[read.array].bytes());
        if (const int producer = read.producer; producer >= 0) {
          order_.add_edge(producer, id);
          dependencies_[id].push_back(links_.size());
          links_.push_back({producer, id, match_producer(stages_[producer], read), 2 * bytes, true});
        }
        std::vector<Reader>& others = readers[read.array];
        if (stage.has_fixed_axes() || (!others.empty() && others.back().stage == id)) continue;
        const Reader reader{id, stages_.offset(read.array, read.index)};
        for (const Reader& other : std::span(others).last(std::min(others.size(), siblings_per_read))) {
          links_.push_back({other.stage, id, match_sibling(stages_, other, reader), bytes, false});
        }
        others.push_back(reader);
      }
    }
  }

  /// The pairs of grid axes, of `a` and of `b`, that one link between the groups allows.
  static std::set<std::pair<size_t, size_t>> pair_axes(const Link& link, const Group& a, const Group& b) {
    const bool forward = a.find(link.first) != nullptr;
    const std::vector<int>& firsts = (forward ? a : b).find(link.first)->grid;
    const std::vector<int>& seconds = (forward ? b : a).find(link.second)->grid;
    std::set<std::pair<size_t, size_t>> pairs;
    for (size_t j = 0; j < seconds.size(); ++j) {
      const auto match = std::ranges::find(firsts, seconds[j], [&](int axis) { return link.counterparts[axis]; });
      if (match == firsts.end()) continue;
      const auto i = static_cast<size_t>(match - firsts.begin());
      pairs.insert(forward ? std::pair(i, j) : std::pair(j, i));
    }
    return pairs;
  }

  /// The group that `a` and `b` would make, or why they cannot.
  std::variant<Group, std::string_view> unite(const Link& cause, const Group& a, const Group& b) const {
    if (stages_[cause.first].fences_before != stages_[cause.second].fences_before)
      return "a checkpoint is computed again between them";
    std::vector<const Link*> crossing;
    for (const auto& [group, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      for (const Member& member : group->members) {
        const Stage& stage = stages_[member.stage];
        if (stage.is<Control>()) return "control flow runs between kernels";
        if (stage.is<Routine>()) return "a library routine runs between kernels";
        for (const int earlier : stage.after) {
          if (other->find(earlier) != nullptr && !commute(stages_[earlier], stage))
            return "an array is updated once its old version is complete and read";
        }
        for (const size_t link : dependencies_[member.stage]) {
          if (other->find(links_[link].first) == nullptr) continue;
          if (stages_[links_[link].first].is<Scatter>()) return "a scatter is complete only at its end";
          crossing.push_back(&links_[link]);
        }
      }
    }
    if (crossing.empty()) crossing.push_back(&cause);

    std::set<std::pair<size_t, size_t>> common = pair_axes(*crossing.front(), a, b);
    for (const Link* link : std::span(crossing).subspan(1)) {
      const auto allowed = pair_axes(*link, a, b);
      std::erase_if(common, [&](const auto& pair) { return !allowed.contains(pair); });
    }
    std::vector<size_t> of_a;
    std::vector<size_t> of_b;
    for (const auto& [i, j] : common) {
      of_a.push_back(i);
      of_b.push_back(j);
    }
    Group united;
    std::ranges::merge(a.restricted_to(of_a).members, b.restricted_to(of_b).members, std::back_inserter(united.members),
                       {}, &Member::stage, &Member::stage);
    if (const auto objection = find_objection(stages_, united)) return *objection;
    return united;
  }

  bool try_merge(Link& link) {
    const int a = order_.find(link.first);
    const int b = order_.find(link.second);
    if (a == b) return false;
    auto united = unite(link, groups_[a], groups_[b]);
    if (const auto* objection = std::get_if<std::string_view>(&united)) {
      link.refusal = *objection;
      return false;
    }
    if (!order_.merge(a, b)) {
      link.refusal = "another kernel has to run between them";
      return false;
    }
    groups_[a] = std::get<Group>(std::move(united));
    return true;
  }

  Grouping finish() {
    const std::vector<int> ranks =
        rank_groups(stages_, [&](int stage) -> const Group& { return groups_[order_.find(stage)]; });
    Grouping result;
    for (const int id : order_.sorted([&](int each) { return ranks[each]; })) result.groups.push_back(groups_[id]);
    std::set<std::pair<int, int>> reported;
    for (const Link& link : links_) {
      if (!link.is_dependency || order_.find(link.first) == order_.find(link.second)) continue;
      if (reported.emplace(link.first, link.second).second)
        result.cuts.push_back({link.first, link.second, link.refusal});
    }
    return result;
  }

  const Stages& stages_;
  DependencyOrder order_;
  std::vector<Group> groups_;  // by the vertex of `order_`
  std::vector<Link> links_;
  std::vector<std::vector<size_t>> dependencies_;  // for each stage, the links to its producers
};

}  // namespace

Grouping group_stages(const Stages& stages) { return Grouper(stages).run(); }

std::string print(const Stages& stages, const Grouping& grouping) {
  std::string text;
  for (const Group& group : grouping.groups) {
    text += fmt::format("group {}\n", &group - grouping.groups.data());
    for (const auto& [stage, grid] : group.members)
      text += fmt::format("stage {} on the grid [{}]: {}", stage,
                          support::join(grid, [](int axis) { return fmt::format("i{}", axis); }), print(stages[stage]));
  }
  for (const auto& [from, to, reason] : grouping.cuts) text += fmt::format("cut from {} to {}: {}\n", from, to, reason);
  return text;
}

}  // namespace braze::fusion
