#include "driver/executable.hpp"

#include <ranges>

#include "codegen/cuda/emit.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "driver/cache/kernel_cache.hpp"
#include "driver/cache/plan_cache.hpp"
#include "driver/host.hpp"
#include "driver/llvm/call_sites.hpp"
#include "driver/passes.hpp"
#include "driver_fingerprint.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/text/text.hpp"
#include "runtime/load.hpp"
#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

/// Numbers the checks and the custom operators, and takes from them what a plan cannot hold.
class EffectCollector {
 public:
  void visit(ir::Graph& graph) {
    for (ir::Node& node : graph.nodes) {
      if (ir::is_check(node.op) || node.op == ir::Op::custom) {
        node.effect = static_cast<int>(effects.size());
        effects.push_back({node.site, node.callback});
      }
      if (node.regions.empty()) continue;
      visit_regions_(node);
      sharing += fmt::format("{} ", effects.size());
    }
  }

  std::vector<runtime::Linker::Effect> effects;
  std::string sharing;  // a region that nodes share is numbered once, which the graph's text need not show

 private:
  ir::RegionChanger visit_regions_{[this](ir::Graph region) {
    visit(region);
    return region;
  }};
};

/// All that the passes depend on.
std::string key_of(const ir::Graph& graph, const fusion::Target& target, std::string_view sharing) {
  const std::string typical = support::join(graph.symbols | std::views::transform(&ir::Symbol::typical));
  return support::digest(fmt::format("{} {} {}\n{}\n{}\n{}", fingerprint, to_string(target), ir::distortion(), typical,
                                     sharing, print(graph)));
}

std::shared_ptr<const ir::Plan> plan_for(ir::Graph graph, const fusion::Target& target, EffectCollector& collector) {
  collector.visit(graph);
  return obtain_plan(key_of(graph, target, collector.sharing), [&] { return lower(std::move(graph), target).plan; });
}

}  // namespace

std::shared_ptr<const ir::Plan> make_plan(ir::Graph graph, const fusion::Target& target) {
  EffectCollector collector;
  return plan_for(std::move(graph), target, collector);
}

std::unique_ptr<runtime::Executable> make_executable(ir::Graph graph, runtime::Counters& counters) {
  return make_executable(std::move(graph), counters, host());
}

std::unique_ptr<runtime::Executable> make_executable(ir::Graph graph, runtime::Counters& counters, const Host& on) {
  const Device device = device_of(graph);
  const fusion::Target target = target_for(graph, device, on);
  EffectCollector collector;
  auto plan = plan_for(std::move(graph), target, collector);

  using runtime::cuda::Gpu;
  auto on_cpu = [&](const ir::Kernel& kernel) { return obtain_code(kernel, on.processor, counters); };
  auto on_gpu = [&](const Gpu& gpu, const ir::Kernel& kernel) {
    return obtain_module(gpu, codegen::cuda::emit(kernel), print(kernel), counters);
  };
  auto by_hand = [&](const Gpu& gpu, const runtime::cuda::Source& source) {
    return obtain_module(gpu, codegen::cuda::specialize(source.text, source.element), source.title() + '\n', counters);
  };
  return load(std::move(plan), device,
              runtime::Linker{on_cpu, on_gpu, by_hand, std::move(collector.effects), raise_at});
}

}  // namespace braze::driver
