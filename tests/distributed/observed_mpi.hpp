// Stands between Braze and MPI, through MPI's profiling interface. With BRAZE_TEST_CUDA_AWARE=1 it plays an MPI that
// takes a GPU's memory unless it is a pool's, and no other.
#pragma once
#include <cstdint>
#include <thread>
#include <vector>

namespace test {

struct Reduction {
  int64_t bytes;
  std::thread::id thread;
};

/// Those since the last call.
std::vector<Reduction> take_reductions();

}  // namespace test
