// The example of docs/architecture.md, which is written against the front end.
#include <braze/braze.hpp>

#include "frontend/ops/common/operands.hpp"

namespace braze::example {
using namespace frontend;
#include "architecture_1.inc"
}  // namespace braze::example

int main() {  // NOLINT(bugprone-exception-escape)
  const auto [value, slope] = braze::value_and_grad(braze::example::softsign)(braze::full({}, 3.0));
  return value.item<float>() == 0.75 && slope.item<float>() == 0.0625 ? 0 : 1;
}
