// Runs a grid, one block at a time, with each of its threads a fiber.
#pragma once
#include "emulator/program.hpp"

namespace emulator {

inline constexpr unsigned most_threads_per_block = 1024, warp_size = 32;

struct Dimensions {
  unsigned x = 0, y = 0, z = 0;

  uint64_t count() const { return uint64_t{x} * y * z; }
};

inline std::ostream& operator<<(std::ostream& out, const Dimensions& index) {
  return out << '(' << index.x << ", " << index.y << ", " << index.z << ')';
}

struct Launch {
  const Device* device;
  std::shared_ptr<const Program> program;
  const Kernel* kernel;
  Dimensions grid, block;
};

/// Throws the first Failure of any thread.
void run_grid(const Launch& launch, void* const* arguments);

using LaneWords = std::array<uint32_t, 6>;
using WarpWords = std::array<LaneWords, warp_size>;

/// From inside a kernel: what all lanes of the warp give to an instruction that they must reach together.
const WarpWords& gather_in_warp(const LaneWords& own, int line);
extern "C" EMULATOR_EXPORT unsigned emulated_lane();

/// From inside a kernel: ends the launch.
[[noreturn]] void abandon(Failure&& failure);

}  // namespace emulator
