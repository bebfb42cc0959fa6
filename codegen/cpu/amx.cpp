// Each of the eight registers is a square of 16 by 16 words. Four hold sums, two hold rows and two columns.
#include "codegen/cpu/amx.hpp"

#include <array>

namespace braze::codegen::cpu {
namespace {

using ir::Expr;

constexpr int square_side = ir::Tile::matrix_side;
constexpr int matrix_registers = 8, first_for_rows = 4, first_for_columns = 6;

class MatrixProducts {
 public:
  MatrixProducts(Frame& frame, const ir::Statement& multiply, LLVMValueRef function)
      : frame_(frame), builder_(frame.builder), multiply_(multiply), tile_(*multiply.tile), function_(function) {}

  void emit() {
    in_squares(tile_.column, [&](const Expr& column, int across) {
      in_squares(tile_.row, [&](const Expr& row, int down) { emit_block(row, down, column, across); });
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

  /// The square's rows lie `pitch` elements apart.
  void move(std::string_view intrinsic, int matrix, int buffer, DType dtype, const Expr& offset, const Expr& pitch) {
    LLVMValueRef first = builder_.address(LLVMGetParam(function_, buffer), dtype, frame_.first_lane(offset).part(0));
    builder_.intrinsic(intrinsic, {}, {name(matrix), first, frame_.first_lane(pitch * itemsize(dtype)).part(0)});
  }

  void emit_block(const Expr& row, int down, const Expr& column, int across) {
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

  Frame& frame_;
  Builder& builder_;
  const ir::Statement& multiply_;
  const ir::Tile& tile_;
  LLVMValueRef function_;
};

}  // namespace

// They are released afterwards, or the system would save 8 KB more whenever it switches threads.
void with_matrix_registers(Builder& builder, const ir::Kernel& kernel, const std::function<void()>& body) {
  bool needs_them = false;
  ir::for_each_statement(kernel.body, [&](const ir::Statement& each) {
    needs_them |= each.tile && each.tile->instruction == ir::Tile::Instruction::matrix;
  });
  if (!needs_them) return body();

  // What LDTILECFG reads: the palette, from byte 16 the bytes in each register's rows, and from byte 48 their number.
  std::array<char, 64> configuration{1};
  for (int matrix = 0; matrix < matrix_registers; ++matrix) {
    configuration[16 + 2 * matrix] = square_side * 4;
    configuration[48 + matrix] = square_side;
  }
  LLVMValueRef bytes = LLVMConstStringInContext2(builder.context(), configuration.data(), configuration.size(), 1);
  LLVMValueRef memory = builder.allocate(LLVMTypeOf(bytes));
  LLVMBuildStore(builder.get(), bytes, memory);
  builder.intrinsic("llvm.x86.ldtilecfg", {}, {memory});
  body();
  builder.intrinsic("llvm.x86.tilerelease", {}, {});
}

void emit_matrix_products(Frame& frame, const ir::Statement& multiply, LLVMValueRef function) {
  MatrixProducts(frame, multiply, function).emit();
}

}  // namespace braze::codegen::cpu
