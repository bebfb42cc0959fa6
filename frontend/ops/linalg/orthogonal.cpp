// QR, eigenvectors and singular vectors, and what follows from them. Each result has a rule of its own, so the gradient
// of the values alone never divides by the gaps between them.
#include "frontend/ops/linalg/factorizations.hpp"
#include "frontend/ops/linalg/matrices.hpp"

namespace braze {

using namespace frontend;
using ir::Op;

namespace {

Tensor as_row(const Tensor& values) { return unsqueeze(values, -2); }

/// What is left of `x` outside the columns of `q`.
Tensor outside(const Tensor& q, const Tensor& x) { return x - matmul(q, matmul(adjoint(q), x)); }

/// `x` over the gaps between the values, with `own` on the diagonal. Where both are 0, the result does not depend on
/// that rotation.
Tensor over_gaps(const Tensor& x, const Tensor& values, const Tensor& own = infinity) {
  const Tensor gaps = where(identity_like(x) == 1, own, as_row(values) - unsqueeze(values, -1));
  return x / where((x == 0) & (gaps == 0), 1, gaps);
}

Tensor skew(const Tensor& x) { return x - adjoint(x); }

/// `q` with further orthonormal columns, until it is square. These follow the others by the least rotation.
Tensor completed(const Tensor& q, const Tensor& spanning) {
  const Dim rows = q.size(-2), columns = q.size(-1);
  if (rows == columns) return q;
  const Tensor whole = result_of(Op::qr, 1, pad(spanning, {0, rows - columns}), {rows, rows});
  auto rule = [](const Tensor& g, const Tensors& in, const Tensor& further) {
    return Tensors{-matmul(further, matmul(adjoint(g), in[0]))};
  };
  return cat({q, with_derivative(clone(slice(whole, -1, columns)), {q}, rule)}, -1);
}

/// Of a matrix that is not wide.
std::pair<Tensor, Tensor> tall_qr(const Tensor& a) {
  auto rule = [](bool is_of_q) {
    return [=](const Tensor& g, const Tensors& in, const Tensor&) {
      const auto [q, r] = tall_qr(in[0]);
      const Tensor m = is_of_q ? -matmul(adjoint(g), q) : matmul(r, adjoint(g));
      const Tensor turned = matmul(q, hermitian_from(m));
      return Tensors{linalg::solve_triangular(adjoint(r), is_of_q ? g + turned : turned, {.left = false})};
    };
  };
  const Dim rows = a.size(-2), columns = a.size(-1);
  return {with_derivative(result_of(Op::qr, 1, a, {rows, columns}), {a}, rule(true)),
          with_derivative(result_of(Op::qr, 0, a, {columns, columns}), {a}, rule(false))};
}

Tensor eigenvectors_of(const Tensor& a);

Tensor eigenvalues_of(const Tensor& a) {
  return with_derivative(find_eigenvalues(a), {a}, [](const Tensor& g, const Tensors& in, const Tensor&) {
    const Tensor v = eigenvectors_of(in[0]);
    return Tensors{matmul(v * as_row(g), adjoint(v))};
  });
}

Tensor eigenvectors_of(const Tensor& a) {
  return with_derivative(find_eigenvectors(a), {a}, [](const Tensor& g, const Tensors& in, const Tensor& v) {
    return Tensors{matmul(matmul(v, over_gaps(skew(matmul(adjoint(v), g)), eigenvalues_of(in[0])) / 2), adjoint(v))};
  });
}

std::pair<Tensor, Tensor> general_eigen(const Tensor& a) {
  auto rule = [](bool is_of_values) {
    return [=](const Tensor& g, const Tensors& in, const Tensor&) {
      const auto [values, v] = general_eigen(in[0]);
      Tensor inner = is_of_values ? identity_like(v) * as_row(g) : matmul(adjoint(v), g);
      // The vectors keep a length of 1.
      if (!is_of_values)
        inner = over_gaps(inner - matmul(adjoint(v), v * as_row(real(diagonal_of(inner)))), conj(values));
      return Tensors{linalg::solve_ex(adjoint(v), matmul(inner, adjoint(v))).first};
    };
  };
  const Dim n = a.size(-1);
  const DType dtype = ir::complex_type(a.dtype());
  return {with_derivative(result_of(Op::eig, 0, a, {n}, dtype), {a}, rule(true)),
          with_derivative(result_of(Op::eig, 1, a, {n, n}, dtype), {a}, rule(false))};
}

struct Svd {
  Tensor u, s, v;
};

Svd reduced_svd(const Tensor& a) {
  // The cotangent of one side's vectors, as that of the matrix with that side on the left.
  static const auto through_vectors = [](const Tensor& g, const Tensor& own, const Tensor& s, const Tensor& other) {
    // The two sides share the turn of a complex pair's phase.
    const Tensor turn = over_gaps(skew(matmul(adjoint(own), g)), square(s), as_row(4 * square(s)));
    Tensor left = matmul(own, turn * as_row(s));
    if (own.size(-2) != own.size(-1)) left = left + outside(own, g) / as_row(s);
    return matmul(left, adjoint(other));
  };
  auto rule = [](int position) {
    return [=](const Tensor& g, const Tensors& in, const Tensor&) {
      const auto [u, s, v] = reduced_svd(in[0]);
      if (position == 0) return Tensors{matmul(u * as_row(g), adjoint(v))};
      return Tensors{position == 1 ? through_vectors(g, u, s, v) : adjoint(through_vectors(adjoint(g), v, s, u))};
    };
  };
  auto part = [&](int position, const Shape& sizes) {
    return with_derivative(result_of(Op::svd, position, a, sizes, position == 0 ? ir::real_type(a.dtype()) : a.dtype()),
                           {a}, rule(position));
  };
  const Dim rows = a.size(-2), columns = a.size(-1), k = detail::smaller(rows, columns);
  return {part(1, {rows, k}), part(0, {k}), adjoint(part(2, {k, columns}))};
}

/// Of a symmetric matrix its eigenvalues serve, with their signs.
Svd svd_for_rank(const Tensor& a, bool is_hermitian) {
  is_hermitian ? require_square(a) : require_matrices(a);
  if (!is_hermitian) return reduced_svd(a);
  return {find_eigenvectors(a), find_eigenvalues(a), find_eigenvectors(a)};
}

Tensor are_significant(const Tensor& values, const Tensor& a, const linalg::RankOptions& options) {
  if (values.size(-1) == 0) return values > 0;
  const Tensor atol = options.atol.value_or(0);
  const Tensor usual = Tensor(detail::larger(a.size(-2), a.size(-1))).to(f64) * epsilon_of(a.dtype());
  const Tensor rtol = options.rtol ? *options.rtol : where(atol > 0, 0, usual);
  return abs(values) > unsqueeze(maximum(atol, rtol * amax(abs(values), -1)), -1);
}

/// It holds while the rank stays, and unlike that of the vectors needs no gaps.
Tensors through_pseudoinverse(const Tensor& g, const Tensors& in, const Tensor& p) {
  const Tensor left = matmul(adjoint(g), matmul(p, adjoint(p))), right = matmul(adjoint(p), matmul(p, adjoint(g)));
  return {left - matmul(in[0], matmul(p, left)) + right - matmul(matmul(right, p), in[0]) -
          matmul(adjoint(p), matmul(g, adjoint(p)))};
}

}  // namespace

std::pair<Tensor, Tensor> linalg::qr(const Tensor& a, const QrOptions& options) {
  BRAZE_OPERATOR(linalg::qr, a, options);
  require_matrices(a);
  const Dim rows = a.size(-2), columns = a.size(-1);
  auto [q, r] = tall_qr(rows < columns ? narrow(a, -1, 0, rows) : a);
  if (rows < columns) r = cat({r, matmul(adjoint(q), slice(a, -1, rows))}, -1);
  if (options.mode == QrMode::r) return {empty({0}, {a.dtype()}), r};
  if (options.mode == QrMode::reduced || rows <= columns) return {q, r};
  return {completed(q, a), pad(r, {0, 0, 0, rows - columns})};
}

std::pair<Tensor, Tensor> linalg::eigh(const Tensor& a, const UpperOptions& options) {
  BRAZE_OPERATOR(linalg::eigh, a, options);
  return {eigvalsh(a, options), eigenvectors_of(options.upper ? adjoint(a) : a)};
}

Tensor linalg::eigvalsh(const Tensor& a, const UpperOptions& options) {
  BRAZE_OPERATOR(linalg::eigvalsh, a, options);
  require_square(a);
  return eigenvalues_of(options.upper ? adjoint(a) : a);
}

std::pair<Tensor, Tensor> linalg::eig(const Tensor& a) {
  BRAZE_OPERATOR(linalg::eig, a);
  require_square(a);
  return general_eigen(a);
}

Tensor linalg::eigvals(const Tensor& a) {
  BRAZE_OPERATOR(linalg::eigvals, a);
  return eig(a).first;
}

std::tuple<Tensor, Tensor, Tensor> linalg::svd(const Tensor& a, const SvdOptions& options) {
  BRAZE_OPERATOR(linalg::svd, a, options);
  require_matrices(a);
  const auto [u, s, v] = reduced_svd(a);
  if (!options.full_matrices) return {u, s, adjoint(v)};
  return {completed(u, u), s, adjoint(completed(v, v))};
}

Tensor linalg::svdvals(const Tensor& a) {
  BRAZE_OPERATOR(linalg::svdvals, a);
  require_matrices(a);
  return reduced_svd(a).s;
}

Tensor linalg::pinv(const Tensor& a, const RankOptions& options) {
  BRAZE_OPERATOR(linalg::pinv, a, options);
  const auto [u, s, v] = svd_for_rank(a, options.hermitian);
  const Tensor inverted = where(are_significant(s, a, options), 1 / s, 0);
  return with_derivative(matmul(v * as_row(inverted), adjoint(u)), {a}, through_pseudoinverse);
}

Tensor linalg::matrix_rank(const Tensor& a, const RankOptions& options) {
  BRAZE_OPERATOR(linalg::matrix_rank, a, options);
  return sum(are_significant(svd_for_rank(a, options.hermitian).s, a, options), -1);
}

linalg::Lstsq linalg::lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond) {
  BRAZE_OPERATOR(linalg::lstsq, a, b, rcond);
  require_matrices(a);
  const bool is_vector = is_vector_for(a, b);
  const Tensor columns = is_vector ? unsqueeze(b, -1) : b;
  require_matrices(columns, "right side");
  if (columns.size(-2) != a.size(-2))
    reject("the shapes {} and {} do not fit a x = b", show(a.shape()), show(b.shape()));
  RankOptions options;
  if (rcond) options.rtol = *rcond < 0 ? epsilon_of(a.dtype()) : *rcond;
  const Tensor x = matmul(pinv(a, options), columns);
  return {is_vector ? squeeze(x, -1) : x, sum(square(abs(matmul(a, x) - columns)), -2), matrix_rank(a, options),
          svdvals(a)};
}

}  // namespace braze
