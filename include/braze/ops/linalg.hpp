// Solves and factorizations, as `torch.linalg`. They take `f32`, `f64`, `c64` and `c128`, and the dimensions before a
// matrix are a batch. Unlike PyTorch, it has no `ldl_factor` and no `householder_product`.
#pragma once
#include <tuple>

#include "braze/ops/reduction.hpp"

#pragma GCC visibility push(default)
namespace braze {
namespace linalg {

struct SideOptions {
  bool left = true;  ///< `a x = b`, or else `x a = b`
};
struct UpperOptions {
  bool upper = false;
};
struct TriangularOptions {
  bool upper = false;
  bool left = true;
  bool unitriangular = false;
};
struct LuSolveOptions {
  bool left = true;
  bool adjoint = false;
};

/// A matrix that is singular, or not positive definite, is an error that names its position in the batch. `b` is a
/// matrix, or a vector for each `a`.
Tensor solve(const Tensor& a, const Tensor& b, const SideOptions& options = {});
Tensor inv(const Tensor& a);
Tensor cholesky(const Tensor& a, const UpperOptions& options = {});
/// Both factors in one matrix, and the row that each was swapped with, counted from 1.
std::pair<Tensor, Tensor> lu_factor(const Tensor& a);

/// The same with no error. The last result is 0, or the first pivot that has failed, counted from 1.
std::pair<Tensor, Tensor> solve_ex(const Tensor& a, const Tensor& b, const SideOptions& options = {});
std::pair<Tensor, Tensor> inv_ex(const Tensor& a);
std::pair<Tensor, Tensor> cholesky_ex(const Tensor& a, const UpperOptions& options = {});
std::tuple<Tensor, Tensor, Tensor> lu_factor_ex(const Tensor& a);

/// `p`, `l` and `u`.
std::tuple<Tensor, Tensor, Tensor> lu(const Tensor& a);
Tensor lu_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, const LuSolveOptions& options = {});
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);
Tensor det(const Tensor& a);
/// The determinant's sign, and the logarithm of its magnitude.
std::pair<Tensor, Tensor> slogdet(const Tensor& a);

enum class QrMode : uint8_t { reduced, complete, r };
struct QrOptions {
  QrMode mode = QrMode::reduced;
};
std::pair<Tensor, Tensor> qr(const Tensor& a, const QrOptions& options = {});

/// Rising eigenvalues, and their vectors as columns. They read one triangle. Unlike PyTorch, the option is `upper` and
/// not `UPLO`, a vector may have another sign or phase, and a matrix with an infinity or a NaN gives NaN.
std::pair<Tensor, Tensor> eigh(const Tensor& a, const UpperOptions& options = {});
Tensor eigvalsh(const Tensor& a, const UpperOptions& options = {});

/// Of any square matrix. Both results are complex. Unlike PyTorch, a matrix with an infinity or a NaN gives NaN.
std::pair<Tensor, Tensor> eig(const Tensor& a);
Tensor eigvals(const Tensor& a);

struct SvdOptions {
  bool full_matrices = true;
};
/// `u`, the falling singular values, and `vh`. Unlike PyTorch, a pair of vectors may have another sign or phase, and a
/// matrix with an infinity or a NaN gives NaN.
std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a, const SvdOptions& options = {});
Tensor svdvals(const Tensor& a);

/// Singular values up to `atol`, or `rtol` times the largest, count as 0. With neither, `rtol` is the dtype's epsilon
/// times the larger size.
struct RankOptions {
  std::optional<Tensor> atol{};
  std::optional<Tensor> rtol{};
  bool hermitian = false;
};
Tensor pinv(const Tensor& a, const RankOptions& options = {});
Tensor matrix_rank(const Tensor& a, const RankOptions& options = {});

struct Lstsq {
  Tensor solution, residuals, rank, singular_values;
  BRAZE_FIELDS(solution, residuals, rank, singular_values)
};
/// The solution of least norm. Unlike PyTorch, it has no `driver`, and always gives all four results.
Lstsq lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond = std::nullopt);

enum class MatrixNorm : uint8_t { fro, nuc };
/// `ord` is 1, 2 or infinity, or the negative of one.
Tensor matrix_norm(const Tensor& a, double ord, const Dims& dim = {-2, -1}, const SumOptions& options = {});
Tensor matrix_norm(const Tensor& a, MatrixNorm ord = MatrixNorm::fro, const Dims& dim = {-2, -1},
                   const SumOptions& options = {});
Tensor vector_norm(const Tensor& x, double ord = 2, const Dims& dim = all_dims, const SumOptions& options = {});
Tensor cond(const Tensor& a, double p = 2);
Tensor cond(const Tensor& a, MatrixNorm p);

Tensor matrix_power(const Tensor& a, int64_t n);
Tensor matrix_exp(const Tensor& a);
Tensor cross(const Tensor& a, const Tensor& b, Dims::One dim = -1);
Tensor vecdot(const Tensor& a, const Tensor& b, Dims::One dim = -1);
/// The first `columns` powers of each element.
Tensor vander(const Tensor& x, const std::optional<Dim>& columns = std::nullopt);

}  // namespace linalg

/// `p`, `l` and `u`, from what `linalg::lu_factor` gives.
std::tuple<Tensor, Tensor, Tensor> lu_unpack(const Tensor& factors, const Tensor& pivots);
/// These take the factor that `linalg::cholesky` gives.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const linalg::UpperOptions& options = {});
Tensor cholesky_inverse(const Tensor& factor, const linalg::UpperOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
