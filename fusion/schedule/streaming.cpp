// A store reads its cache line first. When a kernel moves more than the caches hold, its results would be evicted
// unread, so they go straight to memory.
#include <algorithm>
#include <numeric>
#include <set>

#include "fusion/schedule/schedule.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;

// A core gathers streamed lines in a handful of buffers, and one that is flushed half full is very slow.
constexpr size_t most_streams = 4;
// For the same reason a row must have whole lines, or so many that its ends do not count.
constexpr double shortest_even_row = 256, shortest_uneven_row = 16384;

class Survey {
 public:
  explicit Survey(const ir::Kernel& kernel) : kernel_(kernel), axes_(kernel.grid), bytes_(kernel.buffers.size()) {
    visit(kernel.body);
  }

  Expr bytes() const { return std::accumulate(bytes_.begin(), bytes_.end(), Expr()); }

  std::vector<int> fit_buffers() const {
    std::vector<int> buffers;
    std::ranges::set_difference(fit_, unfit_, std::back_inserter(buffers));
    return buffers;
  }

 private:
  void visit(const ir::Block& block) {
    for (const ir::Statement& statement : block) {
      if (statement.accesses_memory()) add(statement);
      if (statement.kind != ir::Statement::Kind::loop) continue;
      axes_.push_back(statement.axis);
      visit(statement.body);
      axes_.pop_back();
    }
  }

  void add(const ir::Statement& access) {
    const ir::Buffer& buffer = kernel_.buffers[access.buffer];
    if (buffer.role == ir::Buffer::Role::scratch) return;
    Expr bytes = itemsize(access.dtype);
    for (const ir::Axis& axis : axes_) {
      if (access.offset.contains(ir::AtomKind::axis, axis.id)) bytes *= at_most(axis.extent);
    }
    if (seems(ir::estimate(bytes) > ir::estimate(bytes_[access.buffer]))) bytes_[access.buffer] = bytes;
    const bool is_only_written = access.kind == ir::Statement::Kind::store && buffer.role == ir::Buffer::Role::output &&
                                 !buffer.initial && access.combine == ir::Combine::set;
    (is_only_written && fills_lines(access) ? fit_ : unfit_).insert(access.buffer);
  }

  bool fills_lines(const ir::Statement& store) const {
    if (axes_.empty() || !axes_.back().across_lanes || store.predicate != ir::no_value) return false;
    const Expr row = at_most(axes_.back().extent) * itemsize(store.dtype);
    const bool is_even = !row.is_constant() || row.constant() % cache_line == 0;
    return ir::stride_along(store.offset, axes_.back().id) == Expr(1) &&
           seems(ir::estimate(row) >= (is_even ? shortest_even_row : shortest_uneven_row));
  }

  const ir::Kernel& kernel_;
  std::vector<ir::Axis> axes_;
  std::vector<Expr> bytes_;  // for each buffer
  std::set<int> fit_, unfit_;
};

}  // namespace

Expr choose_streams(ir::Kernel& kernel, const Cores& cores) {
  const Survey survey(kernel);
  Expr spare_bytes = cores.shared_cache_bytes - survey.bytes();
  const std::vector<int> buffers = survey.fit_buffers();
  if (buffers.empty() || buffers.size() > most_streams || ir::provably_at_most(1, spare_bytes)) return 0;
  for (const int buffer : buffers) kernel.buffers[buffer].is_streamed = true;
  return spare_bytes;
}

}  // namespace braze::fusion
