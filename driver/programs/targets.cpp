#include "driver/programs/targets.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "ir/text/text.hpp"
#include "runtime/device/gpu.hpp"
#include "runtime/host/processor.hpp"
#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

using Names = std::vector<std::string>;

/// Each has the features of the one before it, if that is of its architecture.
struct Level {
  std::string_view name, architecture, cpu, features;
};

constexpr std::array<Level, 5> levels{{
    {"x86-64", "x86_64", "x86-64", ""},
    {"x86-64-v2", "x86_64", "x86-64-v2", "cx16+popcnt+sahf+sse3+ssse3+sse4.1+sse4.2"},
    {"x86-64-v3", "x86_64", "x86-64-v3", "avx+avx2+bmi+bmi2+f16c+fma+lzcnt+movbe"},
    {"x86-64-v4", "x86_64", "x86-64-v4", "avx512f+avx512bw+avx512cd+avx512dq+avx512vl"},
    {"aarch64", "aarch64", "generic", ""},
}};

/// The features that change a plan, and the lowest level that each can be added to.
struct Extension {
  std::string_view name, level;
};

constexpr std::array<Extension, 8> extensions{{
    {"sse4a", "x86-64-v2"},
    {"avxvnni", "x86-64-v3"},
    {"avx512vnni", "x86-64-v4"},
    {"avx512bf16", "x86-64-v4"},
    {"amx-bf16", "x86-64-v4"},
    {"amx-int8", "x86-64-v4"},
    {"dotprod", "aarch64"},
    {"bf16", "aarch64"},
}};

Names parts_of(std::string_view name) {
  Names parts;
  for (const auto part : std::views::split(name, '+')) parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// The architecture comes first.
Names features_of(const Level& level) {
  Names features{std::string(level.architecture)};
  for (const Level& lower : std::span(levels.data(), &level + 1)) {
    if (lower.architecture == level.architecture)
      std::ranges::move(parts_of(lower.features), std::back_inserter(features));
  }
  return features;
}

bool extends(const Extension& extension, const Level& level) {
  const Level* lowest = std::ranges::find(levels, extension.level, &Level::name);
  return lowest <= &level && lowest->architecture == level.architecture;
}

std::string name_of_host() {
  const Level& level = *std::ranges::find_if(levels | std::views::reverse, [](const Level& each) {
    return std::ranges::all_of(features_of(each), runtime::has_feature);
  });
  std::string name(level.name);
  for (const Extension& extension : extensions) {
    if (extends(extension, level) && runtime::has_feature(extension.name)) name.append("+").append(extension.name);
  }
  return name;
}

[[noreturn]] void refuse_target(const std::string& name) {
  support::fail(
      "{} is not a target. Name `native`, a GPU such as sm_90 or compute_90, or one of {}. A CPU's can end in "
      "further features after a +, of these: {}.",
      ir::quote(name), support::join(levels, std::mem_fn(&Level::name)),
      support::join(extensions, std::mem_fn(&Extension::name)));
}

ProgramTarget find_cpu_target(const std::string& name, int64_t cores) {
  const Names parts = parts_of(name);
  const Level* level = parts.empty() ? levels.end() : std::ranges::find(levels, parts.front(), &Level::name);
  if (level == levels.end()) refuse_target(name);
  ir::Manifest::Variant variant{.target = name, .features = features_of(*level), .cores = cores};
  variant.rank = static_cast<int>(variant.features.size() * extensions.size());
  for (const std::string& part : std::span(parts).subspan(1)) {
    const Extension* extension = std::ranges::find(extensions, part, &Extension::name);
    if (extension == extensions.end()) refuse_target(name);
    if (!extends(*extension, *level))
      support::fail("{} needs at least {}, and is added to {}", part, extension->level, level->name);
    variant.features.push_back(part);
    variant.rank += static_cast<int>(part != "sse4a");  // which only tells the maker
  }
  auto has = [&](const char* feature) { return std::ranges::count(variant.features, feature) > 0; };
  if ((has("amx-bf16") && !has("avx512bf16")) || (has("amx-int8") && !has("avx512vnni")))
    support::fail("in {}, amx-bf16 needs avx512bf16, and amx-int8 needs avx512vnni", name);
  const std::string features =
      support::join(std::span(variant.features).subspan(1), [](const std::string& each) { return '+' + each; }, ",");
  const std::string triple = fmt::format("{}-unknown-linux-gnu", level->architecture);
  return {std::move(variant), host_with({triple, std::string(level->cpu), features}, cores)};
}

ProgramTarget find_gpu_target(const std::string& name) {
  const std::string_view number = std::string_view(name).substr(name.find('_') + 1);
  codegen::cuda::Target gpu{.is_virtual = name.starts_with("compute")};
  std::from_chars(number.begin(), number.end(), gpu.capability);
  if (gpu.name() != name) refuse_target(name);
  if (const codegen::cuda::Target known = codegen::cuda::target_for(gpu.capability); known.is_virtual)
    support::fail("this NVRTC does not know {}. The one before it is sm_{}.", name, known.capability);
  return {{.target = name, .device = Device::Kind::cuda, .rank = gpu.capability},
          {.processor = {}, .target = {}, .gpu = OtherGpu{gpu.capability, false}},
          gpu};
}

}  // namespace

ProgramTarget find_program_target(const std::string& name, int64_t cores) {
  if (name.starts_with("sm_") || name.starts_with("compute_")) return find_gpu_target(name);
  if (name != "native") return find_cpu_target(name, cores);
  ProgramTarget native = find_cpu_target(name_of_host(), host().target.cores.count);
  native.host.target = host().target;
  native.host.processor.tuning = host().processor.cpu;
  return native;
}

std::vector<std::string> usual_program_targets(Device device) {
  if (device == cpu) return {"native", runtime::has_feature("aarch64") ? "aarch64" : "x86-64-v3"};
  const codegen::cuda::Target own = codegen::cuda::target_for(runtime::cuda::Gpu::get(device).capability());
  if (own.is_virtual) return {own.name()};
  return {own.name(), codegen::cuda::Target{own.capability, true}.name()};
}

}  // namespace braze::driver
