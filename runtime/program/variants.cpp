#include "runtime/program/variants.hpp"

#include <algorithm>
#include <thread>

#include "runtime/device/gpu.hpp"
#include "runtime/host/processor.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

using Variant = ir::Manifest::Variant;

/// Empty if the device can run it.
std::string find_lack(const Variant& variant, Device device) {
  if (variant.device != device.kind) return device == cpu ? "a GPU" : "the CPU";
  if (device != cpu) {
    // PTX runs on any later GPU, and machine code within its major version.
    const int capability = cuda::Gpu::get(device).capability();
    const bool is_ptx = variant.target.starts_with("compute");
    if (capability >= variant.rank && (is_ptx || capability / 10 == variant.rank / 10)) return "";
    return fmt::format("another GPU than this sm_{}", capability);
  }
  if (!has_feature(variant.features.front())) return variant.features.front();
  std::vector<std::string> missing;
  std::ranges::copy_if(variant.features, std::back_inserter(missing), [](const std::string& feature) {
    return !has_feature(feature) || (feature.starts_with("amx") && !may_use_amx());
  });
  return support::join(missing);
}

}  // namespace

Device usual_device(const ir::Manifest& manifest) {
  return std::ranges::count(manifest.variants, Device::Kind::cpu, &Variant::device) > 0 ? cpu : braze::cuda();
}

const Variant& choose_variant(const ir::Manifest& manifest, Device device) {
  const double cores = std::max(std::thread::hardware_concurrency(), 1U);
  auto merit = [&](const Variant* each) {
    const double ratio = static_cast<double>(each->cores) / cores;
    return std::tuple(each->rank, !each->target.starts_with("compute"), std::min(ratio, 1 / ratio));
  };
  std::vector<const Variant*> ranked;
  ranked.reserve(manifest.variants.size());
  for (const Variant& variant : manifest.variants) ranked.push_back(&variant);
  std::ranges::stable_sort(ranked, std::greater(), merit);
  std::vector<std::string> lacks;
  for (const Variant* variant : ranked) {
    const std::string lack = find_lack(*variant, device);
    if (lack.empty()) return *variant;
    lacks.push_back(fmt::format("{} needs {}", variant->target, lack));
  }
  support::fail("it has no code that {} can run: {}. Export it with a further target.",
                device == cpu ? "this processor" : ir::to_string(device), support::join(lacks, std::identity(), "; "));
}

}  // namespace braze::runtime
