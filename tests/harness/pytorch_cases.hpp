// Expressions that are both Braze and, with their braces changed, PyTorch.
//
// `scripts/pytorch_cases.py` finds each CASE, runs it in PyTorch, and writes what came out to tests/pytorch/expected/.
// A case runs in several dtypes and batch sizes, and in every mode. Where PyTorch raises an error, so must Braze.
#pragma once
#include "harness/tensors.hpp"

namespace braze::cases {

/// In the shape of an input: the batch size.
inline constexpr int64_t n = -1;
using Sizes = std::vector<int64_t>;

/// Inputs in the dtype of the run. The script makes the same ones.
Tensor a(const Sizes& shape);
Tensor b(const Sizes& shape);
Tensor c(const Sizes& shape);
Tensor positive(const Sizes& shape);
Tensor fraction(const Sizes& shape);
Tensor distinct(const Sizes& shape);
Tensor list(const std::vector<double>& values);
/// Zeros, halves, infinities, NaN and the very large and small; and a shorter list of them, for pairs.
Tensor awkward();
Tensor few();

/// Inputs of a fixed dtype.
Tensor ids(const Sizes& shape, int64_t limit);
Tensor longs(const std::vector<double>& values);
Tensor mask(const Sizes& shape);

/// Matrices that are far from singular, and those that are positive definite.
inline Tensor regular(const Tensor& x) { return x + 12 * eye(x.size(-2), x.size(-1), {x.dtype(), x.device()}); }
inline Tensor definite(const Tensor& x) { return regular(matmul(x, transpose(x, -2, -1))) / 16; }
/// These do not depend on the signs of the vectors.
inline Tensor spectrum(const Tensor& x) { return square(linalg::eigh(x).second) / 8; }
inline Tensor polar_factor(const Tensor& x) {
  const auto [u, s, vh] = linalg::svd(x, {.full_matrices = false});
  return matmul(u, vh);
}

inline Tensor hermitian(const Tensor& x) { return regular(matmul(x, adjoint(x))) / 16; }
inline Tensor moduli(const Tensor& x) { return square(abs(linalg::eigh(x).second)) / 8; }
/// The exponential of a quarter of the matrix, which depends neither on the vectors' phases nor on their order.
inline Tensor rebuilt(const Tensor& x) {
  const auto [values, vectors] = linalg::eig(x);
  return linalg::solve(vectors, vectors * unsqueeze(exp(values / 4), -2), {.left = false});
}

inline constexpr std::complex<double> j(0, 1);
inline constexpr auto none = std::nullopt;
using test::inf;
using test::nan;

using Tensors = std::vector<Tensor>;
inline Tensors leaves(const Tensor& x) { return {x}; }
inline Tensors leaves(const Tensors& xs) { return xs; }
inline Tensors leaves(const ValuesAndIndices& x) { return {x.values, x.indices}; }
inline Tensors leaves(const std::pair<Tensor, Tensor>& x) { return {x.first, x.second}; }
inline Tensors leaves(const std::tuple<Tensor, Tensor, Tensor>& x) { return {get<0>(x), get<1>(x), get<2>(x)}; }
inline Tensors leaves(const UniqueAll& x) { return {x.values, x.inverse_indices, x.counts}; }

/// Complex results are compared as their parts.
inline Tensors as_reals(Tensors results) {
  for (Tensor& each : results) each = is_complex(each.dtype()) ? view_as_real(each) : each;
  return results;
}

struct Case {
  enum class Kind : uint8_t { any, real, wide, eager };

  Kind kind;
  std::string_view text;
  Tensors (*run)();
};

/// The inputs that a case makes in `f64`. Throws as the case does.
Tensors make_inputs(const Case& each, int64_t batch);
/// The case, with these in the place of its inputs.
Tensors run_on(const Case& each, const Tensors& given);
/// Its first and second derivatives against finite differences, and if it `compiles`, kernels against the interpreter.
void check_derivatives(const Case& each, bool compiles);

/// That too, for each case.
void check_cases(const std::string& name, const std::vector<Case>& cases);

}  // namespace braze::cases

#define BRAZE_CASE(kind, ...)                                                    \
  Case {                                                                         \
    Case::Kind::kind, #__VA_ARGS__, [] { return as_reals(leaves(__VA_ARGS__)); } \
  }
#define CASE(...) BRAZE_CASE(any, __VA_ARGS__)
/// Only in the floating-point dtypes.
#define REAL(...) BRAZE_CASE(real, __VA_ARGS__)
/// Only in `f32` and `f64`.
#define WIDE(...) BRAZE_CASE(wide, __VA_ARGS__)
/// Its shape depends on values, so inside jit it must say so.
#define EAGER(...) BRAZE_CASE(eager, __VA_ARGS__)
