#include "runtime/host/timeline.hpp"

#include <utility>

#include "ir/plan/plan.hpp"

namespace braze::runtime {
namespace {

// About 40 MB, and as many as Perfetto shows with ease. The totals go on.
constexpr size_t most_events = 1 << 20;

}  // namespace

Timeline::Timeline() : outer_(std::exchange(current(), this)) {}

Timeline::~Timeline() {
  Timeline** link = &current();
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

Timeline*& Timeline::current() {
  thread_local Timeline* timeline = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
  return timeline;
}

void Timeline::add(Clock::time_point start, const ir::Work& work, std::span<const int64_t> symbols) {
  using Seconds = std::chrono::duration<double>;
  const double seconds = Seconds(Clock::now() - start).count();
  const std::vector<std::string> operators = operator_.empty() ? work.operators : std::vector{operator_};
  const auto [number, is_new] =
      numbers_.try_emplace({operator_.empty() ? &work : nullptr, function_, operators}, kernels.size());
  if (is_new) kernels.push_back({function_, operators});
  const Event event{number->second, Seconds(start - origin_).count(), seconds, evaluate(work.bytes, symbols),
                    evaluate(work.flops, symbols)};
  Profiler::Kernel& kernel = kernels[event.kernel];
  ++kernel.calls;
  kernel.seconds += seconds;
  kernel.bytes += event.bytes;
  kernel.flops += event.flops;
  if (events.size() < most_events) events.push_back(event);
}

}  // namespace braze::runtime
