#include "runtime/host/processor.hpp"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <sys/syscall.h>
#include <unistd.h>
#define _Bool bool  // NOLINT: glibc's header is for C
#include <sys/platform/x86.h>
#else
#include <sys/auxv.h>
#endif

namespace braze::runtime {

#ifdef __x86_64__

bool has_feature(std::string_view feature) {
  using Row = std::pair<std::string_view, unsigned>;
  static constexpr auto table = std::to_array<Row>({
      {"x86_64", x86_cpu_SSE2},
      {"cx16", x86_cpu_CMPXCHG16B},
      {"popcnt", x86_cpu_POPCNT},
      {"sahf", x86_cpu_LAHF64_SAHF64},
      {"sse3", x86_cpu_SSE3},
      {"ssse3", x86_cpu_SSSE3},
      {"sse4.1", x86_cpu_SSE4_1},
      {"sse4.2", x86_cpu_SSE4_2},
      {"sse4a", x86_cpu_SSE4A},
      {"avx", x86_cpu_AVX},
      {"avx2", x86_cpu_AVX2},
      {"bmi", x86_cpu_BMI1},
      {"bmi2", x86_cpu_BMI2},
      {"f16c", x86_cpu_F16C},
      {"fma", x86_cpu_FMA},
      {"lzcnt", x86_cpu_LZCNT},
      {"movbe", x86_cpu_MOVBE},
      {"avx512f", x86_cpu_AVX512F},
      {"avx512bw", x86_cpu_AVX512BW},
      {"avx512cd", x86_cpu_AVX512CD},
      {"avx512dq", x86_cpu_AVX512DQ},
      {"avx512vl", x86_cpu_AVX512VL},
      {"avxvnni", x86_cpu_AVX_VNNI},
      {"avx512vnni", x86_cpu_AVX512_VNNI},
      {"avx512bf16", x86_cpu_AVX512_BF16},
      {"amx-bf16", x86_cpu_AMX_BF16},
      {"amx-int8", x86_cpu_AMX_INT8},
  });
  const auto* found = std::ranges::find(table, feature, &Row::first);
  return found != table.end() && x86_cpu_active(found->second);
}

bool may_use_amx() {
  constexpr int request_permission = 0x1023, tile_data = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
  static const bool is_allowed = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return is_allowed;
}

#else

bool has_feature(std::string_view feature) {
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (feature == "bf16") return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return feature == "aarch64";
}

bool may_use_amx() { return false; }

#endif

}  // namespace braze::runtime
