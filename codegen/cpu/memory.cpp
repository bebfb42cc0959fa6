#include "codegen/cpu/memory.hpp"

#include <algorithm>

#include <utility>
#include "codegen/cpu/arithmetic.hpp"
#include "support/cache_line.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::Expr;

constexpr int shortest_streamed = 16;  // in bytes; no instruction streams a shorter vector

/// One load or store, for all the vectors in flight.
class Access {
 public:
  Access(const Frame& frame, const ir::Statement& statement, LLVMValueRef base, const Expr& offset)
      : frame_(frame),
        builder_(frame.builder),
        statement_(statement),
        base_(base),
        offset_(offset),
        stored_(statement.dtype == boolean ? u8 : statement.dtype),
        stride_(frame.lane_stride(offset)),
        mask_(frame.active(statement.predicate)) {}

  Lanes load() {
    const Lanes loaded = load_as_stored();
    return statement_.dtype == boolean ? not_equal(loaded, loaded.constant(0)) : loaded;
  }

  void store(Lanes value, const std::optional<Lanes>& streams) {
    if (statement_.dtype == boolean) value = resize(value, u8);
    if (!frame_.flight) return update(guard(address(frame_.first_lane(offset_).part(0)), mask_, 0), value);
    value = widen(value, parts());
    if (!is_contiguous()) return store_lane_by_lane(value);
    const auto bytes = static_cast<int>(builder_.width() * itemsize(stored_));
    // The parts of a square lie in different rows, so the first one's alignment says nothing of the others'.
    if (!streams || mask_ || frame_.flight->row_axis || bytes < shortest_streamed) return store_vectors(value);

    const int alignment = std::min(bytes, builder_.target().register_bytes());
    const Lanes starts = vector_starts();
    const Lanes first = convert(LLVMPtrToInt, {&builder_, i64, {address(starts.part(0))}}, i64);
    auto stream = [&] {
      for (size_t part = 0; part < parts(); ++part)
        builder_.stream(address(starts.part(part)), value.part(part), alignment);
    };
    builder_.either(*streams & ((first & (alignment - 1)) < 1), stream, [&] { store_vectors(value); });
  }

 private:
  void store_vectors(const Lanes& value) const {
    const Lanes starts = vector_starts();
    for (size_t part = 0; part < parts(); ++part) {
      LLVMValueRef pointer = address(starts.part(part));
      Lanes result = value.only(part);
      // Part by part, since the parts of a scatter may land on the same elements.
      if (statement_.combine != ir::Combine::set)
        result = combine({&builder_, stored_, {load_vector(pointer, part)}}, result);
      store_vector(pointer, result.part(0), part);
    }
  }

  size_t parts() const { return frame_.flight ? frame_.flight->parts : 1; }
  bool is_reversed() const { return stride_ == Expr(-1); }
  bool is_contiguous() const { return stride_ == Expr(1) || is_reversed(); }
  /// A vector that gave a single lane would save nothing, and picking that lane can crash LLVM 19 on Arm.
  bool is_interleaved() const {
    return !mask_ && stride_ && ir::is_short_stride(*stride_) && 2 * stride_->constant() <= builder_.width();
  }
  bool has_lane_mask() const { return mask_ && mask_->is_vector(); }

  LLVMValueRef address(LLVMValueRef offset) const { return builder_.address(base_, stored_, offset); }

  LLVMValueRef guard(LLVMValueRef pointer, const std::optional<Lanes>& mask, size_t part) const {
    if (!mask) return pointer;
    if (LLVMGetTypeKind(LLVMTypeOf(pointer)) != LLVMVectorTypeKind) {
      return LLVMBuildSelect(builder_.get(), any_lane(mask->only(part)).part(0), pointer, builder_.sink(), "");
    }
    return LLVMBuildSelect(builder_.get(), mask->part(part), pointer, builder_.splat(builder_.sink()), "");
  }

  LLVMValueRef read(LLVMValueRef pointer, bool vector) const {
    return builder_.load(pointer, builder_.type(stored_, vector));
  }

  Lanes combine(const Lanes& old, const Lanes& value) const { return emit_combine(statement_.combine, old, value); }

  void update(LLVMValueRef pointer, const Lanes& value) const {
    const bool overwrites = statement_.combine == ir::Combine::set;
    builder_.store(pointer,
                   (overwrites ? value : combine({&builder_, stored_, {read(pointer, false)}}, value)).part(0));
  }

  /// The lowest offset of each part of a contiguous access.
  Lanes vector_starts() const { return frame_.first_lane(offset_ - (is_reversed() ? builder_.width() - 1 : 0)); }

  LLVMValueRef in_memory_order(LLVMValueRef vector) const {
    const int width = builder_.width();
    return is_reversed() ? builder_.shuffle(vector, vector, width, [&](int lane) { return width - 1 - lane; }) : vector;
  }

  /// A tail of known length goes in plain pieces of 4, 2, 1 and so on. Masked stores are slow on some processors, and
  /// hand nothing on to a load that follows.
  bool is_in_pieces() const { return frame_.flight->count && statement_.predicate == ir::no_value && !is_reversed(); }

  void for_each_piece(LLVMValueRef pointer,
                      const std::function<void(LLVMValueRef, int start, int length)>& visit) const {
    for (int start = 0, length = builder_.width() / 2; length > 0; length /= 2) {
      if ((*frame_.flight->count & length) == 0) continue;
      visit(builder_.address(pointer, stored_, builder_.word(start)), start, length);
      start += length;
    }
  }

  LLVMValueRef load_pieces(LLVMValueRef first) const {
    const int width = builder_.width();
    LLVMValueRef vector = LLVMConstNull(builder_.type(stored_, true));
    for_each_piece(first, [&](LLVMValueRef pointer, int start, int length) {
      LLVMValueRef piece = builder_.load(pointer, LLVMVectorType(builder_.type(stored_), length));
      piece = builder_.shuffle(piece, piece, width, [&](int lane) { return lane % length; });
      vector = builder_.shuffle(vector, piece, width,
                                [&](int lane) { return lane >= start && lane < start + length ? width + lane : lane; });
    });
    return vector;
  }

  LLVMValueRef load_vector(LLVMValueRef pointer, size_t part) const {
    if (!has_lane_mask()) return in_memory_order(read(guard(pointer, mask_, part), true));
    if (is_in_pieces()) return load_pieces(pointer);
    // Idle lanes over a page that is not mapped take hundreds of cycles.
    if (statement_.predicate != ir::no_value) pointer = guard(pointer, mask_, part);
    return in_memory_order(builder_.masked_load(pointer, stored_, in_memory_order(mask_->part(part))));
  }

  void store_vector(LLVMValueRef pointer, LLVMValueRef value, size_t part) const {
    if (!has_lane_mask()) return builder_.store(guard(pointer, mask_, part), in_memory_order(value));
    if (is_in_pieces()) {
      return for_each_piece(pointer, [&](LLVMValueRef to, int start, int length) {
        builder_.store(to, builder_.shuffle(value, value, length, [&](int lane) { return start + lane; }));
      });
    }
    builder_.masked_store(pointer, in_memory_order(value), in_memory_order(mask_->part(part)));
  }

  /// A pointer for each lane of each part. With a fixed stride they are computed as scalars, which is cheaper.
  std::vector<Operands> lane_pointers() const {
    std::vector<Operands> pointers(parts());
    const bool as_scalars = stride_ && !has_lane_mask();
    const Lanes offsets = as_scalars ? frame_.first_lane(offset_) : widen(frame_.every_lane(offset_), parts());
    for (size_t part = 0; part < parts(); ++part) {
      LLVMValueRef vector = as_scalars ? nullptr : guard(address(offsets.part(part)), mask_, part);
      for (int lane = 0; lane < builder_.width(); ++lane) {
        pointers[part].push_back(
            as_scalars ? guard(address((offsets.only(part) + frame_.first_lane(*stride_ * lane)).part(0)), mask_, part)
                       : LLVMBuildExtractElement(builder_.get(), vector, builder_.word(lane), ""));
      }
    }
    return pointers;
  }

  Lanes load_lane_by_lane() const {
    Lanes result{&builder_, stored_};
    for (const Operands& pointers : lane_pointers()) {
      LLVMValueRef vector = LLVMGetPoison(builder_.type(stored_, true));
      for (int lane = 0; lane < builder_.width(); ++lane) {
        vector = LLVMBuildInsertElement(builder_.get(), vector, read(pointers[lane], false), builder_.word(lane), "");
      }
      result.parts.push_back(vector);
    }
    return result;
  }

  /// Loads all that lies between the first lane and the last, and nothing beyond, and picks the lanes out.
  Lanes load_interleaved() const {
    const int width = builder_.width();
    const auto stride = static_cast<int>(stride_->constant());
    Lanes result{&builder_, stored_};
    for (size_t part = 0; part < parts(); ++part) {
      const Lanes first = frame_.first_lane(offset_).only(part);
      LLVMValueRef picked = LLVMGetPoison(builder_.type(stored_, true));
      for (int piece = 0; piece < stride; ++piece) {
        const int start = std::min(piece * width, (width - 1) * (stride - 1));
        picked = builder_.shuffle(picked, read(address((first + start).part(0)), true), width, [&](int lane) {
          return lane * stride / width == piece ? width + lane * stride - start : lane;
        });
      }
      result.parts.push_back(picked);
    }
    return result;
  }

  // In order, so that lanes which land on one element combine as a scalar loop would.
  void store_lane_by_lane(const Lanes& value) const {
    const std::vector<Operands> pointers = lane_pointers();
    for (size_t part = 0; part < parts(); ++part) {
      for (int lane = 0; lane < builder_.width(); ++lane) {
        LLVMValueRef element = LLVMBuildExtractElement(builder_.get(), value.part(part), builder_.word(lane), "");
        update(pointers[part][lane], {&builder_, stored_, {element}});
      }
    }
  }

  /// Loads a square along its contiguous side, and transposes it in registers.
  Lanes load_transposed(const Expr& stride) const {
    const int width = builder_.width();
    const Lanes corner = frame_.first_lane(offset_).only(0);
    Lanes square{&builder_, stored_};
    for (int lane = 0; lane < width; ++lane) {
      square.parts.push_back(read(address((corner + frame_.first_lane(stride * lane)).part(0)), true));
      builder_.prefetch(address((corner + frame_.first_lane(stride * (lane + width))).part(0)));
    }
    // Exchanging each bit of the row number with that bit of the column number is a transpose.
    for (int bit = width / 2; bit > 0; bit /= 2) {
      for (int row = 0; row < width; ++row) {
        if ((row & bit) != 0) continue;
        LLVMValueRef upper = square.parts[row];
        LLVMValueRef lower = square.parts[row | bit];
        square.parts[row] = builder_.shuffle(upper, lower, width,
                                             [&](int lane) { return (lane & bit) != 0 ? width + (lane ^ bit) : lane; });
        square.parts[row | bit] = builder_.shuffle(
            upper, lower, width, [&](int lane) { return (lane & bit) != 0 ? width + lane : lane | bit; });
      }
    }
    return square;
  }

  /// Loads a whole table, if that is the same for all lanes, and picks from its vectors with variable shuffles.
  std::optional<Lanes> look_up() const {
    const int64_t length = statement_.extent.constant(), width = builder_.width();
    if (length == 0 || stride_ || !builder_.target().has("avx2") || width * 4 != builder_.target().register_bytes())
      return std::nullopt;
    const Expr first = ir::substitute(offset_, [](const ir::Atom& atom) {
      return atom.kind == ir::AtomKind::loaded ? std::optional<Expr>(0) : std::nullopt;
    });
    const Expr entry = offset_ - first;
    if (frame_.lane_stride(first) != Expr(0) || entry.as_atom() == nullptr) return std::nullopt;
    const Lanes entries = frame_.every_lane(entry, i32);
    std::optional<Lanes> picked;
    for (int64_t start = 0; start < length; start += width) {
      const Lanes starts = frame_.first_lane(first + start);
      Lanes table{&builder_, i32};
      for (LLVMValueRef each : starts.parts)
        table.parts.push_back(builder_.masked_load(address(each), i32, (builder_.iota(i32) < length - start).part(0)));
      const Lanes found = builder_.map(i32, {table, entries}, [&](const Operands& x, LLVMTypeRef) {
        return builder_.intrinsic(width == 8 ? "llvm.x86.avx2.permd" : "llvm.x86.avx512.permvar.si.512", {}, x);
      });
      picked = picked ? select(entries < start, *picked, found) : found;
    }
    return bitcast(picked.value(), stored_);
  }

  Lanes load_as_stored() const {
    if (std::optional<Lanes> entries = look_up()) return *std::move(entries);
    if (statement_.form == ir::Statement::Form::transposed && frame_.flight->row_axis)
      return load_transposed(stride_.value());
    if (is_interleaved()) return load_interleaved();
    if (stride_ != Expr(0) && !is_contiguous()) return load_lane_by_lane();

    // One element for all lanes needs no mask in a tail, whose first lane is always at work.
    const bool is_uniform = stride_ == Expr(0);
    const std::optional<Lanes> mask = is_uniform && statement_.predicate == ir::no_value ? std::nullopt : mask_;
    const Lanes starts = vector_starts();
    Lanes result{&builder_, stored_};
    for (size_t part = 0; part < std::max(starts.parts.size(), mask ? mask->parts.size() : 1); ++part) {
      LLVMValueRef pointer = address(starts.part(part));
      result.parts.push_back(is_uniform ? read(guard(pointer, mask, part), false) : load_vector(pointer, part));
    }
    return result;
  }

  const Frame& frame_;
  Builder& builder_;
  const ir::Statement& statement_;
  LLVMValueRef base_;
  const Expr& offset_;
  DType stored_;  // a boolean is a byte in memory
  std::optional<Expr> stride_;
  std::optional<Lanes> mask_;
};

}  // namespace

Lanes emit_load(const Frame& frame, const ir::Statement& load, LLVMValueRef base, const Expr& offset) {
  return Access(frame, load, base, offset).load();
}

void emit_store(const Frame& frame, const ir::Statement& store, LLVMValueRef base, const Expr& offset,
                const std::optional<Lanes>& streams) {
  Access(frame, store, base, offset).store(frame.values.at(store.operands[0]), streams);
}

// LLVM knows this form, and has the best shuffles for it. On Arm it is one instruction.
void emit_interleaved_stores(const Frame& frame, std::span<const ir::Statement* const> stores, LLVMValueRef base) {
  const Builder& builder = frame.builder;
  const int width = builder.width();
  const auto count = static_cast<int>(stores.size());
  const DType stored = stores[0]->dtype == boolean ? u8 : stores[0]->dtype;
  std::vector<Lanes> values;
  for (const ir::Statement* store : stores) {
    const Lanes& value = frame.values.at(store->operands[0]);
    values.push_back(widen(store->dtype == boolean ? resize(value, u8) : value, frame.flight->parts));
  }
  const Lanes starts = frame.first_lane(stores[0]->offset);
  for (size_t part = 0; part < frame.flight->parts; ++part) {
    auto pair = [&](int first) {
      return builder.shuffle(values[std::min(first, count - 1)].part(part),
                             values[std::min(first + 1, count - 1)].part(part), 2 * width, std::identity());
    };
    builder.store(builder.address(base, stored, starts.part(part)),
                  builder.shuffle(pair(0), pair(2), count * width,
                                  [&](int lane) { return lane % count * width + lane / count; }));
  }
}

// Lanes pass through the stack, since loading one costs less than taking it out of its vector.
void emit_scatters(const Frame& frame, std::span<const Scatter> scatters) {
  Builder& builder = frame.builder;
  const size_t parts = frame.flight->parts;
  const Lanes idle = builder.index(std::numeric_limits<int64_t>::min());
  auto spill = [&](const Lanes& lanes) {
    LLVMValueRef room = builder.allocate(LLVMArrayType2(builder.type(lanes.dtype, true), parts));
    const Lanes all = widen(lanes, parts);
    for (int64_t part = 0; std::cmp_less(part, parts); ++part)
      LLVMBuildStore(builder.get(), all.part(part),
                     builder.address(room, lanes.dtype, builder.word(part * builder.width())));
    return [&builder, room, dtype = lanes.dtype](const Lanes& lane) {
      return Lanes{
          &builder,
          dtype,
          {LLVMBuildLoad2(builder.get(), builder.type(dtype), builder.address(room, dtype, lane.part(0)), "")}};
    };
  };
  std::vector<std::function<void(const Lanes&)>> turns;
  for (const Scatter& each : scatters) {
    const Lanes &value = frame.values.at(each.store->operands[0]), offset = frame.every_lane(each.store->offset);
    const std::optional<Lanes> mask = frame.active(each.store->predicate);
    turns.emplace_back([&, offsets = spill(mask ? select(*mask, offset, idle) : offset),
                        values = spill(value.dtype == boolean ? resize(value, u8) : value)](const Lanes& lane) {
      const Lanes place = offsets(lane), own = values(lane);
      builder.when(not_equal(place, idle), [&] {
        LLVMValueRef pointer = builder.address(each.base, own.dtype, place.part(0));
        const Lanes old{&builder, own.dtype, {builder.load(pointer, builder.type(own.dtype))}};
        builder.store(pointer, emit_combine(each.store->combine, old, own).part(0));
      });
    });
  }
  builder.loop(builder.index(0), builder.index(static_cast<int64_t>(parts) * builder.width()), 1,
               [&](const Lanes& lane) {
                 for (const auto& turn : turns) turn(lane);
               });
}

void emit_prefetch(const Frame& frame, const ir::Statement& prefetch, LLVMValueRef base) {
  Builder& builder = frame.builder;
  const Lanes first = frame.first_lane(prefetch.offset * itemsize(prefetch.dtype)).only(0);
  const auto bytes =
      (frame.flight ? static_cast<int64_t>(frame.flight->parts) * builder.width() : 1) * itemsize(prefetch.dtype);
  for (int64_t line = 0; line < bytes; line += cache_line)
    builder.prefetch(builder.address(base, u8, (first + builder.index(line)).part(0)));
}

void emit_check(const Frame& frame, const Lanes& holds, const Lanes& offender, LLVMValueRef report) {
  Builder& builder = frame.builder;
  Lanes fails = !holds;
  if (const std::optional<Lanes> mask = frame.active(ir::no_value)) fails = fails & *mask;

  builder.rarely(anywhere(fails), [&] {
    const Lanes offenders = select(fails, resize(offender, i64), builder.index(ir::CheckReport{}.offender));
    const Lanes largest =
        fold(offenders, [](const Lanes& a, const Lanes& b) { return emit_combine(ir::Combine::max, a, b); });
    auto raise = [&](size_t field, const Lanes& value) {
      LLVMValueRef pointer = builder.address(report, u8, builder.index(static_cast<int64_t>(field)).part(0));
      LLVMBuildAtomicRMW(builder.get(), LLVMAtomicRMWBinOpMax, pointer, value.part(0), LLVMAtomicOrderingMonotonic, 0);
    };
    raise(offsetof(ir::CheckReport, failed), builder.index(1));
    raise(offsetof(ir::CheckReport, offender), largest);
  });
}

}  // namespace braze::codegen::cpu
