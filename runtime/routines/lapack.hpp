// LAPACK, which is loaded with the first matrix that needs it.
#pragma once
#include <complex>
#include <cstddef>

namespace braze::runtime {

/// As Fortran takes them: all by address, and then the length of each string.
template <class T>
struct Lapack {
  using Int = const int*;
  using Flag = const char*;
  using Real = decltype(std::abs(T{}));
  static constexpr bool is_real = std::is_floating_point_v<T>;

  static const Lapack& get();

  void (*getrf)(Int m, Int n, T* a, Int lda, int* pivots, int* info);
  void (*potrf)(Flag uplo, Int n, T* a, Int lda, int* info, size_t);
  void (*trsm)(Flag side, Flag uplo, Flag trans, Flag diag, Int m, Int n, const T* alpha, const T* a, Int lda, T* b,
               Int ldb, size_t, size_t, size_t, size_t);
  void (*geqrf)(Int m, Int n, T* a, Int lda, T* tau, T* work, Int lwork, int* info);
  void (*orgqr)(Int m, Int n, Int k, T* a, Int lda, const T* tau, T* work, Int lwork, int* info);
  // The complex forms of these take further work of reals, and that of geev has one array of values.
  template <class ForReals, class ForComplex>
  using Either = std::conditional_t<is_real, ForReals, ForComplex>*;
  Either<void(Flag job, Flag uplo, Int n, T* a, Int lda, Real* w, T* work, Int lwork, int* iwork, Int liwork, int* info,
              size_t, size_t),
         void(Flag, Flag, Int, T*, Int, Real*, T*, Int, Real* rwork, Int lrwork, int*, Int, int*, size_t, size_t)>
      syevd;
  Either<void(Flag job, Int m, Int n, T* a, Int lda, Real* s, T* u, Int ldu, T* vt, Int ldvt, T* work, Int lwork,
              int* iwork, int* info, size_t),
         void(Flag, Int, Int, T*, Int, Real*, T*, Int, T*, Int, T*, Int, Real* rwork, int*, int*, size_t)>
      gesdd;
  Either<void(Flag left, Flag right, Int n, T* a, Int lda, T* wr, T* wi, T* vl, Int ldvl, T* vr, Int ldvr, T* work,
              Int lwork, int* info, size_t, size_t),
         void(Flag, Flag, Int, T*, Int, T* w, T*, Int, T*, Int, T*, Int, Real* rwork, int*, size_t, size_t)>
      geev;
};

}  // namespace braze::runtime
