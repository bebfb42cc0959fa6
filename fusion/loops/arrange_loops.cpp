#include <algorithm>

#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using Statements = std::vector<ir::Statement*>;

Statements statements_of(std::span<Nest> nests) {
  Statements all;
  for (Nest& nest : nests) for_each_statement(nest, [&](ir::Statement& statement) { all.push_back(&statement); });
  return all;
}

/// Positive if memory would rather have `outer` inside `inner`. A store outvotes a load, as it reads the line too.
int votes_to_swap(const Statements& statements, const ir::Axis& outer, const ir::Axis& inner) {
  int votes = 0;
  for (const ir::Statement* statement : statements) {
    if (!statement->accesses_memory()) continue;
    const std::optional<Expr> a = ir::stride_along(statement->offset, outer.id);
    const std::optional<Expr> b = ir::stride_along(statement->offset, inner.id);
    if (!a || !b || *a == 0 || *b == 0 || *a == *b) continue;
    const int weight = statement->kind == ir::Statement::Kind::store ? 3 : 2;
    votes += seems(ir::estimate(*a) < ir::estimate(*b)) ? weight : -weight;
  }
  return votes;
}

/// An axis passes those that nothing compares it with, if it belongs outside one that is further out.
void sort_by_stride(std::vector<ir::Axis>& axes, const Statements& statements) {
  for (auto moved = axes.begin(); moved != axes.end(); ++moved) {
    auto place = moved;
    for (auto other = moved; other != axes.begin();) {
      const int votes = votes_to_swap(statements, *--other, *moved);
      if (votes < 0 || moved->extent.contains(ir::AtomKind::axis, other->id)) break;
      if (votes > 0) place = other;
    }
    std::rotate(place, moved, moved + 1);
  }
}

void coalesce(std::vector<ir::Axis>& axes, const Statements& statements) {
  for (size_t i = axes.size(); i-- > 1;) {
    const ir::Axis outer = axes[i - 1];
    const ir::Axis inner = axes[i];
    const bool contiguous = std::ranges::all_of(statements, [&](const ir::Statement* statement) {
      const std::optional<Expr> stride = ir::stride_along(statement->offset, inner.id);
      return stride && ir::stride_along(statement->offset, outer.id) == *stride * inner.extent;
    });
    if (!contiguous) continue;
    axes[i - 1] = {inner.id, outer.extent * inner.extent};
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(i));
    for (ir::Statement* statement : statements) {
      const Expr without_outer = ir::substitute_axis(statement->offset, outer.id, 0);
      statement->offset = ir::substitute_axis(without_outer, inner.id, axes[i - 1].variable());
    }
  }
}

void arrange(std::vector<ir::Axis>& axes, const Statements& statements) {
  sort_by_stride(axes, statements);
  coalesce(axes, statements);
}

/// Loops cannot move or join across the start of a reduction, and a scan's stays innermost.
void arrange(Nest& nest) {
  const Statements statements = statements_of({&nest, 1});
  std::set<size_t> starts{0, nest.loops.size()};
  for (const Reduction& reduction : nest.reductions) starts.insert(reduction.depth);
  if (std::ranges::count(nest.body, ir::Statement::Kind::running, &ir::Statement::kind) > 0)
    starts.insert(nest.loops.size() - 1);

  std::vector<ir::Axis> loops;
  std::vector<size_t> new_depths(nest.loops.size());
  for (auto start = starts.begin(); std::next(start) != starts.end(); ++start) {
    std::vector<ir::Axis> run(nest.loops.begin() + static_cast<ptrdiff_t>(*start),
                              nest.loops.begin() + static_cast<ptrdiff_t>(*std::next(start)));
    arrange(run, statements);
    new_depths[*start] = loops.size();
    loops.insert(loops.end(), run.begin(), run.end());
  }
  nest.loops = std::move(loops);
  for (Reduction& reduction : nest.reductions) reduction.depth = new_depths[reduction.depth];
}

bool accumulates_along(const LoopNests& kernel, const ir::Statement& statement, const ir::Axis& axis) {
  return statement.kind == ir::Statement::Kind::store && statement.predicate == ir::no_value &&
         kernel.buffers[statement.buffer].role == ir::Buffer::Role::reduction &&
         !statement.offset.contains(ir::AtomKind::axis, axis.id);
}

/// Without this, a grid accumulator would go to memory once per element.
void block_grid_accumulators(LoopNests& kernel) {
  if (kernel.nests.size() != 1 || !kernel.nests.front().loops.empty()) return;
  Nest& nest = kernel.nests.front();
  for (size_t position = kernel.grid.size(); position-- > 0;) {
    const ir::Axis axis = kernel.grid[position];
    const auto stores = std::ranges::stable_partition(
        nest.body, [&](const ir::Statement& statement) { return !accumulates_along(kernel, statement, axis); });
    if (stores.empty()) continue;
    for (ir::Statement& store : stores) {
      const ir::Accumulator accumulator{kernel.value_count++, store.operands[0], store.combine, store.dtype};
      store.operands[0] = accumulator.result;
      nest.reductions.push_back({accumulator, 0, {std::move(store)}});
    }
    nest.body.erase(stores.begin(), stores.end());

    const bool is_row = position + 1 == kernel.grid.size();
    const auto [outer, inner] =
        split_into_blocks(kernel, nest, axis, is_row ? kernel.target.row_block : kernel.target.column_block);
    nest.loops = {inner};
    kernel.grid[position] = outer;
    drop_unit_axes(kernel.grid);
    return;
  }
}

}  // namespace

void arrange_loops(LoopNests& kernel) {
  arrange(kernel.grid, statements_of(kernel.nests));
  for (Nest& nest : kernel.nests) arrange(nest);
  block_grid_accumulators(kernel);
}

}  // namespace braze::fusion
