// What the programs that time whole models share.
#pragma once
#include <algorithm>
#include <braze/profiler.hpp>
#include <chrono>
#include <fstream>
#include <iostream>
#include <optional>

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// In megabytes. `field` is VmRSS: for now, or VmHWM: for the peak.
inline double memory(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) continue;
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

/// Prints a line of JSON, as harness.py does. `load_seconds` counts towards the first call.
template <class Call>
void report_model(const std::string& name, const Call& call, bool profiles, double load_seconds = 0) {
  constexpr double budget_seconds = 1.2;
  constexpr size_t fewest_samples = 5;
  const double first = load_seconds + seconds_of(call);
  std::optional<braze::Profiler> profiler;
  if (profiles) profiler.emplace();
  std::vector<double> samples;
  double spent = 0;
  while (samples.size() < fewest_samples || spent < budget_seconds) spent += samples.emplace_back(seconds_of(call));
  if (profiler) std::cout << *profiler;
  std::cout << R"({"model": ")" << name << R"(", "call_ms": )" << median(samples) * 1e3 << R"(, "first_s": )" << first
            << R"(, "resident_mb": )" << memory("VmRSS:") << R"(, "peak_mb": )" << memory("VmHWM:") << "}\n"
            << std::flush;
}
