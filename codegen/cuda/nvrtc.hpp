// CUDA C++ to machine code.
#pragma once
#include <cstdint>
#include <string>

#include "braze/dtype.hpp"

namespace braze::codegen::cuda {

/// An architecture as NVRTC names it: `sm_90` for a cubin, or `compute_90` for PTX, which the driver finishes.
struct Target {
  int capability = 0;  // ten times the major version, plus the minor
  bool is_virtual = false;

  std::string name() const { return (is_virtual ? "compute_" : "sm_") + std::to_string(capability); }
};

/// That device's own if NVRTC knows it, and else the newest one before it, as PTX.
Target target_for(int capability);

struct Compiled {
  std::string image;  // what the driver loads
  std::string ptx;
  std::string log;  // with what the assembler says of registers, shared memory and spills

  /// The largest number that the log gives for `what`, such as "registers".
  int64_t most(std::string_view what) const;
  int64_t spilled_bytes() const { return most("bytes spill stores"); }
};

/// The text that stands before any source.
std::string_view prelude();

/// A source that is written by hand, with its types `Element` and `Sum` defined.
std::string specialize(std::string_view source, DType element);

/// `source` follows the prelude. Any number of threads may call this at once.
Compiled compile(std::string_view source, Target target);

/// Everything but the source that decides the code: the target, NVRTC's version and this code generator's.
std::string compiler_identity(Target target);

}  // namespace braze::codegen::cuda
