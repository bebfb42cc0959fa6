// The passes over a graph. Each runs in linear time, enters regions, and keeps every result, write and error.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

/// Leaves no complex value. Parameters, results and the operands of control nodes become pairs in the same memory, and
/// all else a value for each part. Only `fold_constants` and `remove_dead_code` may come before it.
Graph split_complex(Graph graph);
bool has_complex_values(const Graph& graph);

/// Computes what is known at compile time: constants, views of constants, identities and empty tensors.
Graph fold_constants(const Graph& graph);
Graph eliminate_common_subexpressions(const Graph& graph);
Graph remove_dead_code(const Graph& graph);
/// Drops the checks that the bounds of their operand prove.
Graph remove_proven_checks(const Graph& graph);
/// Turns a scatter of one element per row into a comparison, which fuses like any elementwise work.
Graph densify_scatters(const Graph& graph);
/// Writes out in other primitives each `mix` and `attention` that has too few rows or columns to gain from tiles.
Graph expand_thin_attention(const Graph& graph);
/// The same, but it keeps an `attention` of few queries over many keys, for which a CPU has tiles too.
Graph expand_small_attention(const Graph& graph);
/// Moves the work that is the same in every step of a loop ahead of it.
Graph hoist_invariants(const Graph& graph);
/// Where a step changes only some elements of a carry, makes it write those and not copy the rest.
Graph write_carries_in_place(const Graph& graph);
/// A custom operator that takes tensors and gives only numbers moves up, as far as its operands and the effects before
/// it allow. That frees their memory, and lets what it sends elsewhere travel beside the rest of the work. Ranking
/// kernels could not do this, since effects keep the order of their nodes.
Graph consume_early(const Graph& graph);

/// As `expand_thin_attention`, whatever the sizes, and in matrix products alone.
Graph expand_attention(const Graph& graph);

/// Unlike the others, this adds errors: a check after each of the user's operators, that its results hold no NaN.
Graph check_for_nan(const Graph& graph);

/// Leaves the primitives of each `composite`, which only an exporter takes whole.
Graph remove_composites(const Graph& graph);

}  // namespace braze::ir
