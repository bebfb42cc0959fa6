// What is known at one place in a kernel: its values, its axes, and which lanes are at work.
#pragma once
#include <map>
#include <optional>

#include "codegen/cpu/lanes.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cpu {

/// Stands for a lane's number, counted through all parts. Scratch is laid out along it when grid points share vectors.
inline constexpr int lane_number_axis = -1;

/// The vectors in flight.
struct Flight {
  int axis = 0;  // rises by one from lane to lane
  size_t parts = 1;
  std::optional<Lanes> mask{};    // of a tail; its first lane is always set
  std::optional<int> row_axis{};  // if the parts form a square: rises by one from part to part
  std::optional<int> count{};     // of the lanes that the mask sets, if that is a constant
  bool is_interior = false;       // see ir::find_interior
};

struct Frame {
  Builder& builder;
  std::vector<Lanes> scalars{};
  std::map<int, Lanes> axes{};  // at the first lane of each part
  std::map<ir::Value, Lanes> values{};
  std::optional<Flight> flight{};

  /// The expression in the first lane of each part.
  Lanes first_lane(const ir::Expr& expr) const;
  /// The expression in every lane, wrapped to `dtype`.
  Lanes every_lane(const ir::Expr& expr, DType dtype = i64) const;
  /// How much it grows from lane to lane, if that is the same throughout.
  std::optional<ir::Expr> lane_stride(const ir::Expr& expr) const;
  /// The lanes that are at work and for which `predicate` holds, unless that is all of them.
  std::optional<Lanes> active(ir::Value predicate) const;
  /// Emits `body` inside serial loops over the axes. The innermost goes in steps of `step`.
  void loop_over(std::span<const ir::Axis> nest, int64_t step, const std::function<void()>& body);
};

}  // namespace braze::codegen::cpu
