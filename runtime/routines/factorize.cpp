// Factorizations through LAPACK. Its matrices lie by columns, so it sees one of ours as the transpose.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/host/parallel.hpp"
#include "runtime/routines/lapack.hpp"
#include "runtime/routines/routines.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

/// `from` has so many rows and columns.
template <class T>
void copy_transposed(const T* from, int64_t rows, int64_t columns, T* to) {
  constexpr int64_t tile = 16;  // so that each cache line is used whole
  for (int64_t first = 0; first < rows; first += tile) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = first; i < std::min(first + tile, rows); ++i)
        std::memcpy(static_cast<void*>(to + j * rows + i), from + i * columns + j,
                    sizeof(T));  // a caller's tensor may be unaligned
    }
  }
}

/// One matrix of a batch.
template <class T>
class Problem {
  using Real = typename Lapack<T>::Real;
  using Complex = std::complex<Real>;
  static constexpr bool is_real = Lapack<T>::is_real;

 public:
  Problem(const Arguments& call, int64_t position)
      : call_(call),
        position_(position),
        m_(to_int(call.operands[0].sizes.end()[-2])),
        n_(to_int(call.operands[0].sizes.back())) {}

  void solve(ir::Op op) {
    switch (op) {
      case ir::Op::lu: return lu();
      case ir::Op::cholesky: return cholesky();
      case ir::Op::solve_lower: return solve_lower();
      case ir::Op::qr: return qr();
      case ir::Op::eigh: return eigh();
      case ir::Op::eig: return eig();
      default: return svd();
    }
  }

 private:
  void lu() {
    std::vector<T> a = by_columns();
    std::vector<int> pivots(k_);
    if (k_ > 0) lapack_.getrf(&m_, &n_, a.data(), &m_, pivots.data(), &info_);
    copy_transposed(a.data(), n_, m_, result(0));
    if (int* out = result<int>(1)) std::ranges::copy(pivots, out);
    if (auto* order = result<int64_t>(2)) {
      std::iota(order, order + m_, 0);
      for (int i = 0; i < k_; ++i) std::swap(order[i], order[std::clamp(pivots[i] - 1, 0, m_ - 1)]);
    }
  }

  void cholesky() {
    T* l = copy_to_result(0);
    lapack_.potrf("U", &n_, l, &n_, &info_, 1);
    for (int64_t i = 0; i < n_; ++i) std::fill(l + i * n_ + i + 1, l + (i + 1) * n_, 0);
    if (info_ > 0) l[(info_ - 1) * (int64_t{n_} + 1)] = nan;
  }

  void solve_lower() {
    const int columns = to_int(call_.operands[1].sizes.back());
    const T one = 1;
    std::vector<T> l(int64_t{n_} * n_);
    std::memcpy(static_cast<void*>(l.data()), operand(0), l.size() * sizeof(T));
    lapack_.trsm("R", "U", "N", "N", &columns, &n_, &one, l.data(), &n_, copy_to_result(1), &columns, 1, 1, 1, 1);
  }

  void qr() {
    std::vector<T> a = by_columns(), tau(n_);
    with_work(
        [&](T* work, const int* size) { lapack_.geqrf(&m_, &n_, a.data(), &m_, tau.data(), work, size, &info_); });
    T* r = result(0);
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = 0; j < n_; ++j) r[i * n_ + j] = i <= j ? a[j * m_ + i] : T{};
    }
    if (result(1) == nullptr) return;
    with_work(
        [&](T* work, const int* size) { lapack_.orgqr(&m_, &n_, &n_, a.data(), &m_, tau.data(), work, size, &info_); });
    copy_transposed(a.data(), n_, m_, result(1));
  }

  void eigh() {
    std::vector<T> a = by_columns();
    for (int64_t j = 0; j < n_; ++j) std::fill_n(a.begin() + j * n_, j, 0);
    if (!is_finite(a)) return give_up();
    const int count = 3 + 5 * n_;
    std::vector<int> integers(count);
    const char* job = result(1) ? "V" : "N";
    with_work([&](T* work, const int* size) {
      if constexpr (is_real) {
        lapack_.syevd(job, "L", &n_, a.data(), &n_, result(0), work, size, integers.data(), &count, &info_, 1, 1);
      } else {
        const int length = to_int(1 + 5.0 * n_ + 2.0 * n_ * n_);
        lapack_.syevd(job, "L", &n_, a.data(), &n_, result<Real>(0), work, size, std::vector<Real>(length).data(),
                      &length, integers.data(), &count, &info_, 1, 1);
      }
    });
    if (result(1)) copy_transposed(a.data(), n_, n_, result(1));
    if (info_ != 0) give_up();
  }

  void svd() {
    std::vector<T> a = by_columns();
    if (!is_finite(a)) return give_up();
    const bool has_vectors = result(1) || result(2);
    std::vector<T> u(has_vectors ? int64_t{m_} * k_ : 1), vt(has_vectors ? int64_t{k_} * n_ : 1);
    std::vector<int> integers(8 * int64_t{k_});
    std::vector<Real> reals(is_real ? 0 : k_ * (5 * int64_t{k_} + 2 * int64_t{std::max(m_, n_)} + 7));
    with_work([&](T* work, const int* size) {
      auto call = [&](auto... further) {
        lapack_.gesdd(has_vectors ? "S" : "N", &m_, &n_, a.data(), &m_, result<Real>(0), u.data(), &m_, vt.data(), &k_,
                      work, size, further..., integers.data(), &info_, 1);
      };
      if constexpr (is_real) {
        call();
      } else {
        call(reals.data());
      }
    });
    if (result(1)) copy_transposed(u.data(), k_, m_, result(1));
    if (result(2)) copy_transposed(vt.data(), n_, k_, result(2));
    if (info_ != 0) give_up();
  }

  void eig() {
    std::vector<T> a = by_columns(), values(2 * int64_t{n_}), vectors(a.size());
    if (!is_finite(a)) return give_up();
    const char* job = result(1) ? "V" : "N";
    with_work([&](T* work, const int* size) {
      if constexpr (is_real) {
        lapack_.geev("N", job, &n_, a.data(), &n_, values.data(), &values[n_], nullptr, &n_, vectors.data(), &n_, work,
                     size, &info_, 1, 1);
      } else {
        lapack_.geev("N", job, &n_, a.data(), &n_, values.data(), nullptr, &n_, vectors.data(), &n_, work, size,
                     std::vector<Real>(values.size()).data(), &info_, 1, 1);
      }
    });
    if (info_ != 0) return give_up();
    Complex* columns = result<Complex>(1);
    for (int64_t j = 0; j < n_; ++j) {
      // A real matrix has conjugate pairs, whose vectors share two columns: the real part, and then the imaginary.
      const Real side = std::real(values[n_ + j]);
      result<Complex>(0)[j] = values[j] + Complex(0, side);
      const T* own = &vectors[(side < 0 ? j - 1 : j) * n_];
      for (int64_t i = 0; columns != nullptr && i < n_; ++i)
        columns[i * n_ + j] =
            own[i] + Complex(0, side == 0 ? 0 : std::copysign(Real{1}, side) * std::real(own[n_ + i]));
    }
  }

  static constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();

  static int to_int(double size) {
    if (size > std::numeric_limits<int>::max()) support::fail("a size of {} is too large for LAPACK", size);
    return static_cast<int>(size);
  }

  /// Iterations need not end on other numbers.
  static bool is_finite(const std::vector<T>& a) {
    return std::ranges::all_of(a,
                               [](T each) { return std::isfinite(std::real(each)) && std::isfinite(std::imag(each)); });
  }

  /// A first call asks for the size, which comes back rounded to `T`.
  static void with_work(const auto& call) {
    T wanted = 0;
    int size = -1;
    call(&wanted, &size);
    size = to_int(std::nextafter(std::real(wanted), std::numeric_limits<Real>::max()) + 1);
    call(std::vector<T>(size).data(), &size);
  }

  int64_t bytes_of(const View& view) const { return view.batch(0) / call_.operands[0].batch(2) * itemsize(view.dtype); }

  void* own_part(const View& view) const {
    return view.data ? static_cast<std::byte*>(view.data) + position_ * bytes_of(view) : nullptr;
  }

  const T* operand(int which) const { return static_cast<const T*>(own_part(call_.operands[which])); }

  /// Null if nothing needs it.
  template <class Element = T>
  Element* result(int which) const {
    return static_cast<Element*>(own_part(call_.results[which]));
  }

  T* copy_to_result(int which) const {
    return static_cast<T*>(std::memcpy(result<void>(0), operand(which), bytes_of(call_.results[0])));
  }

  std::vector<T> by_columns() const {
    std::vector<T> a(int64_t{m_} * n_);
    copy_transposed(operand(0), m_, n_, a.data());
    return a;
  }

  void give_up() const {
    for (int which = 0; which < std::ssize(call_.results); ++which) {
      if (Real* out = result<Real>(which)) std::fill_n(out, bytes_of(call_.results[which]) / sizeof(Real), nan);
    }
  }

  const Lapack<T>& lapack_ = Lapack<T>::get();
  const Arguments& call_;
  int64_t position_;
  int m_, n_, k_ = std::min(m_, n_), info_ = 0;
};

/// A library that is built with OpenMP takes this many of the same threads.
class LibraryThreads {
 public:
  explicit LibraryThreads(int count) { omp_set_num_threads(count); }
  LibraryThreads(const LibraryThreads&) = delete;
  LibraryThreads& operator=(const LibraryThreads&) = delete;
  ~LibraryThreads() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

/// Threads share out a batch. The library shares out one matrix, if that keeps more of them busy.
template <ir::Op op>
void factorize(const Arguments& call, std::span<std::byte> /*workspace*/) {
  // Below this, a library that shares out one matrix is no faster, and it may round otherwise.
  constexpr int64_t fewest_shared_elements = 256 * 256;
  const View& a = call.operands[0];
  if (std::ranges::all_of(call.results, [](const View& each) { return !each.data || each.batch(0) == 0; })) return;
  const int64_t count = a.batch(2), elements = call.operands.back().batch(0) / count;
  const int within = count < thread_limit() && elements >= fewest_shared_elements ? thread_limit() : 1;
  const int threads = within > 1 ? 1 : threads_for(ir::checked_multiply(count * elements, 8 * a.sizes.back()), count);
  parallel_for(threads, count, [&](int, int64_t begin, int64_t end) {
    const LibraryThreads library(within);
    for (int64_t i = begin; i < end; ++i) {
      switch (a.dtype) {
        case f32: Problem<float>(call, i).solve(op); break;
        case f64: Problem<double>(call, i).solve(op); break;
        case c64: Problem<std::complex<float>>(call, i).solve(op); break;
        default: Problem<std::complex<double>>(call, i).solve(op);
      }
    }
  });
}

}  // namespace

const CpuEntry lu_on_cpu{no_workspace, factorize<ir::Op::lu>};
const CpuEntry cholesky_on_cpu{no_workspace, factorize<ir::Op::cholesky>};
const CpuEntry solve_lower_on_cpu{no_workspace, factorize<ir::Op::solve_lower>};
const CpuEntry qr_on_cpu{no_workspace, factorize<ir::Op::qr>};
const CpuEntry eigh_on_cpu{no_workspace, factorize<ir::Op::eigh>};
const CpuEntry eig_on_cpu{no_workspace, factorize<ir::Op::eig>};
const CpuEntry svd_on_cpu{no_workspace, factorize<ir::Op::svd>};

}  // namespace braze::runtime
