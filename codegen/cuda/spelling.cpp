#include "codegen/cuda/spelling.hpp"

#include <cmath>

#include "ir/expr/bounds.hpp"
#include "support/diagnostics.hpp"

namespace braze::codegen::cuda {
namespace {

using ir::AtomKind;
using ir::Op;

// Half of what an i32 holds, which leaves room for one more step of the largest grid.
constexpr double most_in_32_bits = 1 << 30;

double largest(ir::Interval range) {
  return std::max(std::abs(static_cast<double>(range.low)), std::abs(static_cast<double>(range.high)));
}

/// Whether every step of the sum stays small, in any order.
bool fits_32_bits(const ir::Expr& expr) {
  double total = std::abs(static_cast<double>(expr.constant()));
  for (const ir::Term& term : expr.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const ir::AtomRef& factor : term.factors) product *= std::max(largest(factor->range), 1.0);
    total += product;
  }
  return total <= most_in_32_bits;
}

std::string spell_integer(int64_t number) {
  return number == std::numeric_limits<int64_t>::min() ? "i64(1ULL << 63)" : std::to_string(number);
}

std::string spell(const ir::Atom& atom, int first_of) {
  if (atom.kind == AtomKind::symbol) return fmt::format("s{}", atom.id);
  if (atom.kind == AtomKind::axis) return atom.id == first_of ? "first" : fmt::format("axis{}", atom.id);
  if (atom.kind == AtomKind::loaded) return value_name(atom.id);

  const std::string left = cuda::spell(atom.left, first_of);
  const std::string right = cuda::spell(atom.right, first_of);
  const bool divides = atom.kind == AtomKind::floordiv || atom.kind == AtomKind::mod;
  if (divides && ir::range_of(atom.left).low >= 0 && atom.right.is_constant() && atom.right.constant() > 0)
    return fmt::format("(({}) {} {})", left, atom.kind == AtomKind::mod ? '%' : '/', right);
  std::string_view function = atom.kind == AtomKind::min ? "minimum" : "maximum";
  if (divides) function = atom.kind == AtomKind::mod ? "floor_mod" : "floor_div";
  const bool is_small = fits_32_bits(atom.left) && fits_32_bits(atom.right);
  return fmt::format("{}<{}>({}, {})", function, is_small ? "i32" : "i64", left, right);
}

std::string spell_real(ir::Scalar constant) {
  const bool is_single = constant.dtype() == f32;
  const auto single = static_cast<float>(constant.real());
  if (!(is_single ? std::isnormal(single) : std::isnormal(constant.real())) && constant.stored_bits() != 0)
    return fmt::format("from_word<{}>({:#x}U)", value_type(constant.dtype()), constant.stored_bits());
  // The shortest digits that read back as the same number.
  std::string digits = is_single ? fmt::format("{}", single) : fmt::format("{}", constant.real());
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return is_single ? digits + 'f' : digits;
}

std::string_view infix_of(Op op) {
  switch (op) {
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::bit_xor: return "^";
    case Op::eq: return "==";
    case Op::ne: return "!=";
    case Op::lt: return "<";
    case Op::le: return "<=";
    default: return "";
  }
}

std::string_view function_of(Op op) {
  switch (op) {
    case Op::abs: return "magnitude";
    case Op::round: return "rint";
    case Op::div: return "quotient";
    case Op::max: return "maximum";
    case Op::min: return "minimum";
    default: return describe(op).name;
  }
}

}  // namespace

std::string_view value_type(DType dtype) { return dtype == boolean ? "bool" : to_string(dtype); }

std::string_view stored_type(DType dtype) { return dtype == boolean ? "u8" : to_string(dtype); }

std::string spell(ir::Scalar constant) {
  const DType dtype = constant.dtype();
  if (dtype == boolean) return constant.integer() != 0 ? "true" : "false";
  if (ir::is_half(dtype)) return fmt::format("{}{{{:#x}}}", value_type(dtype), constant.stored_bits());
  return is_floating_point(dtype) ? spell_real(constant) : spell_integer(constant.integer());
}

std::string spell(ir::Combine how) { return fmt::format("Combine::{}", to_string(how)); }

std::string spell(Op op, std::span<const std::string> operands, DType dtype) {
  if (op == Op::select) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (op == Op::cast) return fmt::format("cast<{}>({})", value_type(dtype), operands[0]);
  if (!infix_of(op).empty()) return fmt::format("{} {} {}", operands[0], infix_of(op), operands[1]);
  return fmt::format("{}({})", function_of(op), support::join(operands));
}

std::string_view counter_type(const ir::Expr& extent) {
  return static_cast<double>(ir::range_of(extent).high) <= most_in_32_bits ? "i32" : "i64";
}

std::string spell(const ir::Expr& index, int first_of) {
  const bool is_small = fits_32_bits(index);
  std::string text;
  for (const ir::Term& term : index.terms()) {
    std::string product =
        support::join(term.factors, [&](const ir::AtomRef& atom) { return spell(*atom, first_of); }, " * ");
    if (!is_small) {
      product = fmt::format("{}LL * {}", spell_integer(term.coefficient), product);
    } else if (term.coefficient != 1) {
      product = fmt::format("{} * {}", term.coefficient, product);
    }
    text += (text.empty() ? "" : " + ") + product;
  }
  if (index.constant() != 0 || text.empty()) text += (text.empty() ? "" : " + ") + spell_integer(index.constant());
  return text;
}

}  // namespace braze::codegen::cuda
