// With the real toolkit and no GPU: its headers, and what its compiler makes of the kernels.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <cusolver_common.h>
#include <dlfcn.h>
#include <sys/auxv.h>

#include <set>

#include "harness/graphs.hpp"
#include "harness/system.hpp"
#include "runtime/routines/cublas.hpp"
#include "runtime/routines/cuda_matrices.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"
#include "workloads.hpp"

namespace ours = bz::runtime::cuda;
using test::occurrences;
using test::run_program;

static_assert(ours::out_of_memory_status == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(ours::multiprocessors_attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(ours::major_attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(ours::minor_attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(ours::release_threshold_attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(ours::non_blocking_stream == CU_STREAM_NON_BLOCKING &&
              ours::event_without_timing == CU_EVENT_DISABLE_TIMING);
static_assert(ours::thread_local_capture == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
static_assert(sizeof(ours::PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(ours::PoolProperties, location_type) == offsetof(CUmemPoolProps, location));
static_assert(ours::PoolProperties().allocation_type == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(ours::PoolProperties().location_type == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(ours::blas_f32 == CUDA_R_32F && ours::blas_f64 == CUDA_R_64F);
static_assert(ours::blas_other_architecture == CUBLAS_STATUS_ARCH_MISMATCH);
static_assert(ours::blas_not_supported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(ours::blas_f16 == CUDA_R_16F && ours::blas_bf16 == CUDA_R_16BF);
static_assert(ours::blas_compute_f32 == CUBLAS_COMPUTE_32F && ours::blas_compute_f64 == CUBLAS_COMPUTE_64F);
static_assert(ours::blas_compute_tf32 == CUBLAS_COMPUTE_32F_FAST_TF32 &&
              ours::blas_default_algorithm == CUBLAS_GEMM_DEFAULT);
static_assert(sizeof(ours::LtChoice) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(ours::fill_lower == CUBLAS_FILL_MODE_LOWER && ours::fill_upper == CUBLAS_FILL_MODE_UPPER);
static_assert(ours::side_right == CUBLAS_SIDE_RIGHT && ours::no_operation == CUBLAS_OP_N);
static_assert(ours::non_unit_diagonal == CUBLAS_DIAG_NON_UNIT && ours::fft_forward == CUFFT_FORWARD);
static_assert(ours::values_only == CUSOLVER_EIG_MODE_NOVECTOR && ours::with_vectors == CUSOLVER_EIG_MODE_VECTOR);
static_assert(ours::fft_c2c == CUFFT_C2C && ours::fft_r2c == CUFFT_R2C && ours::fft_c2r == CUFFT_C2R);
static_assert(ours::fft_c2c + ours::fft_in_doubles == CUFFT_Z2Z && ours::fft_r2c + ours::fft_in_doubles == CUFFT_D2Z &&
              ours::fft_c2r + ours::fft_in_doubles == CUFFT_Z2D);

namespace {

template <class... Ours, class... Theirs>
constexpr bool has_arguments_of(ours::Entry<Ours...> /*entry*/, CUresult (* /*function*/)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);
}

#define CHECK_ARGUMENTS(name, ...) \
  static_assert(has_arguments_of(ours::Entry<__VA_ARGS__>{}, static_cast<decltype(&::name)>(nullptr)));
using ours::PoolProperties;
using ours::Stream;
BRAZE_DRIVER_ENTRIES(CHECK_ARGUMENTS)

test::Outcome compile(const std::string& file, const std::string& target, const std::string& emit = "") {
  std::vector<std::string> command{BRAZE_COMMAND, "compile", file, "--target", target};
  if (!emit.empty()) command.insert(command.end(), {"--emit", emit});
  return run_program(command);
}

/// What `command` says of NVRTC on a system whose loader does not know the toolkit.
std::string doctor_on_nvrtc(const std::string& command, std::vector<std::string> settings) {
  Dl_info loader{};
  REQUIRE(dladdr(std::bit_cast<void*>(getauxval(AT_BASE)), &loader) != 0);
  const test::TemporaryFolder cache;
  for (const std::string name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"})
    settings.push_back(name + '=');
  const std::string out = run_program({loader.dli_fname, "--inhibit-cache", "--library-path", cache.path(), command,
                                       "doctor", "--dir", cache.path()},
                                      settings)
                              .out;
  const size_t start = out.rfind('\n', out.find(" NVRTC ")) + 1;
  return out.substr(start, out.find('\n', start) - start);
}

std::filesystem::path real_nvrtc() {
  return std::filesystem::canonical(bz::support::NvidiaLibrary("NVRTC", bz::support::toolkit_names("libnvrtc")).path());
}

std::string nvrtc_name() { return bz::support::toolkit_names("libnvrtc").front(); }

}  // namespace

TEST_CASE("NVRTC is found where CUDA_HOME, pip and conda have it, and compiles from there", "[toolkit]") {
  const test::TemporaryFolder root;
  const auto [variable, folder] =
      GENERATE(table<std::string, std::string>({{"CUDA_HOME", "lib64"},
                                                {"CONDA_PREFIX", "lib"},
                                                {"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"},
                                                {"", "lib/python3.12/site-packages/nvidia/cu13/lib"}}));
  const std::filesystem::path library = root.path() / folder / nvrtc_name();
  create_directories(library.parent_path());
  create_symlink(real_nvrtc(), library);
  std::string line;
  if (variable.empty()) {  // Braze lies in that environment itself
    const std::filesystem::path command = root.path() / "lib/python3.12/site-packages/braze";
    create_symlink(std::filesystem::path(BRAZE_COMMAND), command);
    line = doctor_on_nvrtc(command, {});
  } else {
    line = doctor_on_nvrtc(BRAZE_COMMAND, {variable + '=' + root.path().string()});
  }
  CHECK_THAT(line, Catch::StartsWith("ok") && Catch::EndsWith(library.string() + "; a test kernel compiles"));
}

TEST_CASE("doctor notices an NVRTC that loads and cannot compile", "[toolkit]") {
  const test::TemporaryFolder root;
  create_directory(root.path() / "lib");
  copy_file(real_nvrtc(), root.path() / "lib" / nvrtc_name());
  CHECK_THAT(doctor_on_nvrtc(BRAZE_COMMAND, {"CUDA_HOME=" + root.path().string()}),
             Catch::StartsWith("problem") && Catch::Contains("libnvrtc-builtins"));
}

TEST_CASE("the benchmark's kernels do not spill, and move 16 bytes at once", "[toolkit]") {
  const test::TemporaryFolder folder;
  const std::string file = folder.path() / "workload.trace";
  const std::set<std::string_view> streaming{"bias_gelu",      "swiglu", "softmax",
                                             "add_layer_norm", "adam",   "cross_entropy"};
  for (const Workload& workload : workloads()) {
    test::write_file(file,
                     test::interpret([&] { return workload.prepare({.dynamic = false}, bz::cpu).explain().trace; }));
    for (const char* target : {"sm_80", "sm_90"}) {
      const test::Outcome outcome = compile(file, target, "assembly");
      CAPTURE(workload.name, target, outcome.err);
      CHECK(occurrences(outcome.out, "// kernel ") > 0);
      CHECK(occurrences(outcome.out, " 0 registers") == 0);  // which would mean that the log was not understood
      CHECK(occurrences(outcome.out, "// kernel ") == occurrences(outcome.out, " 0 bytes spilled\n"));
      if (streaming.contains(workload.name)) CHECK(occurrences(outcome.out, "ld.global.nc.v4.f32") > 0);
    }
  }
}

TEST_CASE("braze compile takes the example traces, for a GPU with none there and for the CPU", "[toolkit]") {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(BRAZE_TRACES_DIR)) {
    ++files;
    CAPTURE(entry.path());
    CHECK(occurrences(compile(entry.path(), "sm_90").out, " registers, ") > 0);
    CHECK(occurrences(compile(entry.path(), "cpu", "assembly").out, "kernel:") > 0);
  }
  CHECK(files >= 4);
  const std::string softmax = BRAZE_TRACES_DIR "/softmax.trace";
  const std::string source = compile(softmax, "sm_80", "source").out;
  CHECK(occurrences(source, "= reduce_team<") == 2 * occurrences(source, "__global__"));
  CHECK(occurrences(compile(softmax, "cpu", "source").out, "define void @kernel") == 1);

  const test::TemporaryFolder folder;
  test::write_file(folder.path() / "prose", "This is no trace.");
  for (const auto& [file, target, message] : {std::tuple(softmax, "gpu", "such as sm_80"),
                                              {softmax, "sm_10", "and newer"},
                                              {softmax, "sm_999", "does not know"},
                                              {"absent", "cpu", "absent: No such file"},
                                              {folder.path() / "prose", "cpu", "line 1"}}) {
    const test::Outcome outcome = compile(file, target);
    CHECK(outcome.status == 1);
    CHECK(occurrences(outcome.err, message) == 1);
  }
}

TEST_CASE("indices have 32 bits only where the bounds prove it", "[toolkit]") {
  const test::TemporaryFolder folder;
  const std::string file = folder.path() / "negate.trace";
  for (const auto& [size, type] : {std::pair("4096", "i32"), {"2147483656", "i64"}, {"n", "i64"}}) {
    test::write_file(file, fmt::format("graph f(x: i8[{0}]) -> i8[{0}] {{\ny = neg x : i8[{0}]\nreturn y\n}}", size));
    const std::string source = compile(file, "sm_80", "source").out;
    CHECK(occurrences(source, fmt::format("const {} pack = ", type)) == occurrences(source, "__global__"));
  }
}
