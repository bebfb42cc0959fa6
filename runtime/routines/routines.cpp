#include "runtime/routines/routines.hpp"

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::runtime {

const Routine& routine_for(const ir::RoutineCall& call) {
  static constexpr Routine convolution{ir::Op::contract, nullptr, &convolution_on_gpu};
  if (call.convolution) return convolution;
  static constexpr std::array routines{
      Routine{ir::Op::argsort, &sort_on_cpu, &sort_on_gpu},
      Routine{ir::Op::lu, &lu_on_cpu, nullptr, factorize_on_gpu},
      Routine{ir::Op::cholesky, &cholesky_on_cpu, nullptr, factorize_on_gpu},
      Routine{ir::Op::solve_lower, &solve_lower_on_cpu, nullptr, factorize_on_gpu},
      Routine{ir::Op::qr, &qr_on_cpu, nullptr, factorize_on_gpu},
      Routine{ir::Op::eigh, &eigh_on_cpu, nullptr, factorize_on_gpu},
      Routine{ir::Op::svd, &svd_on_cpu, nullptr, factorize_on_gpu},
      Routine{ir::Op::eig, &eig_on_cpu, nullptr},
      Routine{ir::Op::fft, &fft_on_cpu, nullptr, transform_on_gpu},
      Routine{ir::Op::ifft, &ifft_on_cpu, nullptr, transform_on_gpu},
      Routine{ir::Op::rfft, &rfft_on_cpu, nullptr, transform_on_gpu},
      Routine{ir::Op::irfft, &irfft_on_cpu, nullptr, transform_on_gpu},
      Routine{ir::Op::contract, nullptr, &matmul_on_gpu},
  };
  const auto* found = std::ranges::find(routines, call.op, &Routine::op);
  support::ensure(found != routines.end(), "a plan calls an unknown routine");
  return *found;
}

Arguments::Arguments(const ir::RoutineCall& call, const ir::Function& function, std::span<const int64_t> symbols)
    : attributes(call.attributes), convolution(call.convolution) {
  for (const auto& [views, sized] : {std::pair(&call.operands, &operands), std::pair(&call.results, &results)}) {
    for (const auto& [array, offset, sizes, strides] : *views) {
      View& view = sized->emplace_back();
      if (array >= 0) view.dtype = function.arrays[array].type.dtype;
      for (const ir::Expr& size : sizes) view.sizes.push_back(evaluate(size, symbols));
      for (const ir::Expr& stride : strides) view.strides.push_back(evaluate(stride, symbols));
      places_.emplace_back(array, evaluate(offset, symbols) * itemsize(view.dtype));
      if (views != &call.operands || !attributes.pairs) continue;
      view = {nullptr, ir::complex_type(view.dtype), {view.sizes.begin(), view.sizes.end() - 1}, {}};
    }
  }
}

void Arguments::bind(std::span<void* const> arrays) {
  for (size_t i = 0; i < places_.size(); ++i) {
    const auto [array, bytes] = places_[i];
    View& view = i < operands.size() ? operands[i] : results[i - operands.size()];
    if (array >= 0) view.data = static_cast<std::byte*>(arrays[array]) + bytes;
  }
}

}  // namespace braze::runtime
