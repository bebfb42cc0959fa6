#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "fusion/gpu/gpu.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Estimate;
using ir::Statement;
using ir::warp;
using Kind = Statement::Kind;
using Uses = std::map<ir::Value, int>;

// So many packs fill a line of the cache.
constexpr int packs_in_line = 8;
// Larger teams wait longer at their barriers, which only a long row repays.
constexpr int usual_block = 256, largest_block = 1024;

int power_of_two_from(Estimate count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(ceil(count).clamped(1, most))));
}

Estimate packs_of(const ir::Axis& axis) { return ir::estimate(axis.extent) / std::max(axis.unroll, 1); }

Uses count_uses(const ir::Block& body) {
  Uses uses;
  ir::for_each_statement(body, [&](const Statement& each) {
    ir::for_each_input(each, [&](ir::Value input) { ++uses[input]; });
    for (const ir::Accumulator& accumulator : each.accumulators) ++uses[accumulator.input];
    for (const ir::Carry& carry : each.carries) ++uses[carry.next];
  });
  return uses;
}

/// The accumulator of an inner loop that this one only continues, as in a cascaded sum.
ir::Accumulator* find_continued(ir::Block& body, const ir::Accumulator& outer, const Uses& uses) {
  ir::Value value = outer.input;
  const auto widening = std::ranges::find(body, value, &Statement::result);
  if (widening != body.end() && widening->op == ir::Op::cast && widening->dtype == f64 && uses.at(value) == 1)
    value = widening->operands[0];
  for (Statement& loop : body) {
    for (ir::Accumulator& inner : loop.accumulators) {
      if (inner.result == value && inner.combine == outer.combine && uses.at(value) == 1 &&
          (inner.dtype == outer.dtype || (inner.dtype == f32 && inner.combine == ir::Combine::add)))
        return &inner;
    }
  }
  return nullptr;
}

class TeamMaker {
 public:
  explicit TeamMaker(ir::Kernel& kernel) : kernel_(kernel), uses_(count_uses(kernel.body)) { join_late(kernel.body); }

  int choose_team(const GpuTuning& tuning) {
    if (multiplies_tiles(kernel_.body)) return ir::Fragments::team;
    Estimate packs = 1;
    double sums = 0;  // which each take as many registers as the row does
    ir::for_each_statement(kernel_.body, [&](Statement& each) {
      if (each.axis.across_lanes) packs = max(packs, packs_of(each.axis));
      if (const Statement* inner = find_inner_lanes(each))
        packs = max(packs, packs_of(inner->axis) * ir::estimate(each.axis.extent));
      for (const Statement& store : each.body)
        sums += static_cast<double>(store.kind == Kind::store &&
                                    kernel_.buffers[store.buffer].role == ir::Buffer::Role::reduction);
    });
    const Estimate busy = packs * (1 + sums) / static_cast<double>(tuning.packs_in_thread);
    const Estimate filling =
        static_cast<double>(tuning.filling_blocks * usual_block) / ir::estimate(kernel_.on_gpu().tasks);
    const int most = seems(busy >= usual_block) ? largest_block : usual_block;
    return power_of_two_from(min(packs, max(max(busy, filling), packs_in_line)), most);
  }

  /// A loop that is too short for its threads leaves some to the loop around it.
  void share(ir::Block& block, int threads) {
    for (Statement& loop : block) {
      if (loop.axis.groups > 1) continue;  // it walks a fragment
      if (loop.axis.across_lanes) {
        loop.axis.groups = threads;
        continue;
      }
      if (const Statement* inner = find_inner_lanes(loop)) {
        // Only a warp or a whole block can meet.
        const bool meets = std::ranges::any_of(inner->accumulators, &ir::Accumulator::is_joined) ||
                           std::ranges::count(loop.body, Kind::store, &Statement::kind) > 0;
        const int groups = power_of_two_from(
            ir::estimate(loop.axis.extent),
            threads / power_of_two_from(packs_of(inner->axis), meets ? std::min(warp, threads) : threads));
        if (!meets || threads / groups <= warp) loop.axis.groups = groups;
      }
      share(loop.body, threads / loop.axis.groups);
    }
  }

 private:
  void join_late(ir::Block& block) {
    for (Statement& loop : block) {
      if (loop.axis.across_lanes) {
        for (ir::Accumulator& each : loop.accumulators) each.is_joined = true;
        continue;
      }
      join_late(loop.body);
      for (ir::Accumulator& each : loop.accumulators) {
        if (ir::Accumulator* inner = find_continued(loop.body, each, uses_))
          each.is_joined = std::exchange(inner->is_joined, false);
      }
    }
  }

  /// The one loop within this one, if that is across lanes, and the steps of this one can run side by side.
  const Statement* find_inner_lanes(Statement& loop) const {
    const auto inner = std::ranges::find(loop.body, Kind::loop, &Statement::kind);
    if (inner == loop.body.end() || !inner->axis.across_lanes || !loop.carries.empty() ||
        loop.predicate != ir::no_value || std::ranges::count(loop.body, Kind::loop, &Statement::kind) > 1)
      return nullptr;
    auto has_order = [&](const Statement& each) {
      return each.kind == Kind::running || each.kind == Kind::multiply ||
             (each.kind == Kind::store &&
              (each.offset.contains(ir::AtomKind::loaded) || !each.offset.contains(ir::AtomKind::axis, loop.axis.id)));
    };
    auto takes_shares = [&](const ir::Accumulator& each) {
      const ir::Accumulator* continued = find_continued(loop.body, each, uses_);
      return continued != nullptr && !continued->is_joined;
    };
    return !ir::any_statement(loop.body, has_order) && std::ranges::all_of(loop.accumulators, takes_shares) ? &*inner
                                                                                                            : nullptr;
  }

  ir::Kernel& kernel_;
  Uses uses_;
};

}  // namespace

void form_teams(ir::Kernel& kernel, const GpuTuning& tuning) {
  auto& schedule = std::get<ir::GpuSchedule>(kernel.schedule);
  TeamMaker maker(kernel);
  schedule.team = maker.choose_team(tuning);
  schedule.block = schedule.team <= warp ? static_cast<int>(tuning.team_block) : schedule.team;
  maker.share(kernel.body, schedule.team);
}

}  // namespace braze::fusion
