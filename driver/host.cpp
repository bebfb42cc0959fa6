#include "driver/host.hpp"

#include <fmt/format.h>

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

Host describe_host() {
  Host found{codegen::cpu::host_target(), {}};
  fusion::Cores& cores = found.target.cores;
  // Not the limit on threads, which may differ from call to call of one plan.
  cores.count = std::max(std::thread::hardware_concurrency(), 1U);
  cores.vector_bytes = found.processor.register_bytes();
  cores.registers = found.processor.register_count();
  cores.streams_stores = found.processor.triple.starts_with("x86_64");
  if (const std::optional<Cache> second = find_cache(2)) cores.cache_bytes = second->bytes / second->sharers;
  if (const std::optional<Cache> third = find_cache(3)) cores.shared_cache_bytes = third->bytes;
  return found;
}

}  // namespace

const Host& host() {
  return support::forever([] { return describe_host(); });
}

fusion::Target target_for(Device device, const Host& on) {
  fusion::Target target = device == cpu ? on.target : fusion::gpu_target(runtime::Settings::get().is_deterministic);
  target.checks_bounds = runtime::Settings::get().checks_bounds;
  return target;
}

}  // namespace braze::driver
