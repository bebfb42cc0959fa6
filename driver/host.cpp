#include "driver/host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <thread>

#include "runtime/host/processor.hpp"
#include "runtime/host/settings.hpp"
#include "runtime/routines/cudnn.hpp"
#include "support/environment.hpp"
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

using Instruction = ir::Tile::Instruction;
using Products = std::pair<std::string_view, Instruction>;

// By feature, and the best first.
constexpr std::array<Products, 3> bf16_products{{
    {"amx-bf16", Instruction::matrix},
    {"avx512bf16", Instruction::dot_product},
    {"bf16", Instruction::dot_product},  // of NEON
}};
constexpr std::array<Products, 5> byte_products{{
    {"amx-int8", Instruction::matrix},
    {"avx512vnni", Instruction::dot_product},
    {"avxvnni", Instruction::dot_product},
    {"avx2", Instruction::multiply_add},
    {"dotprod", Instruction::signed_dot_product},
}};

std::optional<Instruction> best_of(std::span<const Products> table, const codegen::cpu::Target& processor) {
  const auto best = std::ranges::find_if(table, [&](const Products& row) { return processor.has(row.first); });
  return best == table.end() ? std::nullopt : std::optional(best->second);
}

Host describe_host() {
  // Not the limit on threads, which may differ from call to call of one plan.
  Host found = host_with(codegen::cpu::host_target(), std::max(std::thread::hardware_concurrency(), 1U));
  fusion::Cores& cores = found.target.cores;
  found.may_use_matrices = runtime::may_use_amx;
  if (const std::optional<Cache> second = find_cache(2)) cores.cache_bytes = second->bytes / second->sharers;
  if (const std::optional<Cache> third = find_cache(3)) cores.shared_cache_bytes = third->bytes;
  return found;
}

bool convolves(const ir::Graph& graph) {
  auto is_window = [&](ir::Value value) { return graph[value].op == ir::Op::window; };
  auto shows_windows = [&](ir::Value factor) { return std::ranges::any_of(view_chain(graph, factor), is_window); };
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return (node.op == ir::Op::contract && std::ranges::any_of(node.operands, shows_windows)) ||
           std::ranges::any_of(node.regions, [](const ir::Region& region) { return convolves(*region); });
  });
}

fusion::Target target_on_gpu(const ir::Graph& graph, Device device, const std::optional<OtherGpu>& other) {
  constexpr int first_with_bf16_products = 80;
  const OtherGpu gpu = other ? *other : OtherGpu{runtime::cuda::Gpu::get(device).capability()};
  fusion::Target target = fusion::gpu_target(runtime::Settings::get().is_deterministic,
                                             fusion::GpuTuning::parse(support::environment("BRAZE_GPU_TUNING")));
  target.has_tensor_cores = gpu.capability >= first_with_bf16_products;
  target.has_convolution_routine = gpu.may_ask_for_cudnn && convolves(graph) && runtime::cuda::has_cudnn();
  return target;
}

}  // namespace

Host host_with(const codegen::cpu::Target& processor, int64_t core_count) {
  Host made{processor, {}};
  fusion::Cores& cores = made.target.cores;
  cores.count = core_count;
  cores.vector_bytes = processor.register_bytes();
  cores.registers = processor.register_count();
  cores.streams_stores = processor.triple.starts_with("x86_64");
  // Only AMD has this feature. On Intel's cores such a prefetch passes the L2 cache by, and its prefetcher too.
  cores.streams_weights = processor.has("sse4a");
  cores.bf16_products = best_of(bf16_products, processor).value_or(Instruction::multiply_add);
  cores.byte_products = best_of(byte_products, processor);
  return made;
}

const Host& host() {
  return support::forever([] { return describe_host(); });
}

fusion::Target target_for(const ir::Graph& graph, Device device, const Host& on) {
  fusion::Target target = device == cpu ? on.target : target_on_gpu(graph, device, on.gpu);
  auto keeps_matrices = [&](std::initializer_list<DType> dtypes) {
    auto is_weight = [&](const ir::Parameter& parameter) {
      return parameter.kind == ir::Parameter::Kind::packed &&
             std::ranges::count(dtypes, graph.type(parameter.value).dtype) > 0;
    };
    return std::ranges::any_of(graph.parameters, is_weight) && on.may_use_matrices();
  };
  fusion::Cores& cores = target.cores;
  if (cores.bf16_products == Instruction::matrix && !keeps_matrices({bf16}))
    cores.bf16_products = Instruction::dot_product;
  if (cores.byte_products == Instruction::matrix && !keeps_matrices({i8, u8}))
    cores.byte_products = Instruction::dot_product;
  int64_t packed_bytes = 0;
  for (const ir::Parameter& parameter : graph.parameters) {
    const ir::Type& type = graph.type(parameter.value);
    if (parameter.kind == ir::Parameter::Kind::packed)
      packed_bytes += type.elements().constant() * itemsize(type.dtype);
  }
  // Cores may have a shared cache each. Weights that could stay there until the next call should.
  cores.streams_weights &= packed_bytes > 2 * cores.shared_cache_bytes;
  target.checks_bounds = runtime::Settings::get().checks_bounds;
  return target;
}

}  // namespace braze::driver
