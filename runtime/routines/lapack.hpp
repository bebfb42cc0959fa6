// LAPACK, which is loaded with the first matrix that needs it.
#pragma once
#include <cstddef>

namespace braze::runtime {

/// As Fortran takes them: all by address, and then the length of each string.
template <class T>
struct Lapack {
  using Int = const int*;
  using Flag = const char*;

  static const Lapack& get();

  void (*getrf)(Int m, Int n, T* a, Int lda, int* pivots, int* info);
  void (*potrf)(Flag uplo, Int n, T* a, Int lda, int* info, size_t);
  void (*trsm)(Flag side, Flag uplo, Flag trans, Flag diag, Int m, Int n, const T* alpha, const T* a, Int lda, T* b,
               Int ldb, size_t, size_t, size_t, size_t);
  void (*geqrf)(Int m, Int n, T* a, Int lda, T* tau, T* work, Int lwork, int* info);
  void (*orgqr)(Int m, Int n, Int k, T* a, Int lda, const T* tau, T* work, Int lwork, int* info);
  void (*syevd)(Flag job, Flag uplo, Int n, T* a, Int lda, T* w, T* work, Int lwork, int* iwork, Int liwork, int* info,
                size_t, size_t);
  void (*gesdd)(Flag job, Int m, Int n, T* a, Int lda, T* s, T* u, Int ldu, T* vt, Int ldvt, T* work, Int lwork,
                int* iwork, int* info, size_t);
};

}  // namespace braze::runtime
