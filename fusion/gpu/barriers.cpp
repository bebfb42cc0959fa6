#include <algorithm>
#include <set>

#include "fusion/gpu/gpu.hpp"

namespace braze::fusion {
namespace {

using ir::Statement;
using Kind = Statement::Kind;

/// The scratch that the threads of a team share.
struct Touched {
  std::set<int> read, written;

  void add(const Touched& other) {
    read.insert(other.read.begin(), other.read.end());
    written.insert(other.written.begin(), other.written.end());
  }
  bool conflicts_with(const Touched& later) const {
    return std::ranges::any_of(later.written,
                               [&](int each) { return read.contains(each) || written.contains(each); }) ||
           std::ranges::any_of(later.read, [&](int each) { return written.contains(each); });
  }
};

Touched touched_by(const ir::Kernel& kernel, const Statement& statement) {
  Touched touched;
  auto note = [&](std::set<int>& into, int id) {
    if (kernel.buffers[id].role == ir::Buffer::Role::scratch && kernel.buffers[id].registers == 0) into.insert(id);
  };
  if (statement.kind == Kind::load) note(touched.read, statement.buffer);
  if (statement.kind == Kind::store || statement.tile) note(touched.written, statement.buffer);
  if (statement.tile) note(touched.read, statement.tile->left.buffer), note(touched.read, statement.tile->right.buffer);
  for (const Statement& each : statement.body) touched.add(touched_by(kernel, each));
  return touched;
}

/// Whether it is a loop around several nests. Within one nest, no thread reads what another writes.
bool has_phases(const Statement& loop) {
  auto is_phase = [](const Statement& each) { return each.kind == Kind::loop || each.kind == Kind::multiply; };
  return !loop.axis.across_lanes &&
         (std::ranges::count_if(loop.body, is_phase) > 1 || std::ranges::any_of(loop.body, has_phases));
}

Touched place_in_loop(const ir::Kernel& kernel, ir::Block& body, Touched pending, int threads);

/// `pending` is what has been touched since the last barrier, before the block and then after it.
Touched place(const ir::Kernel& kernel, ir::Block& block, Touched pending, int threads) {
  for (auto each = block.begin(); each != block.end(); ++each) {
    if (has_phases(*each) && each->axis.groups == 1) {
      pending.add(place_in_loop(kernel, each->body, pending, threads));
      continue;
    }
    const Touched own = touched_by(kernel, *each);
    if (pending.conflicts_with(own)) {
      each = block.insert(each, Statement{.kind = Kind::barrier});
    } else if (has_phases(*each)) {
      place_in_loop(kernel, each->body, {}, threads / each->axis.groups);
    }
    pending.add(own);
    // A block passes a barrier to join a sum.
    if (each->kind == Kind::barrier ||
        (threads > ir::warp && std::ranges::any_of(each->accumulators, &ir::Accumulator::is_joined)))
      pending = {};
  }
  return pending;
}

/// A step follows either what came before the loop or the step before it.
Touched place_in_loop(const ir::Kernel& kernel, ir::Block& body, Touched pending, int threads) {
  pending.add(place(kernel, body, pending, threads));
  return place(kernel, body, std::move(pending), threads);
}

}  // namespace

void place_barriers(ir::Kernel& kernel) { place_in_loop(kernel, kernel.body, {}, kernel.on_gpu().team); }

}  // namespace braze::fusion
