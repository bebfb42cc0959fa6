// No test: scripts/gpu-check asks for this by its tag, to time the workloads on a GPU.
#include <chrono>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "harness/gpu.hpp"
#include "harness/tensors.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/environment.hpp"
#include "workloads.hpp"

namespace {

using Clock = std::chrono::steady_clock;

using test::gpu;
// As in bench/harness.py.
constexpr double sample_seconds = 0.005;
constexpr auto budget = std::chrono::seconds(1);

/// The median, with calls queued back to back.
double seconds_per_call(const std::function<void()>& call) {
  auto sample = [&](int64_t repeats) {
    const auto start = Clock::now();
    for (int64_t i = 0; i < repeats; ++i) call();
    bz::synchronize(gpu);
    return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(repeats);
  };
  sample(1);
  const auto repeats = std::max<int64_t>(1, static_cast<int64_t>(sample_seconds / sample(1)));
  std::vector<double> samples;
  for (const auto deadline = Clock::now() + budget; Clock::now() < deadline;) samples.push_back(sample(repeats));
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// Of a copy that reads and writes this many bytes in all, and so has the same help from the cache.
double copy_seconds(int64_t bytes) {
  const Tensor both = bz::zeros({2, bytes / 2}, {bz::u8, gpu});
  void* from = bz::select(both, 0, 0).data_ptr();
  void* to = bz::select(both, 0, 1).data_ptr();
  return seconds_per_call([&] { bz::runtime::copy_bytes(to, gpu, from, gpu, bytes / 2); });
}

/// From the lines that bench/torch_peer.py has printed.
std::map<std::string, double, std::less<>> inductor_microseconds() {
  std::map<std::string, double, std::less<>> times;
  std::ifstream lines{std::string(bz::support::environment("BRAZE_PEER_TIMES"))};
  for (std::string line; std::getline(lines, line);) {
    const auto row = nlohmann::json::parse(line);
    times[row["workload"]] = row["call_us"];
  }
  return times;
}

}  // namespace

TEST_CASE("the workloads on a GPU give the CPU's results, and these times", "[.timing]") {
  const auto inductor = inductor_microseconds();
  const std::string chosen = fmt::format(" {} ", bz::support::environment("BRAZE_WORKLOADS"));
  std::cout << "| Workload | Braze, µs | Of a copy's bandwidth | Inductor, µs |\n| --- | ---: | ---: | ---: |\n";
  for (const Workload& workload : workloads()) {
    if (chosen != "  " && chosen.find(fmt::format(" {} ", workload.name)) == std::string::npos) continue;
    CAPTURE(workload.name);
    const Call call = workload.prepare({.dynamic = false}, gpu);
    const Tensor result = call.run();
    CHECK_HOLDS(result, workload.prepare({.dynamic = false}, bz::cpu).run(), 1e-3);
    const double seconds = seconds_per_call(call.run);
    const int64_t bytes = call.argument_bytes + static_cast<int64_t>(result.numel()) * itemsize(result.dtype());
    const auto peer = inductor.find(workload.name);
    std::cout << fmt::format("| {} | {:.1f} | {:.0f}% | {} |\n", workload.name, seconds * 1e6,
                             100 * copy_seconds(bytes) / seconds,
                             peer == inductor.end() ? "" : fmt::format("{:.1f}", peer->second))
              << std::flush;
  }
}
