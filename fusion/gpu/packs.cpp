// The plain entry point tests each pack: one that is whole and aligned moves at once, and a head or a tail by elements.
// If sizes and strides can all be multiples of a pack, a second entry point has no such tests.
#include <algorithm>

#include "fusion/gpu/gpu.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::AtomKind;
using ir::Expr;
using ir::Statement;

// More than this for one stream, or more streams, costs registers and gains nothing.
constexpr int64_t most_pack_bytes = 32;
constexpr int most_packed_streams = 16;
// More expensive work does not wait for memory, and would only be compiled several times over.
constexpr int max_packed_cost = 400;
// In a shorter row, the head and the tail would be most of the packs.
constexpr double fewest_ragged_packs = 4;

/// Adds the products of symbols that must be multiples of `pack` for `scale * expr` to be one at every point. Returns
/// whether that can be.
bool add_multiples(const Expr& expr, const Expr& scale, int pack, std::vector<Expr>& multiples) {
  auto add = [&](const Expr& product) {
    if (product.is_constant()) return product.constant() % pack == 0;
    if (std::ranges::count(multiples, product) == 0) multiples.push_back(product);
    return true;
  };
  return add(scale * expr.constant()) && std::ranges::all_of(expr.terms(), [&](const ir::Term& term) {
           Expr product = scale * term.coefficient;
           const ir::Atom* choice = nullptr;
           for (const ir::AtomRef& factor : term.factors) {
             if (factor->kind == AtomKind::symbol) product = product * Expr::of(factor);
             if (factor->kind == AtomKind::min || factor->kind == AtomKind::max) choice = factor.get();
           }
           if (choice == nullptr) return add(product);
           return add_multiples(choice->left, product, pack, multiples) &&
                  add_multiples(choice->right, product, pack, multiples);
         });
}

bool may_be_multiple(const Expr& expr, int pack) {
  std::vector<Expr> multiples;
  return add_multiples(expr, 1, pack, multiples);
}

Expr start_of(const Statement& access, const Run& run) { return ir::substitute_axis(access.offset, run.axis->id, 0); }

class Packer {
 public:
  Packer(ir::Kernel& kernel, std::span<const Run> runs)
      : kernel_(kernel), schedule_(std::get<ir::GpuSchedule>(kernel.schedule)) {
    std::ranges::copy_if(runs, std::back_inserter(runs_), [&](const Run& run) {
      const auto count = std::ssize(streams_of(run));
      return ir::is_straight(*run.body) && ir::static_cost(*run.body) <= max_packed_cost && count > 0 &&
             count <= most_packed_streams;
    });
  }

  void run(bool may_skew) {
    const int pack = choose_pack();
    for (const Run& run : runs_) {
      if (run.axis->unroll == 0 && pack > 1) run.axis->unroll = pack;
    }
    std::erase_if(runs_, [](const Run& run) { return run.axis->unroll == 0; });
    const bool has_second_entry =
        !runs_.empty() && std::ranges::none_of(runs_, [&](const Run& run) { return is_ragged(run, run.axis->unroll); });
    for (const Run& run : runs_) {
      if (has_second_entry) schedule_.pack = std::max(schedule_.pack, run.axis->unroll);
    }
    for (const Run& run : runs_) {
      for (Statement* access : streams_of(run)) {
        if (has_second_entry && !demand_alignment(*access, run)) continue;
        access->form = Statement::Form::packed;
        if (may_skew && !is_scratch(*access)) consider_for_skew(*access, run);
      }
    }
  }

 private:
  bool is_scratch(const Statement& access) const {
    return kernel_.buffers[access.buffer].role == ir::Buffer::Role::scratch;
  }

  /// The accesses that take neighbours.
  std::vector<Statement*> streams_of(const Run& run) const {
    std::vector<Statement*> streams;
    for (Statement& each : *run.body) {
      if (each.accesses_memory() && each.predicate == ir::no_value && each.combine == ir::Combine::set &&
          kernel_.buffers[each.buffer].registers == 0 && !each.offset.contains(AtomKind::loaded) &&
          ir::stride_along(each.offset, run.axis->id) == Expr(1))
        streams.push_back(&each);
    }
    return streams;
  }

  /// Whether none of the tensors that it streams can lie in whole and aligned packs.
  bool is_ragged(const Run& run, int pack) const {
    std::vector<Statement*> streams = streams_of(run);
    std::erase_if(streams, [&](const Statement* each) { return is_scratch(*each); });
    return !streams.empty() &&
           (!may_be_multiple(run.axis->extent, pack) || std::ranges::none_of(streams, [&](const Statement* each) {
             return may_be_multiple(start_of(*each, run), pack);
           }));
  }

  /// The widest that suits the runs which have none yet, or 1.
  int choose_pack() const {
    int64_t narrowest = ir::widest_access;
    int64_t widest = 1;
    for (const Run& run : runs_) {
      for (const Statement* access : run.axis->unroll == 0 ? streams_of(run) : std::vector<Statement*>()) {
        narrowest = std::min(narrowest, itemsize(access->dtype));
        widest = std::max(widest, itemsize(access->dtype));
      }
    }
    auto pack = static_cast<int>(std::min(ir::widest_access / narrowest, most_pack_bytes / widest));
    auto is_too_short = [&](const Run& run) {
      return run.axis->unroll == 0 && is_ragged(run, pack) &&
             seems(ir::estimate(run.axis->extent) < fewest_ragged_packs * pack);
    };
    while (pack > 1 && std::ranges::any_of(runs_, is_too_short)) pack /= 2;
    return pack;
  }

  /// Makes that a condition of the second entry point, if it can hold.
  bool demand_alignment(const Statement& access, const Run& run) {
    const int pack = run.axis->unroll;
    if (!may_be_multiple(run.axis->extent, pack) || !may_be_multiple(start_of(access, run), pack)) return false;
    for (const Expr& each : {run.axis->extent, start_of(access, run)})
      add_multiples(each, schedule_.pack / pack, schedule_.pack, schedule_.multiples);
    if (std::ranges::count(schedule_.packed_buffers, access.buffer) == 0)
      schedule_.packed_buffers.push_back(access.buffer);
    return true;
  }

  /// A stream that differs between the points of the grid comes from memory, and one that does not from the cache.
  void consider_for_skew(const Statement& access, const Run& run) {
    const bool moves = start_of(access, run).contains(AtomKind::axis);
    if (schedule_.skewed_by < 0 || (moves && !skew_moves_)) schedule_.skewed_by = access.buffer;
    skew_moves_ |= moves;
  }

  ir::Kernel& kernel_;
  ir::GpuSchedule& schedule_;
  std::vector<Run> runs_;
  bool skew_moves_ = false;
};

}  // namespace

void pack_runs(ir::Kernel& kernel, std::span<const Run> runs, bool may_skew) { Packer(kernel, runs).run(may_skew); }

}  // namespace braze::fusion
