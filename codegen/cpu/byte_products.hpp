#pragma once
#include "codegen/cpu/frame.hpp"

namespace braze::codegen::cpu {

/// The low or the high four bits of each byte in these words.
Lanes nibbles_of(const Lanes& words, int half);

/// For each row, the exact sums of the products in one group of a tile with codes, before their zero is taken off.
/// `lefts` and `rights` point at its first words, for each row and each vector of columns.
std::vector<Lanes> multiply_group(Builder& builder, const ir::Tile& tile, DType right, const Operands& lefts,
                                  const Operands& rights,
                                  const std::function<void(const Operands& rights)>& in_each_step);

/// Adds those of one row to its `sums` in floats. `load` gives the row's element of a factor that is beside the codes.
Lanes add_group(const ir::Tile::Codes& codes, Lanes products, const Lanes& right_scales, const Lanes& sums,
                const std::function<Lanes(const ir::Tile::Factor&, DType)>& load);

}  // namespace braze::codegen::cpu
