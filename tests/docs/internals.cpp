// The examples of docs/architecture.md, which are written against the front end.
#include <braze/braze.hpp>

#include "frontend/ops/common/operands.hpp"

namespace braze::example {
using namespace frontend;
#include "architecture_1.inc"
#include "architecture_2.inc"
}  // namespace braze::example

int main() {  // NOLINT(bugprone-exception-escape)
  const auto [value, slope] = braze::value_and_grad(braze::example::softsign)(braze::full({}, 3.0));
  const braze::Tensor unit = braze::example::normalize(braze::full({1, 4}, 2.0));
  return braze::sum(unit).item<float>() == 2 && value.item<float>() == 0.75 && slope.item<float>() == 0.0625 ? 0 : 1;
}
