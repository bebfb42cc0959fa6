// Signature to plan: the cache that every call goes through.
#include <algorithm>
#include <chrono>
#include <mutex>
#include <shared_mutex>

#include "braze/jit.hpp"
#include "frontend/files/saved_trace.hpp"
#include "frontend/jit/record.hpp"
#include "frontend/jit/retrace.hpp"
#include "frontend/operands.hpp"
#include "ir/text.hpp"
#include "runtime/cache/disk_cache.hpp"
#include "runtime/log.hpp"
#include "runtime/timeline.hpp"

namespace braze::detail {

using frontend::Binding;
using frontend::Mismatch;
using frontend::Specialization;

namespace {

// A call tries the plans one after another, so their number is bounded. The oldest goes first.
constexpr size_t most_plans = 128;
// More traces than this are seldom meant.
constexpr int64_t traces_before_warning = 32;

/// `dynamic = true` makes every size symbolic, but those after the first of a tensor seldom change.
std::map<int, int64_t> inner_sizes(const ir::Graph& graph, std::span<const int64_t> symbols) {
  std::map<int, int64_t> sizes;
  for (const ir::Parameter& parameter : graph.parameters) {
    for (const ir::Expr& size : graph.type(parameter.value).shape | std::views::drop(1)) {
      if (const ir::Atom* symbol = size.as_atom()) sizes[symbol->id] = symbols[symbol->id];
    }
  }
  return sizes;
}

/// The same call with one row in its first matrix product, if the guards allow that. One row wants a kernel with no
/// packing, which is several times faster, and a batch of 1 is what a service sees most.
std::optional<std::vector<int64_t>> with_one_row(const ir::Graph& graph, std::vector<int64_t> symbols) {
  const auto product = std::ranges::find(graph.nodes, ir::Op::contract, &ir::Node::op);
  if (product == graph.nodes.end() || product->type.rank() != 2) return std::nullopt;
  const ir::Atom* rows = product->type.shape.front().as_atom();
  if (rows == nullptr || !rows->is_leaf()) return std::nullopt;
  symbols[rows->id] = 1;
  const bool is_allowed =
      std::ranges::all_of(graph.guards, [&](const ir::Guard& guard) { return guard.holds(symbols); });
  return is_allowed ? std::optional(std::move(symbols)) : std::nullopt;
}

void reject_in_trace(std::string_view method) {
  if (is_tracing())
    ir::fail("{}: a function has no plan of its own inside another one's trace. Call this outside.", method);
}

}  // namespace

class PlanCache {
 public:
  using Plan = std::shared_ptr<const Specialization>;

  explicit PlanCache(const JitOptions& options)
      : name_(options.name),
        is_all_symbolic_(options.dynamic == true),
        sizes_(frontend::SizeHistory(options.dynamic)) {}

  Plan find_or_make(Call& call, Binding& binding) {
    if (Plan plan = find(call.arguments, binding)) return plan;
    const std::scoped_lock one_at_a_time(compiling_);
    if (Plan plan = find(call.arguments, binding)) return plan;
    if (is_frozen) frontend::reject_frozen(name_, plans_, call.arguments);
    return make(call, binding);
  }

  void run(Call& call) {
    Binding binding;
    const Plan plan = find_or_make(call, binding);
    if (runtime::Settings::get().check) {
      const std::scoped_lock one_at_a_time(compiling_);
      frontend::require_unchanged(name_, *plan, call);
    }
    if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_function(name_);
    plan->run(call, binding);
  }

  /// It takes the sizes that a call would, and leaves no mark on those of later calls.
  frontend::Recording record_for_saving(Call& call) {
    const std::scoped_lock one_at_a_time(compiling_);
    return frontend::record(name_, call, frontend::SizeChoice(sizes_), frontend::RecordFor::saving);
  }

  std::atomic<bool> is_frozen = false;
  runtime::Counters counters;

 private:
  Plan find(const Flattened& arguments, Binding& binding) const {
    const std::shared_lock lock(mutex_);
    for (const Plan& plan : std::views::reverse(plans_)) {
      if (plan->signature.match(arguments, binding) == Mismatch::none) return plan;
    }
    return nullptr;
  }

  Plan make(Call& call, Binding& binding) {
    const auto start = std::chrono::steady_clock::now();
    const int64_t compiled_before = counters.kernels_compiled;
    auto [graph, made] = frontend::record(name_, call, sizes_);
    const std::vector<int64_t>& symbols = made->traced_symbols;
    made->cause = plans_.empty() ? frontend::first_call : frontend::find_cause(plans_, *made, call.arguments);
    count_trace(made->cause);
    auto usual = is_all_symbolic_ ? inner_sizes(graph, symbols) : std::map<int, int64_t>();
    const auto single = with_one_row(graph, symbols);
    made->plans = std::make_shared<const runtime::TunedPlans>(std::move(graph), counters,
                                                              made->signature.is_interpreted, std::move(usual));
    made->plans->tune(symbols, counters);
    if (single) made->plans->tune(*single, counters);
    ir::ensure(made->signature.match(call.arguments, binding) == Mismatch::none,
               "a plan does not fit the call that it was made for");
    if (!made->signature.is_interpreted)
      store_record(*made, std::chrono::steady_clock::now() - start, counters.kernels_compiled - compiled_before);

    // What is dropped is destroyed after the lock is gone, since unloading code takes time.
    std::vector<Plan> kept;
    std::ranges::copy_if(plans_, std::back_inserter(kept),
                         [](const Plan& plan) { return !plan->signature.is_stale(); });
    if (kept.size() == most_plans) kept.erase(kept.begin());
    Plan plan = kept.emplace_back(std::move(made));
    const std::scoped_lock lock(mutex_);
    plans_.swap(kept);
    return plan;
  }

  void count_trace(const std::string& cause) {
    ++runtime::Settings::get().totals.traces;
    const std::string name = ir::quote_name(name_);
    runtime::log_info(fmt::format("traced {}: {}", name, cause));
    if (++counters.traces == traces_before_warning) {
      runtime::log_warning(
          fmt::format("{} has been traced {} times. The last cause: {}", name, traces_before_warning, cause));
    }
  }

  void store_record(const Specialization& plan, std::chrono::duration<double> cost, int64_t kernels_compiled) const {
    if (runtime::Settings::get().cache_dir().empty()) return;
    const int64_t now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
    runtime::FunctionRecord record{.name = name_,
                                   .signature = plan.describe_arguments(),
                                   .causes = {{plan.cause, now, 1, kernels_compiled, cost.count()}},
                                   .trace = plan.trace,
                                   .arguments = plan.arguments};
    for (const Explanation::Kernel& kernel : plan.plans->kernels(plan.traced_symbols))
      record.kernels.push_back({kernel.id, kernel.operators});
    runtime::store_function(std::move(record));
  }

  std::string name_;
  bool is_all_symbolic_;
  runtime::Turns compiling_;  // guards sizes_ and changes to plans_; a hit never takes it
  frontend::SizeChoice sizes_;
  mutable runtime::Mutex mutex_;
  std::vector<Plan> plans_;
};

std::shared_ptr<PlanCache> make_plan_cache(const JitOptions& options) { return std::make_shared<PlanCache>(options); }

void run(PlanCache& cache, Call& call) {
  ++cache.counters.calls;
  ++runtime::Settings::get().totals.calls;
  cache.run(call);
}

void compile(PlanCache& cache, Call& call) {
  reject_in_trace("compile");
  Binding binding;
  const PlanCache::Plan plan = cache.find_or_make(call, binding);
  if (!cache.is_frozen) plan->plans->tune(binding.symbols, cache.counters);
}

void freeze(PlanCache& cache) { cache.is_frozen = true; }

Explanation explain(PlanCache& cache, Call& call) {
  reject_in_trace("explain");
  Binding binding;
  const PlanCache::Plan plan = cache.find_or_make(call, binding);
  return plan->explain(binding.symbols);
}

void save_trace(PlanCache& cache, Call& call, const std::filesystem::path& path) {
  reject_in_trace("save_trace");
  frontend::save_trace(path, cache.record_for_saving(call));
}

Snapshot Snapshot::take(const char* caller, PlanCache& cache, Call& call) {
  reject_in_trace(caller);
  const frontend::Recording recording = cache.record_for_saving(call);
  const frontend::OperatorScope scope(caller);
  return {recording.specialization->trace, frontend::kept_by(recording)};
}

Stats stats(const PlanCache& cache) { return cache.counters.snapshot(); }

}  // namespace braze::detail
