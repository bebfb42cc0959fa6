// `ldmatrix` and `mma.m16n8k16`, by the layouts of the PTX manual. Its `groupID` is a lane's number over 4, and its
// `threadID_in_group` the rest.
#include "emulator/block.hpp"
#include "emulator/half.hpp"

namespace emulator {
namespace {

uint16_t half_of(uint32_t word, unsigned position) { return word >> position % 2 * 16; }

}  // namespace

extern "C" {

/// Lane `8 m + r` gives row `r` of matrix `m`. Each lane gets, of each matrix, two neighbours in the row of its group.
EMULATOR_EXPORT void emulated_ldmatrix(uint32_t* to, const uint32_t* row, bool transposes, int line) {
  const WarpWords& rows = gather_in_warp({row[0], row[1], row[2], row[3]}, line);
  const unsigned group = emulated_lane() / 4, first = emulated_lane() % 4 * 2;
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    auto at = [&](unsigned r, unsigned c) -> uint32_t {
      if (transposes) std::swap(r, c);
      return half_of(rows[8 * matrix + r][c / 2], c);
    };
    to[matrix] = at(group, first) | at(group, first + 1) << 16;
  }
}

/// `words` are the lane's four of A and its two of B.
EMULATOR_EXPORT void emulated_mma(float* sums, const uint32_t* words, bool is_bf16, int line) {
  const WarpWords& lanes = gather_in_warp({words[0], words[1], words[2], words[3], words[4], words[5]}, line);
  auto at = [&](unsigned group, unsigned k, unsigned word) -> double {
    const uint16_t bits = half_of(lanes[group * 4 + k % 8 / 2][word], k);
    return is_bf16 ? from_bfloat16(bits) : from_half(bits);
  };
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = emulated_lane() / 4 + i / 2 * 8, column = emulated_lane() % 4 * 2 + i % 2;
    double sum = sums[i];
    for (unsigned k = 0; k < 16; ++k) sum += at(row % 8, k, row / 8 + k / 8 * 2) * at(column, k, 4 + k / 8);
    sums[i] = static_cast<float>(sum);
  }
}
}

}  // namespace emulator
