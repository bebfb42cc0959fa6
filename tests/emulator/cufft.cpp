// cuFFT's stand-in: the transform as it is defined, for dense signals of one dimension.
#include <cufft.h>

#include <complex>
#include <cstring>
#include <numbers>

#include "emulator/memory.hpp"
#include "emulator/stream.hpp"

namespace emulator {
namespace {

constexpr size_t fft_work_bytes = 512;

struct FftPlan {
  Device* device;
  bool allocates = true;
  cufftType type{};
  int64_t length = 0, lines = 0;
  CUstream stream = nullptr;
  void* work = nullptr;
};

FftPlan& plan_at(cufftHandle handle) {
  auto& plans = lasting<std::map<cufftHandle, FftPlan>>();
  require(plans.contains(handle), "a plan that was destroyed or never made");
  return plans.at(handle);
}

cufftResult fft_call(std::string_view name, const std::function<void()>& action) {
  return enter(name, Needs::initialization, action) == CUDA_SUCCESS ? CUFFT_SUCCESS : CUFFT_INVALID_VALUE;
}

/// A real side has no second parts, and the other then only half of the frequencies.
template <class T>
void transform_lines(const FftPlan& plan, void* from, void* to, int from_parts, int to_parts, int direction) {
  const int64_t n = plan.length, given = to_parts == 1 ? n / 2 + 1 : n, made = from_parts == 1 ? n / 2 + 1 : n;
  auto open = [&](void* start, int64_t count) {
    require(std::bit_cast<uintptr_t>(start) % (2 * sizeof(T)) == 0, "a signal is misaligned",
            CUDA_ERROR_MISALIGNED_ADDRESS);
    return reinterpret_cast<T*>(expose(std::bit_cast<uintptr_t>(start), plan.lines * count * sizeof(T), plan.device));
  };
  std::memset(expose(std::bit_cast<uintptr_t>(plan.work), fft_work_bytes, plan.device), poison, fft_work_bytes);
  T *in = open(from, given * from_parts), *out = open(to, made * to_parts);
  for (int64_t line = 0; line < plan.lines; ++line, in += given * from_parts) {
    auto at = [&](int64_t j) { return std::complex<double>(in[j * from_parts], from_parts == 2 ? in[2 * j + 1] : 0); };
    require(to_parts == 2 || (at(0).imag() == 0 && (n % 2 != 0 || at(n / 2).imag() == 0)),
            "a spectrum is not Hermitian");
    for (int64_t k = 0; k < made; ++k) {
      std::complex<double> sum;
      for (int64_t j = 0; j < n; ++j)
        sum +=
            (j < given ? at(j) : conj(at(n - j))) * std::polar(1.0, direction * 2 * std::numbers::pi * (j * k % n) / n);
      *out++ = sum.real();
      if (to_parts == 2) *out++ = sum.imag();
    }
    if (to_parts == 1) std::memset(in, poison, given * 2 * sizeof(T));  // as documented
  }
}

template <class T>
cufftResult execute(cufftHandle handle, cufftType type, void* from, void* to, int from_parts, int to_parts,
                    int direction) {
  return fft_call("cufftExec", [&] {
    const FftPlan plan = plan_at(handle);
    require(plan.type == type && plan.device == &current_device(), "the plan is for another type or device");
    require(!plan.allocates && plan.work != nullptr, "the plan has no work area from the caller");
    submit(stream_at(plan.stream),
           {"cuFFT", [=] { transform_lines<T>(plan, from, to, from_parts, to_parts, direction); }});
  });
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
EMULATOR_EXPORT cufftResult cufftCreate(cufftHandle* handle) {
  return fft_call("cufftCreate", [&] {
    static int count = 0;
    lasting<std::map<cufftHandle, FftPlan>>().emplace(output(handle) = ++count, FftPlan{&current_device()});
  });
}

EMULATOR_EXPORT cufftResult cufftDestroy(cufftHandle plan) {
  return fft_call("cufftDestroy",
                  [&] { require(lasting<std::map<cufftHandle, FftPlan>>().erase(plan) == 1, "no such plan"); });
}

EMULATOR_EXPORT cufftResult cufftSetAutoAllocation(cufftHandle plan, int autoAllocate) {
  return fft_call("cufftSetAutoAllocation", [&] { plan_at(plan).allocates = autoAllocate != 0; });
}

EMULATOR_EXPORT cufftResult cufftMakePlanMany64(cufftHandle plan, int rank, long long* n, long long* inembed,
                                                long long /*istride*/, long long /*idist*/, long long* onembed,
                                                long long /*ostride*/, long long /*odist*/, cufftType type,
                                                long long batch, size_t* workSize) {
  return fft_call("cufftMakePlanMany64", [&] {
    require(rank == 1 && inembed == nullptr && onembed == nullptr && *n > 0 && batch > 0,
            "a layout that is not emulated");
    FftPlan& own = plan_at(plan);
    std::tie(own.type, own.length, own.lines) = std::tie(type, *n, batch);
    output(workSize) = fft_work_bytes;
  });
}

EMULATOR_EXPORT cufftResult cufftSetWorkArea(cufftHandle plan, void* workArea) {
  return fft_call("cufftSetWorkArea", [&] { plan_at(plan).work = workArea; });
}

EMULATOR_EXPORT cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return fft_call("cufftSetStream", [&] { plan_at(plan).stream = stream; });
}

EMULATOR_EXPORT cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* idata, cufftComplex* odata, int direction) {
  return execute<float>(plan, CUFFT_C2C, idata, odata, 2, 2, direction);
}
EMULATOR_EXPORT cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* idata, cufftDoubleComplex* odata,
                                         int direction) {
  return execute<double>(plan, CUFFT_Z2Z, idata, odata, 2, 2, direction);
}
EMULATOR_EXPORT cufftResult cufftExecR2C(cufftHandle plan, cufftReal* idata, cufftComplex* odata) {
  return execute<float>(plan, CUFFT_R2C, idata, odata, 1, 2, CUFFT_FORWARD);
}
EMULATOR_EXPORT cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* idata, cufftDoubleComplex* odata) {
  return execute<double>(plan, CUFFT_D2Z, idata, odata, 1, 2, CUFFT_FORWARD);
}
EMULATOR_EXPORT cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* idata, cufftReal* odata) {
  return execute<float>(plan, CUFFT_C2R, idata, odata, 2, 1, CUFFT_INVERSE);
}
EMULATOR_EXPORT cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* idata, cufftDoubleReal* odata) {
  return execute<double>(plan, CUFFT_Z2D, idata, odata, 2, 1, CUFFT_INVERSE);
}
// NOLINTEND(readability-identifier-naming)
