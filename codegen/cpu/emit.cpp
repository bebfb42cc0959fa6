// Turns tasks into tiles, tiles into loops, and loops across lanes into vectors.
#include "codegen/cpu/emit.hpp"

#include <algorithm>
#include <set>

#include <utility>
#include "codegen/cpu/amx.hpp"
#include "codegen/cpu/arithmetic.hpp"
#include "codegen/cpu/bounds_check.hpp"
#include "codegen/cpu/memory.hpp"
#include "codegen/cpu/register_tiles.hpp"
#include "ir/expr/bounds.hpp"
#include "support/diagnostics.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::Expr;
using Kind = ir::Statement::Kind;
using Body = std::function<void()>;

/// Part of an axis. It starts at a multiple of any vector step.
struct Range {
  Lanes begin, end;
};

class Emitter {
 public:
  /// `function` takes the buffers, the scalars, and the first and last task.
  Emitter(LLVMValueRef function, const ir::Kernel& kernel, const Target& target)
      : function_(function),
        kernel_(kernel),
        schedule_(kernel.on_cpu()),
        builder_(function, target, schedule_.width),
        frame_{builder_} {}

  void run() {
    auto parameter = static_cast<unsigned>(kernel_.buffers.size());
    auto next = [&] { return Lanes{&builder_, i64, {LLVMGetParam(function_, parameter++)}}; };
    for (size_t i = 0; i < kernel_.scalars.size(); ++i) frame_.scalars.push_back(next());
    const Lanes begin = next();
    std::optional<BoundsCheck> bounds;
    if (kernel_.bounds_report >= 0) bounds.emplace(frame_, kernel_, function_, schedule_.scratch_lanes);
    with_matrix_registers(builder_, kernel_, [&] {
      builder_.loop(begin, next(), 1, [&](const Lanes& task) { emit_tile(locate(task), 0); });
    });
    if (bounds) emit_check(frame_, !bounds->has_failed(), begin, LLVMGetParam(function_, kernel_.bounds_report));
    if (std::ranges::any_of(kernel_.buffers, &ir::Buffer::is_streamed))
      builder_.intrinsic("llvm.x86.sse.sfence", {}, {});
    LLVMBuildRetVoid(builder_.get());
  }

 private:
  std::vector<Range> locate(Lanes task) {
    std::vector<Range> tile(kernel_.grid.size());
    for (size_t position = tile.size(); position-- > 0;) {
      const Expr& extent = kernel_.grid[position].extent;
      const int64_t side = schedule_.tiles[position];
      const Expr count = ir::ceildiv(extent, side);
      const Lanes number = position == 0 && count != 1 ? task : binary(LLVMURem, task, frame_.first_lane(count));
      task = binary(LLVMUDiv, task, frame_.first_lane(count));
      const Lanes begin = number * builder_.index(side);
      Lanes end = begin + builder_.index(side);
      if (ir::mod(extent, side) != 0) end = emit_combine(ir::Combine::min, end, frame_.first_lane(extent));
      tile[position] = {begin, end};
    }
    return tile;
  }

  void emit_tile(const std::vector<Range>& tile, size_t position) {
    if (position == tile.size()) return emit_block(kernel_.body);
    const ir::Axis& axis = kernel_.grid[position];
    const Body inner = [&] { emit_tile(tile, position + 1); };
    if (axis.across_lanes) return sweep(axis, kernel_.body, tile[position], inner);
    if (axis.unroll > 0) return unroll(axis, inner);
    if (schedule_.tiles[position] > 1) return step(axis, tile[position], inner);
    frame_.axes[axis.id] = tile[position].begin;
    inner();
  }

  void step(const ir::Axis& axis, const Range& range, const Body& body) {
    builder_.loop(range.begin, range.end, 1, [&](const Lanes& counter) {
      frame_.axes[axis.id] = counter;
      body();
    });
  }

  void unroll(const ir::Axis& axis, const Body& body) {
    for (int64_t position = 0; position < axis.extent.constant(); ++position) {
      frame_.axes[axis.id] = builder_.index(position);
      body();
    }
  }

  /// first, first + distance, ... one for each part.
  Lanes spread(const Lanes& first, size_t parts, int64_t distance) {
    Lanes all{&builder_, i64};
    for (size_t part = 0; part < parts; ++part) {
      all.parts.push_back((first + builder_.index(static_cast<int64_t>(part) * distance)).part(0));
    }
    return all;
  }

  void fly(Flight flight, const Lanes& first, const Body& body) {
    frame_.axes[flight.axis] = flight.row_axis ? first : spread(first, flight.parts, schedule_.width);
    frame_.axes[lane_number_axis] = spread(builder_.index(0), flight.parts, schedule_.width);
    frame_.flight = std::move(flight);
    body();
    frame_.flight.reset();
  }

  /// The end of as many whole steps as fit in the range. A step is a power of two.
  Lanes whole_steps(const Range& range, int64_t length) { return range.end & builder_.index(-length); }

  /// Runs `parts` vectors at a time, then single vectors, then one masked vector. A known extent drops those of the
  /// three that it does not need.
  void sweep(const ir::Axis& axis, const Range& range, int parts, const Body& body) {
    const int64_t width = schedule_.width;
    const int64_t stride = width * parts;
    const Lanes unrolled_end = whole_steps(range, stride);
    const Lanes vectors_end = whole_steps(range, width);
    if (!ir::provably_at_most(axis.extent, stride - 1)) {
      builder_.loop(range.begin, unrolled_end, stride,
                    [&](const Lanes& first) { fly({axis.id, static_cast<size_t>(parts)}, first, body); });
    }
    if (!ir::provably_at_most(ir::mod(axis.extent, stride), width - 1)) {
      builder_.loop(unrolled_end, vectors_end, width, [&](const Lanes& first) { fly({axis.id}, first, body); });
    }
    const Expr leftover = ir::mod(axis.extent, width);
    if (leftover == 0) return;
    builder_.loop(vectors_end, range.end, width, [&](const Lanes& first) {
      const Lanes count = leftover.is_constant() ? builder_.index(leftover.constant()) : range.end - first;
      Flight tail{axis.id, 1, builder_.iota(i32) < resize(count, i32)};
      if (leftover.is_constant()) tail.count = leftover.constant();
      fly(std::move(tail), first, body);
    });
  }

  /// The interior runs as any range does. The vectors on either side of it share one masked copy of the body.
  void sweep(const ir::Axis& axis, const ir::Block& block, const Range& range, const Body& body) {
    const std::optional<ir::Interior> interior = find_interior(axis, block);
    if (!interior) return sweep(axis, range, axis.unroll, body);
    const int64_t width = schedule_.width, stride = width * axis.unroll;
    auto clamped = [&](const Lanes& step, const Lanes& low) {
      return emit_combine(ir::Combine::max, low,
                          emit_combine(ir::Combine::min, step, range.end) & builder_.index(-width));
    };
    const Lanes first = clamped(frame_.first_lane(interior->first + width - 1), range.begin);
    const Lanes end = clamped(frame_.first_lane(interior->end), first);
    const Lanes unrolled_end = first + whole_steps({first, end - first}, stride);
    auto inside = [&](size_t parts) {
      return [&, parts](const Lanes& step) { fly({.axis = axis.id, .parts = parts, .is_interior = true}, step, body); };
    };
    builder_.loop(first, unrolled_end, stride, inside(axis.unroll));
    if (axis.unroll > 1) builder_.loop(unrolled_end, end, width, inside(1));
    builder_.loop(range.begin, range.end - (end - first), width, [&](const Lanes& counter) {
      const Lanes step = select(counter < first, counter, counter + (end - first));
      const Lanes count = emit_combine(ir::Combine::min, range.end - step, builder_.index(width));
      fly({axis.id, 1, builder_.iota(i32) < resize(count, i32)}, step, body);
    });
  }

  /// Steps of one vector's width, the last of which moves back to end where the axis does.
  void overlapping_steps(const ir::Axis& axis, const std::function<void(const Lanes&)>& body) {
    const int width = schedule_.width;
    const Lanes end = whole(axis).end;
    builder_.loop(builder_.index(0), end, width, [&](const Lanes& first) {
      body(ir::mod(axis.extent, width) == 0 ? first : emit_combine(ir::Combine::min, first, end - width));
    });
  }

  /// Squares of one vector's width, with a part for each row. If none fits, it goes row by row.
  void emit_squares(const ir::Statement& loop) {
    const ir::Axis& rows = loop.axis;
    const ir::Axis& columns = loop.body.front().axis;
    const int width = schedule_.width;
    const Body body = [&] { emit_block(loop.body.front().body); };
    auto square = [&](const Lanes& row, const Lanes& column) {
      frame_.axes[rows.id] = spread(row, width, 1);
      fly({columns.id, static_cast<size_t>(width), std::nullopt, rows.id}, column, body);
    };
    const bool follows_loads = loop.form == ir::Statement::Form::squares_by_columns;
    const ir::Axis& outer = follows_loads ? columns : rows;
    const ir::Axis& inner = follows_loads ? rows : columns;
    const Body squares = [&] {
      overlapping_steps(outer, [&](const Lanes& a) {
        overlapping_steps(inner, [&](const Lanes& b) { follows_loads ? square(b, a) : square(a, b); });
      });
    };
    auto fits = [&](const Expr& extent) { return ir::mod(extent, width) == 0 || ir::provably_at_most(width, extent); };
    if (fits(rows.extent) && fits(columns.extent)) return squares();
    builder_.either(frame_.first_lane(ir::min(rows.extent, columns.extent)) > width - 1, squares,
                    [&] { step(rows, whole(rows), [&] { sweep(columns, whole(columns), 1, body); }); });
  }

  bool is_scratch(const ir::Statement& access) const {
    return kernel_.buffers[access.buffer].role == ir::Buffer::Role::scratch;
  }

  std::optional<Lanes> streams(int buffer) const {
    if (!kernel_.buffers[buffer].is_streamed) return std::nullopt;
    return frame_.first_lane(schedule_.spare_bytes) < 1;
  }

  Range whole(const ir::Axis& axis) { return {builder_.index(0), frame_.first_lane(axis.extent)}; }

  void emit_carrying_loop(const ir::Statement& loop) {
    std::vector<Variable> carried;
    auto in_all_lanes = [&](ir::Value value) {
      return frame_.flight ? widen(frame_.values.at(value), frame_.flight->parts) : frame_.values.at(value);
    };
    auto define = [&] {
      for (size_t i = 0; i < carried.size(); ++i) frame_.values[loop.carries[i].value] = carried[i].get();
    };
    carried.reserve(loop.carries.size());
    for (const ir::Carry& carry : loop.carries) carried.emplace_back(in_all_lanes(carry.first));
    const Body body = [&] {
      define();
      emit_block(loop.body);
      for (size_t i = 0; i < carried.size(); ++i) carried[i].set(in_all_lanes(loop.carries[i].next));
    };
    auto goes_on = [&] {
      const std::optional<Lanes> mask = frame_.active(ir::no_value);
      return anywhere(mask ? carried[0].get() & *mask : carried[0].get());
    };
    loop.form == ir::Statement::Form::conditional ? builder_.repeat(goes_on, body)
                                                  : step(loop.axis, whole(loop.axis), body);
    define();
  }

  void emit_loop(const ir::Statement& loop) {
    const ir::Axis& axis = loop.axis;
    if (!loop.carries.empty()) return emit_carrying_loop(loop);
    if (loop.predicate != ir::no_value) {
      const auto [begin, end] = whole(axis);
      return step(axis, {begin, select(frame_.values.at(loop.predicate), end, begin)}, [&] { emit_block(loop.body); });
    }
    if (loop.form != ir::Statement::Form::plain) return emit_squares(loop);
    const int parts = axis.across_lanes ? axis.unroll : 1;
    std::vector<Variable> partials;
    for (const ir::Accumulator& accumulator : loop.accumulators) {
      const Lanes start = builder_.constant(ir::identity(accumulator.combine, accumulator.dtype));
      partials.emplace_back(
          frame_.flight || axis.across_lanes ? widen(start, frame_.flight ? frame_.flight->parts : parts) : start);
    }
    const Body body = [&] {
      emit_block(loop.body);
      for (size_t i = 0; i < partials.size(); ++i) {
        Lanes old = partials[i].get();
        old.parts.resize(frame_.flight ? frame_.flight->parts : 1);
        const Lanes updated =
            emit_combine(loop.accumulators[i].combine, old, frame_.values.at(loop.accumulators[i].input));
        const std::optional<Lanes> mask = axis.across_lanes ? frame_.active(ir::no_value) : std::nullopt;
        partials[i].set(mask ? select(*mask, updated, old) : updated);
      }
    };
    const Range range = whole(axis);
    if (axis.across_lanes) {
      sweep(axis, loop.body, range, body);
    } else if (axis.unroll > 0) {
      unroll(axis, body);
    } else {
      step(axis, range, body);
    }
    for (size_t i = 0; i < partials.size(); ++i) {
      const ir::Accumulator& accumulator = loop.accumulators[i];
      auto join = [&](const Lanes& a, const Lanes& b) { return emit_combine(accumulator.combine, a, b); };
      frame_.values[accumulator.result] = axis.across_lanes ? fold(partials[i].get(), join) : partials[i].get();
    }
  }

  Expr offset_of(const ir::Statement& access) const {
    if (!is_scratch(access)) return access.offset;
    return access.offset * schedule_.scratch_lanes + Expr::axis(lane_number_axis, schedule_.scratch_lanes);
  }

  Lanes emit_inside(const ir::Statement& test) {
    if (test.form != ir::Statement::Form::plain && frame_.flight->is_interior)
      return builder_.constant(
          ir::Scalar::from_integer(test.form == ir::Statement::Form::mostly_within ? 1 : 0, boolean));
    auto fits_a_word = [](const Expr& expr) {
      const auto [low, high] = ir::range_of(expr);
      return low >= std::numeric_limits<int32_t>::min() && high <= std::numeric_limits<int32_t>::max();
    };
    const DType dtype = fits_a_word(test.offset) && fits_a_word(test.extent) ? i32 : i64;
    return unsigned_less(frame_.every_lane(test.offset, dtype), frame_.every_lane(test.extent, dtype));
  }

  /// Whether the f32 that it gives has no more bits than a bf16.
  bool is_exact_in_bf16(const ir::Statement& statement) const {
    using enum ir::Op;
    if (statement.dtype != f32) return false;
    if (statement.kind == Kind::constant) return statement.value.to(bf16).to(f32) == statement.value;
    if (statement.kind != Kind::apply) return false;
    if (statement.op == cast) return frame_.values.at(statement.operands[0]).dtype == bf16;
    const bool picks = statement.op == max || statement.op == min || statement.op == select;
    return picks && std::ranges::all_of(std::span(statement.operands).last(2),
                                        [&](ir::Value each) { return exact_in_bf16_.contains(each); });
  }

  Lanes emit_apply(const ir::Statement& apply) const {
    if (apply.dtype == bf16 && apply.op == ir::Op::cast && exact_in_bf16_.contains(apply.operands[0]))
      return convert(LLVMTrunc, bitcast(frame_.values.at(apply.operands[0]), i32) >> 16, bf16);
    std::vector<Lanes> operands;
    operands.reserve(apply.operands.size());
    for (const ir::Value operand : apply.operands) operands.push_back(frame_.values.at(operand));
    return emit_primitive(apply.op, operands, apply.dtype);
  }

  Lanes emit_running(const ir::Statement& running) const {
    const Lanes& value = frame_.values.at(running.operands[0]);
    const Variable total = Variable::like(value);
    const Lanes next =
        select(frame_.first_lane(running.offset) < 1, value, emit_combine(running.combine, total.get(), value));
    total.set(next);
    return next;
  }

  bool is_scatter(const ir::Statement& s) const {
    return s.kind == Kind::store && s.combine != ir::Combine::set && !is_scratch(s) && !frame_.lane_stride(s.offset);
  }

  /// Stores that go together wait for the last of them.
  void emit_write(const ir::Block& block, const ir::Statement& store, LLVMValueRef base) {
    if (is_scatter(store)) {
      scatters_.push_back({&store, base});
      if (&store == &block.back() || !is_scatter((&store)[1])) emit_scatters(frame_, std::exchange(scatters_, {}));
      return;
    }
    const bool can_interleave =
        frame_.flight && !frame_.flight->mask && (!is_scratch(store) || schedule_.scratch_lanes == 1);
    const auto interleaved =
        find_interleaved(block, store, can_interleave ? frame_.lane_stride(store.offset).value_or(0) : 0);
    if (interleaved.empty()) return emit_store(frame_, store, base, offset_of(store), streams(store.buffer));
    if (&store == std::ranges::max(interleaved)) emit_interleaved_stores(frame_, interleaved, base);
  }

  void emit_block(const ir::Block& block) {
    for (const ir::Statement& statement : block) {
      auto define = [&](Lanes value) { frame_.values[statement.result] = std::move(value); };
      auto operand = [&](size_t position) { return frame_.values.at(statement.operands[position]); };
      auto buffer = [&] { return LLVMGetParam(function_, statement.buffer); };
      if (is_exact_in_bf16(statement)) exact_in_bf16_.insert(statement.result);
      switch (statement.kind) {
        case Kind::constant: define(builder_.constant(statement.value)); break;
        case Kind::index: define(frame_.every_lane(statement.offset, statement.dtype)); break;
        case Kind::inside: define(emit_inside(statement)); break;
        case Kind::apply: define(emit_apply(statement)); break;
        case Kind::running: define(emit_running(statement)); break;
        case Kind::load: define(emit_load(frame_, statement, buffer(), offset_of(statement))); break;
        case Kind::store: emit_write(block, statement, buffer()); break;
        case Kind::check: emit_check(frame_, operand(0), operand(1), buffer()); break;
        case Kind::loop: emit_loop(statement); break;
        case Kind::multiply: emit_matmul(frame_, statement, kernel_.buffers, function_); break;
        case Kind::prefetch: emit_prefetch(frame_, statement, buffer()); break;
        case Kind::barrier: support::internal_error("a kernel for the CPU has a barrier");
      }
    }
  }

  LLVMValueRef function_;
  const ir::Kernel& kernel_;
  const ir::CpuSchedule& schedule_;
  Builder builder_;
  Frame frame_;
  std::set<ir::Value> exact_in_bf16_;
  std::vector<Scatter> scatters_;
};

LLVMValueRef add_function(LLVMModuleRef module, const std::string& name, size_t pointers, size_t integers,
                          const Target& target) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  std::vector<LLVMTypeRef> parameters(pointers, LLVMPointerTypeInContext(context, 0));
  parameters.resize(pointers + integers, LLVMInt64TypeInContext(context));
  LLVMValueRef function = LLVMAddFunction(
      module, name.c_str(), LLVMFunctionType(LLVMVoidTypeInContext(context), parameters.data(), parameters.size(), 0));
  add_attribute(function, LLVMAttributeFunctionIndex, "nounwind");
  LLVMAddTargetDependentFunctionAttr(function, "target-cpu", target.cpu.c_str());
  if (!target.tuning.empty()) LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", target.tuning.c_str());
  LLVMAddTargetDependentFunctionAttr(function, "target-features", target.features.c_str());
  // Unless told, LLVM keeps to 256 bits on processors that have 512.
  const std::string bits = std::to_string(8 * target.register_bytes());
  for (const char* attribute : {"prefer-vector-width", "min-legal-vector-width"}) {
    LLVMAddTargetDependentFunctionAttr(function, attribute, bits.c_str());
  }
  return function;
}

/// A vector that is spilled across the end of a page can make its loop seven times slower. So the entry aligns the
/// stack, and the work relies on that without giving up a register for a frame pointer.
void align_stack(LLVMValueRef entry, const Builder& builder) {
  constexpr std::string_view flag = "override-stack-alignment";
  LLVMAddModuleFlag(LLVMGetGlobalParent(entry), LLVMModuleFlagBehaviorError, flag.data(), flag.size(),
                    LLVMValueAsMetadata(builder.word(builder.target().register_bytes())));
  LLVMAddTargetDependentFunctionAttr(entry, "stackrealign", "");
}

}  // namespace

// The work is in a function of its own, because only parameters can be marked as not aliasing.
void emit_kernel(LLVMModuleRef module, const ir::Kernel& kernel, const Target& target, const std::string& symbol) {
  LLVMValueRef tasks =
      add_function(module, symbol + "_tasks", kernel.buffers.size(), kernel.scalars.size() + 2, target);
  LLVMSetLinkage(tasks, LLVMInternalLinkage);
  for (unsigned buffer = 0; buffer < kernel.buffers.size(); ++buffer) add_attribute(tasks, buffer + 1, "noalias");
  Emitter(tasks, kernel, target).run();

  LLVMValueRef entry = add_function(module, symbol, 2, 2, target);
  Builder builder(entry, target, 1);
  if (target.has("avx")) align_stack(entry, builder);
  Operands arguments;
  auto unpack = [&](unsigned array, size_t count, LLVMTypeRef type) {
    for (int64_t i = 0; std::cmp_less(i, count); ++i) {
      LLVMValueRef position = builder.index(i).part(0);
      LLVMValueRef slot = LLVMBuildGEP2(builder.get(), type, LLVMGetParam(entry, array), &position, 1, "");
      arguments.push_back(LLVMBuildLoad2(builder.get(), type, slot, ""));
    }
  };
  unpack(0, kernel.buffers.size(), LLVMPointerTypeInContext(builder.context(), 0));
  unpack(1, kernel.scalars.size(), builder.type(i64));
  arguments.insert(arguments.end(), {LLVMGetParam(entry, 2), LLVMGetParam(entry, 3)});
  LLVMBuildCall2(builder.get(), LLVMGlobalGetValueType(tasks), tasks, arguments.data(), arguments.size(), "");
  LLVMBuildRetVoid(builder.get());
}

}  // namespace braze::codegen::cpu
