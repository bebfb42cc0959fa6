// No tests: the bundle of scripts/gpu-check asks for these by their tags, to time and to tune the workloads on a GPU.
#include <cmath>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "fusion/gpu_tuning.hpp"
#include "harness/gpu.hpp"
#include "harness/graphs.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/device/gpu.hpp"
#include "support/diagnostics.hpp"
#include "support/environment.hpp"
#include "workloads.hpp"

namespace {

using bz::fusion::GpuTuning;
using test::gpu;

constexpr double sample_seconds = 0.005;  // as in bench/harness.py
constexpr int timing_samples = 101, tuning_samples = 9;
constexpr double least_gain = 0.97;  // a smaller one may be noise

double seconds_between_events(const std::function<void()>& call, int64_t repeats) {
  namespace cuda = bz::runtime::cuda;
  const cuda::Gpu::Current current(cuda::Gpu::get(gpu));
  CUevent_st *start = nullptr, *end = nullptr;
  for (CUevent_st** each : {&start, &end}) cuda::driver().cuEventCreate(each, 0);
  cuda::driver().cuEventRecord(start, nullptr);
  for (int64_t i = 0; i < repeats; ++i) call();
  cuda::driver().cuEventRecord(end, nullptr);
  bz::synchronize(gpu);
  float milliseconds = 0;
  cuda::driver().cuEventElapsedTime(&milliseconds, start, end);
  for (CUevent_st* each : {start, end}) cuda::driver().cuEventDestroy(each);
  return milliseconds / 1e3;
}

/// The median, with calls queued back to back.
double seconds_per_call(const std::function<void()>& call, int count = timing_samples) {
  constexpr int warming_calls = 3;  // by then it is compiled, and recorded as a graph
  seconds_between_events(call, warming_calls);
  const auto repeats =
      static_cast<int64_t>(std::ceil(sample_seconds / std::max(seconds_between_events(call, 1), 1e-6)));
  std::vector<double> samples(count);
  for (double& each : samples) each = seconds_between_events(call, repeats) / static_cast<double>(repeats);
  std::ranges::sort(samples);
  return samples[count / 2];
}

/// Of a copy that reads and writes this many bytes in all, and so has the same help from the cache.
double copy_seconds(int64_t bytes) {
  const Tensor both = bz::zeros({2, bytes / 2}, {bz::u8, gpu});
  void* from = bz::select(both, 0, 0).data_ptr();
  void* to = bz::select(both, 0, 1).data_ptr();
  return seconds_per_call([&] { bz::runtime::copy_bytes(to, gpu, from, gpu, bytes / 2); });
}

/// From the lines that bench/torch_peer.py has printed, if it has run.
std::map<std::string, double> seconds_of_peer(const std::string& engine) {
  std::map<std::string, double> times;
  std::ifstream lines(engine + ".jsonl");
  for (std::string line; std::getline(lines, line);) {
    const auto row = nlohmann::json::parse(line);
    times[row["workload"]] = row["call_us"].get<double>() / 1e6;
  }
  return times;
}

std::vector<Workload> chosen_workloads() {
  std::vector<Workload> all = workloads();
  std::ranges::copy(gpu_workloads(), std::back_inserter(all));
  const std::string chosen = fmt::format(" {} ", bz::support::environment("BRAZE_WORKLOADS"));
  std::erase_if(all, [&](const Workload& each) {
    return chosen != "  " && chosen.find(' ' + each.name + ' ') == std::string::npos;
  });
  return all;
}

/// Workloads whose kernels a setting leaves as they were keep their time, so that only the others add noise.
class Tuner {
 public:
  Tuner() : workloads_(chosen_workloads()) {
    for (const Workload& each : workloads_)
      traces_.push_back(bz::ir::parse(each.prepare({.dynamic = false}, gpu).explain().trace));
  }

  /// For each workload.
  std::vector<double> time(const GpuTuning& tuning) {
    const test::GpuTuningScope scope(to_string(tuning));
    std::vector<double> times;
    for (size_t i = 0; i < workloads_.size(); ++i) {
      const auto [known, is_new] =
          seconds_.try_emplace(print(test::plan_of(traces_[i], bz::fusion::gpu_target(false, tuning))));
      if (is_new) known->second = seconds_per_call(workloads_[i].prepare({.dynamic = false}, gpu).run, tuning_samples);
      times.push_back(known->second);
    }
    return times;
  }

 private:
  std::vector<Workload> workloads_;
  std::vector<bz::ir::Graph> traces_;
  std::map<std::string, double> seconds_;  // by plan
};

/// The geometric mean over those that differ.
double ratio_of(const std::vector<double>& times, const std::vector<double>& before) {
  double logs = 0, count = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    logs += std::log(times[i] / before[i]);
    count += static_cast<double>(times[i] != before[i]);
  }
  return std::exp(logs / std::max(count, 1.0));
}

}  // namespace

TEST_CASE("the workloads on a GPU give the CPU's results, and these times", "[.timing]") {
  const auto inductor = seconds_of_peer("inductor"), eager = seconds_of_peer("eager");
  std::cout << "| Workload | Braze, µs | Of a copy's bandwidth | Times Inductor's speed | Times eager's |\n"
               "| --- | ---: | ---: | ---: | ---: |\n";
  std::vector<double> ours, inductors;
  for (const Workload& workload : chosen_workloads()) {
    CAPTURE(workload.name);
    const Call call = workload.prepare({.dynamic = false}, gpu);
    const Tensor result = call.run();
    CHECK_HOLDS(result, workload.prepare({.dynamic = false}, bz::cpu).run(), result.dtype() == bz::bf16 ? 2e-2 : 1e-3);
    const double seconds = seconds_per_call(call.run);
    const int64_t bytes = call.argument_bytes + static_cast<int64_t>(result.numel()) * itemsize(result.dtype());
    auto against = [&](const auto& peer) {
      return peer.contains(workload.name) ? fmt::format("{:.2f}", peer.at(workload.name) / seconds) : "";
    };
    std::cout << fmt::format("| {} | {:.1f} | {:.0f}% | {} | {} |\n", workload.name, seconds * 1e6,
                             100 * copy_seconds(bytes) / seconds, against(inductor), against(eager))
              << std::flush;
    if (!inductor.contains(workload.name)) continue;
    ours.push_back(seconds);
    inductors.push_back(inductor.at(workload.name));
  }
  if (!ours.empty()) std::cout << fmt::format("| Geometric mean | | | {:.2f} | |\n", ratio_of(inductors, ours));
}

// One row at a time. Each line holds the best so far, so a run that is stopped has not been in vain.
TEST_CASE("the table of tiles and launches is tuned", "[.tuning]") {
  Tuner tuner;
  GpuTuning best = GpuTuning::parse(bz::support::environment("BRAZE_GPU_TUNING"));
  for (const GpuTuning::Row& row : GpuTuning::rows) {
    for (int64_t value = row.least; value <= row.most; value *= 2) {
      GpuTuning tried = best;
      tried.*row.field = value;
      const double ratio = ratio_of(tuner.time(tried), tuner.time(best));
      std::cout << fmt::format("{}={} takes {:.3f} of the time\n", row.name, value, ratio);
      if (ratio < least_gain) best = tried;
    }
    std::cout << "BRAZE_GPU_TUNING=" << to_string(best) << '\n' << std::flush;
  }
}
