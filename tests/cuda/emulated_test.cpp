// What only the emulator can show: that it notices broken kernels, and which calls the runtime makes.
#include <dlfcn.h>

#include "braze/detail/shareable_memory.hpp"
#include "codegen/cuda/emit.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "driver/cache/kernel_cache.hpp"
#include "harness/gpu.hpp"
#include "harness/graphs.hpp"
#include "runtime/device/module.hpp"

namespace {

using test::gpu;

template <class Function>
Function* control(const char* name) {
  bz::synchronize(gpu);  // which loads the driver
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name));
}

int64_t count(const char* name) { return control<long long(const char*)>("emulated_cuda_count")(name); }

int64_t calls_of(const char* name, const std::function<void()>& work) {
  const int64_t before = count(name);
  work();
  return count(name) - before;
}

/// Runs the one kernel of `body`, whose buffers are its input and then its result, with a piece of its source replaced.
template <class Body>
Tensor run_altered(const Body& body, const Tensor& x, const std::string& piece, const std::string& replacement) {
  namespace cuda = bz::runtime::cuda;
  const bz::ir::Kernel kernel =
      test::plan_of(bz::ir::parse(test::trace_of(body, x)), bz::fusion::gpu_target(false)).kernels.at(0);
  std::string source = bz::codegen::cuda::emit(kernel);
  source.replace(source.find(piece), piece.size(), replacement);

  const Tensor input = x.to(gpu), result = bz::empty_like(body(x), {.device = gpu});
  const cuda::Gpu& device = cuda::Gpu::get(gpu);
  const cuda::Gpu::Current current(device);
  bz::runtime::Counters counters;
  const auto module = bz::driver::obtain_module(device, source, "", counters);
  cuda::launch(module->function(bz::ir::GpuSchedule::plain_entry), 2, kernel.on_gpu().block, nullptr, input.data_ptr(),
               result.data_ptr(), nullptr);
  return result.to(bz::cpu);
}

Tensor transposed(const Tensor& x) { return bz::transpose(x, 0, 1) + 1; }

}  // namespace

TEST_CASE("the emulator notices a removed barrier", "[emulated]") {
  const Tensor x = test::normal({64, 64});
  CHECK_HOLDS(run_altered(transposed, x, "__syncthreads();", "__syncthreads();"), transposed(x));
  CHECK(test::difference(run_altered(transposed, x, "__syncthreads();", ""), transposed(x)) != "");
}

TEST_CASE("the emulator notices a bound that is off by one", "[emulated]") {
  const Tensor x = test::normal({101});
  const auto reset = control<void()>("emulated_cuda_reset");
  CHECK_HOLDS(run_altered(bz::neg, x, "task < ", "task < "), -x);
  test::standard_error_of(
      [&] { CHECK_ERROR(run_altered(bz::neg, x, "task < ", "task <= "), "CUDA_ERROR_ILLEGAL_ADDRESS"); });
  reset();
}

TEST_CASE("a plan is replayed as a graph, gives its memory back, and calls cuBLAS", "[emulated]") {
  const auto function = bz::jit([](const Tensor& x) { return bz::exp(bz::matmul(bz::tanh(bz::matmul(x, x)), x)); });
  const Tensor x = test::normal({16, 16}).to(gpu);
  const int64_t products = count("cublasGemmStridedBatchedEx");
  function(x);
  CHECK(count("cublasGemmStridedBatchedEx") == products + 2);
  function(x);

  const int64_t launches = count("cuLaunchKernel"), replays = count("cuGraphLaunch"), bytes = count("live_bytes");
  for (int call = 0; call < 5; ++call) function(x);
  CHECK(count("cuLaunchKernel") == launches);
  CHECK(count("cuGraphLaunch") == replays + 5);
  CHECK(count("live_bytes") == bytes);

  const int64_t rounded = count("tf32");
  bz::set_allow_tf32(true);
  function(x);
  bz::set_allow_tf32(false);
  CHECK(count("tf32") == rounded + 2);
}

TEST_CASE("Fourier transforms and large matrices stay on the GPU", "[emulated]") {
  const Tensor a = (test::normal({40, 40}) + 10 * bz::eye(40)).to(gpu);
  CHECK(calls_of("cufftExec", [&] { bz::fft::rfft(a); }) == 1);
  CHECK(calls_of("cusolverDn", [&] { bz::linalg::lu_factor(a); }) == 1);
  CHECK(calls_of("cublasTrsm", [&] { bz::linalg::solve(a, a); }) == 2);
}

TEST_CASE("a linear layer in bf16 is one call of cuBLASLt, and no kernel", "[emulated]") {
  const Tensor x = test::normal({16, 16}, 0, bz::bf16).to(gpu), bias = bz::select(x, 0, 0);
  CHECK(calls_of("cuLaunchKernel", [&] { CHECK(calls_of("cublasLtMatmul", [&] { bz::linear(x, x, bias); }) == 1); }) ==
        0);
}

#if __has_include(<cudnn.h>)
TEST_CASE("a convolution and both of its gradients go to cuDNN, which keeps all of f32", "[emulated]") {
  const auto gradients = bz::grad(
      [](const std::vector<Tensor>& in) { return bz::sum(bz::sin(bz::conv2d(in[0], in[1], {.padding = 1}))); });
  const std::vector in{test::normal({2, 8, 9, 9}).to(gpu), test::normal({8, 8, 3, 3}).to(gpu)};
  const int64_t rounded = count("tf32"), of_filters = count("cudnnConvolutionBackwardFilter");
  CHECK(calls_of("cudnnConvolutionForward", [&] { bz::jit(gradients)(in); }) == 2);
  CHECK(count("cudnnConvolutionBackwardFilter") == of_filters + 1);
  CHECK(count("tf32") == rounded);
}

TEST_CASE("in deterministic mode, cuDNN adds no gradients atomically", "[emulated]") {
  const Tensor x = test::normal({2, 8, 9, 9}).to(gpu), filters = test::normal({8, 8, 3, 3}).to(gpu);
  const auto gradient =
      bz::grad([&](const Tensor& each) { return bz::sum(bz::sin(bz::conv2d(x, each, {.dilation = 2}))); });
  Tensor quick, ordered;
  CHECK(calls_of("atomic_gradient", [&] { quick = bz::jit(gradient)(filters); }) == 1);
  bz::set_deterministic(true);
  CHECK(calls_of("atomic_gradient", [&] { ordered = bz::jit(gradient)(filters); }) == 0);
  bz::set_deterministic(false);
  CHECK_HOLDS(ordered, quick, 1e-5);
}
#endif

TEST_CASE("numbers reach a GPU as the arguments of kernels", "[emulated]") {
  const Tensor x = bz::eye(16).to(gpu);
  const auto short_plan = bz::jit([](const Tensor& each, const Tensor& scale) { return each * scale; });
  const auto long_plan = bz::jit([](const Tensor& each, const Tensor& scale) {
    return bz::matmul(bz::matmul(each * scale, each) * scale, each) / scale;
  });
  for (const double scale : {2, 4, 8, 16}) {
    const Tensor number = bz::full({}, scale), want = bz::eye(16) * scale;
    const int64_t copies = count("cuMemcpyHtoDAsync");
    CHECK(calls_of("cuLaunchKernel", [&] { CHECK_HOLDS(short_plan(x, number), want); }) == 1);
    CHECK_HOLDS(long_plan(x, number), want);
    CHECK(count("cuMemcpyHtoDAsync") == copies);
  }
}

TEST_CASE("dropping a kernel does not wait, and its queued work still runs", "[emulated]") {
  bz::empty_cache(gpu);
  const auto waits_and_unloads = [] { return std::pair(count("cuCtxSynchronize"), count("cuModuleUnload")); };
  const Tensor x = test::make({1, 2}).to(gpu);
  const auto before = waits_and_unloads();
  const Tensor y = bz::jit([](const Tensor& each) { return each * 4321; })(x);
  CHECK(waits_and_unloads() == before);
  CHECK_HOLDS(y, {4321, 8642});

  const Tensor z = bz::jit([](const Tensor& each) { return each * 1234; })(x);
  CHECK(test::standard_error_of([] { bz::empty_cache(gpu); }) == "");
  CHECK(count("cuModuleUnload") == before.second + 2);
  CHECK_HOLDS(z, {1234, 2468});
}

TEST_CASE("kernels that have been dropped do not pile up", "[emulated]") {
  namespace cuda = bz::runtime::cuda;
  const cuda::Gpu& device = cuda::Gpu::get(gpu);
  const cuda::Gpu::Current current(device);
  const std::string image =
      bz::codegen::cuda::compile(R"(extern "C" __global__ void idle() {})", {device.capability()}).image;
  bz::empty_cache(gpu);
  const int64_t waits = count("cuCtxSynchronize"), unloads = count("cuModuleUnload");
  constexpr int loads = 300;
  const std::string complaints = test::standard_error_of([&] {
    for (int load = 0; load < loads; ++load)
      cuda::launch(cuda::Module(device, "idle", image).function("idle"), 1, 1, nullptr);
  });
  CHECK(complaints == "");
  CHECK(count("cuModuleUnload") - unloads > loads / 2);
  CHECK(count("cuCtxSynchronize") - waits < loads / 50);
}

TEST_CASE("memory that can be shared is used again, and given back by empty_cache", "[emulated]") {
  const auto shareable = [](int64_t size) { return bz::detail::empty_shareable({size}, bz::f32, gpu); };
  bz::empty_cache(gpu);
  const int64_t bytes = count("live_bytes"), allocations = count("cuMemAlloc");
  for (const int64_t size : {1000, 900, 1000}) CHECK(shareable(size).data_ptr() != shareable(size).data_ptr());
  CHECK(count("cuMemAlloc") == allocations + 2);
  CHECK(shareable(0).numel() == 0);
  CHECK_ERROR(shareable(int64_t{1} << 40), "out of memory");
  bz::empty_cache(gpu);
  CHECK(count("live_bytes") == bytes);
}

TEST_CASE("a second GPU has tensors and plans of its own", "[emulated]") {
  const auto twice = bz::jit([](const Tensor& x) { return x * 2; });
  const Tensor first = bz::ones({3}, {.device = gpu}), second = twice(first).to(bz::cuda(1));
  CHECK(twice(second).device() == bz::cuda(1));
  CHECK_HOLDS(twice(second), {4, 4, 4});
  CHECK_ERROR(first + second, "cuda(0)", "cuda(1)");
  CHECK_ERROR(bz::jit(bz::mul)(first, second), "one device");
}

// These two need a process of their own, which tests/CMakeLists.txt sets up.
TEST_CASE("a GPU that is newer than NVRTC gets PTX", "[.newer_gpu]") {
  CHECK(bz::codegen::cuda::target_for(bz::runtime::cuda::Gpu::get(gpu).capability()).is_virtual);
  test::check_on_gpu([](const Tensor& x) { return bz::softmax(x, 1); }, test::normal({5, 70}));
}

TEST_CASE("without cuBLAS, a product warns and is right", "[.no_cublas]") {
  const std::string warning = test::standard_error_of(
      [] { test::check_on_gpu(bz::matmul, test::normal({3, 37, 21}), test::normal({21, 50}, 1)); });
  test::check_on_gpu([](const Tensor& x, const Tensor& bias) { return bz::linear(x, x, bias); },
                     test::integers({19, 40}, -9, 9, 0, bz::bf16), test::integers({19}, -9, 9, 1, bz::bf16));
  CHECK(warning.find("cublas") != std::string::npos);
}

TEST_CASE("kernels for a GPU come back from the disk cache", "[emulated]") {
  const test::TemporaryFolder folder;
  bz::set_cache_dir(folder.path());
  for (const int compiled : {1, 0}) {
    const auto function = bz::jit([](const Tensor& x) { return x * 1.234; });
    CHECK_HOLDS(function(test::make({1}).to(gpu)), {1.234F});
    CHECK(function.stats().kernels_compiled == compiled);
  }
  bz::set_cache_dir({});
}

TEST_CASE("a stream that is being captured is refused", "[emulated]") {
  namespace cuda = bz::runtime::cuda;
  const auto write = bz::jit([](Tensor x) { x += 1; });
  const Tensor x = bz::zeros({3}, {.device = gpu});
  write(x);
  const test::GpuStream stream;
  const cuda::Gpu::Current current(cuda::Gpu::get(gpu));
  cuda::driver().cuStreamBeginCapture(stream.get(), cuda::thread_local_capture);
  {
    const bz::Context context({.stream = stream.get()});
    CHECK_ERROR(write(x), "captured");
  }
  CUgraph_st* graph = nullptr;
  cuda::driver().cuStreamEndCapture(stream.get(), &graph);
  cuda::driver().cuGraphDestroy(graph);
  CHECK_HOLDS(x, {1, 1, 1});
}
