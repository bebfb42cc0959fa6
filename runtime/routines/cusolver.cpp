// Factorizations through cuSOLVER, one matrix at a time. As LAPACK's, its matrices lie by columns.
#include "runtime/routines/cublas.hpp"
#include "runtime/routines/cuda_matrices.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"

struct cusolverDnContext;

namespace braze::runtime {
namespace {

using namespace cuda;

/// The owner of the library, and of a handle for each device.
struct Cusolver {
  support::NvidiaLibrary library{"Factorizations on a GPU go through the host without cuSOLVER",
                                 support::toolkit_names("libcusolver", 1)};
  std::mutex mutex;  // a handle has one stream at a time
  std::map<int, cusolverDnContext*> handles;

  /// The arguments must have the sizes of the function's own.
  template <class... Args>
  void call(const std::string& name, Args... args) const {
    int (*function)(Args...) = nullptr;
    library.find(("cusolverDn" + name).c_str(), function);
    if (const int status = function(args...); status != 0)
      support::fail("cusolverDn{} failed with the status {}", name, status);
  }
};

class GpuFactorizer {
 public:
  GpuFactorizer(Cusolver& solver, const Arguments& call, const GpuEntry::Context& on)
      : solver_(solver),
        lock_(solver.mutex),
        handle_(solver.handles[on.gpu.index()]),
        call_(call),
        on_(on),
        dtype_(call.operands[0].dtype),
        bench_(on, dtype_),
        count_(call.operands[0].batch(2)),
        m_(static_cast<int>(call.operands[0].sizes.end()[-2])),
        n_(static_cast<int>(call.operands[0].sizes.back())) {
    if (handle_ == nullptr) solver.call("Create", &handle_);
    solver.call("SetStream", handle_, on.stream);
  }

  void lu() {
    std::byte* a = bench_.gather(given().transposed());
    auto* pivots = result(1) ? static_cast<int*>(result(1)) : integers(count_ * k_);
    const Work work = work_for("getrf", m_, n_, a, m_);
    for (int64_t i = 0; i < count_; ++i)
      run("getrf", m_, n_, at(a, i, m_, n_), m_, work.data, pivots + i * k_, info_ + i);
    bench_.gather(by_columns(a, m_, n_), result(0));
    if (result(2)) bench_.run("order_rows", count_, result(2), pivots, count_, int64_t{m_}, int64_t{k_});
  }

  void cholesky() {
    std::byte* l = bench_.gather(given());
    const Work work = work_for("potrf", fill_upper, n_, l, n_);
    for (int64_t i = 0; i < count_; ++i)
      run("potrf", fill_upper, n_, at(l, i, n_, n_), n_, work.data, work.size, info_ + i);
    bench_.gather(dense(l, n_, n_).triangle(-1), result(0));
    bench_.run("mark_failed_pivots", count_, result(0), info_, count_, int64_t{n_}, given().parts);
  }

  void qr() {
    std::byte *a = bench_.gather(given().transposed()), *tau = numbers(n_, 1);
    Work work = work_for("geqrf", m_, n_, a, m_);
    for (int64_t i = 0; i < count_; ++i)
      run("geqrf", m_, n_, at(a, i, m_, n_), m_, at(tau, i, n_, 1), work.data, work.size, info_ + i);
    Strided r = by_columns(a, m_, n_).triangle(1);
    r.rows = n_;
    bench_.gather(r, result(0));
    if (!result(1)) return;
    const char* name = is_complex(dtype_) ? "ungqr" : "orgqr";
    work = work_for(name, m_, n_, n_, a, m_, tau);
    for (int64_t i = 0; i < count_; ++i)
      run(name, m_, n_, n_, at(a, i, m_, n_), m_, at(tau, i, n_, 1), work.data, work.size, info_ + i);
    bench_.gather(by_columns(a, m_, n_), result(1));
  }

  void eigh() {
    std::byte* a = screened(given().triangle(-1).transposed());
    const char* name = is_complex(dtype_) ? "heevd" : "syevd";
    const int job = result(1) ? with_vectors : values_only;
    const Work work = work_for(name, job, fill_lower, n_, a, n_, result(0));
    for (int64_t i = 0; i < count_; ++i)
      run(name, job, fill_lower, n_, at(a, i, n_, n_), n_, values(i), work.data, work.size, info_ + i);
    if (result(1)) bench_.gather(by_columns(a, n_, n_), result(1));
    give_up();
  }

  /// It takes no wide matrix. So it gets the transpose of one, whose factors are the transposes in the other order.
  void svd() {
    const bool is_wide = m_ < n_;
    const int rows = std::max(m_, n_);
    std::byte *a = screened(is_wide ? given() : given().transposed()), *u = numbers(rows, k_), *vh = numbers(k_, k_);
    std::byte* unconverged = numbers(k_, 1);
    const signed char job = result(1) || result(2) ? 'S' : 'N';
    const Work work = work_for("gesvd", rows, k_);
    for (int64_t i = 0; i < count_; ++i) {
      run("gesvd", job, job, rows, k_, at(a, i, rows, k_), rows, values(i), at(u, i, rows, k_), rows, at(vh, i, k_, k_),
          k_, work.data, work.size, unconverged, info_ + i);
    }
    if (result(1)) bench_.gather(is_wide ? dense(vh, k_, k_) : by_columns(u, rows, k_), result(1));
    if (result(2)) bench_.gather(is_wide ? dense(u, k_, rows) : by_columns(vh, k_, k_), result(2));
    give_up();
  }

 private:
  struct Work {
    std::byte* data;
    int size;
  };

  void run(const std::string& name, auto... arguments) const {
    solver_.call(letter_of(dtype_) + name, handle_, arguments...);
  }

  Work work_for(const std::string& name, auto... arguments) {
    int size = 0;
    run(name + "_bufferSize", arguments..., &size);
    return {bench_.allocate(size * itemsize(dtype_)), size};
  }

  void* result(int which) const { return call_.results[which].data; }
  std::byte* values(int64_t i) const {
    return static_cast<std::byte*>(result(0)) + i * k_ * itemsize(ir::real_type(dtype_));
  }
  std::byte* at(std::byte* all, int64_t i, int rows, int columns) const {
    return all + i * rows * columns * itemsize(dtype_);
  }
  std::byte* numbers(int rows, int columns) { return bench_.allocate(count_ * rows * columns * itemsize(dtype_)); }
  int* integers(int64_t count) { return reinterpret_cast<int*>(bench_.allocate(count * itemsize(i32))); }

  Strided dense(const void* all, int rows, int columns) const {
    return Strided::dense(all, dtype_, count_, rows, columns);
  }
  Strided by_columns(const void* all, int height, int width) const { return dense(all, width, height).transposed(); }
  Strided given() const { return dense(call_.operands[0].data, m_, n_); }

  std::byte* screened(const Strided& matrices) {
    std::byte* copy = bench_.gather(matrices);
    failed_ = integers(count_);
    driver().cuMemcpyHtoDAsync(failed_, std::vector<int>(count_).data(), count_ * sizeof(int), on_.stream);
    const int64_t each = matrices.rows * matrices.columns * matrices.parts;
    bench_.run("screen", count_ * each, copy, failed_, count_, each);
    return copy;
  }

  void give_up() const {
    for (const View& each : call_.results) {
      if (each.data) bench_.run("give_up", each.batch(0), each.data, failed_, info_, count_, each.batch(0) / count_);
    }
  }

  Cusolver& solver_;
  std::scoped_lock<std::mutex> lock_;
  cusolverDnContext*& handle_;
  const Arguments& call_;
  const GpuEntry::Context& on_;
  DType dtype_;
  Workbench bench_;
  int64_t count_;
  int m_, n_, k_ = std::min(m_, n_);
  int *info_ = integers(count_), *failed_ = nullptr;
};

bool solve_lower(const Arguments& call, const GpuEntry::Context& on) {
  const View &a = call.operands[0], &b = call.operands[1];
  const int64_t count = a.batch(2), n = a.sizes.back(), columns = b.sizes.back(), item = itemsize(a.dtype);
  if (!has_cublas()) return false;
  Workbench bench(on, a.dtype);
  const std::byte* l = bench.gather(Strided::dense(a.data, a.dtype, count, n, n));
  std::byte* x = bench.gather(Strided::dense(b.data, a.dtype, count, n, columns));
  for (int64_t i = 0; i < count; ++i)
    solve_with_cublas(a.dtype, static_cast<int>(n), static_cast<int>(columns), l + i * n * n * item,
                      x + i * n * columns * item, on);
  bench.gather(Strided::dense(x, a.dtype, count, n, columns), call.results[0].data);
  return true;
}

}  // namespace

bool factorize_on_gpu(ir::Op op, const Arguments& call, const GpuEntry::Context& on) {
  // A call for each of many smaller ones would take longer than the host does. The libraries count in 32 bits.
  constexpr int64_t shortest_side = 32, most_elements = int64_t{1} << 28;
  const View& a = call.operands[0];
  auto suits = [](const View& each) { return each.batch(0) > 0 && each.batch(0) / each.batch(2) <= most_elements; };
  if (std::min(a.sizes.back(), a.sizes.end()[-2]) < shortest_side || !std::ranges::all_of(call.operands, suits))
    return false;
  if (op == ir::Op::solve_lower) return solve_lower(call, on);
  Cusolver* solver = find_library<Cusolver>();
  if (solver == nullptr) return false;
  GpuFactorizer factorizer(*solver, call, on);
  switch (op) {
    case ir::Op::lu: factorizer.lu(); break;
    case ir::Op::cholesky: factorizer.cholesky(); break;
    case ir::Op::qr: factorizer.qr(); break;
    case ir::Op::eigh: factorizer.eigh(); break;
    default: factorizer.svd();
  }
  return true;
}

}  // namespace braze::runtime
