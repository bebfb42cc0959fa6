// A word holds four bytes along the depth, and each lane adds up their four products.
#include "codegen/cpu/byte_products.hpp"

#include <fmt/format.h>

namespace braze::codegen::cpu {
namespace {

using Instruction = ir::Tile::Instruction;

/// Emits `each` on the operands, seen as vectors of `element`, and sees its result as words again.
Lanes in_elements(DType element, std::initializer_list<Lanes> operands,
                  const std::function<LLVMValueRef(const Operands&)>& each) {
  Builder& builder = *operands.begin()->builder;
  LLVMTypeRef type = LLVMVectorType(builder.type(element), builder.width() * 4 / itemsize(element));
  return builder.map(i32, operands, [&](Operands x, LLVMTypeRef words) {
    for (LLVMValueRef& operand : x) operand = LLVMBuildBitCast(builder.get(), operand, type, "");
    return LLVMBuildBitCast(builder.get(), each(x), words, "");
  });
}

class ByteProducts {
 public:
  ByteProducts(Builder& builder, Instruction instruction, bool has_nibbles)
      : builder_(builder), instruction_(instruction), has_nibbles_(has_nibbles), bits_(builder.width() * 32) {}

  /// What is multiplied in place of a word of weights. x86's dot product takes them unsigned.
  Lanes prepare(const Lanes& words, int half) const {
    if (has_nibbles_) return nibbles_of(words, half);
    return instruction_ == Instruction::dot_product ? words ^ words.constant(-0x7f7f7f80) : words;
  }

  Lanes add(const Lanes& sums, const Lanes& input, const Lanes& weights) const {
    if (!is_native()) return sums + by_definition(input, weights);
    if (instruction_ != Instruction::multiply_add) return dot_product(sums, input, weights);
    // Two products of an unsigned and a signed byte saturate in 16 bits, unless the first is at most 128.
    if (!has_nibbles_) return sums + add_halves(add_pairs(magnitudes(weights), with_signs_of(input, weights)));
    // All of a group's products with nibbles fit there.
    return in_elements(i16, {sums, add_pairs(weights, input)},
                       [&](const Operands& x) { return LLVMBuildAdd(builder_.get(), x[0], x[1], ""); });
  }

  Lanes finish(const Lanes& sums) const {
    return is_native() && instruction_ == Instruction::multiply_add && has_nibbles_ ? add_halves(sums) : sums;
  }

 private:
  /// A plan that is made for another processor still runs, by the instruction's definition.
  bool is_native() const {
    const Target& target = builder_.target();
    if (instruction_ == Instruction::signed_dot_product) return target.has("dotprod") && bits_ == 128;
    if (bits_ < 256 || bits_ > 8 * target.register_bytes()) return false;
    if (instruction_ == Instruction::dot_product) return target.has("avx512vnni") || target.has("avxvnni");
    return target.has(bits_ == 512 ? "avx512bw" : "avx2");
  }

  Lanes by_definition(const Lanes& input, const Lanes& weights) const {
    auto byte = [](const Lanes& word, int which) { return word << (24 - 8 * which) >> 24; };
    Lanes sum = input.constant(0);
    for (int which = 0; which < 4; ++which)
      sum = sum + byte(input, which) * (byte(weights, which) & (instruction_ == Instruction::dot_product ? 255 : -1));
    return sum;
  }

  Lanes dot_product(const Lanes& sums, const Lanes& input, const Lanes& weights) const {
    return builder_.map(i32, {sums, weights, input}, [&](Operands x, LLVMTypeRef words) {
      if (instruction_ == Instruction::dot_product)
        return builder_.intrinsic(fmt::format("llvm.x86.avx512.vpdpbusd.{}", bits_), {}, x);
      LLVMTypeRef bytes = LLVMVectorType(builder_.type(i8), bits_ / 8);
      for (const int factor : {1, 2}) x[factor] = LLVMBuildBitCast(builder_.get(), x[factor], bytes, "");
      return builder_.intrinsic("llvm.aarch64.neon.sdot", {words, bytes}, x);
    });
  }

  Lanes add_pairs(const Lanes& unsigned_bytes, const Lanes& signed_bytes) const {
    const char* name = bits_ == 512 ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw";
    return in_elements(i8, {unsigned_bytes, signed_bytes},
                       [&](const Operands& x) { return builder_.intrinsic(name, {}, x); });
  }

  Lanes add_halves(const Lanes& words) const {
    const char* name = bits_ == 512 ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd";
    return in_elements(i16, {words, words.constant(0x10001)},
                       [&](const Operands& x) { return builder_.intrinsic(name, {}, x); });
  }

  Lanes magnitudes(const Lanes& words) const {
    return in_elements(i8, {words}, [&](const Operands& x) {
      return builder_.intrinsic("llvm.abs", {LLVMTypeOf(x[0])}, {x[0], LLVMConstNull(builder_.type(boolean))});
    });
  }

  Lanes with_signs_of(const Lanes& words, const Lanes& signs) const {
    return in_elements(i8, {words, signs}, [&](const Operands& x) {
      if (bits_ == 256) return builder_.intrinsic("llvm.x86.avx2.psign.b", {}, x);
      LLVMValueRef is_negative = LLVMBuildICmp(builder_.get(), LLVMIntSLT, x[1], LLVMConstNull(LLVMTypeOf(x[1])), "");
      return LLVMBuildSelect(builder_.get(), is_negative, LLVMBuildNeg(builder_.get(), x[0], ""), x[0], "");
    });
  }

  Builder& builder_;
  Instruction instruction_;
  bool has_nibbles_;
  int bits_;
};

}  // namespace

Lanes nibbles_of(const Lanes& words, int half) { return (words >> 4 * half) & 0x0f0f0f0f; }

std::vector<Lanes> multiply_group(Builder& builder, const ir::Tile& tile, DType right, const Operands& lefts,
                                  const Operands& rights,
                                  const std::function<void(const Operands& rights)>& in_each_step) {
  const int words = ir::Tile::Codes::words(right);
  const ByteProducts products(builder, tile.instruction, right == u8);
  auto moved = [&](LLVMValueRef first, const Lanes& bytes) { return builder.address(first, u8, bytes.part(0)); };
  std::vector<Variable> sums;
  sums.reserve(lefts.size());
  while (sums.size() < lefts.size()) sums.emplace_back(widen(builder.constant(ir::Scalar().to(i32)), rights.size()));
  builder.loop(builder.index(0), builder.index(words), 1, [&](const Lanes& step) {
    Operands reached;
    Lanes stored{&builder, i32};
    for (LLVMValueRef first : rights)
      stored.parts.push_back(
          builder.load(reached.emplace_back(moved(first, step * tile.codes->pitch)), builder.type(i32, true)));
    in_each_step(reached);
    for (int half = 0; half * words * 4 < ir::Tile::Codes::group; ++half) {
      const Lanes weights = products.prepare(stored, half);
      for (size_t r = 0; r < lefts.size(); ++r) {
        const Lanes input{&builder, i32, {builder.load(moved(lefts[r], (step + half * words) * 4), builder.type(i32))}};
        sums[r].set(products.add(sums[r].get(), input, weights));
      }
    }
  });
  std::vector<Lanes> finished;
  finished.reserve(sums.size());
  for (const Variable& sum : sums) finished.push_back(products.finish(sum.get()));
  return finished;
}

Lanes add_group(const ir::Tile::Codes& codes, Lanes products, const Lanes& right_scales, const Lanes& sums,
                const std::function<Lanes(const ir::Tile::Factor&, DType)>& load) {
  if (codes.excess.buffer >= 0) products = products - load(codes.excess, i32);
  // One scale alone could make the sum overflow, where the other would bring it back.
  return fma(convert(LLVMSIToFP, products, f32), right_scales * load(codes.left_scales, f32), sums);
}

}  // namespace braze::codegen::cpu
