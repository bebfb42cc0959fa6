#include "ir/graph/scalar.hpp"

#include <cmath>

#include "harness/tensors.hpp"

using bz::ir::Scalar;

TEST_CASE("every 16-bit float survives a round trip, and halfway cases round to even", "[ir]") {
  const bz::DType dtype = GENERATE(bz::f16, bz::bf16);
  int wrong = 0;
  for (uint16_t bits = 0; std::isfinite(Scalar::load(&bits, dtype).real()); ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const double value = Scalar::load(&bits, dtype).real();
    const double above = Scalar::load(&next, dtype).real();
    wrong += static_cast<int>(Scalar::from_real(value, dtype).stored_bits() != bits);
    wrong += static_cast<int>(Scalar::from_real(-value, dtype).stored_bits() != (bits | 0x8000U));
    if (std::isfinite(above))
      wrong += static_cast<int>(Scalar::from_real((value + above) / 2, dtype).stored_bits() != (next & ~1U));
  }
  CHECK(wrong == 0);
}

TEST_CASE("16-bit floats have IEEE's bits", "[ir]") {
  CHECK(Scalar::from_real(1, bz::f16).stored_bits() == 0x3c00);
  CHECK(Scalar::from_real(65504, bz::f16).stored_bits() == 0x7bff);
  CHECK(Scalar::from_real(65520, bz::f16).stored_bits() == 0x7c00);
  CHECK(Scalar::from_real(0x1p-24, bz::f16).stored_bits() == 1);
  CHECK(Scalar::from_real(-2, bz::bf16).stored_bits() == 0xc000);
  CHECK(std::isnan(Scalar::from_real(test::nan, bz::bf16).real()));
}
