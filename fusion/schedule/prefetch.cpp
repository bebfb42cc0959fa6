#include <algorithm>
#include <set>

#include "fusion/schedule/schedule.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;

// The hardware follows a shorter row by itself, and a longer one would be evicted before its turn.
constexpr double shortest_row = 128;
constexpr double longest_row = 16384;

bool is_row_loop(const ir::Statement& statement) {
  if (statement.kind != ir::Statement::Kind::loop || !statement.axis.across_lanes) return false;
  const ir::Estimate length = ir::estimate(statement.axis.extent);
  return seems(shortest_row <= length) && seems(length <= longest_row);
}

}  // namespace

void add_prefetches(ir::Kernel& kernel) {
  std::vector<ir::Statement*> loops;
  for (ir::Statement& statement : kernel.body) {
    if (is_row_loop(statement)) loops.push_back(&statement);
  }
  if (loops.size() < 2 || kernel.grid.empty()) return;

  ir::Statement* host = std::ranges::max(loops, {}, [](const ir::Statement* loop) { return static_cost(loop->body); });
  ir::Block prefetches;
  std::set<int> touched;
  for (const ir::Statement* loop : loops) {
    for (const ir::Statement& access : loop->body) {
      if (!access.accesses_memory() || !touched.insert(access.buffer).second || loop == host) continue;
      const std::optional<Expr> next_row = ir::stride_along(access.offset, kernel.grid.back().id);
      if (loop->axis.extent != host->axis.extent || access.offset.contains(ir::AtomKind::loaded) || !next_row ||
          *next_row == 0 || ir::stride_along(access.offset, loop->axis.id) != Expr(1) ||
          kernel.buffers[access.buffer].is_streamed) {
        continue;
      }
      const Expr offset = ir::substitute_axis(access.offset, loop->axis.id, host->axis.variable());
      prefetches.push_back({.kind = ir::Statement::Kind::prefetch,
                            .dtype = access.dtype,
                            .buffer = access.buffer,
                            .offset = loop < host ? offset + *next_row : offset});
    }
  }
  host->body.insert(host->body.begin(), prefetches.begin(), prefetches.end());
}

}  // namespace braze::fusion
