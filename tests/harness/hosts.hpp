// Running plans that are made for other processors than this one.
#pragma once
#include "driver/host.hpp"
#include "harness/graphs.hpp"

namespace test {

/// This processor, as if it had other vectors and many cores.
bz::driver::Host with_vectors(int bytes, bz::ir::Tile::Instruction bf16_products = {});

/// Packs the trace's constants for that host, and checks that they can be unpacked. `code` gets that of the kernels.
Tensor run_packed_for(const bz::driver::Host& host, const std::string& trace, std::vector<Tensor> arguments,
                      std::string* code = nullptr);

}  // namespace test
