#include "harness/amx_model.hpp"

#ifdef __x86_64__
#include <ucontext.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

namespace test {
namespace {

struct MatrixRegisters {
  std::array<uint8_t, 64> configuration;
  std::array<std::array<std::array<uint32_t, 16>, 16>, 8> words;

  int rows(int matrix) const { return configuration[48 + matrix]; }
  int row_bytes(int matrix) const { return configuration[16 + 2 * matrix] + 256 * configuration[17 + 2 * matrix]; }

  /// `add` joins the products of two words to a third.
  void multiply(int sums, int left, int right, uint32_t (*add)(uint32_t, uint32_t, uint32_t)) {
    if (sums == left || sums == right || left == right || rows(sums) != rows(left) ||
        row_bytes(sums) != row_bytes(right) || row_bytes(left) != 4 * rows(right))
      std::abort();
    for (int m = 0; m < rows(sums); ++m) {
      for (int n = 0; n < row_bytes(sums) / 4; ++n) {
        for (int k = 0; k < rows(right); ++k)
          words[sums][m][n] = add(words[left][m][k], words[right][k][n], words[sums][m][n]);
      }
    }
  }
};

uint32_t add_bf16_products(uint32_t a, uint32_t b, uint32_t sum) {
  auto half = [](uint32_t pair, int which) { return std::bit_cast<float>(pair >> (16 * which) << 16); };
  return std::bit_cast<uint32_t>(std::bit_cast<float>(sum) + half(a, 0) * half(b, 0) + half(a, 1) * half(b, 1));
}

uint32_t add_byte_products(uint32_t a, uint32_t b, uint32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

/// One with a three-byte VEX prefix.
struct VexInstruction {
  enum class Prefix : uint8_t { none, x66, xf3, xf2 };

  VexInstruction(const uint8_t* code, const greg_t* registers)
      : prefix(static_cast<Prefix>(code[2] & 3)),
        opcode(code[3]),
        reg(code[4] >> 3 & 7),
        rm(code[4] & 7),
        third(~code[2] >> 3 & 15),
        mode(code[4] >> 6) {
    constexpr std::array order{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                               REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    if (code[0] != 0xc4 || (code[1] & 31) != 2) std::abort();
    if (mode == 3) return;
    int base = rm;
    if (rm == 4) {
      const uint8_t sib = code[length++];
      const int index = (sib >> 3 & 7) + ((code[1] & 64) == 0 ? 8 : 0);
      stride = index == 4 ? 0 : registers[order[index]] << (sib >> 6);
      base = sib & 7;
    }
    if (mode == 0 && base == 5) std::abort();  // it has no base
    int32_t displacement = mode == 1 ? static_cast<int8_t>(code[length]) : 0;
    if (mode == 2) std::memcpy(&displacement, code + length, 4);
    length += mode == 2 ? 4 : mode;
    address = std::bit_cast<uint8_t*>(registers[order[base + ((code[1] & 32) == 0 ? 8 : 0)]] + displacement);
  }

  Prefix prefix;
  int opcode, reg, rm, third, mode;
  int length = 5;
  uint8_t* address = nullptr;
  int64_t stride = 0;
};

void emulate_amx(int /*signal*/, siginfo_t* /*info*/, void* context) {
  using enum VexInstruction::Prefix;
  thread_local MatrixRegisters state{};
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const VexInstruction next(std::bit_cast<const uint8_t*>(registers[REG_RIP]), registers);
  registers[REG_RIP] += next.length;
  if (next.opcode == 0x49 && next.prefix == none) {  // TILERELEASE, or LDTILECFG
    state = {};
    if (next.mode != 3) std::memcpy(state.configuration.data(), next.address + next.stride, 64);
    return;
  }
  if (state.configuration[0] != 1 || state.configuration[1] != 0 || state.rows(next.reg) == 0) std::abort();
  if (next.opcode == 0x49 && next.prefix == xf2) {  // TILEZERO
    state.words[next.reg] = {};
  } else if (next.opcode == 0x4b) {  // TILESTORED, or TILELOADD
    for (int row = 0; row < state.rows(next.reg); ++row) {
      void* held = state.words[next.reg][row].data();
      void* memory = next.address + row * next.stride;
      next.prefix == xf3 ? std::memcpy(memory, held, state.row_bytes(next.reg))
                         : std::memcpy(held, memory, state.row_bytes(next.reg));
    }
  } else if (next.opcode == 0x5c && next.prefix == xf3) {  // TDPBF16PS
    state.multiply(next.reg, next.rm, next.third, add_bf16_products);
  } else if (next.opcode == 0x5e && next.prefix == xf2) {  // TDPBSSD
    state.multiply(next.reg, next.rm, next.third, add_byte_products);
  } else {
    std::abort();
  }
}

}  // namespace

AmxModel::AmxModel() {
  struct sigaction action{};
  action.sa_sigaction = emulate_amx;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, &before_);
}

AmxModel::~AmxModel() { sigaction(SIGILL, &before_, nullptr); }

}  // namespace test
#endif
