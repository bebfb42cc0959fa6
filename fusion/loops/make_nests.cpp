#include <algorithm>
#include <map>

#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Value;
using Kind = ir::Statement::Kind;
using Role = ir::Buffer::Role;

/// A member, and where it has been put.
struct Placed {
  const Stage* stage;
  std::vector<int> inner{};       // its axes outside the grid, in loop order
  size_t kept = 0;                // how many of those it does not accumulate over
  std::vector<Expr> variables{};  // for each of its axes
  std::vector<Value> values{};    // for each of its statements, once written
  size_t nest = 0;
  std::optional<size_t> reduction{};
  Value value = ir::no_value;
  int scratch = -1;

  std::span<const int> kept_axes() const { return std::span(inner).first(kept); }
};

class NestMaker {
 public:
  NestMaker(const Stages& stages, const Group& group, Placement& placement)
      : stages_(stages), group_(group), placement_(placement) {}

  LoopNests run() {
    kernel_.target = stages_.target;
    const Member& first = group_.members.front();
    for (const int axis : first.grid)
      kernel_.grid.push_back({kernel_.axis_count++, stages_[first.stage].axes[axis].extent});
    for (const Member& member : group_.members) {
      Placed& placed = placed_.emplace(member.stage, place(member)).first->second;
      write_body(placed);
      if (placed.stage->is<Matmul>()) kernel_.tiled = placed.stage->as<Matmul>();
      if (placed.stage->is<Attention>()) kernel_.tiled = translate(placed.stage->as<Attention>(), member, placed);
    }
    // Stores come last in their nests, after every load of what they may overwrite.
    for (const Member& member : group_.members) store_result(member);
    return std::move(kernel_);
  }

 private:
  Placed* producer_of(const Read& read) {
    const auto found = placed_.find(read.producer);
    return found == placed_.end() ? nullptr : &found->second;
  }

  /// An expression of a stage, in the kernel's axes and values.
  static Expr translate(const Expr& expr, const Placed& placed) {
    return ir::substitute(expr, [&](const ir::Atom& atom) -> std::optional<Expr> {
      if (atom.kind == ir::AtomKind::axis) return placed.variables[atom.id];
      if (atom.kind == ir::AtomKind::loaded && !placed.values.empty()) return Expr::loaded(placed.values[atom.id]);
      return std::nullopt;
    });
  }

  Attention translate(Attention attention, const Member& member, const Placed& placed) const {
    auto rename_axis = [&](int& axis) {
      axis = member.has_in_grid(axis)
                 ? kernel_.grid[std::ranges::find(member.grid, axis) - member.grid.begin()].id
                 : kernel_.nests[placed.nest].loops[std::ranges::find(placed.inner, axis) - placed.inner.begin()].id;
    };
    for (int* axis : {&attention.row_axis, &attention.feature_axis, &attention.column_axis}) rename_axis(*axis);
    for (Value* value : {&attention.weighted, &attention.gate, &attention.state}) {
      if (*value != ir::no_value) *value = placed.values[*value];
    }
    for (auto& [product, depth_axis] : attention.scores) {
      product = placed.values[product];
      rename_axis(depth_axis);
    }
    return attention;
  }

  void enter(Placed& placed, size_t nest) const {
    placed.nest = nest;
    for (size_t i = 0; i < placed.inner.size(); ++i) {
      placed.variables[placed.inner[i]] = kernel_.nests[nest].loops[i].variable();
    }
  }

  /// Whether all that the stage reads is ready at each step of its nest.
  bool is_ready(const Placed& placed) {
    return std::ranges::all_of(placed.stage->reads, [&](const Read& read) {
      const Placed* producer = producer_of(read);
      if (producer == nullptr || producer->nest < placed.nest) return true;
      return producer->nest == placed.nest && !producer->reduction &&
             std::ranges::all_of(producer->inner, [&](int axis) {
               return translate(coordinate(*producer->stage, axis, read.index), placed) == producer->variables[axis];
             });
    });
  }

  Placed place(const Member& member) {
    const Stage& stage = stages_[member.stage];
    Placed placed{.stage = &stage, .variables = std::vector<Expr>(stage.axes.size())};
    for (size_t i = 0; i < member.grid.size(); ++i) placed.variables[member.grid[i]] = kernel_.grid[i].variable();
    for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
      if (!member.has_in_grid(axis)) placed.inner.push_back(axis);
    }
    std::ranges::stable_partition(placed.inner, [&](int axis) { return !stage.axes[axis].is_serial; });
    const auto accumulated = std::ranges::stable_partition(placed.inner, [&](int axis) {
      return !stage.is<Reduce, Matmul, Attention>() || !stage.axes[axis].is_reduced();
    });
    placed.kept = placed.inner.size() - accumulated.size();

    auto extent_of = [&](int axis) { return stage.axes[axis].extent; };
    for (size_t nest = 0; nest < kernel_.nests.size(); ++nest) {
      if (!std::ranges::equal(kernel_.nests[nest].loops, placed.inner, {}, &ir::Axis::extent, extent_of)) continue;
      enter(placed, nest);
      if (is_ready(placed)) return placed;
    }
    Nest& nest = kernel_.nests.emplace_back();
    for (const int axis : placed.inner) nest.loops.push_back({kernel_.axis_count++, extent_of(axis)});
    enter(placed, kernel_.nests.size() - 1);
    return placed;
  }

  int buffer_for(int array) {
    const auto [entry, is_new] = buffers_.emplace(array, 0);
    if (is_new) entry->second = kernel_.add_buffer({.dtype = stages_.arrays[array].type.dtype}, array);
    return entry->second;
  }

  /// Where the member's value is final.
  ir::Block& end_of(const Placed& placed) {
    Nest& nest = kernel_.nests[placed.nest];
    return placed.reduction ? nest.reductions[*placed.reduction].epilogue : nest.body;
  }

  /// Points the load at the producer's scratch, which is made on first need.
  void read_scratch(ir::Statement& load, Placed& producer, const Placed& reader, const Read& read) {
    ir::Shape shape;
    ir::Index written;
    ir::Index wanted;
    for (const int axis : producer.kept_axes()) {
      shape.push_back(producer.stage->axes[axis].extent);
      written.push_back(producer.variables[axis]);
      wanted.push_back(translate(coordinate(*producer.stage, axis, read.index), reader));
    }
    if (producer.scratch < 0) {
      producer.scratch = kernel_.add_buffer({Role::scratch, load.dtype, ir::product(shape)});
      end_of(producer).push_back({.kind = Kind::store,
                                  .dtype = load.dtype,
                                  .operands = {producer.value},
                                  .buffer = producer.scratch,
                                  .offset = ir::flatten(written, shape)});
    }
    load.buffer = producer.scratch;
    load.offset = ir::flatten(wanted, shape);
  }

  /// Returns the value instead, if it is in a register.
  std::optional<Value> resolve_load(ir::Statement& load, const Placed& reader) {
    const Read& read = reader.stage->reads[load.buffer];
    if (Placed* producer = producer_of(read)) {
      if (producer->kept == 0 || producer->nest == reader.nest) return producer->value;
      read_scratch(load, *producer, reader, read);
    } else {
      load.buffer = buffer_for(read.array);
      load.offset = translate(stages_.offset(read.array, read.index), reader);
    }
    return std::nullopt;
  }

  void write_body(Placed& placed) {
    const Stage& stage = *placed.stage;
    placed.values.assign(stage.body.size(), ir::no_value);
    for (ir::Statement statement : stage.body) {
      for (Value& operand : statement.operands) operand = placed.values[operand];
      if (statement.predicate != ir::no_value) statement.predicate = placed.values[statement.predicate];
      statement.offset = translate(statement.offset, placed);
      if (statement.kind == Kind::check)
        statement.buffer = kernel_.add_buffer({.role = Role::report}, statement.buffer);
      if (statement.kind == Kind::load) {
        if (const std::optional<Value> known = resolve_load(statement, placed)) {
          placed.values[statement.result] = *known;
          continue;
        }
      }
      if (statement.result != ir::no_value) statement.result = placed.values[statement.result] = kernel_.value_count++;
      kernel_.nests[placed.nest].body.push_back(std::move(statement));
    }

    placed.value = placed.values[stage.value];
    if (placed.kept < placed.inner.size()) {
      std::vector<Reduction>& reductions = kernel_.nests[placed.nest].reductions;
      const DType dtype = stages_.arrays[stage.array].type.dtype;
      placed.reduction = reductions.size();
      reductions.push_back({{kernel_.value_count, placed.value, stage.combine(), dtype}, placed.kept});
      placed.value = kernel_.value_count++;
    }
  }

  /// Whether every load of the buffer is of the element that the same step stores.
  bool reads_only_at(int buffer, size_t nest, const Expr& offset) const {
    for (size_t n = 0; n < kernel_.nests.size(); ++n) {
      for (const ir::Statement& statement : kernel_.nests[n].body) {
        if (statement.kind == Kind::load && statement.buffer == buffer && (n != nest || statement.offset != offset))
          return false;
      }
    }
    return true;
  }

  void store_result(const Member& member) {
    const Stage& stage = stages_[member.stage];
    if (!placement_.needed_outside[member.stage]) return;
    const Placed& placed = placed_.at(member.stage);
    int array = stage.array;
    Expr offset = translate(stages_.offset(array, stage.destination), placed);
    if (placement_.in_place.contains(member.stage)) {
      const Expr in_place = translate(stages_.offset(stage.written_parameter(), stage.as<Map>().write->index), placed);
      const auto loaded = buffers_.find(stage.written_parameter());
      if (loaded == buffers_.end() || reads_only_at(loaded->second, placed.nest, in_place)) {
        array = stage.written_parameter();
        offset = in_place;
      } else {
        placement_.in_place.erase(member.stage);
      }
    }

    const ir::Type& type = stages_.arrays[array].type;
    const bool is_reduction = std::ranges::any_of(member.grid, [&](int axis) { return stage.axes[axis].is_reduced(); });
    const Scatter scatter = stage.is<Scatter>() ? stage.as<Scatter>() : Scatter();
    ir::Buffer buffer{
        .role = is_reduction ? Role::reduction : Role::output, .dtype = type.dtype, .initial = scatter.initial};
    if (is_reduction) buffer.combine = stage.combine();
    if (is_reduction && stage.is<Reduce>()) {
      buffer.initial = ir::identity(buffer.combine, type.dtype);
      buffer.sums_in_f64 = type.dtype == f32 && buffer.combine == ir::Combine::add;
    }
    if (is_reduction || buffer.initial) buffer.elements = type.elements();
    const int id = buffer_for(array);
    if (!kernel_.buffers[id].initial)
      kernel_.buffers[id] = std::move(buffer);  // as the first of several scatters has it
    if (stage.is<Attention>()) std::get<Attention>(kernel_.tiled).output = id;
    end_of(placed).push_back(
        {.kind = Kind::store,
         .dtype = type.dtype,
         .operands = {placed.value},
         .buffer = id,
         .offset = offset,
         .predicate = scatter.predicate == ir::no_value ? ir::no_value : placed.values[scatter.predicate],
         .combine = is_reduction ? stage.combine() : scatter.combine});
  }

  const Stages& stages_;
  const Group& group_;
  Placement& placement_;
  LoopNests kernel_;
  std::map<int, Placed> placed_;  // by stage
  std::map<int, int> buffers_;    // by array
};

}  // namespace

LoopNests make_nests(const Stages& stages, const Group& group, Placement& placement) {
  return NestMaker(stages, group, placement).run();
}

}  // namespace braze::fusion
