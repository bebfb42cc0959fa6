// Types, constants, indices and primitives in CUDA C++, over the names of prelude.cuh.
#pragma once
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cuda {

std::string_view value_type(DType dtype);
/// In memory a boolean is a byte, since any but zero is true.
std::string_view stored_type(DType dtype);

/// Exact to the bit.
std::string spell(ir::Scalar constant);
std::string spell(ir::Combine how);
/// An elementwise primitive. `dtype` is that of the result.
std::string spell(ir::Op op, std::span<const std::string> operands, DType dtype);

/// `i32` if the bounds prove that it serves for counting up to `extent` in steps of a whole grid, and else `i64`.
std::string_view counter_type(const ir::Expr& extent);
/// It computes in 32 bits only where the bounds prove that. The variable of the axis `first_of` is read as `first`.
std::string spell(const ir::Expr& index, int first_of = -1);

inline std::string value_name(ir::Value value) { return "v" + std::to_string(value); }

}  // namespace braze::codegen::cuda
