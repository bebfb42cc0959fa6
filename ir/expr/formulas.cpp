#include "ir/expr/formulas.hpp"

#include <map>

#include "support/diagnostics.hpp"

namespace braze::ir {

class Formulas::Writer {
 public:
  explicit Writer(std::vector<Step>& steps) : steps_(steps) {}

  int64_t write(const Expr& expr) {
    int64_t total = add(Kind::constant, expr.constant());
    for (const Term& term : expr.terms()) {
      int64_t product = add(Kind::constant, term.coefficient);
      for (const AtomRef& factor : term.factors) product = add(Kind::multiply, product, write(*factor));
      total = add(Kind::add, total, product);
    }
    return total;
  }

 private:
  using Kind = Step::Kind;

  int64_t write(const Atom& atom) {
    if (atom.kind == AtomKind::symbol) return add(Kind::symbol, atom.id);
    support::ensure(!atom.is_leaf(), "a size has an unbound atom");
    if (const auto found = atoms_.find(&atom); found != atoms_.end()) return found->second;
    const int64_t left = write(atom.left);
    const int64_t step = add(Kind::atom, left, write(atom.right), atom.kind);
    return atoms_[&atom] = step;
  }

  int64_t add(Kind kind, int64_t left, int64_t right = 0, AtomKind atom = {}) {
    const Step neutral{Kind::constant, {}, kind == Kind::multiply ? 1 : 0, 0};
    if ((kind == Kind::add || kind == Kind::multiply) && steps_[left] == neutral) return right;
    const auto [entry, is_new] = known_.emplace(Step{kind, atom, left, right}, steps_.size());
    if (is_new) steps_.push_back(entry->first);
    return entry->second;
  }

  std::vector<Step>& steps_;
  std::map<Step, int64_t> known_;
  std::map<const Atom*, int64_t> atoms_;
};

Formulas::Formulas(std::span<const Expr> exprs) {
  Writer writer(steps_);
  for (const Expr& expr : exprs) results_.push_back(writer.write(expr));
}

void Formulas::evaluate(std::span<const int64_t> symbols, Values& values) const {
  detail::SmallVector<int64_t, 256> done;
  for (const auto& [kind, atom, left, right] : steps_) {
    switch (kind) {
      case Step::Kind::constant: done.push_back(left); break;
      case Step::Kind::symbol: done.push_back(symbols[left]); break;
      case Step::Kind::add: done.push_back(checked_add(done[left], done[right])); break;
      case Step::Kind::multiply: done.push_back(checked_multiply(done[left], done[right])); break;
      case Step::Kind::atom: done.push_back(ir::evaluate(atom, done[left], done[right])); break;
    }
  }
  for (const int64_t step : results_) values.push_back(done[step]);
}

}  // namespace braze::ir
