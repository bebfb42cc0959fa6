#include "braze/profiler.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "frontend/files/formats.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "ir/text/text.hpp"
#include "runtime/host/timeline.hpp"

namespace braze {

using runtime::Timeline;

struct Profiler::State {
  Timeline timeline;
};

Profiler::Profiler() : state_(std::make_unique<State>()) {}

Profiler::~Profiler() = default;

std::vector<Profiler::Kernel> Profiler::kernels() const {
  std::vector<Kernel> sorted = state_->timeline.kernels;
  std::ranges::stable_sort(sorted, std::greater(), &Kernel::seconds);
  return sorted;
}

void Profiler::save_trace(const std::filesystem::path& path) const {
  constexpr double microseconds = 1e6;
  const frontend::OperatorScope scope("save_trace");
  frontend::require_fitting_name(path, "JSON", {".json", ".trace"});
  frontend::NewFile file(path);
  file.write(R"({"traceEvents": [)");
  std::string_view separator = "\n";
  for (const Timeline::Event& event : state_->timeline.events) {
    const Kernel& kernel = state_->timeline.kernels[event.kernel];
    const nlohmann::json entry{
        {"name", support::join(kernel.operators, std::identity())},
        {"cat", "kernel"},
        {"ph", "X"},
        {"pid", 1},
        {"tid", 1},
        {"ts", event.start * microseconds},
        {"dur", event.seconds * microseconds},
        {"args", {{"function", kernel.function}, {"bytes", event.bytes}, {"flops", event.flops}}}};
    file.write(std::exchange(separator, ",\n"));
    file.write(entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  file.write("\n]}\n");
  file.publish();
}

std::ostream& operator<<(std::ostream& out, const Profiler& profiler) {
  const std::vector<Profiler::Kernel> kernels = profiler.kernels();
  double total = 0;
  for (const Profiler::Kernel& kernel : kernels) total += kernel.seconds;
  out << fmt::format("{:>6} {:>7} {:>10} {:>9} {:>7} {:>9} {:>8}  {}\n", "share", "calls", "us/call", "MB/call", "GB/s",
                     "MFLOP", "GFLOP/s", "operators");
  for (const auto& [function, operators, calls, seconds, bytes, flops] : kernels) {
    auto per_call = [count = calls](double sum) { return sum / static_cast<double>(count); };
    const double megabytes = static_cast<double>(bytes) / 1e6;
    const double megaflops = static_cast<double>(flops) / 1e6;
    out << fmt::format("{:5.1f}% {:7} {:10.1f} {:9.2f} {:7.1f} {:9.2f} {:8.1f}  {}{}\n", 100 * seconds / total, calls,
                       per_call(seconds * 1e6), per_call(megabytes), megabytes / seconds / 1e3, per_call(megaflops),
                       megaflops / seconds / 1e3, function.empty() ? "" : ir::quote_name(function) + ": ",
                       support::join(operators, std::identity()));
  }
  return out << fmt::format("{} kernels, {:.3f} ms\n", kernels.size(), total * 1e3);
}

}  // namespace braze
