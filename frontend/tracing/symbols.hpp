// The symbols of one trace: their values in the call being traced, and what has been assumed about them.
#pragma once
#include "braze/shape.hpp"
#include "ir/graph/graph.hpp"

namespace braze::frontend {

class Symbols {
 public:
  explicit Symbols(ir::Graph& graph) : graph_(graph) {}

  ir::Expr add(int64_t value, bool is_signed = false);
  /// For a size that the plan reads from a tensor. Tracing goes on with the guess, and the plan tests what it assumed.
  ir::Expr add_read(int64_t guess);
  /// Nothing but the plan knows its value, so no signature can be guarded on it.
  bool is_read(const ir::Expr& expr) const { return has_reads_ && has_read_size(graph_, expr); }
  /// The guards that the plan is to test. The others are in the graph.
  const std::vector<ir::Guard>& deferred_guards() const { return deferred_; }
  const std::vector<int64_t>& values() const { return values_; }

  /// These answer for the present call, and add a guard unless the answer is the same for every call.
  bool is_zero(const ir::Expr& expr);
  bool is_nonnegative(const ir::Expr& expr);
  /// Guards that it has its present value.
  void make_exact(const ir::Expr& expr);

  void assume(ir::Guard guard);

  bool allows_shortcuts = true, has_taken_shortcut = false;
  /// While this is set, new guards go there, and nothing is learnt from them.
  std::vector<ir::Guard>* held_back = nullptr;
  /// While this is not 1, it multiplies each new guard, which then holds wherever this is 0.
  ir::Expr relevance = 1;

  /// With the symbols replaced that guards have tied to a constant or to another symbol.
  ir::Expr resolve(const ir::Expr& expr) const;
  std::optional<ir::Expr> replacement(const ir::Atom& symbol) const;

 private:
  void learn_from_equation(const ir::Expr& zero);
  void learn_of_read_size(const ir::Expr& zero);

  ir::Graph& graph_;
  std::vector<int64_t> values_;
  std::vector<std::optional<ir::Expr>> replacements_;
  bool has_reads_ = false;
  std::vector<ir::Guard> deferred_;
};

/// For a size of which nothing is known. It is long enough for any window, and equals no other size by chance.
inline constexpr int64_t usual_guess = 1021;

/// For decisions that make no difference to a tensor with no elements: in its scope, guards let such a tensor pass.
class UnlessEmpty {
 public:
  explicit UnlessEmpty(const Shape& shape);
  UnlessEmpty(const UnlessEmpty&) = delete;
  UnlessEmpty& operator=(const UnlessEmpty&) = delete;
  ~UnlessEmpty();
};

/// Between the public sizes and the graph's. A symbolic Dim must belong to this thread's trace.
ir::Expr to_expr(const Dim& dim);
ir::Shape to_exprs(const Shape& shape);
Dim to_dim(const ir::Expr& expr);
Shape to_dims(const ir::Shape& shape);

/// Whether they are equal in every call that the guards so far let in. It adds no guard.
bool known_equal(const Dim& a, const Dim& b);
/// Whether an operator may guard on `size` for the sake of speed. A trace that does has a general twin, if it is
/// compiled ahead of its calls.
bool takes_shortcut_on(const Dim& size);
Dim product(const Shape& shape);

}  // namespace braze::frontend
