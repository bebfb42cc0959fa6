// What can be known of an expression before its symbols are.
#pragma once
#include "ir/expr/expr.hpp"

namespace braze::ir {

Interval range_of(const Expr& expr);
/// The range of floordiv, mod, min or max over operands with these ranges.
Interval range_of(AtomKind kind, Interval left, Interval right);
bool is_bounded(Interval range);

/// These answer false when they cannot tell.
bool provably_at_most(const Expr& a, const Expr& b);
bool provably_within(const Expr& index, const Expr& extent);
bool provably_unequal(const Expr& a, const Expr& b);

}  // namespace braze::ir
