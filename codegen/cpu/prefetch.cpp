#include "codegen/cpu/prefetch.hpp"

#include <algorithm>
#include <set>

#include "codegen/cpu/schedule.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::codegen::cpu {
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

Prefetching plan_prefetching(const ir::Kernel& kernel) {
  std::vector<const ir::Statement*> loops;
  for (const ir::Statement& statement : kernel.body) {
    if (is_row_loop(statement)) loops.push_back(&statement);
  }
  if (loops.size() < 2 || kernel.grid.empty()) return {};

  Prefetching plan{std::ranges::max(loops, {}, [](const ir::Statement* loop) { return static_cost(loop->body); }), {}};
  std::set<int> touched;
  for (const ir::Statement* loop : loops) {
    for (const ir::Statement& access : loop->body) {
      if (!access.accesses_memory() || !touched.insert(access.buffer).second || loop == plan.loop) continue;
      const std::optional<Expr> next_row = ir::stride_along(access.offset, kernel.grid.back().id);
      if (loop->axis.extent != plan.loop->axis.extent || access.offset.contains(ir::AtomKind::loaded) || !next_row ||
          *next_row == 0 || ir::stride_along(access.offset, loop->axis.id) != Expr(1)) {
        continue;
      }
      const Expr offset = ir::substitute_axis(access.offset, loop->axis.id, plan.loop->axis.variable());
      plan.streams.push_back({access.buffer, loop < plan.loop ? offset + *next_row : offset});
    }
  }
  return plan;
}

void emit_prefetch(const Frame& frame, const Prefetch& prefetch, DType dtype, LLVMValueRef base) {
  Builder& builder = frame.builder;
  const Lanes first = frame.first_lane(prefetch.offset * itemsize(dtype)).only(0);
  const auto bytes = static_cast<int64_t>(frame.flight->parts) * builder.width() * itemsize(dtype);
  for (int64_t line = 0; line < bytes; line += cache_line)
    builder.prefetch(builder.address(base, u8, (first + builder.index(line)).part(0)));
}

}  // namespace braze::codegen::cpu
