#include "frontend/ops/linalg/factorizations.hpp"

#include "frontend/ops/linalg/matrices.hpp"

namespace braze::frontend {
namespace {

using ir::Op;

// An elimination has about n^3 nodes, and past this its values spill as much as a routine's would.
constexpr int largest_written_out = 8;
// A rotation has 6 n nodes and a sweep n^2 / 2 rotations, so Jacobi's method stops paying sooner.
constexpr int largest_for_jacobi = 3;

bool is_small(const Dim& size, int largest = largest_written_out) { return size > 0 && size <= largest; }

bool suits_jacobi(const Tensor& a) { return !is_complex(a.dtype()) && is_small(a.size(-1), largest_for_jacobi); }

/// Each entry is a tensor over the batch.
class Entries {
 public:
  explicit Entries(const Tensor& a) {
    for (const Tensor& row : unbind(a, -2)) rows_.push_back(unbind(row, -1));
  }

  int rows() const { return static_cast<int>(rows_.size()); }
  int columns() const { return static_cast<int>(rows_[0].size()); }
  Tensors& operator[](int row) { return rows_[row]; }
  const Tensors& operator[](int row) const { return rows_[row]; }

  /// Of the columns from `first` on.
  Tensor to_tensor(int first = 0) const {
    Tensors stacked;
    for (const Tensors& row : rows_) stacked.push_back(stack(broadcast_tensors({row.begin() + first, row.end()}), -1));
    return stack(broadcast_tensors(stacked), -2);
  }

  void append(const Entries& right) {
    for (int i = 0; i < rows(); ++i) rows_[i].insert(rows_[i].end(), right[i].begin(), right[i].end());
  }

 private:
  std::vector<Tensors> rows_;
};

void swap_where(const Tensor& swaps, Tensor& a, Tensor& b) {
  b = where(swaps, std::exchange(a, where(swaps, b, a)), b);
}

/// As LAPACK compares pivots.
Tensor size_of(const Tensor& x) { return is_complex(x.dtype()) ? abs(real(x)) + abs(imag(x)) : abs(x); }

/// Gaussian elimination in the first `steps` columns. It leaves the multipliers below the diagonal, and returns the
/// pivots.
Tensors eliminate(Entries& a, int steps) {
  Tensors pivots;
  for (int k = 0; k < steps; ++k) {
    Tensor largest = size_of(a[k][k]), pivot = full_like(largest, k, {i32});
    for (int i = k + 1; i < a.rows(); ++i) {
      const Tensor is_larger = size_of(a[i][k]) > largest;
      largest = where(is_larger, size_of(a[i][k]), largest);
      pivot = where(is_larger, i, pivot);
    }
    for (int i = k + 1; i < a.rows(); ++i) {
      for (int j = 0; j < a.columns(); ++j) swap_where(pivot == i, a[k][j], a[i][j]);
    }
    for (int i = k + 1; i < a.rows(); ++i) {
      a[i][k] = a[i][k] / where(a[k][k] == 0, 1, a[k][k]);
      for (int j = k + 1; j < a.columns(); ++j) a[i][j] = a[i][j] - a[i][k] * a[k][j];
    }
    pivots.push_back(pivot);
  }
  return pivots;
}

/// Solves for the columns that follow the square, with its lower or its upper triangle.
void substitute(Entries& a, bool is_upper) {
  const int n = a.rows();
  for (int j = n; j < a.columns(); ++j) {
    for (int step = 0; step < n; ++step) {
      const int i = is_upper ? n - 1 - step : step;
      for (int k = is_upper ? i + 1 : 0; k < (is_upper ? n : i); ++k) a[i][j] = a[i][j] - a[i][k] * a[k][j];
      a[i][j] = a[i][j] / a[i][i];
    }
  }
}

/// `solve` gets `a` with the columns of `b` after its own. Many columns become a batch.
Tensor solve_written_out(const Tensor& a, const Tensor& b, const std::function<void(Entries&)>& solve) {
  if (!is_small(b.size(-1)))
    return transpose(squeeze(solve_written_out(unsqueeze(a, -3), unsqueeze(transpose(b, -2, -1), -1), solve), -1), -2,
                     -1);
  Entries both(a);
  both.append(Entries(b));
  solve(both);
  return both.to_tensor(both.rows());
}

/// One rotation of Jacobi's method, which clears a[p][q].
void rotate(Entries& a, Entries& vectors, int p, int q) {
  const Tensor gap = (a[q][q] - a[p][p]) / 2, off = a[q][p];
  const Tensor length = abs(gap) + sqrt(square(gap) + square(off));
  const Tensor tangent = where(length == 0, 0, where(gap < 0, -off, off) / length);
  const Tensor cosine = rsqrt(1 + square(tangent)), sine = tangent * cosine;
  auto turn = [&](Tensor& x, Tensor& y) { y = sine * std::exchange(x, cosine * x - sine * y) + cosine * y; };
  a[p][p] = a[p][p] - tangent * off;
  a[q][q] = a[q][q] + tangent * off;
  a[q][p] = zeros_like(off);
  for (int r = 0; r < a.rows(); ++r) {
    if (r != p && r != q) turn(a[std::max(r, p)][std::min(r, p)], a[std::max(r, q)][std::min(r, q)]);
    turn(vectors[r][p], vectors[r][q]);
  }
}

std::pair<Tensor, Tensor> diagonalize(const Tensor& matrix) {
  Entries a(matrix);
  Entries vectors(identity_like(matrix));
  const int n = a.rows();
  Tensor scale = abs(a[0][0]);  // which keeps the squares in range
  for (int i = 1; i < n; ++i) {
    for (int j = 0; j <= i; ++j) scale = maximum(scale, abs(a[i][j]));
  }
  scale = where(scale == 0, 1, scale);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) a[i][j] = a[i][j] / scale;
  }
  const int sweeps = n == 2 ? 1 : matrix.dtype() == f64 ? 5 : 4;  // each at least doubles the digits
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (int q = 1; q < n; ++q) {
      for (int p = 0; p < q; ++p) rotate(a, vectors, p, q);
    }
  }
  Tensors values;
  for (int q = 0; q < n; ++q) {
    values.push_back(where(isfinite(scale), a[q][q] * scale, not_a_number));
    for (int p = q; p > 0; --p) {
      const Tensor swaps = values[p] < values[p - 1];
      swap_where(swaps, values[p - 1], values[p]);
      for (int r = 0; r < n; ++r) swap_where(swaps, vectors[r][p - 1], vectors[r][p]);
    }
  }
  for (int r = 0; r < n; ++r) {
    for (Tensor& each : vectors[r]) each = where(isfinite(scale), each, not_a_number);
  }
  return {stack(values, -1), vectors.to_tensor()};
}

/// Both with the batch that they broadcast to.
std::pair<Tensor, Tensor> with_one_batch(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  auto spread = [&](const Tensor& x) { return spread_to(x, spliced(x.shape(), 0, x.dim() - 2, batch)); };
  return {spread(a), spread(b)};
}

Tensor solve_upper(const Tensor& upper, const Tensor& b) {
  return flip(solve_lower(flip(upper, {-2, -1}), flip(b, {-2})), {-2});
}

}  // namespace

Tensor status_of(const Tensor& has_failed) {
  const Dim count = has_failed.size(-1);
  if (count == 0) return zeros(part_of(has_failed.shape(), 0, has_failed.dim() - 1), {i32});
  const Tensor first = amin(where(has_failed, arange(count), count), -1);
  return where(first == count, 0, first + 1).to(i32);
}

LuFactors factor_lu(const Tensor& a) {
  const Dim rows = a.size(-2), columns = a.size(-1), steps = detail::smaller(rows, columns);
  if (!is_small(rows) || !is_small(columns)) {
    const Tensor packed = result_of(Op::lu, 0, a, {rows, columns});
    return {packed, result_of(Op::lu, 1, a, {steps}, i32), result_of(Op::lu, 2, a, {rows}, i64),
            status_of(diagonal_of(packed) == 0)};
  }
  Entries entries(a);
  const Tensors pivots = eliminate(entries, static_cast<int>(steps));
  Tensors order;
  for (int i = 0; i < entries.rows(); ++i) order.push_back(full_like(pivots[0], i, {i64}));
  for (int k = 0; k < std::ssize(pivots); ++k) {
    for (int i = k + 1; i < entries.rows(); ++i) swap_where(pivots[k] == i, order[k], order[i]);
  }
  Tensor status = zeros_like(pivots[0]);
  for (auto k = static_cast<int>(steps); k-- > 0;) status = where(entries[k][k] == 0, k + 1, status);
  return {entries.to_tensor(), stack(pivots, -1) + 1, stack(order, -1), status};
}

Tensor solve_by_lu(const Tensor& a, const Tensor& b, bool is_adjoint) {
  auto solve = [](Entries& both) { eliminate(both, both.rows()), substitute(both, true); };
  if (is_small(a.size(-1))) return solve_written_out(is_adjoint ? adjoint(a) : a, b, solve);
  const auto [packed, pivots, order, status] = factor_lu(a);
  const Tensor lower = tril(packed, -1) + identity_like(a);
  if (is_adjoint) return rows_from_order(solve_upper(adjoint(lower), solve_lower(adjoint(packed), b)), order);
  return solve_upper(packed, solve_lower(lower, rows_in_order(b, order)));
}

Tensor solve_lower(const Tensor& lower, const Tensor& b) {
  if (is_small(lower.size(-1))) return solve_written_out(lower, b, [](Entries& both) { substitute(both, false); });
  const auto [left, right] = with_one_batch(lower, b);
  return emit(Op::solve_lower, {left, right}, b.dtype(), right.shape());
}

Tensor factor_cholesky(const Tensor& a) {
  const Dim n = a.size(-1);
  if (!is_small(n)) return result_of(Op::cholesky, 0, a, {n, n});
  Entries l(a);
  for (int i = 0; i < l.rows(); ++i) {
    for (int j = 0; j <= i; ++j) {
      for (int k = 0; k < j; ++k) l[i][j] = l[i][j] - l[i][k] * conj(l[j][k]);
      l[i][j] = i == j ? cast(sqrt(real(l[i][i])), a.dtype()) : l[i][j] / l[j][j];
    }
    for (int j = i + 1; j < l.rows(); ++j) l[i][j] = zeros_like(l[i][j]);
  }
  return l.to_tensor();
}

Tensor find_eigenvalues(const Tensor& a) {
  return suits_jacobi(a) ? diagonalize(a).first : result_of(Op::eigh, 0, a, {a.size(-1)}, ir::real_type(a.dtype()));
}

Tensor find_eigenvectors(const Tensor& a) {
  const Dim n = a.size(-1);
  return suits_jacobi(a) ? diagonalize(a).second : result_of(Op::eigh, 1, a, {n, n});
}

Tensor rows_in_order(const Tensor& b, const Tensor& order) {
  const auto [rows, positions] = with_one_batch(b, unsqueeze(order, -1));
  return gather(rows, -2, spread_to(positions, rows.shape()));
}

Tensor rows_from_order(const Tensor& b, const Tensor& order) {
  const Tensor places = spread_to(arange(order.size(-1)), order.shape());
  return rows_in_order(b, scatter(places, -1, order, places));
}

}  // namespace braze::frontend
