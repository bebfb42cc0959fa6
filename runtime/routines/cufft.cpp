// Fourier transforms through cuFFT, which gets its signals one after another.
#include <list>

#include "runtime/routines/cuda_matrices.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"

namespace braze::runtime {
namespace {

using namespace cuda;

/// The owner of the library, and of the plans that were used last.
class Cufft {
 public:
  struct Key {
    int device, type;
    long long length, lines;

    bool operator==(const Key&) const = default;
  };

  Cufft() {
    const support::NvidiaLibrary library("Fourier transforms on a GPU go through the host without cuFFT",
                                         support::toolkit_names("libcufft", 1));
    library.find("cufftCreate", create_);
    library.find("cufftDestroy", destroy_);
    library.find("cufftSetAutoAllocation", set_auto_allocation_);
    library.find("cufftMakePlanMany64", make_plan_);
    library.find("cufftSetWorkArea", set_work_area_);
    library.find("cufftSetStream", set_stream_);
    library.find("cufftExecC2C", between_complex_[fft_c2c]);
    library.find("cufftExecZ2Z", between_complex_[fft_c2c + fft_in_doubles]);
    library.find("cufftExecR2C", with_reals_[fft_r2c]);
    library.find("cufftExecD2Z", with_reals_[fft_r2c + fft_in_doubles]);
    library.find("cufftExecC2R", with_reals_[fft_c2r]);
    library.find("cufftExecZ2D", with_reals_[fft_c2r + fft_in_doubles]);
  }

  /// It may overwrite `from`.
  void transform(const Key& key, void* from, void* to, int direction, Workbench& bench, Stream stream) {
    const std::scoped_lock lock(mutex_);  // a plan has one stream at a time
    const Plan& plan = plan_for(key);
    check("cufftSetStream", set_stream_(plan.handle, stream));
    check("cufftSetWorkArea", set_work_area_(plan.handle, bench.allocate(static_cast<int64_t>(plan.work_bytes))));
    check("cufftExec", with_reals_.contains(key.type) ? with_reals_[key.type](plan.handle, from, to)
                                                      : between_complex_[key.type](plan.handle, from, to, direction));
  }

 private:
  struct Plan {
    Key key;
    int handle = 0;
    size_t work_bytes = 0;
  };

  static void check(std::string_view name, int status) {
    if (status != 0) support::fail("{} failed with the cufftResult {}", name, status);
  }

  const Plan& plan_for(const Key& key) {
    constexpr size_t most_plans = 64;  // each holds its tables on the device
    std::list<Plan>& plans = plans_[key.device];
    if (const auto known = std::ranges::find(plans, key, &Plan::key); known != plans.end()) {
      plans.splice(plans.begin(), plans, known);
      return *known;
    }
    if (plans.size() == most_plans) {
      Gpu::get(braze::cuda(key.device)).drain_pool();  // which waits for its queued work
      destroy_(plans.back().handle);
      plans.pop_back();
    }
    Plan plan{key};
    check("cufftCreate", create_(&plan.handle));
    int status = set_auto_allocation_(plan.handle, 0);
    if (status == 0)
      status = make_plan_(plan.handle, 1, &plan.key.length, nullptr, 1, 0, nullptr, 1, 0, key.type, key.lines,
                          &plan.work_bytes);
    if (status != 0) destroy_(plan.handle);
    check("cufftMakePlanMany64", status);
    return plans.emplace_front(plan);
  }

  using Long = long long;
  int (*create_)(int*) = nullptr;
  int (*destroy_)(int) = nullptr;
  int (*set_auto_allocation_)(int, int) = nullptr;
  int (*make_plan_)(int, int, Long*, Long*, Long, Long, Long*, Long, Long, int, Long, size_t*) = nullptr;
  int (*set_work_area_)(int, void*) = nullptr;
  int (*set_stream_)(int, Stream) = nullptr;
  std::map<int, int (*)(int, void*, void*, int)> between_complex_;
  std::map<int, int (*)(int, void*, void*)> with_reals_;
  std::mutex mutex_;
  std::map<int, std::list<Plan>> plans_;  // for each device
};

}  // namespace

bool transform_on_gpu(ir::Op op, const Arguments& call, const GpuEntry::Context& on) {
  const View &from = call.operands[0], &to = call.results[0];
  const int dim = call.attributes.dim;
  const int64_t length = (op == ir::Op::irfft ? to : from).sizes[dim];
  if (from.batch(0) == 0) return true;
  Cufft* cufft = length > 1 ? find_library<Cufft>() : nullptr;
  if (cufft == nullptr) return false;

  const int64_t outer = from.batch(static_cast<int>(from.sizes.size()) - dim);
  const int64_t inner = from.batch(0) / outer / from.sizes[dim];
  Workbench bench(on, from.dtype);
  Strided signals = Strided::dense(from.data, from.dtype, outer, from.sizes[dim], inner).transposed();
  if (op == ir::Op::irfft) signals.columns = length / 2 + 1;
  std::byte* lines = bench.gather(signals);
  if (op == ir::Op::irfft) bench.run("make_hermitian", outer * inner, lines, outer * inner, length);

  const DType pairs = ir::complex_type(from.dtype);
  const bool is_direct = inner == 1 && std::bit_cast<uintptr_t>(to.data) % itemsize(pairs) == 0;
  void* made = is_direct ? to.data : bench.allocate(to.batch(0) * itemsize(to.dtype));
  const int type = (op == ir::Op::rfft    ? fft_r2c
                    : op == ir::Op::irfft ? fft_c2r
                                          : fft_c2c) +
                   (pairs == c128 ? fft_in_doubles : 0);
  cufft->transform({on.gpu.index(), type, length, outer * inner}, lines, made,
                   op == ir::Op::fft ? fft_forward : -fft_forward, bench, on.stream);
  if (!is_direct)
    bench.gather(Strided::dense(made, op == ir::Op::irfft ? to.dtype : pairs, outer, inner, to.sizes[dim]).transposed(),
                 to.data);
  return true;
}

}  // namespace braze::runtime
