// Sizes from tensors, for importers.
#include "braze/detail/components.hpp"
#include "braze/ops.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/known_elements.hpp"
#include "frontend/tracing/own_derivative.hpp"
#include "frontend/tracing/primitives.hpp"

namespace braze::detail {

using namespace frontend;

std::optional<Shape> known_sizes(const Tensor& x) {
  if (Trace::current() == nullptr)
    return ir::is_inexact(x.dtype()) ? std::nullopt : std::optional<Shape>(x.to_vector<int64_t>());
  const std::optional<KnownElements> known = find_known_elements(value_of(x));
  if (!known) return std::nullopt;
  Shape sizes;
  for (const KnownElement& element : known->elements) {
    if (!element.exact) return std::nullopt;
    sizes.push_back(to_dim(*element.exact));
  }
  return sizes;
}

std::optional<std::vector<double>> known_numbers(const Tensor& x) {
  if (Trace::current() == nullptr) return x.to_vector<double>();
  Symbols& symbols = Trace::current()->symbols();
  const std::optional<KnownElements> known = find_known_elements(value_of(x));
  if (!known) return std::nullopt;
  std::vector<double> numbers;
  for (const KnownElement& element : known->elements) {
    if (!element.present) return std::nullopt;
    numbers.push_back(element.present->real());
  }
  if (std::ranges::all_of(known->elements, &KnownElement::is_constant)) return numbers;
  if (std::ranges::any_of(known->sizes, [&](const ir::Expr& size) { return symbols.is_read(size); }))
    return std::nullopt;
  for (const ir::Expr& size : known->sizes) symbols.make_exact(size);
  return numbers;
}

Shape read_sizes(const Tensor& x, const Shape& guesses) {
  if (Trace::current() == nullptr) return x.to_vector<int64_t>();
  const Tensor list = flatten(x.to(i64));
  const std::optional<KnownElements> known = find_known_elements(value_of(list));
  const auto count = static_cast<int64_t>(list.numel());
  require_rank(count);
  Shape sizes;
  for (int64_t i = 0; i < count; ++i) {
    const KnownElement element = known ? known->elements[i] : KnownElement();
    if (element.exact) {
      sizes.push_back(to_dim(*element.exact));
      continue;
    }
    const Tensor number = select(list, 0, i);
    const OperatorScope scope("read_size");
    const int64_t guess = element.present           ? element.present->integer()
                          : i < std::ssize(guesses) ? static_cast<int64_t>(guesses[i])
                                                    : usual_guess;
    if (!element.present && guess < 0) {  // such as the -1 of a reshape, which is no size
      check(number == guess, "a number that depends on values is not the one that it was traced with");
      sizes.push_back(guess);
      continue;
    }
    const ir::Expr symbol = Trace::current()->symbols().add_read(std::max<int64_t>(guess, 0));
    emit(ir::Op::read_size, {number}, f32, {}, {.size = symbol});
    sizes.push_back(to_dim(symbol));
  }
  return sizes;
}

std::optional<int64_t> exact_value(const Dim& size) {
  const ir::Expr expr =
      Trace::current() == nullptr ? to_expr(size) : Trace::current()->symbols().resolve(to_expr(size));
  return expr.is_constant() ? std::optional(expr.constant()) : std::nullopt;
}

Dim smaller(const Dim& a, const Dim& b) { return to_dim(ir::min(to_expr(a), to_expr(b))); }

Dim larger(const Dim& a, const Dim& b) { return to_dim(ir::max(to_expr(a), to_expr(b))); }

Dim divide_up(const Dim& size, int64_t divisor) { return to_dim(ir::ceildiv(to_expr(size), divisor)); }

}  // namespace braze::detail
