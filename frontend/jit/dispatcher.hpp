// Every call of a jitted function comes here, to find the specialization that fits it or to make one.
#pragma once
#include <chrono>

#include "braze/jit.hpp"
#include "frontend/jit/recording/record.hpp"
#include "frontend/jit/recording/retrace.hpp"

namespace braze::detail {

class Dispatcher {
 public:
  /// A transform outside `jit` is no function of the user's: it is not counted, logged or listed.
  enum class Owner : uint8_t { function, transform };

  struct Found {
    std::shared_ptr<const void> owner;  // another thread may drop the plan from the cache
    const frontend::Specialization* plan = nullptr;
  };

  Dispatcher(const JitOptions& options, Owner owner);

  Found find_or_make(Call& call, frontend::Binding& binding);
  void run(Call& call);
  void compile(Call& call);
  /// It takes the sizes that a call would, and leaves no mark on those of later calls.
  frontend::Recording record_for_saving(Call& call, bool allows_shortcuts);
  /// The symbols that are likely to keep their values.
  std::map<int, int64_t> usual_sizes(const ir::Graph& graph, std::span<const int64_t> symbols) const;

  std::atomic<bool> is_frozen = false;
  runtime::Counters counters;

 private:
  using Specializations = std::vector<std::shared_ptr<const frontend::Specialization>>;
  using Clock = std::chrono::steady_clock;

  std::shared_ptr<const Specializations> snapshot() const;
  Found find_or_trace(Call& call, frontend::Binding& binding);
  /// The result may take `known` over.
  Found check_or_trace(frontend::CheckedCall& checked, Call& call, std::shared_ptr<const Specializations>& known);
  Found add(frontend::Recording recording, const Call& call, const std::optional<frontend::Difference>& difference,
            Clock::time_point start);
  /// A call tries the later plans first.
  void insert(std::shared_ptr<const frontend::Specialization> plan, bool is_last);
  void count_trace(const std::string& cause);
  void store_record(const frontend::Specialization& plan, std::chrono::duration<double> cost,
                    int64_t kernels_compiled) const;

  JitOptions options_;
  Owner owner_;
  frontend::SizeHistory sizes_;
  frontend::TraceOptions tracing_;
  support::JobMutex compiling_;  // guards changes to plans_; a hit never takes it
  mutable support::Mutex mutex_;
  std::shared_ptr<const Specializations> plans_ = std::make_shared<const Specializations>();
};

}  // namespace braze::detail
