#include "ir/graph/primitive.hpp"

#include <algorithm>
#include <array>

#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

constexpr std::array primitives{
#define BRAZE_ROW(name, text, category, operands, dtypes, attributes, cost) \
  Primitive{text, Category::category, operands, DTypes::dtypes, attributes, cost},
    BRAZE_PRIMITIVES(BRAZE_ROW)
#undef BRAZE_ROW
};

constexpr std::array<std::string_view, 6> combine_names{"set", "add", "mul", "max", "min", "logaddexp"};

}  // namespace

const Primitive& describe(Op op) { return primitives[static_cast<size_t>(op)]; }

std::optional<Op> find_primitive(std::string_view name) {
  const auto* found = std::ranges::find(primitives, name, &Primitive::name);
  return found == primitives.end() ? std::nullopt : std::optional(static_cast<Op>(found - primitives.begin()));
}

bool admits(DTypes dtypes, DType dtype) {
  switch (dtypes) {
    case DTypes::any: return true;
    case DTypes::ordered: return !is_half(dtype) && !is_complex(dtype);
    case DTypes::number: return admits(DTypes::ordered, dtype) && dtype != boolean;
    case DTypes::real: return dtype == f32 || dtype == f64;
    case DTypes::bits: return !is_inexact(dtype);
    case DTypes::integer: return is_integer(dtype);
    case DTypes::index: return dtype == i32 || dtype == i64;
    case DTypes::wide: return dtype == i64;
    case DTypes::complex: return is_complex(dtype);
  }
  return false;
}

std::optional<DType> find_dtype(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (braze::to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::string_view to_string(Combine combine) { return combine_names[static_cast<size_t>(combine)]; }

std::optional<Combine> find_combine(std::string_view name) {
  const auto* found = std::ranges::find(combine_names, name);
  if (found == combine_names.end()) return std::nullopt;
  return static_cast<Combine>(found - combine_names.begin());
}

Op to_op(Combine combine) {
  switch (combine) {
    case Combine::add: return Op::add;
    case Combine::mul: return Op::mul;
    case Combine::max: return Op::max;
    case Combine::min: return Op::min;
    case Combine::logaddexp: return Op::logaddexp;
    case Combine::set: break;
  }
  support::internal_error("`set` is not an operation");
}

}  // namespace braze::ir
