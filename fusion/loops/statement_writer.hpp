// For the passes that write loop nests of their own.
#pragma once
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

/// Appends statements to blocks. Accesses have the dtype of their buffer, and arithmetic the one given here.
class StatementWriter {
 public:
  StatementWriter(LoopNests& kernel, DType dtype) : kernel_(kernel), dtype_(dtype) {}

  ir::Axis new_axis(const ir::Expr& extent) { return {kernel_.axis_count++, extent}; }
  int add_scratch(const ir::Expr& elements, std::optional<DType> dtype = {}) {
    return kernel_.add_buffer({ir::Buffer::Role::scratch, dtype.value_or(dtype_), elements});
  }

  ir::Value define(ir::Block& block, ir::Statement statement) {
    statement.result = kernel_.value_count++;
    return block.emplace_back(std::move(statement)).result;
  }
  ir::Value constant(ir::Block& block, double value) {
    return define(block, {.dtype = dtype_, .value = ir::Scalar::from_real(value, f64).to(dtype_)});
  }
  ir::Value apply(ir::Block& block, ir::Op op, std::vector<ir::Value> operands) {
    const DType dtype = category(op) == ir::Category::comparison ? boolean : dtype_;
    return define(block, {.kind = Kind::apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
  }
  ir::Value is_zero(ir::Block& block, const ir::Expr& index) {
    return define(block, {.kind = Kind::inside, .dtype = boolean, .offset = index, .extent = 1});
  }
  ir::Value load(ir::Block& block, int buffer, const ir::Expr& offset) {
    return define(block, {.kind = Kind::load, .dtype = dtype_of(buffer), .buffer = buffer, .offset = offset});
  }
  void store(ir::Block& block, int buffer, const ir::Expr& offset, ir::Value value) const {
    block.push_back(
        {.kind = Kind::store, .dtype = dtype_of(buffer), .operands = {value}, .buffer = buffer, .offset = offset});
  }

  ir::Block lower(std::vector<ir::Axis> loops, ir::Block body) {
    drop_unit_axes(loops);
    return lower_alone(kernel_, {std::move(loops), std::move(body)});
  }
  /// Stores the last value of `body` at each point of the loops.
  ir::Block pack(ir::Block body, std::vector<ir::Axis> loops, int scratch, const ir::Expr& offset) {
    store(body, scratch, offset, body.back().result);
    return lower(std::move(loops), std::move(body));
  }

 protected:
  using Kind = ir::Statement::Kind;

  DType dtype_of(int buffer) const { return kernel_.buffers[buffer].dtype; }

  LoopNests& kernel_;
  DType dtype_;
};

}  // namespace braze::fusion
