// Correct kernels pass, and each kind of wrong one is caught.
#include <array>
#include <cmath>
#include <numeric>

#include "emulator/self_check.hpp"

using test::Gpu;

namespace {

std::string kernel(const std::string& parameters, const std::string& body) {
  return "struct alignas(16) Four { float v[4]; };\nextern \"C\" __global__ void __launch_bounds__(256) k(" +
         parameters + ") {\n" + body + "\n}\n";
}

std::vector<float> counting(size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

}  // namespace

TEST_CASE_METHOD(Gpu, "a reduction with shuffles, shared memory and atomics") {
  const std::string source = R"(
struct Shape { char unused; long long count; };
template <class T> __device__ T block_sum(T x) {
  __shared__ alignas(16) T partial[8];
  for (int step = 16; step > 0; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = x;
  __syncthreads();
  x = threadIdx.x < 8 ? partial[threadIdx.x] : 0;
  for (int step = 1; step < 8; step *= 2) x += __shfl_up_sync(~0u, x, step);
  return __shfl_sync(~0u, x, 7);
}
extern "C" __global__ void other() {}
extern "C" __global__ void __launch_bounds__(256)
k(const float* __restrict__ in,
  double* out, Shape shape) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const double sum = block_sum<double>(i < shape.count ? rint(exp(log(in[i]))) : 0);
  if (threadIdx.x == 0) atomicAdd(out, sum);
})";
  const CUdeviceptr sum = upload<double>({0});
  OK(launch(source, 4, 256, upload(counting(1000)), sum, std::array<long long, 2>{0, 1000}));
  CHECK(download<double>(sum, 1)[0] == 499500);
}

TEST_CASE_METHOD(Gpu, "a million threads each run once") {
  constexpr int count = 1 << 20;
  const CUdeviceptr out = upload(std::vector<float>(count));
  OK(launch(kernel("float* x", "int i = blockIdx.x * 256 + threadIdx.x; x[i] += i;"), count / 256, 256, out));
  CHECK((download(out, count) == counting(count)));
}

TEST_CASE_METHOD(Gpu, "a removed barrier changes the result") {
  const auto swaps = [&](const std::string& barrier, int distance) {
    const CUdeviceptr out = allocate(64 * sizeof(float));
    const std::string body =
        "__shared__ float s[64]; s[threadIdx.x] = threadIdx.x ^ d;" + barrier + "x[threadIdx.x] = s[threadIdx.x ^ d];";
    OK(launch(kernel("float* x, int d", body), 1, 64, out, distance));
    return download(out, 64) == counting(64);
  };
  CHECK(swaps("__syncthreads();", 32));
  CHECK(swaps("__syncwarp();", 1));
  CHECK(!swaps("__syncwarp();", 32));
  CHECK(swaps("__syncwarp(3u << threadIdx.x % 32 / 2 * 2);", 1));
  CHECK(!swaps("", 1));
}

TEST_CASE_METHOD(Gpu, "a faulty kernel fails the next synchronization, and every one after it") {
  struct Case {
    const char* body;
    int n;
    CUresult status;
  };
  const auto [body, n, status] = GENERATE(values<Case>({
      {"x[n] = 1;", 9, CUDA_SUCCESS},
      {"x[n] = 1;", 10, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"x[0] = x[n];", -1, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"x[0] = *(float*)(long long)n;", 0, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"*(Four*)x = *(Four*)(x + n);", 4, CUDA_SUCCESS},
      {"*(Four*)x = *(Four*)(x + n);", 8, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"*(Four*)x = *(Four*)(x + n);", 2, CUDA_ERROR_MISALIGNED_ADDRESS},
      {"Four f = *(Four*)(x + n); x[0] = f.v[0];", 8, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"*(Four*)(x + n) = Four{{1, 2, 3, 4}};", 2, CUDA_ERROR_MISALIGNED_ADDRESS},
      {"*(Four*)(x + n) = Four{};", 8, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"*(double*)(x + n) = 1;", 1, CUDA_ERROR_MISALIGNED_ADDRESS},
      {"__shared__ float a[64], b[64]; float* p = n > 0 ? a : b; x[0] = p[n];", 64, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"float a[4] = {}; a[n] = 1; x[0] = a[1];", 4, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"const float a[4] = {3, 1, 4, 1}; x[0] = a[n];", 3, CUDA_SUCCESS},
      {"x[0] = 7 / n;", 0, CUDA_ERROR_LAUNCH_FAILED},
      {"if (threadIdx.x < n) __syncthreads();\n__syncthreads();", 32, CUDA_ERROR_LAUNCH_FAILED},
      {"if (threadIdx.x < n) x[0] = __shfl_sync(~0u, n, 0);\n__syncthreads();", 16, CUDA_ERROR_LAUNCH_FAILED},
      {"if (threadIdx.x >= n) return; __syncthreads();", 40, CUDA_SUCCESS},
  }));
  CAPTURE(body, n);
  OK(launch(kernel("float* x, int n", body), 2, 64, upload(counting(10)), n));
  CHECK(finish() == status);
  CHECK(CU(cuCtxSynchronize)() == status);
  emulated_cuda_reset();
  OK(finish());
}

TEST_CASE_METHOD(Gpu, "only a load or a compare-and-swap may overhang in the last word") {
  const CUdeviceptr bytes = upload<char>({1, 2});
  OK(launch(kernel("unsigned* x", "atomicCAS(x, *x, *x + 1);"), 1, 3, bytes));
  CHECK(download<char>(bytes, 2) == std::vector<char>{4, 2});
  OK(launch(kernel("unsigned* x", "atomicAdd(x, 1u);"), 1, 1, bytes));
  CHECK(finish() == CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_CASE_METHOD(Gpu, "shared memory starts poisoned, and float atomics flush subnormals") {
  const CUdeviceptr out = upload({0, 0});
  OK(launch(kernel("float* x", "__shared__ float s[2]; s[threadIdx.x] = 1; x[0] = s[1]; atomicAdd(x + 1, 1e-40f);"), 1,
            1, out));
  CHECK(std::isnan(download(out, 2)[0]));
  CHECK(download(out, 2)[1] == 0);
}

TEST_CASE_METHOD(Gpu, "half precision rounds to nearest even") {
  const std::string source =
      "extern \"C\" __device__ unsigned short __nv_float2half_rn(float);\n"
      "extern \"C\" __device__ float __nv_half2float(unsigned short);\n" +
      kernel("float* x", "x[threadIdx.x] = __nv_half2float(__nv_float2half_rn(x[threadIdx.x]));");
  const CUdeviceptr x = upload({2049, -2051, 2047.9F, 65519, 65520, 0x1p-25F, 0x3p-25F});
  OK(launch(source, 1, 7, x));
  CHECK(download(x, 7) == std::vector<float>{2048, -2052, 2048, 65504, INFINITY, 0, 0x1p-23F});
}

TEST_CASE_METHOD(Gpu, "launches keep to their limits") {
  const std::string nothing = kernel("", "");
  CHECK(launch(nothing, 0, 1) == CUDA_ERROR_INVALID_VALUE);
  CHECK(launch(nothing, 1U << 31, 1) == CUDA_ERROR_INVALID_VALUE);
  CHECK(launch(nothing, 1, 257) == CUDA_ERROR_INVALID_VALUE);
  const std::string wide = "struct Wide { char c[4096]; };\n";
  OK(launch(wide + kernel("Wide", ""), 1, 1, std::array<char, 4096>{}));
  CHECK(launch(wide + kernel("Wide, int", ""), 1, 1, std::array<char, 4096>{}, 0) == CUDA_ERROR_INVALID_VALUE);
  OK(finish());
}

TEST_CASE_METHOD(Gpu, "an image must suit the device, and the real NVRTC") {
  const auto load = [](const char* target) {
    CUmodule module = nullptr;
    return CU(cuModuleLoadData)(&module, test::image_of(kernel("", ""), target).c_str());
  };
  OK(load("compute_75"));
  CHECK(load("sm_90") == CUDA_ERROR_NO_BINARY_FOR_GPU);
  CHECK(load("compute_90") == CUDA_ERROR_INVALID_PTX);
  CHECK(test::image_of(kernel("", "int unused;")).find("warning") != std::string::npos);
  CHECK(test::image_of(kernel("float* x", "__shared__ float s[13000]; s[threadIdx.x] = 1; *x = s[1];"))
            .find("too much shared") != std::string::npos);
}
