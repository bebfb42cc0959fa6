// Random programs that feed products, convolutions, attention, scans, sorts and scatters with views, and view what they
// give. A program is built backwards from the shape of its result, so every operand is a chain of views that fits.
#pragma once
#include "harness/tensors.hpp"

namespace test {

struct ViewProgram {
  std::function<Tensor(const std::vector<Tensor>&)> function;
  std::vector<Tensor> arguments;  // small whole numbers
  std::string text;
  bool is_exact = true;  // unless it has attention, every order of its sums gives the same bits
};

/// The variants of one seed differ only in their sizes, so the function of one takes the arguments of any other.
ViewProgram random_view_program(uint64_t seed, int variant = 0);

}  // namespace test
