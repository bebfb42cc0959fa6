// braze_bench [WORKLOAD ...] times those of them that it has, and prints a line of JSON for each, as harness.py does.
// With --profile first, it prints the time of each kernel instead.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <span>

#include "limits.hpp"
#include "workloads.hpp"

namespace {

using Clock = std::chrono::steady_clock;

// The same as in harness.py.
constexpr double sample_seconds = 0.005;
constexpr auto budget = std::chrono::milliseconds(500);
constexpr size_t fewest_samples = 5;
constexpr size_t reported_elements = 1021;

double seconds_per_call(const Call& call, int64_t repeats) {
  const auto start = Clock::now();
  for (int64_t i = 0; i < repeats; ++i) call.run();
  return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(repeats);
}

double median_of(const std::function<double()>& take) {
  std::vector<double> samples;
  for (const auto deadline = Clock::now() + budget; samples.size() < fewest_samples || Clock::now() < deadline;)
    samples.push_back(take());
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// What the call's arithmetic or its traffic would take alone, whichever is longer.
double floor_seconds(const Call& call) {
  const std::vector<braze::Profiler::Kernel> kernels = [&] {
    const braze::Profiler profiler;
    call.run();
    return profiler.kernels();
  }();
  int64_t flops = 0;
  int64_t bytes = 0;
  for (const braze::Profiler::Kernel& kernel : kernels) {
    flops += kernel.flops;
    bytes += kernel.bytes;
  }
  return std::max(seconds_to_compute(flops) * call.needed_flops,
                  seconds_to_move(std::llround(static_cast<double>(bytes) * call.distinct_bytes)));
}

void measure(const Workload& workload) {
  const Call call = workload.prepare({.dynamic = false}, braze::cpu);
  const double first = seconds_per_call(call, 1);
  const std::vector<double> result = call.run().to_vector<double>();
  const auto repeats = std::max<int64_t>(1, static_cast<int64_t>(sample_seconds / seconds_per_call(call, 3)));
  const double exact = median_of([&] { return seconds_per_call(call, repeats); });
  const double floor = floor_seconds(call);

  // Taking turns cancels the machine's drift, which is larger than the difference.
  auto ratio_with = [&](const braze::JitOptions& options) {
    if (!call.explain) return 1.0;
    const Call other = workload.prepare(options, braze::cpu);
    other.run();
    return median_of([&] { return seconds_per_call(other, repeats) / seconds_per_call(call, repeats); });
  };
  const double symbolic = ratio_with({.dynamic = true});
  const double pure = ratio_with({.dynamic = false, .pure = true});

  std::cout << std::setprecision(9) << R"({"workload": ")" << workload.name << R"(", "first_s": )" << first
            << R"(, "call_us": )" << exact * 1e6 << R"(, "floor_us": )" << floor * 1e6 << R"(, "symbolic_ratio": )"
            << symbolic << R"(, "pure_ratio": )" << pure << R"(, "elements": [)";
  const size_t step = result.size() / reported_elements | 1;
  for (size_t i = 0; i < result.size(); i += step) std::cout << (i > 0 ? ", " : "") << result[i];
  std::cout << "]}\n" << std::flush;
}

void profile(const Workload& workload) {
  const Call call = workload.prepare({.name = workload.name, .dynamic = false}, braze::cpu);
  call.run();
  const braze::Profiler profiler;
  median_of([&] { return seconds_per_call(call, 1); });
  std::cout << profiler;
  if (call.explain) std::cout << "temporary bytes: " << call.explain().temporary_bytes << "\n\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const bool profiles = argc > 1 && std::string_view(argv[1]) == "--profile";
    const auto names = std::span(argv, argc).subspan(profiles ? 2 : 1);
    const auto run = profiles ? profile : measure;
    if (names.empty()) std::ranges::for_each(workloads(), run);
    std::vector<Workload> all = eager_workloads();
    std::ranges::copy(science_workloads(), std::back_inserter(all));
    std::ranges::copy(network_workloads(), std::back_inserter(all));
    all.insert(all.end(), workloads().begin(), workloads().end());
    for (const std::string_view name : names) {
      const auto found = std::ranges::find(all, name, &Workload::name);
      if (found != all.end()) run(*found);
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
