// Each of the eight registers is a square of 16 by 16 words. Four hold sums, two hold rows and two columns.
#include "codegen/cpu/amx.hpp"
#include "codegen/cpu/arithmetic.hpp"
#include "codegen/cpu/byte_products.hpp"

#include <array>

namespace braze::codegen::cpu {
namespace {

using ir::Expr;

constexpr int square_side = ir::Tile::matrix_side, square_bytes = 4 * square_side;
constexpr int matrix_registers = 8, first_for_rows = 4, first_for_columns = 6;

class MatrixProducts {
 public:
  MatrixProducts(Frame& frame, const ir::Statement& multiply, std::span<const ir::Buffer> buffers,
                 LLVMValueRef function)
      : frame_(frame),
        builder_(frame.builder),
        multiply_(multiply),
        tile_(*multiply.tile),
        buffers_(buffers),
        function_(function) {}

  void emit() {
    in_squares(tile_.column, [&](const Expr& column, int across) {
      in_squares(tile_.row, [&](const Expr& row, int down) {
        tile_.codes ? multiply_codes(row, down, column, across) : multiply_pairs(row, down, column, across);
      });
    });
  }

 private:
  /// Two squares at a time, and then one if that is left. The last may reach into the padding.
  void in_squares(const ir::Axis& axis, const std::function<void(const Expr& first, int count)>& body) {
    const Expr squares = ir::ceildiv(axis.extent, square_side);
    const Expr pairs = ir::floordiv(squares, 2);
    if (pairs != 0) {
      builder_.loop(builder_.index(0), frame_.first_lane(pairs), 1, [&](const Lanes& counter) {
        frame_.axes[axis.id] = counter;
        body(Expr::axis(axis.id, pairs) * 2 * square_side, 2);
      });
    }
    if (const Expr rest = ir::mod(squares, 2); rest != 0)
      builder_.when(frame_.first_lane(rest) > 0, [&] { body(pairs * 2 * square_side, 1); });
  }

  LLVMValueRef name(int matrix) const { return LLVMConstInt(builder_.type(u8), matrix, 0); }

  LLVMValueRef address(int buffer, const Expr& offset) const {
    return builder_.address(LLVMGetParam(function_, buffer), buffers_[buffer].dtype, frame_.first_lane(offset).part(0));
  }

  /// A row of a square, in as many vectors as that takes.
  Lanes load_row(LLVMValueRef first, DType dtype) const {
    Lanes row{&builder_, dtype};
    for (int lane = 0; lane < square_side; lane += builder_.width())
      row.parts.push_back(
          builder_.load(builder_.address(first, dtype, builder_.word(lane)), builder_.type(dtype, true)));
    return row;
  }

  void store_row(LLVMValueRef first, const Lanes& row) const {
    for (int part = 0; part < std::ssize(row.parts); ++part)
      builder_.store(builder_.address(first, row.dtype, builder_.word(part * builder_.width())), row.parts[part]);
  }

  /// The square's rows lie `pitch` elements apart.
  void move(std::string_view intrinsic, int matrix, int buffer, DType dtype, const Expr& offset, const Expr& pitch) {
    builder_.intrinsic(intrinsic, {},
                       {name(matrix), address(buffer, offset), frame_.first_lane(pitch * itemsize(dtype)).part(0)});
  }

  void multiply_pairs(const Expr& row, int down, const Expr& column, int across) {
    auto for_each_sum = [&](const std::function<void(int i, int j)>& visit) {
      for (int i = 0; i < down * across; ++i) visit(i / across, i % across);
    };
    auto in_row = [&](const Expr& offset, int i) {
      return ir::substitute_axis(offset, tile_.row.id, row + i * square_side);
    };
    auto move_sums = [&](std::string_view intrinsic) {
      for_each_sum([&](int i, int j) {
        move(intrinsic, 2 * i + j, multiply_.buffer, f32, in_row(tile_.result, i) + column + j * square_side,
             ir::stride_along(tile_.result, tile_.row.id).value());
      });
    };
    builder_.either(
        frame_.first_lane(multiply_.offset) < 1,
        [&] { for_each_sum([&](int i, int j) { builder_.intrinsic("llvm.x86.tilezero", {}, {name(2 * i + j)}); }); },
        [&] { move_sums("llvm.x86.tileloadd64"); });

    const auto& [left, right] = std::tie(tile_.left, tile_.right);
    frame_.loop_over(tile_.depth, square_side, [&] {
      for (int i = 0; i < down; ++i) {
        move("llvm.x86.tileloadd64", first_for_rows + i, left.buffer, bf16, in_row(left.across, i) + left.deep,
             ir::stride_along(left.across, tile_.row.id).value());
      }
      for (int j = 0; j < across; ++j) {
        move("llvm.x86.tileloadd64", first_for_columns + j, right.buffer, bf16,
             ir::substitute_axis(right.across, tile_.column.id, column + j * square_side) + right.deep,
             ir::stride_along(right.deep, tile_.depth.back().id).value());
      }
      for_each_sum([&](int i, int j) {
        builder_.intrinsic("llvm.x86.tdpbf16ps", {},
                           {name(2 * i + j), name(first_for_rows + i), name(first_for_columns + j)});
      });
    });
    move_sums("llvm.x86.tilestored64");
  }

  /// Nibbles are first spread to bytes, on the stack.
  void load_codes(int matrix, const Expr& offset) {
    const int pitch = tile_.codes->pitch;
    if (buffers_[tile_.right.buffer].dtype == i8)
      return move("llvm.x86.tileloadd64", matrix, tile_.right.buffer, i8, offset, pitch);
    const int words = ir::Tile::Codes::words(u8);
    LLVMValueRef bytes = builder_.allocate(LLVMArrayType2(builder_.type(i32), uint64_t{2} * words * square_side));
    for (int word = 0; word < 2 * words; ++word) {
      store_row(builder_.address(bytes, i32, builder_.word(int64_t{word} * square_side)),
                nibbles_of(load_row(address(tile_.right.buffer, offset + word % words * pitch), i32), word / words));
    }
    builder_.intrinsic("llvm.x86.tileloadd64", {}, {name(matrix), bytes, builder_.index(square_bytes).part(0)});
  }

  /// The integer sums of each group leave their registers by way of the stack, to be scaled.
  void multiply_codes(const Expr& row, int down, const Expr& column, int across) {
    const ir::Tile::Codes& codes = tile_.codes.value();
    auto in_column = [&](const ir::Tile::Factor& factor, int j) {
      return ir::substitute_axis(factor.across, tile_.column.id, column + j * square_side) + factor.deep;
    };
    const Lanes first_row = frame_.first_lane(row);
    const Lanes end = frame_.first_lane(ir::min(row + down * square_side, tile_.row.extent));
    // The row's own axis is in use for the squares.
    auto for_each_row = [&](const std::function<void(const Lanes&)>& body) {
      const std::optional<Lanes> squares =
          frame_.axes.contains(tile_.row.id) ? std::optional(frame_.axes.at(tile_.row.id)) : std::nullopt;
      builder_.loop(first_row, end, 1, [&](const Lanes& each) {
        frame_.axes[tile_.row.id] = each;
        body(each - first_row);
      });
      if (squares) frame_.axes[tile_.row.id] = *squares;
    };
    auto sums = [&](int j) { return address(multiply_.buffer, tile_.result + column + j * square_side); };
    builder_.when(frame_.first_lane(multiply_.offset) < 1, [&] {
      const Lanes zeros = widen(builder_.constant(ir::Scalar().to(f32)), square_side / builder_.width());
      for_each_row([&](const Lanes&) {
        for (int j = 0; j < across; ++j) store_row(sums(j), zeros);
      });
    });

    constexpr int64_t pitch = 2 * square_side;
    LLVMValueRef products = builder_.allocate(LLVMArrayType2(builder_.type(i32), pitch * pitch));
    auto in_products = [&](const Lanes& i, int j) {
      return builder_.address(products, i32, (i * pitch + j * square_side).part(0));
    };
    frame_.loop_over(tile_.depth, 1, [&] {
      std::vector<Lanes> scales;
      for (int j = 0; j < across; ++j) {
        load_codes(first_for_columns + j, in_column(tile_.right, j));
        const int buffer = codes.right_scales.buffer;
        scales.push_back(load_row(address(buffer, in_column(codes.right_scales, j)), buffers_[buffer].dtype));
        scales.back() = emit_primitive(ir::Op::cast, std::span(scales).last(1), f32);
      }
      for (int i = 0; i < down; ++i) {
        move("llvm.x86.tileloadd64", first_for_rows + i, tile_.left.buffer, i8,
             ir::substitute_axis(tile_.left.across, tile_.row.id, row + i * square_side) + tile_.left.deep,
             ir::stride_along(tile_.left.across, tile_.row.id).value_or(0));
        for (int j = 0; j < across; ++j) {
          builder_.intrinsic("llvm.x86.tilezero", {}, {name(2 * i + j)});
          builder_.intrinsic("llvm.x86.tdpbssd", {},
                             {name(2 * i + j), name(first_for_rows + i), name(first_for_columns + j)});
        }
      }
      for (int square = 0; square < down * across; ++square) {
        const int i = square / across, j = square % across;
        builder_.intrinsic(
            "llvm.x86.tilestored64", {},
            {name(2 * i + j), in_products(builder_.index(i * square_side), j), builder_.index(pitch * 4).part(0)});
      }
      auto load = [&](const ir::Tile::Factor& factor, DType dtype) {
        return Lanes{&builder_,
                     dtype,
                     {builder_.load(address(factor.buffer, factor.across + factor.deep), builder_.type(dtype))}};
      };
      for_each_row([&](const Lanes& i) {
        for (int j = 0; j < across; ++j)
          store_row(sums(j),
                    add_group(codes, load_row(in_products(i, j), i32), scales[j], load_row(sums(j), f32), load));
      });
    });
  }

  Frame& frame_;
  Builder& builder_;
  const ir::Statement& multiply_;
  const ir::Tile& tile_;
  std::span<const ir::Buffer> buffers_;
  LLVMValueRef function_;
};

}  // namespace

// They are released afterwards, or the system would save 8 KB more whenever it switches threads.
void with_matrix_registers(Builder& builder, const ir::Kernel& kernel, const std::function<void()>& body) {
  int words = 0;  // along the depth
  ir::for_each_statement(kernel.body, [&](const ir::Statement& each) {
    if (each.tile && each.tile->instruction == ir::Tile::Instruction::matrix)
      words = each.tile->codes ? ir::Tile::Codes::words(i8) : square_side;
  });
  if (words == 0) return body();

  // What LDTILECFG reads: the palette, from byte 16 the bytes in each register's rows, and from byte 48 their number.
  std::array<char, 64> configuration{1};
  for (int matrix = 0; matrix < matrix_registers; ++matrix) {
    const bool holds_rows = matrix >= first_for_rows && matrix < first_for_columns;
    configuration[16 + 2 * matrix] = static_cast<char>(holds_rows ? 4 * words : square_bytes);
    configuration[48 + matrix] = static_cast<char>(matrix >= first_for_columns ? words : square_side);
  }
  LLVMValueRef bytes = LLVMConstStringInContext2(builder.context(), configuration.data(), configuration.size(), 1);
  LLVMValueRef memory = builder.allocate(LLVMTypeOf(bytes));
  LLVMBuildStore(builder.get(), bytes, memory);
  builder.intrinsic("llvm.x86.ldtilecfg", {}, {memory});
  body();
  builder.intrinsic("llvm.x86.tilerelease", {}, {});
}

void emit_matrix_products(Frame& frame, const ir::Statement& multiply, std::span<const ir::Buffer> buffers,
                          LLVMValueRef function) {
  MatrixProducts(frame, multiply, buffers, function).emit();
}

}  // namespace braze::codegen::cpu
