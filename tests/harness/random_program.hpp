// Random programs over views, broadcasts, reductions, gathers, scatters and writes.
//
// Every value is a small whole number, which every dtype adds and multiplies exactly and in any order. So results can
// be compared for equality, and a wrong index cannot hide in a tolerance.
#pragma once
#include "harness/tensors.hpp"

namespace test {

/// Tensors with odd, empty and missing dimensions, some of them strided or overlapping. Each `variant` of one seed has
/// the same dtypes and ranks, and other sizes.
std::vector<Tensor> random_arguments(uint64_t seed, int variant = 0);

/// Whether a program has nested control flow, and whether that is written with Braze's operators or with C++'s.
enum class Flow : uint8_t { none, traced, unrolled };

/// The same seed and shapes give the same operators, inside `jit` or outside. `log` gets their names.
std::vector<Tensor> random_program(uint64_t seed, const std::vector<Tensor>& arguments, std::string* log = nullptr,
                                   Flow flow = Flow::none);

}  // namespace test
