// What follows from LU's and Cholesky's factors. A rule calls its operator again for what it has not saved, which gives
// that a derivative too, and costs nothing once equal nodes are merged.
#include "frontend/ops/common/check_each.hpp"
#include "frontend/ops/linalg/factorizations.hpp"
#include "frontend/ops/linalg/matrices.hpp"

namespace braze {

using namespace frontend;

namespace {

void require_success(const Tensor& status, std::string_view problem) {
  check_each(status == 0,
             fmt::format("{} is {}", status.dim() == 0 ? "the matrix" : "matrix {} of the batch", problem));
}

void require_right_side(const Tensor& a, const Tensor& b, bool is_left) {
  require_matrices(b, "right side");
  require_dtype(b, "right side", a.dtype());
  if (b.size(is_left ? -2 : -1) != a.size(-1))
    reject("the shapes {} and {} do not fit {}", show(a.shape()), show(b.shape()), is_left ? "a x = b" : "x a = b");
  broadcast_shapes(batch_of(a), batch_of(b));
}

Tensor solve_with(const Tensor& a, const Tensor& b, bool is_adjoint) {
  return with_derivative(solve_by_lu(a, b, is_adjoint), {a, b},
                         [=](const Tensor& g, const Tensors& in, const Tensor& x) {
                           const Tensor back = solve_with(in[0], g, !is_adjoint);
                           const Tensor outer = is_adjoint ? matmul(x, adjoint(back)) : matmul(back, adjoint(x));
                           return Tensors{sum_to(-outer, in[0].shape()), sum_to(back, in[1].shape())};
                         });
}

Tensor solve_triangle(const Tensor& a, const Tensor& b, bool is_upper) {
  if (is_upper) return flip(solve_triangle(flip(a, {-2, -1}), flip(b, {-2}), false), {-2});
  return with_derivative(solve_lower(a, b), {a, b}, [](const Tensor& g, const Tensors& in, const Tensor& x) {
    const Tensor back = solve_triangle(adjoint(in[0]), g, true);
    return Tensors{sum_to(-tril(matmul(back, adjoint(x))), in[0].shape()), sum_to(back, in[1].shape())};
  });
}

/// `b` times the inverse of the triangle.
Tensor divide_by_triangle(const Tensor& b, const Tensor& a, bool is_upper) {
  return adjoint(solve_triangle(adjoint(a), adjoint(b), !is_upper));
}

Tensor with_unit_diagonal(const Tensor& a) { return where(identity_like(a) == 1, 1, a); }

/// Rows past the leading square are those of the matrix over `u`, and columns past it are `l` under those of the
/// matrix.
Tensors through_lu(const Tensor& g, const Tensors& in, const Tensor& packed) {
  const Dim rows = packed.size(-2), columns = packed.size(-1), k = detail::smaller(rows, columns);
  const Slice square(0, k), rest(k);
  const Tensor l = with_unit_diagonal(tril(packed[{ellipsis, square, square}])),
               u = triu(packed[{ellipsis, square, square}]);
  Tensor of_l = g[{ellipsis, square, square}], of_u = of_l, further;
  if (rows > k) {
    further = divide_by_triangle(g[{ellipsis, rest, square}], adjoint(u), false);
    of_u = of_u - matmul(adjoint(packed[{ellipsis, rest, square}]), further);
  } else if (columns > k) {
    further = solve_triangle(adjoint(l), g[{ellipsis, square, rest}], true);
    of_l = of_l - matmul(further, adjoint(packed[{ellipsis, square, rest}]));
  }
  const Tensor middle = tril(matmul(adjoint(l), tril(of_l, -1)), -1) + triu(matmul(triu(of_u), adjoint(u)));
  const Tensor leading = divide_by_triangle(solve_triangle(adjoint(l), middle, true), adjoint(u), false);
  return {rows_from_order(further.defined() ? cat({leading, further}, rows > k ? -2 : -1) : leading,
                          factor_lu(in[0]).order)};
}

LuFactors lu_with_derivative(const Tensor& a) {
  LuFactors factors = factor_lu(a);
  factors.packed = with_derivative(factors.packed, {a}, through_lu);
  return factors;
}

/// Follows each row back through the swaps.
Tensor order_of(const Tensor& factors, const Tensor& pivots) {
  require_rank(factors, "matrix of factors", 2);
  require_dtype(pivots, "tensor of pivots", i32);
  const Dim rows = factors.size(-2), steps = detail::smaller(rows, factors.size(-1));
  require_shape(pivots, "tensor of pivots", batch_and(factors, {steps}));
  const Tensor partners = movedim(unsqueeze(pivots.to(i64) - 1, -1), -2, 0);
  check_index(partners, rows);
  auto undo = [](const Tensor& row, const std::pair<Tensor, Tensor>& swap) {
    return std::pair(where(row == swap.first, swap.second, where(row == swap.second, swap.first, row)), std::tuple());
  };
  const Tensor last = spread_to(arange(rows), batch_and(factors, {rows}));
  return braze::scan(undo, last, std::pair(arange(steps), partners), {.reverse = true}).first;
}

std::tuple<Tensor, Tensor, Tensor> unpack(const Tensor& packed, const Tensor& order) {
  const Dim k = detail::smaller(packed.size(-2), packed.size(-1));
  const Tensor p = unsqueeze(arange(order.size(-1)), -1) == unsqueeze(order, -2);
  return {p.to(packed.dtype()), with_unit_diagonal(tril(narrow(packed, -1, 0, k))), triu(narrow(packed, -2, 0, k))};
}

Tensor solve_by_factors(const Tensor& packed, const Tensor& order, const Tensor& b, bool is_adjoint) {
  const Tensor l = with_unit_diagonal(packed);
  if (!is_adjoint) return solve_triangle(packed, solve_triangle(l, rows_in_order(b, order), false), true);
  return rows_from_order(solve_triangle(adjoint(l), solve_triangle(adjoint(packed), b, false), true), order);
}

/// 1 or -1.
Tensor sign_of_swaps(const LuFactors& factors) {
  const Tensor swaps = sum(factors.pivots != arange(1, factors.pivots.size(-1) + 1), -1);
  return (1 - 2 * (swaps & 1)).to(factors.packed.dtype());
}

/// The cofactors. They are continuous, so a pivot of zero is replaced by one that is lost in the others' rounding.
Tensors through_determinant(const Tensor& g, const Tensors& in, const Tensor& /*determinant*/) {
  const Tensor& a = in[0];
  if (a.size(-1) == 0) return {zeros_like(a)};
  const LuFactors factors = lu_with_derivative(a);
  const Tensor largest = amax(abs(detach(a)), {-2, -1}, {.keepdim = true});
  const Tensor tiny = square(epsilon_of(a.dtype())) * where(largest == 0, 1, largest);
  const Tensor regular = factors.packed + where((factors.packed == 0) & (identity_like(a) == 1), tiny, 0);
  const Tensor scale = g * sign_of_swaps(factors) * conj(prod(diagonal_of(regular), -1));
  return {scale[{ellipsis, new_axis, new_axis}] * solve_by_factors(regular, factors.order, identity_like(a), true)};
}

Tensors through_cholesky(const Tensor& g, const Tensors& /*in*/, const Tensor& l) {
  const Tensor half = tril(matmul(adjoint(l), g));
  const Tensor symmetric = (half + adjoint(tril(half, -1))) / 2;
  return {divide_by_triangle(solve_triangle(adjoint(l), symmetric, true), l, false)};
}

}  // namespace

std::pair<Tensor, Tensor> linalg::solve_ex(const Tensor& a, const Tensor& b, const SideOptions& options) {
  BRAZE_OPERATOR(linalg::solve_ex, a, b, options);
  require_square(a);
  const bool is_vector = is_vector_for(a, b);
  if (is_vector && !options.left) reject("x a = b needs a matrix on the right side, and it is {}", show(b.shape()));
  const Tensor columns = is_vector ? unsqueeze(b, -1) : b;
  require_right_side(a, columns, options.left);
  const Tensor x = options.left ? solve_with(a, columns, false) : adjoint(solve_with(a, adjoint(columns), true));
  return {is_vector ? squeeze(x, -1) : x, factor_lu(a).status};
}

Tensor linalg::solve(const Tensor& a, const Tensor& b, const SideOptions& options) {
  BRAZE_OPERATOR(linalg::solve, a, b, options);
  const auto [x, status] = solve_ex(a, b, options);
  require_success(status, "singular");
  return x;
}

std::pair<Tensor, Tensor> linalg::inv_ex(const Tensor& a) {
  BRAZE_OPERATOR(linalg::inv_ex, a);
  require_square(a);
  const Tensor x = solve_by_lu(a, identity_like(a), false);
  auto rule = [](const Tensor& g, const Tensors&, const Tensor& y) {
    return Tensors{-matmul(adjoint(y), matmul(g, adjoint(y)))};
  };
  return {with_derivative(x, {a}, rule), factor_lu(a).status};
}

Tensor linalg::inv(const Tensor& a) {
  BRAZE_OPERATOR(linalg::inv, a);
  const auto [inverse, status] = inv_ex(a);
  require_success(status, "singular");
  return inverse;
}

std::pair<Tensor, Tensor> linalg::cholesky_ex(const Tensor& a, const UpperOptions& options) {
  BRAZE_OPERATOR(linalg::cholesky_ex, a, options);
  require_square(a);
  const Tensor given = options.upper ? adjoint(a) : a;
  const Tensor l = with_derivative(factor_cholesky(given), {given}, through_cholesky);
  return {options.upper ? adjoint(l) : l, status_of(~(real(diagonal_of(l)) > 0))};
}

Tensor linalg::cholesky(const Tensor& a, const UpperOptions& options) {
  BRAZE_OPERATOR(linalg::cholesky, a, options);
  const auto [factor, status] = cholesky_ex(a, options);
  require_success(status, "not positive definite");
  return factor;
}

std::tuple<Tensor, Tensor, Tensor> linalg::lu_factor_ex(const Tensor& a) {
  BRAZE_OPERATOR(linalg::lu_factor_ex, a);
  require_matrices(a);
  const auto [packed, pivots, order, status] = lu_with_derivative(a);
  return {packed, pivots, status};
}

std::pair<Tensor, Tensor> linalg::lu_factor(const Tensor& a) {
  BRAZE_OPERATOR(linalg::lu_factor, a);
  const auto [packed, pivots, status] = lu_factor_ex(a);
  require_success(status, "singular");
  return {packed, pivots};
}

std::tuple<Tensor, Tensor, Tensor> linalg::lu(const Tensor& a) {
  BRAZE_OPERATOR(linalg::lu, a);
  require_matrices(a);
  const auto [packed, pivots, order, status] = lu_with_derivative(a);
  return unpack(packed, order);
}

std::tuple<Tensor, Tensor, Tensor> lu_unpack(const Tensor& factors, const Tensor& pivots) {
  BRAZE_OPERATOR(lu_unpack, factors, pivots);
  return unpack(factors, order_of(factors, pivots));
}

Tensor linalg::lu_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, const LuSolveOptions& options) {
  BRAZE_OPERATOR(linalg::lu_solve, factors, pivots, b, options);
  require_square(factors, "matrix of factors");
  require_right_side(factors, b, options.left);
  const Tensor order = order_of(factors, pivots);
  if (options.left) return solve_by_factors(factors, order, b, options.adjoint);
  return adjoint(solve_by_factors(factors, order, adjoint(b), !options.adjoint));
}

Tensor linalg::solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  BRAZE_OPERATOR(linalg::solve_triangular, a, b, options);
  require_square(a);
  require_right_side(a, b, options.left);
  const Tensor triangle = options.unitriangular ? with_unit_diagonal(a) : a;
  return options.left ? solve_triangle(triangle, b, options.upper) : divide_by_triangle(b, triangle, options.upper);
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const linalg::UpperOptions& options) {
  BRAZE_OPERATOR(cholesky_solve, b, factor, options);
  require_square(factor, "factor");
  require_right_side(factor, b, true);
  const Tensor l = options.upper ? adjoint(factor) : factor;
  return solve_triangle(adjoint(l), solve_triangle(l, b, false), true);
}

Tensor cholesky_inverse(const Tensor& factor, const linalg::UpperOptions& options) {
  BRAZE_OPERATOR(cholesky_inverse, factor, options);
  require_square(factor, "factor");
  require_success(status_of(diagonal_of(factor) == 0), "singular");
  return cholesky_solve(identity_like(factor), factor, options);
}

Tensor linalg::det(const Tensor& a) {
  BRAZE_OPERATOR(linalg::det, a);
  require_square(a);
  const LuFactors factors = factor_lu(a);
  return with_derivative(sign_of_swaps(factors) * prod(diagonal_of(factors.packed), -1), {a}, through_determinant);
}

std::pair<Tensor, Tensor> linalg::slogdet(const Tensor& a) {
  BRAZE_OPERATOR(linalg::slogdet, a);
  require_square(a);
  const LuFactors factors = factor_lu(a);
  const Tensor pivots = diagonal_of(factors.packed);
  auto rule = [](const Tensor& g, const Tensors& in, const Tensor&) {
    return Tensors{g[{ellipsis, new_axis, new_axis}] * adjoint(inv_ex(in[0]).first)};
  };
  auto turn = [rule](const Tensor& g, const Tensors& in, const Tensor& phase) {
    const Tensor along_it = imag(g * conj(phase));
    return rule(complex(zeros_like(along_it), along_it), in, phase);
  };
  const Tensor phase = sign_of_swaps(factors) * prod(sgn(pivots), -1);
  return {is_complex(a.dtype()) ? with_derivative(phase, {a}, turn) : detach(phase),
          with_derivative(sum(log(abs(pivots)), -1), {a}, rule)};
}

}  // namespace braze
