#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"
#include "support/hash.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Value;

void mark_used(const ir::Block& block, std::vector<bool>& used) {
  for (const ir::Statement& statement : std::views::reverse(block)) {
    if (statement.result != ir::no_value && !used[statement.result]) continue;
    ir::for_each_input(statement, [&](Value input) { used[input] = true; });
    for (const ir::Accumulator& accumulator : statement.accumulators) used[accumulator.input] = true;
    for (const ir::Carry& carry : statement.carries) used[carry.next] = true;
    mark_used(statement.body, used);
  }
}

struct SameComputation {
  size_t operator()(const ir::Statement& s) const {
    size_t seed = support::hash_combine(s.offset.hash(), static_cast<uint64_t>(s.op), s.buffer, s.value.integer());
    for (const Value operand : s.operands) seed = support::hash_combine(seed, operand);
    return seed;
  }
  bool operator()(const ir::Statement& a, const ir::Statement& b) const {
    auto fields = [](const ir::Statement& s) {
      return std::tie(s.kind, s.dtype, s.op, s.operands, s.value, s.buffer, s.offset, s.extent, s.predicate, s.combine);
    };
    return fields(a) == fields(b);
  }
};

class Canonicalizer {
 public:
  Canonicalizer(const LoopNests& nests, std::vector<Expr>& scalars)
      : nests_(nests),
        scalars_(scalars),
        used_(nests.value_count),
        values_(nests.value_count),
        axes_(nests.axis_count) {}

  ir::Kernel run() {
    mark_used(nests_.body, used_);
    for (const ir::Axis& axis : nests_.grid) kernel_.grid.push_back(rename(axis));
    kernel_.body = rename(nests_.body, {});
    kernel_.buffers = nests_.buffers;
    for (ir::Buffer& buffer : kernel_.buffers) buffer.elements = rename(buffer.elements);
    return std::move(kernel_);
  }

 private:
  using Known = std::unordered_set<ir::Statement, SameComputation, SameComputation>;

  Expr scalar_for(const Expr& fixed) {
    if (fixed.is_constant()) return fixed;
    const auto id = static_cast<int>(std::ranges::find(scalars_, fixed) - scalars_.begin());
    if (id == std::ssize(scalars_)) {
      scalars_.push_back(fixed);
      const int64_t typical = ir::estimate(fixed).clamped(0, ir::typical_size);
      kernel_.scalars.push_back(ir::range_of(fixed).low < 0 ? Expr::signed_symbol(id) : Expr::symbol(id, typical));
    }
    return kernel_.scalars[id];
  }

  Expr rename(const ir::Atom& atom) {
    if (atom.kind == ir::AtomKind::axis) return axes_[atom.id];
    if (atom.kind == ir::AtomKind::loaded) return Expr::loaded(values_[atom.id]);
    const Expr left = rename(atom.left);
    return Expr::opaque(atom.kind, left, rename(atom.right));
  }

  /// Whatever is fixed during a launch becomes one scalar, so `n * m` elements make the same kernel as `n` do.
  Expr rename(const Expr& expr) {
    auto less = [](const Expr& a, const Expr& b) { return compare(a, b) < 0; };
    std::map<Expr, Expr, decltype(less)> coefficients(less);
    coefficients[1] = expr.constant();
    for (const ir::Term& term : expr.terms()) {
      Expr fixed = term.coefficient;
      Expr varying = 1;
      for (const ir::AtomRef& factor : term.factors) {
        if (const Expr atom = Expr::of(factor); atom.varies()) {
          varying *= rename(*factor);
        } else {
          fixed *= atom;
        }
      }
      coefficients[varying] += fixed;
    }
    Expr renamed = 0;
    for (const auto& [varying, fixed] : coefficients) renamed += varying * scalar_for(fixed);
    return renamed;
  }

  ir::Axis rename(const ir::Axis& axis) {
    ir::Axis renamed = axis;
    renamed.id = axis_count_++;
    renamed.extent = rename(axis.extent);
    axes_[axis.id] = renamed.variable();
    return renamed;
  }

  std::shared_ptr<const ir::Tile> rename(ir::Tile tile) {
    tile.row = rename(tile.row);
    tile.column = rename(tile.column);
    for (ir::Axis& axis : tile.depth) axis = rename(axis);
    for (ir::Tile::Factor* each : tile.factors()) *each = {each->buffer, rename(each->across), rename(each->deep)};
    tile.result = rename(tile.result);
    for (ir::Tile::Prefetch& each : tile.prefetches) each.offset = rename(each.offset);
    return std::make_shared<const ir::Tile>(std::move(tile));
  }

  // A load may stand for a later one, because no kernel loads an element again after storing to it.
  ir::Block rename(const ir::Block& block, Known known) {
    ir::Block renamed;
    for (ir::Statement statement : block) {
      const Value result = statement.result;
      if (result != ir::no_value && !used_[result]) continue;
      for (Value& operand : statement.operands) operand = values_[operand];
      if (statement.predicate != ir::no_value) statement.predicate = values_[statement.predicate];
      statement.offset = rename(statement.offset);
      statement.extent = rename(statement.extent);
      if (statement.tile) statement.tile = rename(*statement.tile);
      if (statement.kind == ir::Statement::Kind::loop) {
        statement.axis = rename(statement.axis);
        for (ir::Carry& carry : statement.carries) {
          carry.first = values_[carry.first];
          carry.value = values_[carry.value] = value_count_++;
        }
        statement.body = rename(statement.body, known);
        for (ir::Carry& carry : statement.carries) carry.next = values_[carry.next];
        for (ir::Accumulator& accumulator : statement.accumulators) {
          accumulator.input = values_[accumulator.input];
          accumulator.result = values_[accumulator.result] = value_count_++;
        }
      }
      if (result != ir::no_value) {
        statement.result = value_count_;
        const auto [first, is_new] = known.insert(statement);
        values_[result] = first->result;
        if (!is_new) continue;
        ++value_count_;
      }
      renamed.push_back(std::move(statement));
    }
    return renamed;
  }

  const LoopNests& nests_;
  std::vector<Expr>& scalars_;
  std::vector<bool> used_;
  std::vector<Value> values_;
  std::vector<Expr> axes_;
  Value value_count_ = 0;
  int axis_count_ = 0;
  ir::Kernel kernel_;
};

}  // namespace

ir::Kernel canonicalize(const LoopNests& nests, ir::Launch& launch) {
  for (const int binding : nests.bindings) launch.bindings.push_back({binding});
  return Canonicalizer(nests, launch.scalars).run();
}

}  // namespace braze::fusion
