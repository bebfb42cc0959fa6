// A strip of the first factor's rows stays in the L1 cache while the second factor streams past it, a tile at a time.
// Weights in panels come from further away. So each panel meets all strips, which leaves time to prefetch the next.
#include "codegen/cpu/register_tiles.hpp"

#include <algorithm>
#include <set>

#include "codegen/cpu/amx.hpp"
#include "codegen/cpu/arithmetic.hpp"
#include "codegen/cpu/byte_products.hpp"
#include "ir/expr/bounds.hpp"
#include "support/cache_line.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::Expr;
using Purpose = Builder::Purpose;

// Rows that are left over go in pairs if their number is unknown, which is why the result has a spare one.
constexpr int fewest_rows = 2;

/// All that the extent can be, if that is known. That of a block is the lesser of a step and what is left of the whole.
std::optional<std::set<int64_t>> find_values(const Expr& extent) {
  if (extent.is_constant()) return std::set{extent.constant()};
  if (extent.constant() != 0 || extent.terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = extent.terms().front();
  if (factors.size() != 1 || factors[0]->kind != ir::AtomKind::min) return std::nullopt;
  const bool is_step_first = factors[0]->left.is_constant();
  const Expr& step = is_step_first ? factors[0]->left : factors[0]->right;
  if (!step.is_constant() || step.constant() <= 0) return std::nullopt;
  const Expr rest = ir::mod(is_step_first ? factors[0]->right : factors[0]->left, step);
  if (!rest.is_constant()) return std::nullopt;
  return std::set{step.constant() * coefficient, (rest == 0 ? step : rest).constant() * coefficient};
}

/// All that `extent % length` can be, if that is known.
std::optional<std::set<int64_t>> find_remainders(const Expr& extent, int64_t length) {
  if (const Expr remainder = ir::mod(extent, length); remainder.is_constant()) return std::set{remainder.constant()};
  if (extent.constant() != 0 || extent.terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = extent.terms().front();
  if (factors.size() != 1 || factors[0]->kind != ir::AtomKind::min) return std::nullopt;
  auto of_left = find_remainders(factors[0]->left * coefficient, length);
  auto of_right = find_remainders(factors[0]->right * coefficient, length);
  if (!of_left || !of_right) return std::nullopt;
  of_left->merge(*of_right);
  return of_left;
}

/// Consecutive rows or columns.
struct Piece {
  Expr first;
  int length;
  bool may_overrun = false;
};

/// What the innermost loop prefetches, in bytes.
struct Stream {
  int buffer;
  Variable offset;
  Lanes step;
};

/// Adds the products of two pairs of bf16, each in a word, to each lane.
Lanes dot_product(const Lanes& a, const Lanes& b, const Lanes& sum) {
  Builder& builder = *sum.builder;
  const int bits = builder.width() * 32;
  const bool is_x86 = builder.target().has("avx512bf16");
  if (!is_x86 && !(builder.target().has("bf16") && bits == 128)) {
    auto first = [](const Lanes& pair) { return bitcast(pair << 16, f32); };
    auto second = [](const Lanes& pair) { return bitcast(pair & -65536, f32); };
    return fma(first(a), first(b), fma(second(a), second(b), sum));
  }
  LLVMTypeRef pairs = LLVMVectorType(LLVMBFloatTypeInContext(builder.context()), 2 * builder.width());
  return builder.map(f32, {sum, a, b}, [&](const Operands& x, LLVMTypeRef result) {
    const Operands operands{x[0], LLVMBuildBitCast(builder.get(), x[1], pairs, ""),
                            LLVMBuildBitCast(builder.get(), x[2], pairs, "")};
    return is_x86 ? builder.intrinsic(fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", bits), {}, operands)
                  : builder.intrinsic("llvm.aarch64.neon.bfdot", {result, pairs}, operands);
  });
}

class Matmul {
 public:
  Matmul(Frame& frame, const ir::Statement& multiply, std::span<const ir::Buffer> buffers, LLVMValueRef function)
      : frame_(frame),
        builder_(frame.builder),
        multiply_(multiply),
        tile_(*multiply.tile),
        buffers_(buffers),
        left_dtype_(buffers[tile_.left.buffer].dtype),
        right_dtype_(buffers[tile_.right.buffer].dtype),
        function_(function),
        zero_(builder_.constant(ir::Scalar().to(multiply.dtype))) {}

  void emit() {
    if (tile_.panel == 0) {
      return in_strips([&](const Piece& rows) {
        if (tile_.prefetches_rows) prefetch_strip_after(rows);
        in_columns([&](const Piece& columns) { emit_tile(rows, columns); });
      });
    }
    in_columns([&](const Piece& columns) {
      prefetch_panel_after(columns);
      in_strips([&](const Piece& rows) { emit_tile(rows, columns); });
    });
  }

 private:
  using PieceBody = std::function<void(const Piece&)>;

  /// The pieces from `begin` to `end`, counted from `first`.
  void repeat(const ir::Axis& axis, const Expr& begin, const Expr& end, const Piece& first, const PieceBody& body) {
    builder_.loop(frame_.first_lane(begin), frame_.first_lane(end), 1, [&](const Lanes& counter) {
      frame_.axes[axis.id] = counter;
      body({first.first + Expr::axis(axis.id, ir::ceildiv(axis.extent, first.length)) * first.length, first.length,
            first.may_overrun});
    });
  }

  /// Pieces of `length`, and then the rest: as one piece if its length is known, or else in pieces of `shortest`.
  void in_pieces(const ir::Axis& axis, int length, int shortest, const PieceBody& body) {
    const Expr whole = ir::floordiv(axis.extent, length);
    if (!ir::provably_at_most(axis.extent, length - 1)) repeat(axis, 0, whole, {0, length}, body);
    const std::optional<std::set<int64_t>> remainders = find_remainders(axis.extent, length);
    if (!remainders)
      return repeat(axis, 0, ir::ceildiv(ir::mod(axis.extent, length), shortest), {whole * length, shortest, true},
                    body);
    for (const int64_t remainder : *remainders) {
      if (remainder == 0) continue;
      const Lanes is_left = equal(frame_.first_lane(ir::mod(axis.extent, length)), builder_.index(remainder));
      builder_.when(is_left, [&] { body({whole * length, static_cast<int>(remainder)}); });
    }
  }

  void in_columns(const PieceBody& body) { in_pieces(tile_.column, tile_.width, builder_.width(), body); }

  /// A low strip waits for its own sums. So where it can, it has several that are one row short, and no low one.
  void in_strips(const PieceBody& body) {
    const int height = tile_.height;
    const Expr& rows = tile_.row.extent;
    const std::optional<std::set<int64_t>> counts = find_values(rows);
    auto lacking = [&](int64_t count) { return ir::floor_modulo(-count, height); };
    if (!counts || std::ranges::all_of(*counts, [&](int64_t count) { return lacking(count) == 0; }) ||
        std::ranges::any_of(*counts, [&](int64_t count) { return lacking(count) * (height - 1) > count; }))
      return in_pieces(tile_.row, height, fewest_rows, body);
    const Expr short_strips = ir::mod(-rows, height);
    const Expr whole_strips = ir::ceildiv(rows, height) - short_strips;
    if (whole_strips != 0) repeat(tile_.row, 0, whole_strips, {0, height}, body);
    repeat(tile_.row, 0, short_strips, {whole_strips * height, height - 1}, body);
  }

  /// The panel that is needed next, in even steps over all strips. After the last it is the first one, further down.
  void prefetch_panel_after(const Piece& columns) {
    if (tile_.width > tile_.panel) return;  // it has several at once
    Expr depth = tile_.codes ? ir::Tile::Codes::words(right_dtype_) : 1;
    Expr deep = tile_.right.deep;
    for (const ir::Axis& axis : tile_.depth) {
      depth *= axis.extent;
      deep = ir::substitute_axis(deep, axis.id, 0);
    }
    auto start_of = [&](const Expr& column) {
      return ir::substitute_axis(tile_.right.across, tile_.column.id, column) + deep;
    };
    const int each_step = tile_.panel * tile_.interleaving();
    const Lanes has_next = frame_.first_lane(columns.first + tile_.panel) < frame_.first_lane(tile_.column.extent);
    const Lanes next = select(has_next, frame_.first_lane(start_of(columns.first + tile_.panel)),
                              frame_.first_lane(start_of(0) + depth * each_step));
    start_stream(tile_.right.buffer, next, each_step, ir::ceildiv(tile_.row.extent, tile_.height));
  }

  void prefetch_strip_after(const Piece& rows) {
    const Expr next = ir::substitute_axis(tile_.left.across, tile_.row.id, rows.first + rows.length);
    start_stream(tile_.left.buffer, frame_.first_lane(next), tile_.height,
                 ir::ceildiv(tile_.column.extent, tile_.width));
  }

  /// It has so many `elements` for each step of the depth, and that many `tiles` to fetch them in.
  void start_stream(int buffer, const Lanes& first, int64_t elements, const Expr& tiles) {
    const int64_t item = itemsize(buffers_[buffer].dtype);
    stream_.emplace(Stream{buffer, Variable(first * builder_.index(item)),
                           frame_.first_lane(ir::ceildiv(elements * item, ir::max(tiles, 1)))});
  }

  LLVMValueRef address(int buffer, DType dtype, const Lanes& offset) const {
    return builder_.address(LLVMGetParam(function_, buffer), dtype, offset.part(0));
  }

  /// One step further from `start`. Two additions, so that the first can stay out of the loops.
  LLVMValueRef advanced(LLVMValueRef start, DType dtype, const Expr& deep) const {
    return builder_.address(start, dtype, frame_.first_lane(deep).part(0));
  }

  Operands all_advanced(Operands starts, const ir::Tile::Factor& factor) const {
    for (LLVMValueRef& start : starts) start = advanced(start, buffers_[factor.buffer].dtype, factor.deep);
    return starts;
  }

  Lanes as_lanes(LLVMValueRef value) const { return {&builder_, zero_.dtype, {value}}; }

  /// Of the last vector. Idle lanes must not fault, and some processors take a hundred times longer over the
  /// subnormals that they might find.
  std::optional<Lanes> mask_of(const Piece& columns) const {
    const Expr count = columns.may_overrun ? ir::min(tile_.column.extent - columns.first, columns.length)
                                           : columns.length % builder_.width();
    if (count == 0) return std::nullopt;
    return builder_.iota(i32) < resize(frame_.first_lane(count), i32);
  }

  void prefetch_for_epilogue(const Piece& rows, const Piece& columns) const {
    for (const auto& [buffer, offset] : tile_.prefetches) {
      const DType dtype = buffers_[buffer].dtype;
      for (int r = 0; r < rows.length && !buffers_[buffer].is_streamed; ++r) {
        const Expr row = ir::substitute_axis(offset, tile_.row.id, rows.first + r);
        for (int64_t column = 0; column < columns.length; column += cache_line / itemsize(dtype)) {
          const Lanes start = frame_.first_lane(ir::substitute_axis(row, tile_.column.id, columns.first + column));
          builder_.prefetch(address(buffer, dtype, start),
                            buffers_[buffer].role == ir::Buffer::Role::input ? Purpose::reading : Purpose::writing);
        }
      }
    }
  }

  /// In each step of the depth, which has reached `rights`.
  void prefetch(const Operands& rights) const {
    const int64_t vector_bytes = int64_t{builder_.width()} * tile_.interleaving() * itemsize(right_dtype_);
    const auto each_panel = static_cast<size_t>(std::max(tile_.panel / builder_.width(), 1));
    for (size_t v = 0; tile_.lookahead > 0 && v < rights.size(); ++v) {
      if (v % each_panel * vector_bytes % cache_line == 0)
        builder_.prefetch(builder_.address(rights[v], u8, builder_.word(tile_.lookahead)),
                          tile_.is_read_once ? Purpose::reading_once : Purpose::reading);
    }
    if (!stream_) return;
    builder_.prefetch(address(stream_->buffer, u8, stream_->offset.get()));
    stream_->offset.set(stream_->offset.get() + stream_->step);
  }

  Lanes at(const Expr& offset, const ir::Axis& axis, const Expr& position) const {
    return frame_.first_lane(ir::substitute_axis(offset, axis.id, position));
  }

  /// A row past the end repeats the last one, and goes to the spare row of the result.
  LLVMValueRef in_row(const ir::Tile::Factor& factor, const Piece& rows, int r) const {
    const Expr row = rows.may_overrun ? ir::min(rows.first + r, tile_.row.extent - 1) : rows.first + r;
    return address(factor.buffer, buffers_[factor.buffer].dtype, at(factor.across, tile_.row, row));
  }

  /// For each vector.
  Operands in_vectors(const ir::Tile::Factor& factor, const Piece& columns) const {
    Operands starts;
    for (int column = 0; column < columns.length; column += builder_.width())
      starts.push_back(address(factor.buffer, buffers_[factor.buffer].dtype,
                               at(factor.across, tile_.column, columns.first + column)));
    return starts;
  }

  void add_products(const std::optional<Lanes>& mask, const Operands& lefts, const Operands& rights,
                    const std::vector<Variable>& sums) {
    const bool has_pairs = tile_.interleaving() == 2;  // which are loaded as words
    frame_.loop_over(tile_.depth, 1, [&] {
      Lanes b{&builder_, has_pairs ? i32 : right_dtype_};
      const Operands reached = all_advanced(rights, tile_.right);
      for (size_t v = 0; v < rights.size(); ++v) {
        LLVMValueRef pointer = reached[v];
        b.parts.push_back(mask && v + 1 == rights.size() ? builder_.masked_load(pointer, b.dtype, mask->part(0))
                                                         : builder_.load(pointer, builder_.type(b.dtype, true)));
      }
      if (!has_pairs) b = emit_primitive(ir::Op::cast, std::array{b}, zero_.dtype);
      prefetch(reached);
      for (size_t r = 0; r < lefts.size(); ++r) {
        LLVMValueRef pointer = advanced(lefts[r], left_dtype_, tile_.left.deep);
        const Lanes a{&builder_, b.dtype, {builder_.load(pointer, builder_.type(b.dtype))}};
        const Lanes sum = sums[r].get();
        sums[r].set(has_pairs ? dot_product(a, b, sum) : (is_floating_point(b.dtype) ? fma(a, b, sum) : a * b + sum));
      }
    });
  }

  /// Panels of codes are padded, so no lane needs a mask.
  void add_groups(const Piece& rows, const Piece& columns, const Operands& lefts, const Operands& rights,
                  const std::vector<Variable>& sums) {
    const ir::Tile::Codes& codes = tile_.codes.value();
    const Operands first_scales = in_vectors(codes.right_scales, columns);
    frame_.loop_over(tile_.depth, 1, [&] {
      const std::vector<Lanes> products =
          multiply_group(builder_, tile_, right_dtype_, all_advanced(lefts, tile_.left),
                         all_advanced(rights, tile_.right), [&](const Operands& reached) { prefetch(reached); });
      Lanes scales{&builder_, buffers_[codes.right_scales.buffer].dtype};
      for (LLVMValueRef pointer : all_advanced(first_scales, codes.right_scales))
        scales.parts.push_back(builder_.load(pointer, builder_.type(scales.dtype, true)));
      scales = emit_primitive(ir::Op::cast, std::array{scales}, f32);
      for (int r = 0; r < rows.length; ++r) {
        auto load = [&](const ir::Tile::Factor& factor, DType dtype) {
          return Lanes{&builder_,
                       dtype,
                       {builder_.load(advanced(in_row(factor, rows, r), dtype, factor.deep), builder_.type(dtype))}};
        };
        sums[r].set(add_group(codes, products[r], scales, sums[r].get(), load));
      }
    });
  }

  void emit_tile(const Piece& rows, const Piece& columns) {
    const DType dtype = zero_.dtype;
    const int width = builder_.width();
    const Operands rights = in_vectors(tile_.right, columns);
    const auto vectors = static_cast<int>(rights.size());
    Operands lefts;
    std::vector<Variable> sums;
    for (int r = 0; r < rows.length; ++r) {
      lefts.push_back(in_row(tile_.left, rows, r));
      sums.emplace_back(widen(zero_, vectors));
    }
    prefetch_for_epilogue(rows, columns);

    tile_.codes ? add_groups(rows, columns, lefts, rights, sums) : add_products(mask_of(columns), lefts, rights, sums);

    const Lanes is_first = frame_.first_lane(multiply_.offset) < 1;
    for (int r = 0; r < rows.length; ++r) {
      const Lanes start = at(tile_.result, tile_.row, rows.first + r) + frame_.first_lane(columns.first);
      for (int v = 0; v < vectors; ++v) {
        LLVMValueRef pointer = address(multiply_.buffer, dtype, start + v * width);
        const Lanes before = as_lanes(builder_.load(pointer, builder_.type(dtype, true)));
        builder_.store(pointer, (select(is_first, zero_, before) + sums[r].get().only(v)).part(0));
      }
    }
  }

  Frame& frame_;
  Builder& builder_;
  const ir::Statement& multiply_;
  const ir::Tile& tile_;
  std::span<const ir::Buffer> buffers_;
  DType left_dtype_, right_dtype_;
  LLVMValueRef function_;
  Lanes zero_;
  std::optional<Stream> stream_;
};

}  // namespace

void emit_matmul(Frame& frame, const ir::Statement& multiply, std::span<const ir::Buffer> buffers,
                 LLVMValueRef function) {
  if (multiply.tile->instruction == ir::Tile::Instruction::matrix)
    return emit_matrix_products(frame, multiply, buffers, function);
  // LLVM would sometimes keep the constants of neighbouring loops in registers, and spill the tile's sums.
  frame.builder.clobber_vectors();
  Matmul(frame, multiply, buffers, function).emit();
  frame.builder.clobber_vectors();
}

}  // namespace braze::codegen::cpu
