#include "fusion/stages/stage.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Atom;
using ir::AtomKind;
using ir::Expr;

// Symbolic extents could be divided on and on. No real stage has nearly this many axes.
constexpr size_t most_axes = 32;

struct AxisSplit {
  int axis;
  Expr inner;
};

/// Whether the axis is the columns of packed weights, which tiles take as one run.
bool crosses_panels(const Stages& stages, const Stage& stage, int axis) {
  return stage.is<Matmul>() && !stage.axes[axis].is_reduced() &&
         std::ranges::any_of(stage.reads, [&](const Read& read) {
           return stages.packed.contains(read.array) &&
                  stages.offset(read.array, read.index).contains(AtomKind::axis, axis);
         });
}

bool can_split(const Stages& stages, const Stage& stage, const AxisSplit& split) {
  const StageAxis& axis = stage.axes[split.axis];
  if (crosses_panels(stages, stage, split.axis)) return false;
  // Digits may be reordered, and the order along a scatter's dimension decides which duplicate wins.
  if (axis.is_serial || (stage.is<Scatter>() && axis.is_reduced())) return false;
  if (stage.axes.size() >= most_axes || split.inner.varies() || split.inner == 1 || split.inner == axis.extent)
    return false;
  const std::optional<Expr> outer = ir::divide_exactly(axis.extent, split.inner);
  // Two negative factors make a valid extent, but no valid loops.
  return outer && ir::provably_at_most(0, split.inner) && ir::provably_at_most(0, *outer);
}

void rewrite_indices(Stage& stage, const ir::Substitution& replace) {
  auto update = [&](ir::Index& index) {
    for (Expr& coordinate : index) coordinate = ir::substitute(coordinate, replace);
  };
  for (Read& read : stage.reads) update(read.index);
  update(stage.destination);
  if (stage.written_parameter() >= 0) update(stage.as<Map>().write->index);
  for (ir::Statement& statement : stage.body) ir::substitute(statement, replace);
}

void apply(Stage& stage, const AxisSplit& split) {
  const StageAxis whole = stage.axes[split.axis];
  const Expr outer = ir::floordiv(whole.extent, split.inner);
  stage.axes[split.axis].extent = split.inner;
  stage.axes.insert(stage.axes.begin() + split.axis, {outer, whole.dim, whole.stride * split.inner});
  rewrite_indices(stage, [&](const Atom& atom) -> std::optional<Expr> {
    if (atom.kind != AtomKind::axis || atom.id < split.axis) return std::nullopt;
    if (atom.id > split.axis) return Expr::axis(atom.id + 1, atom.left);
    return Expr::axis(atom.id, outer) * split.inner + Expr::axis(atom.id + 1, split.inner);
  });
}

/// A split of the stage's own axes that would remove a division from what it reads.
std::optional<AxisSplit> find_own_split(const Stages& stages, const Stage& stage) {
  std::optional<AxisSplit> found;
  auto search = [&](const Expr& expr) {
    ir::for_each_atom(expr, [&](const Atom& atom) {
      if (found || (atom.kind != AtomKind::floordiv && atom.kind != AtomKind::mod)) return;
      const Atom* dividend = atom.left.as_atom();
      if (dividend == nullptr || dividend->kind != AtomKind::axis) return;
      if (AxisSplit split{dividend->id, atom.right}; can_split(stages, stage, split)) found = std::move(split);
    });
  };
  for (const Read& read : stage.reads) {
    for (const Expr& position : read.index) search(position);
    const int producer = read.producer;
    if (producer < 0) continue;
    for (int axis = 0; axis < std::ssize(stages[producer].axes); ++axis) {
      if (!stages[producer].axes[axis].is_reduced()) search(coordinate(stages[producer], axis, read.index));
    }
  }
  return found;
}

/// Whether the stage could be the epilogue of packed weights, which it could not once that axis were split.
bool follows_panels(const Stages& stages, const Stage& stage, int axis) {
  const Expr position = Expr::axis(axis, stage.axes[axis].extent);
  for (const Read& read : stage.reads) {
    if (!stage.is<Map>() || read.producer < 0) continue;
    const Stage& matmul = stages[read.producer];
    for (int own = 0; own < std::ssize(matmul.axes); ++own) {
      if (crosses_panels(stages, matmul, own) && coordinate(matmul, own, read.index) == position) return true;
    }
  }
  return false;
}

/// A split of the producer's axes that would give one of the reader's axes a counterpart.
std::optional<AxisSplit> find_producer_split(const Stages& stages, const Stage& producer, const Read& read) {
  for (int axis = 0; axis < std::ssize(producer.axes); ++axis) {
    if (producer.axes[axis].is_reduced() || follows_panels(stages, producer, axis)) continue;
    const Expr position = coordinate(producer, axis, read.index);
    for (const ir::Term& term : position.terms()) {
      for (const ir::AtomRef& factor : term.factors) {
        if (factor->kind != AtomKind::axis) continue;
        const std::optional<Expr> stride = ir::stride_along(position, factor->id);
        if (!stride || *stride * factor->left != producer.axes[axis].extent) continue;
        if (AxisSplit split{axis, *stride}; can_split(stages, producer, split)) return split;
      }
    }
  }
  return std::nullopt;
}

void split_consumers(Stages& stages) {
  for (Stage& stage : stages.stages) {
    if (stage.has_fixed_axes()) continue;
    while (const std::optional<AxisSplit> split = find_own_split(stages, stage)) apply(stage, *split);
  }
}

void split_producers(Stages& stages) {
  for (int consumer = stages.size(); consumer-- > 0;) {
    if (stages[consumer].has_fixed_axes()) continue;
    for (const Read& read : stages[consumer].reads) {
      const int producer = read.producer;
      if (producer < 0 || stages[producer].is<Scatter>() || stages[producer].has_fixed_axes()) continue;
      while (const auto split = find_producer_split(stages, stages[producer], read))
        apply(stages.stages[producer], *split);
    }
  }
}

/// A check of a broadcast index would repeat itself along the axes that it does not use.
void shorten_unused_axes(const Stages& stages, Stage& check) {
  std::vector<bool> used(check.axes.size());
  auto note = [&](const Expr& expr) {
    ir::for_each_atom(expr, [&](const Atom& atom) {
      if (atom.kind == AtomKind::axis) used[atom.id] = true;
    });
  };
  for (const ir::Statement& statement : check.body) note(statement.offset);
  for (const Read& read : check.reads) {
    if (read.producer < 0) {
      note(stages.offset(read.array, read.index));  // a stride may be zero
    } else {
      for (const Expr& position : read.index) note(position);
    }
  }

  std::vector<StageAxis> kept;
  std::vector<Expr> variables;
  for (size_t axis = 0; axis < check.axes.size(); ++axis) {
    StageAxis shortened = check.axes[axis];
    if (!used[axis]) shortened.extent = ir::min(shortened.extent, 1);
    variables.push_back(used[axis] ? Expr::axis(static_cast<int>(kept.size()), shortened.extent) : 0);
    if (shortened.extent != 1) kept.push_back(std::move(shortened));
  }
  check.axes = std::move(kept);
  rewrite_indices(check, [&](const Atom& atom) {
    return atom.kind == AtomKind::axis ? std::optional(variables[atom.id]) : std::nullopt;
  });
}

}  // namespace

void refine_axes(Stages& stages) {
  split_consumers(stages);
  split_producers(stages);
  split_consumers(stages);
  for (Stage& stage : stages.stages) {
    if (stage.is<Check>()) shorten_unused_axes(stages, stage);
  }
}

}  // namespace braze::fusion
