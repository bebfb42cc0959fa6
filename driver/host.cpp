#include "driver/host.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <thread>

#include "runtime/host/settings.hpp"
#include "support/fork.hpp"

namespace braze::driver {
namespace {

struct Cache {
  int64_t bytes;
  int sharers;  // logical processors
};

/// From sysfs, since glibc knows of no caches on Arm.
std::optional<Cache> find_cache(int wanted_level) {
  for (int index = 0;; ++index) {
    auto file = [&](const char* name) {
      return std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, name));
    };
    int level = 0;
    int64_t kilobytes = 0;
    if (!(file("level") >> level)) return std::nullopt;
    if (level != wanted_level || !(file("size") >> kilobytes) || kilobytes <= 0) continue;
    int sharers = 0;
    std::ifstream map = file("shared_cpu_map");  // words in hexadecimal, with commas between them
    for (uint32_t word = 0; map >> std::hex >> word; map.ignore()) sharers += std::popcount(word);
    return Cache{kilobytes * 1024, std::max(sharers, 1)};
  }
}

/// The first row whose feature the processor has.
constexpr std::array bf16_products{
    std::pair{"amx-bf16", ir::Tile::Instruction::matrix}, std::pair{"avx512bf16", ir::Tile::Instruction::dot_product},
    std::pair{"bf16", ir::Tile::Instruction::dot_product},  // of NEON
};

/// Linux must allow it first, for the whole process. From then on a signal's stack must be larger, so it is asked late.
bool may_use_amx() {
#ifdef __x86_64__
  constexpr int request_permission = 0x1023, tile_data = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
  static const bool is_allowed = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return is_allowed;
#else
  return false;
#endif
}

Host describe_host() {
  Host found{codegen::cpu::host_target(), {}};
  fusion::Cores& cores = found.target.cores;
  // Not the limit on threads, which may differ from call to call of one plan.
  cores.count = std::max(std::thread::hardware_concurrency(), 1U);
  cores.vector_bytes = found.processor.register_bytes();
  cores.registers = found.processor.register_count();
  cores.streams_stores = found.processor.triple.starts_with("x86_64");
  const auto* best =
      std::ranges::find_if(bf16_products, [&](const auto& row) { return found.processor.has(row.first); });
  if (best != bf16_products.end()) cores.bf16_products = best->second;
  found.may_use_matrices = may_use_amx;
  if (const std::optional<Cache> second = find_cache(2)) cores.cache_bytes = second->bytes / second->sharers;
  if (const std::optional<Cache> third = find_cache(3)) cores.shared_cache_bytes = third->bytes;
  return found;
}

}  // namespace

const Host& host() {
  return support::forever([] { return describe_host(); });
}

fusion::Target target_for(const ir::Graph& graph, Device device, const Host& on) {
  fusion::Target target = device == cpu ? on.target : fusion::gpu_target(runtime::Settings::get().is_deterministic);
  auto is_narrow_weight = [&](const ir::Parameter& parameter) {
    return parameter.kind == ir::Parameter::Kind::packed && graph.type(parameter.value).dtype == bf16;
  };
  ir::Tile::Instruction& products = target.cores.bf16_products;
  if (products == ir::Tile::Instruction::matrix &&
      !(std::ranges::any_of(graph.parameters, is_narrow_weight) && on.may_use_matrices()))
    products = ir::Tile::Instruction::dot_product;
  target.checks_bounds = runtime::Settings::get().checks_bounds;
  return target;
}

}  // namespace braze::driver
