// NVRTC's stand-in hands the source on to the driver's, once the real NVRTC has found no fault in it.
#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <vector>

#include "emulator/cache.hpp"
#include "emulator/failure.hpp"
#include "emulator/image.hpp"

namespace emulator {
namespace {

// No real NVRTC has this version, so the product's cache keeps the two apart.
constexpr int major_version = 13, minor_version = 999;
constexpr std::array architectures{75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
constexpr std::array checked_targets{"sm_80", "sm_90"};
constexpr std::string_view default_target = "compute_75";

struct Compilation {
  std::string source, name;
  std::string log{}, cubin{}, ptx{};
};

Compilation& compilation(nvrtcProgram program) { return *reinterpret_cast<Compilation*>(program); }

// A path loads the real library beside this one, although their sonames are equal.
template <class Function>
Function* real_symbol(const char* name) {
  static void* const library = dlopen(EMULATOR_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error("cannot load " EMULATOR_REAL_NVRTC);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

#define REAL(name) real_symbol<decltype(name)>(#name)

/// A warning counts as an error.
nvrtcResult really_compile(Compilation& job, std::vector<const char*> options, std::string_view target) {
  const std::string architecture = join("--gpu-architecture=", target);
  options.push_back(architecture.c_str());
  nvrtcProgram program = nullptr;
  nvrtcResult result = REAL(nvrtcCreateProgram)(&program, job.source.c_str(), job.name.c_str(), 0, nullptr, nullptr);
  if (result != NVRTC_SUCCESS) return result;
  result = REAL(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(program, &size);
  std::vector<char> log(size + 1);
  REAL(nvrtcGetProgramLog)(program, log.data());
  REAL(nvrtcDestroyProgram)(&program);
  if (result == NVRTC_SUCCESS && std::strstr(log.data(), "warning") == nullptr) return result;
  job.log = log.data();
  return result == NVRTC_SUCCESS ? NVRTC_ERROR_COMPILATION : result;
}

nvrtcResult check_with_real_nvrtc(Compilation& job, const std::vector<const char*>& options) {
  if (environment("EMULATED_CUDA_SKIP_NVRTC") == "1") return NVRTC_SUCCESS;
  std::string inputs = join(EMULATOR_REAL_NVRTC, ' ', std::filesystem::file_size(EMULATOR_REAL_NVRTC));
  for (const char* option : options) inputs += join(' ', option);
  for (const char* target : checked_targets) inputs += join(' ', target);
  const std::filesystem::path pass = cache_entry(join(inputs, '\n', job.source), ".passed");
  if (std::filesystem::exists(pass)) return NVRTC_SUCCESS;
  for (const char* target : checked_targets) {
    if (const nvrtcResult result = really_compile(job, options, target); result != NVRTC_SUCCESS) return result;
  }
  std::ofstream(pass).close();
  return NVRTC_SUCCESS;
}

nvrtcResult compile(Compilation& job, const std::vector<const char*>& options) {
  job.log = job.cubin = job.ptx = "";
  std::string_view target = default_target;
  std::vector<const char*> others;
  for (const char* each : options) {
    if (const std::string_view option = each;
        option.starts_with("--gpu-architecture=") || option.starts_with("-arch=")) {
      target = option.substr(option.find('=') + 1);
    } else {
      others.push_back(each);
    }
  }
  const auto* architecture = std::ranges::find_if(
      architectures, [&](int each) { return target == join("sm_", each) || target == join("compute_", each); });
  if (architecture == architectures.end()) {
    job.log = "nvrtc: error: invalid value for --gpu-architecture (-arch)\n";
    return NVRTC_ERROR_INVALID_OPTION;
  }
  const auto has = [&](std::string_view option) { return std::ranges::find(options, option) != options.end(); };
  if (has("--ptxas-options=--verbose") && !has("--no-cache")) {
    job.log = "beside a real driver, a kernel from NVRTC's cache would come without the assembler's log\n";
    return NVRTC_ERROR_INVALID_OPTION;
  }
  if (const nvrtcResult result = check_with_real_nvrtc(job, others); result != NVRTC_SUCCESS) return result;
  job.ptx = join(ptx_tag, *architecture, '\n', job.source);
  if (target.starts_with("sm_")) job.cubin = join(cubin_tag, *architecture, '\n', job.source);
  return NVRTC_SUCCESS;
}

using Part = std::string Compilation::*;

/// With the NUL, except that a missing cubin has no size at all.
size_t size_of(const Compilation& job, Part part) {
  return part == &Compilation::cubin && job.cubin.empty() ? 0 : (job.*part).size() + 1;
}

nvrtcResult get_size(nvrtcProgram program, Part part, size_t* size) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (size == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *size = size_of(compilation(program), part);
  return NVRTC_SUCCESS;
}

nvrtcResult get_text(nvrtcProgram program, Part part, char* text) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (text == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  std::memcpy(text, (compilation(program).*part).c_str(), size_of(compilation(program), part));
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
nvrtcResult nvrtcVersion(int* major, int* minor) {
  if (major == nullptr || minor == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *major = major_version;
  *minor = minor_version;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  switch (result) {
    case NVRTC_SUCCESS: return "NVRTC_SUCCESS";
    case NVRTC_ERROR_INVALID_INPUT: return "NVRTC_ERROR_INVALID_INPUT";
    case NVRTC_ERROR_INVALID_PROGRAM: return "NVRTC_ERROR_INVALID_PROGRAM";
    case NVRTC_ERROR_INVALID_OPTION: return "NVRTC_ERROR_INVALID_OPTION";
    case NVRTC_ERROR_COMPILATION: return "NVRTC_ERROR_COMPILATION";
    case NVRTC_ERROR_BUILTIN_OPERATION_FAILURE: return "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE";
    case NVRTC_ERROR_INTERNAL_ERROR: return "NVRTC_ERROR_INTERNAL_ERROR";
    default: return "NVRTC_ERROR unknown";
  }
}

nvrtcResult nvrtcGetNumSupportedArchs(int* numArchs) {
  if (numArchs == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *numArchs = architectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* supportedArchs) {
  if (supportedArchs == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  std::ranges::copy(architectures, supportedArchs);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* name, int numHeaders,
                               const char* const* /*headers*/, const char* const* /*includeNames*/) {
  if (prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (src == nullptr || numHeaders != 0) return NVRTC_ERROR_INVALID_INPUT;
  *prog = reinterpret_cast<nvrtcProgram>(new Compilation{src, name == nullptr ? "default_program" : name});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  if (prog == nullptr || *prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  delete &compilation(*prog);
  *prog = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  if (prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (numOptions < 0 || (numOptions > 0 && options == nullptr)) return NVRTC_ERROR_INVALID_INPUT;
  try {
    return compile(compilation(prog), {options, options + numOptions});
  } catch (const std::exception& error) {
    compilation(prog).log = error.what();
    return NVRTC_ERROR_INTERNAL_ERROR;
  }
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t* logSizeRet) {
  return get_size(prog, &Compilation::log, logSizeRet);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  return get_size(prog, &Compilation::cubin, cubinSizeRet);
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t* ptxSizeRet) {
  return get_size(prog, &Compilation::ptx, ptxSizeRet);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char* log) { return get_text(prog, &Compilation::log, log); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) { return get_text(prog, &Compilation::cubin, cubin); }
nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char* ptx) { return get_text(prog, &Compilation::ptx, ptx); }
// NOLINTEND(readability-identifier-naming)
