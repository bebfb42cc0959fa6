#pragma once
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace braze {

struct Stats {
  int64_t calls = 0;
  int64_t traces = 0;
  int64_t kernels_compiled = 0;
  int64_t kernels_loaded = 0;  ///< found in a cache, on disk or in memory
};

/// What a function does for one signature. The texts are for people, and their wording may change.
struct Explanation {
  struct Kernel {
    std::string id;  ///< as `braze cache list` shows it; equal for equal kernels on one machine
    std::vector<std::string> operators;
    std::string code;
  };

  std::string signature;
  std::string cause;  ///< why it was traced
  std::string trace;  ///< the graph, in the text form of docs/traces.md
  std::vector<Kernel> kernels;
  std::vector<std::string> refusals;  ///< why neighbours were not fused
  int64_t temporary_bytes = 0;        ///< for values that pass from one kernel to another
};

std::ostream& operator<<(std::ostream& out, const Stats& stats);
std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

}  // namespace braze
#pragma GCC visibility pop
