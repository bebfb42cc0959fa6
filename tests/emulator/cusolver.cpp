// cuSOLVER's stand-in: LAPACK, queued through the driver's stand-in. The real header checks each signature.
#include <cusolverDn.h>

#include <algorithm>
#include <cmath>

#include "emulator/lapack.hpp"
#include "emulator/stream.hpp"

namespace emulator {
namespace {

CUstream& stream_of(cusolverDnHandle_t handle) {
  auto& streams = lasting<std::map<cusolverDnHandle_t, CUstream>>();
  require(streams.contains(handle), "a handle that was never made");
  return streams.at(handle);
}

cusolverStatus_t solver_call(std::string_view name, const std::function<void()>& action) {
  return enter(name, Needs::initialization, action) == CUDA_SUCCESS ? CUSOLVER_STATUS_SUCCESS
                                                                    : CUSOLVER_STATUS_INVALID_VALUE;
}

cusolverStatus_t queue(cusolverDnHandle_t handle, std::function<void()> work) {
  return solver_call("cusolverDn", [&] { submit(stream_at(stream_of(handle)), {"cuSOLVER", std::move(work)}); });
}

/// Enough for any of LAPACK's routines here.
int work_size(int m, int n) { return 2 * n * n + 8 * (m + n) + 1; }

cusolverStatus_t give_size(int* size, int m, int n) {
  return solver_call("cusolverDn_bufferSize", [&] { output(size) = work_size(m, n); });
}

const char* triangle_of(cublasFillMode_t uplo) { return uplo == CUBLAS_FILL_MODE_LOWER ? "L" : "U"; }

template <class Real, class T>
T* finite(T* a, int count) {
  const auto* parts = reinterpret_cast<const Real*>(on_device(a, count));
  constexpr int64_t each = std::is_same_v<T, Real> ? 1 : 2;
  require(std::all_of(parts, parts + count * each, [](Real x) { return std::isfinite(x); }),
          "an iteration may not end");
  return a;
}

/// The complex routines take further work of reals.
template <class T, class Real>
void solve_symmetric(const char* name, bool has_vectors, cublasFillMode_t uplo, int n, T* a, int lda, Real* w, T* work,
                     int size, int* info) {
  std::vector<int> integers(work_size(n, n));
  std::vector<Real> reals(integers.size());
  auto call = [&](auto... further) {
    call_lapack(name, has_vectors ? "V" : "N", triangle_of(uplo), n, finite<Real>(a, lda * n), lda, on_device(w, n),
                on_device(work, size), size, further..., integers.data(), work_size(n, n), on_device(info, 1));
  };
  std::is_same_v<T, Real> ? call() : call(reals.data(), work_size(n, n));
}

template <class T, class Real>
void solve_singular(const char* name, char jobu, char jobvt, int m, int n, T* a, int lda, Real* s, T* u, int ldu, T* vt,
                    int ldvt, T* work, int size, int* info) {
  require(m >= n && ldu >= m && ldvt >= n, "gesvd takes no wide matrix");
  std::vector<Real> reals(work_size(m, n));
  auto call = [&](auto... further) {
    call_lapack(name, jobu, jobvt, m, n, finite<Real>(a, lda * n), lda, on_device(s, n), on_device(u, ldu * n), ldu,
                on_device(vt, ldvt * n), ldvt, on_device(work, size), size, further..., on_device(info, 1));
  };
  std::is_same_v<T, Real> ? call() : call(reals.data());
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-*, *-macro-*, bugprone-implicit-widening-*): the names and the types are NVIDIA's
EMULATOR_EXPORT cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return solver_call("cusolverDnCreate", [&] {
    lasting<std::map<cusolverDnHandle_t, CUstream>>()[output(handle) = std::bit_cast<cusolverDnHandle_t>(new_handle())];
  });
}

EMULATOR_EXPORT cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t streamId) {
  return solver_call("cusolverDnSetStream", [&] { stream_of(handle) = streamId; });
}

// With C's linkage, a definition that differs from the header's declaration does not compile.
#define ENTRY(name, ...) extern "C" EMULATOR_EXPORT cusolverStatus_t cusolverDn##name(__VA_ARGS__)
#define ROUTINES(X, x, T, Real, orgqr, syevd)                                                                          \
  ENTRY(X##getrf_bufferSize, cusolverDnHandle_t, int m, int n, T*, int, int* size) { return give_size(size, m, n); }   \
  ENTRY(X##potrf_bufferSize, cusolverDnHandle_t, cublasFillMode_t, int n, T*, int, int* size) {                        \
    return give_size(size, n, n);                                                                                      \
  }                                                                                                                    \
  ENTRY(X##geqrf_bufferSize, cusolverDnHandle_t, int m, int n, T*, int, int* size) { return give_size(size, m, n); }   \
  ENTRY(X##orgqr##_bufferSize, cusolverDnHandle_t, int m, int n, int, const T*, int, const T*, int* size) {            \
    return give_size(size, m, n);                                                                                      \
  }                                                                                                                    \
  ENTRY(X##syevd##_bufferSize, cusolverDnHandle_t, cusolverEigMode_t, cublasFillMode_t, int n, const T*, int,          \
        const Real*, int* size) {                                                                                      \
    return give_size(size, n, n);                                                                                      \
  }                                                                                                                    \
  ENTRY(X##gesvd_bufferSize, cusolverDnHandle_t, int m, int n, int* size) { return give_size(size, m, n); }            \
  ENTRY(X##getrf, cusolverDnHandle_t h, int m, int n, T* a, int lda, T* work, int* pivots, int* info) {                \
    return queue(h, [=] {                                                                                              \
      on_device(work, work_size(m, n));                                                                                \
      call_lapack(#x "getrf", m, n, on_device(a, lda* n), lda, on_device(pivots, std::min(m, n)), on_device(info, 1)); \
    });                                                                                                                \
  }                                                                                                                    \
  ENTRY(X##potrf, cusolverDnHandle_t h, cublasFillMode_t uplo, int n, T* a, int lda, T* work, int size, int* info) {   \
    return queue(h, [=] {                                                                                              \
      on_device(work, size);                                                                                           \
      call_lapack(#x "potrf", triangle_of(uplo), n, on_device(a, lda* n), lda, on_device(info, 1));                    \
    });                                                                                                                \
  }                                                                                                                    \
  ENTRY(X##geqrf, cusolverDnHandle_t h, int m, int n, T* a, int lda, T* tau, T* work, int size, int* info) {           \
    return queue(h, [=] {                                                                                              \
      call_lapack(#x "geqrf", m, n, on_device(a, lda* n), lda, on_device(tau, n), on_device(work, size), size,         \
                  on_device(info, 1));                                                                                 \
    });                                                                                                                \
  }                                                                                                                    \
  ENTRY(X##orgqr, cusolverDnHandle_t h, int m, int n, int k, T* a, int lda, const T* tau, T* work, int size,           \
        int* info) {                                                                                                   \
    return queue(h, [=] {                                                                                              \
      call_lapack(#x #orgqr, m, n, k, on_device(a, lda* n), lda, on_device(tau, k), on_device(work, size), size,       \
                  on_device(info, 1));                                                                                 \
    });                                                                                                                \
  }                                                                                                                    \
  ENTRY(X##syevd, cusolverDnHandle_t h, cusolverEigMode_t job, cublasFillMode_t uplo, int n, T* a, int lda, Real* w,   \
        T* work, int size, int* info) {                                                                                \
    return queue(h, [=] {                                                                                              \
      solve_symmetric(#x #syevd, job == CUSOLVER_EIG_MODE_VECTOR, uplo, n, a, lda, w, work, size, info);               \
    });                                                                                                                \
  }                                                                                                                    \
  ENTRY(X##gesvd, cusolverDnHandle_t h, signed char jobu, signed char jobvt, int m, int n, T* a, int lda, Real* s,     \
        T* u, int ldu, T* vt, int ldvt, T* work, int size, Real*, int* info) {                                         \
    return queue(                                                                                                      \
        h, [=] { solve_singular(#x "gesvd", jobu, jobvt, m, n, a, lda, s, u, ldu, vt, ldvt, work, size, info); });     \
  }

ROUTINES(S, s, float, float, orgqr, syevd)
ROUTINES(D, d, double, double, orgqr, syevd)
ROUTINES(C, c, cuComplex, float, ungqr, heevd)
ROUTINES(Z, z, cuDoubleComplex, double, ungqr, heevd)
// NOLINTEND(readability-*, *-macro-*, bugprone-implicit-widening-*)
