#include "codegen/cuda/nvrtc.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <regex>
#include <vector>

#include "codegen/cuda/spelling.hpp"
#include "codegen_fingerprint.hpp"
#include "codegen_sources.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"

namespace braze::codegen::cuda {
namespace {

struct Program;

/// A text of a program, which comes in two calls. The size counts a closing zero, except that of a cubin.
struct Text {
  int (*size)(Program*, size_t*) = nullptr;
  int (*copy)(Program*, char*) = nullptr;
};

/// The part of nvrtc.h that Braze uses. A status of 0 is success.
struct Nvrtc {
  const char* (*error_string)(int) = nullptr;
  int (*create)(Program**, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*compile)(Program*, int, const char* const*) = nullptr;
  int (*destroy)(Program**) = nullptr;
  Text log, cubin, ptx;
  int major = 0, minor = 0;
  std::vector<int> capabilities;  // in rising order

  static const Nvrtc& get() {
    static const auto* const loaded = new Nvrtc;
    return *loaded;
  }

  void check(int status) const {
    if (status != 0) support::fail("NVRTC failed with {}", error_string(status));
  }

  std::string read(Program* program, const Text& text) const {
    size_t size = 0;
    check(text.size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(text.copy(program, bytes.data()));
    return bytes;
  }

 private:
  Nvrtc() {
    const support::NvidiaLibrary library("Compiling for CUDA needs NVRTC, from the CUDA toolkit 12 or newer",
                                         support::toolkit_names("libnvrtc"));
    library.find("nvrtcGetErrorString", error_string);
    library.find("nvrtcCreateProgram", create);
    library.find("nvrtcCompileProgram", compile);
    library.find("nvrtcDestroyProgram", destroy);
    for (const auto& [name, text] : {std::pair("ProgramLog", &log), {"CUBIN", &cubin}, {"PTX", &ptx}}) {
      library.find(fmt::format("nvrtcGet{}Size", name).c_str(), text->size);
      library.find(fmt::format("nvrtcGet{}", name).c_str(), text->copy);
    }

    int (*version)(int*, int*) = nullptr;
    int (*count_architectures)(int*) = nullptr;
    int (*list_architectures)(int*) = nullptr;
    library.find("nvrtcVersion", version);
    library.find("nvrtcGetNumSupportedArchs", count_architectures);
    library.find("nvrtcGetSupportedArchs", list_architectures);
    int count = 0;
    check(version(&major, &minor));
    // NVRTC opens these by name when it first compiles, and does not look in its own folder.
    library.load_neighbour(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
    check(count_architectures(&count));
    capabilities.resize(count);
    check(list_architectures(capabilities.data()));
  }
};

std::string until_zero(const std::string& text) { return text.substr(0, text.find('\0')); }

Compiled compile_with(std::string_view source, Target target, std::initializer_list<const char*> further_options) {
  const Nvrtc& nvrtc = Nvrtc::get();
  const std::string whole = fmt::format("{}\n{}", prelude(), source);
  Program* program = nullptr;
  nvrtc.check(nvrtc.create(&program, whole.c_str(), "braze.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Program*, int (*)(Program**)> owner(&program, nvrtc.destroy);

  // Elementwise work has been contracted on the graph already. Warning 177 is of unused names, and 186
  // of comparing an unsigned number with zero, as the sign of a u8 does.
  const std::string architecture = "--gpu-architecture=" + target.name();
  std::vector options{architecture.c_str(), "--std=c++17", "--fmad=false", "--ptxas-options=--verbose",
                      "--diag-suppress=177,186"};
  // What comes from NVRTC's own cache has no log, which is all that tells of spills.
  constexpr std::pair first_with_cache(12, 9);
  if (std::pair(nvrtc.major, nvrtc.minor) >= first_with_cache) options.push_back("--no-cache");
  options.insert(options.end(), further_options);
  const int status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  const std::string log = until_zero(nvrtc.read(program, nvrtc.log));
  if (status != 0) {
    support::fail("NVRTC could not compile a kernel for {} ({}):\n{}\n{}", target.name(), nvrtc.error_string(status),
                  log, source);
  }
  const std::string ptx = nvrtc.read(program, nvrtc.ptx);
  return {target.is_virtual ? ptx : nvrtc.read(program, nvrtc.cubin), until_zero(ptx), log};
}

}  // namespace

std::string_view prelude() { return prelude_cuh; }

std::string specialize(std::string_view source, DType element) {
  return fmt::format("using Element = {};\nusing Sum = {};\n{}", stored_type(element),
                     value_type(ir::is_half(element) ? f32 : element), source);
}

Target target_for(int capability) {
  const Nvrtc& nvrtc = Nvrtc::get();
  const auto newer = std::ranges::upper_bound(nvrtc.capabilities, capability);
  if (newer == nvrtc.capabilities.begin()) {
    support::fail("NVRTC {}.{} compiles for sm_{} and newer, and not for sm_{}. An older CUDA toolkit may.",
                  nvrtc.major, nvrtc.minor, *newer, capability);
  }
  return {*std::prev(newer), *std::prev(newer) != capability};
}

int64_t Compiled::most(std::string_view what) const {
  const std::regex pattern(fmt::format("(\\d+) {}", what));
  int64_t largest = 0;
  for (std::sregex_iterator each(log.begin(), log.end(), pattern), end; each != end; ++each)
    largest = std::max<int64_t>(largest, std::stoll((*each)[1]));
  return largest;
}

Compiled compile(std::string_view source, Target target) {
  Compiled made = compile_with(source, target, {});
  if (made.spilled_bytes() == 0) return made;
  // The assembler spills to fit as many blocks as it can on a multiprocessor, unless it is told that fewer will do.
  return compile_with(source, target, {"--ptxas-options=--minnctapersm=1"});
}

std::string compiler_identity(Target target) {
  const Nvrtc& nvrtc = Nvrtc::get();
  return fmt::format("braze {} nvrtc {}.{} {}", fingerprint, nvrtc.major, nvrtc.minor, target.name());
}

}  // namespace braze::codegen::cuda
