#include "ir/kernel/schedule.hpp"

namespace braze::ir {

bool is_multiple(const Expr& expr, int pack, std::optional<std::span<const int64_t>> scalars) {
  return expr.constant() % pack == 0 && std::ranges::all_of(expr.terms(), [&](const Term& term) {
           int64_t residue = term.coefficient % pack;
           for (const AtomRef& factor : term.factors) {
             const bool chooses = factor->kind == AtomKind::min || factor->kind == AtomKind::max;
             if (factor->kind == AtomKind::symbol)
               residue = scalars ? residue * ((*scalars)[factor->id] % pack) % pack : 0;
             if (chooses && is_multiple(factor->left, pack, scalars) && is_multiple(factor->right, pack, scalars))
               residue = 0;
           }
           return residue == 0;
         });
}

Expr scratch_pitch(const Expr& elements, DType dtype) {
  const int64_t unit = widest_access / itemsize(dtype);
  return ceildiv(max(elements, 1), unit) * unit;
}

}  // namespace braze::ir
