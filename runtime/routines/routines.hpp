// The code of work that is not worth generating. ir/graph/routines.hpp has the shape rules.
#pragma once
#include <numeric>

#include "braze/detail/small_vector.hpp"
#include "ir/plan/plan.hpp"
#include "runtime/device/module.hpp"

namespace braze::runtime {

/// An `ir::View` in one call. An operand of pairs has a complex dtype, and no strides.
struct View {
  void* data = nullptr;  // null until the routine runs, and then too for a result that nothing needs
  DType dtype = f32;
  detail::SmallVector<int64_t, 6> sizes, strides;

  /// The product of all sizes but the last `rank`.
  int64_t batch(int rank) const {
    return std::accumulate(sizes.begin(), sizes.end() - rank, int64_t{1}, std::multiplies());
  }
};

/// An `ir::RoutineCall` at the sizes of one call.
struct Arguments {
  Arguments(const ir::RoutineCall& call, const ir::Function& function, std::span<const int64_t> symbols);
  void bind(std::span<void* const> arrays);

  const ir::Attributes& attributes;
  const std::optional<ir::Convolution>& convolution;
  std::vector<View> operands, results;

 private:
  std::vector<std::pair<int, int64_t>> places_;  // of each of those: its array, and the bytes before it there
};

inline int64_t no_workspace(const Arguments& /*call*/) { return 0; }

struct CpuEntry {
  int64_t (*workspace_bytes)(const Arguments&);
  void (*run)(const Arguments&, std::span<std::byte> workspace);
};

struct GpuEntry {
  struct Context {
    const cuda::Gpu& gpu;
    cuda::Stream stream;
    const cuda::Module& module;  // of the source
    std::byte* workspace;
    bool allows_tf32;
  };

  std::string_view name;
  std::string (*source)();  // whose `Element` is that of the first operand
  int64_t (*workspace_bytes)(const Arguments&);
  void (*enqueue)(const Arguments&, const Context&);
};

extern const CpuEntry sort_on_cpu, lu_on_cpu, cholesky_on_cpu, solve_lower_on_cpu, qr_on_cpu, eigh_on_cpu, svd_on_cpu,
    eig_on_cpu, fft_on_cpu, ifft_on_cpu, rfft_on_cpu, irfft_on_cpu;
extern const GpuEntry sort_on_gpu, matmul_on_gpu, convolution_on_gpu;

/// These give the work to cuSOLVER or cuFFT, with the module of `matrices.cuh`. They say false, and do nothing, if the
/// library is missing or does not suit.
bool factorize_on_gpu(ir::Op op, const Arguments& call, const GpuEntry::Context& on);
bool transform_on_gpu(ir::Op op, const Arguments& call, const GpuEntry::Context& on);

struct Routine {
  ir::Op op;
  const CpuEntry* on_cpu;  // null if fusion makes kernels for it there
  const GpuEntry* on_gpu;  // null if a GPU waits while the host does it, unless the next takes it
  bool (*in_gpu_library)(ir::Op, const Arguments&, const GpuEntry::Context&) = nullptr;
};

const Routine& routine_for(const ir::RoutineCall& call);

}  // namespace braze::runtime
