#include "frontend/jit/dispatcher.hpp"

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "driver/cache/disk_cache.hpp"
#include "frontend/jit/checking/checked_call.hpp"
#include "frontend/jit/saving/saved_trace.hpp"
#include "frontend/ops/common/operands.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "runtime/host/timeline.hpp"
#include "support/log.hpp"

namespace braze::detail {

using frontend::Binding;
using frontend::Mismatch;
using frontend::Specialization;

namespace {

// A call tries the plans one after another, so their number is bounded. The oldest goes first.
constexpr size_t most_plans = 128;
// More traces than this are seldom meant.
constexpr int64_t traces_before_warning = 32;

constexpr const char* misfit = "a plan does not fit the call that it was made for";

void reject_in_trace(std::string_view method) {
  if (is_tracing())
    frontend::fail("{}: a function has no plan of its own inside another one's trace. Call this outside.", method);
}

}  // namespace

Dispatcher::Dispatcher(const JitOptions& options, Owner owner)
    : options_(options),
      owner_(owner),
      sizes_(options.dynamic),
      tracing_{options.name, std::ref(sizes_), frontend::RecordFor::running, options.dynamic == false} {}

// `dynamic = true` makes every size symbolic, but those after the first of a tensor seldom change.
std::map<int, int64_t> Dispatcher::usual_sizes(const ir::Graph& graph, std::span<const int64_t> symbols) const {
  std::map<int, int64_t> sizes;
  if (options_.dynamic != true) return sizes;
  for (const ir::Parameter& parameter : graph.parameters) {
    for (const ir::Expr& size : graph.type(parameter.value).shape | std::views::drop(1)) {
      if (const ir::Atom* symbol = size.as_atom()) sizes[symbol->id] = symbols[symbol->id];
    }
  }
  return sizes;
}

std::shared_ptr<const Dispatcher::Specializations> Dispatcher::snapshot() const {
  const std::shared_lock lock(mutex_);
  return plans_;
}

Dispatcher::Found Dispatcher::find_or_make(Call& call, Binding& binding) {
  if (options_.pure) return find_or_trace(call, binding);
  std::shared_ptr<const Specializations> known = snapshot();
  frontend::CheckedCall checked(tracing_, *known, call, binding);
  return check_or_trace(checked, call, known);
}

Dispatcher::Found Dispatcher::find_or_trace(Call& call, Binding& binding) {
  auto find = [&]() -> Found {
    const std::shared_lock lock(mutex_);
    for (const auto& plan : std::views::reverse(*plans_)) {
      if (plan->signature.match(call.arguments, binding) == Mismatch::none) return {plan, plan.get()};
    }
    return {};
  };
  if (Found found = find(); found.plan != nullptr) return found;
  const std::scoped_lock one_at_a_time(compiling_);
  if (Found found = find(); found.plan != nullptr) return found;
  if (is_frozen) frontend::reject_frozen(options_.name, frontend::find_closest_misfit(*plans_, call));
  const Clock::time_point start = Clock::now();
  Found made = add(frontend::record(tracing_, call), call, std::nullopt, start);
  support::ensure(made.plan->signature.match(call.arguments, binding) == Mismatch::none, misfit);
  return made;
}

// The user's code runs with no lock held, so several threads may trace the same call. One of them compiles it.
Dispatcher::Found Dispatcher::check_or_trace(frontend::CheckedCall& checked, Call& call,
                                             std::shared_ptr<const Specializations>& known) {
  if (checked.plan() == nullptr && is_frozen)
    frontend::reject_frozen(options_.name, frontend::find_closest_misfit(*known, call));
  checked.run();
  if (checked.plan() != nullptr) return {std::move(known), checked.plan()};

  const std::scoped_lock one_at_a_time(compiling_);
  for (const auto& plan : std::views::reverse(*plans_)) {
    if (checked.bind(*plan)) return {plan, plan.get()};
  }
  const auto difference = owner_ == Owner::function ? checked.difference() : std::nullopt;
  if (is_frozen)
    frontend::reject_frozen(options_.name, difference ? difference->what : frontend::find_closest_misfit(*known, call));
  Found made = add(checked.record(), call, difference, checked.start_of_tracing());
  support::ensure(checked.bind(*made.plan), misfit);
  return made;
}

void Dispatcher::run(Call& call) {
  Binding binding;
  const Found found = find_or_make(call, binding);
  if (options_.pure && runtime::Settings::get().check) {
    const std::scoped_lock one_at_a_time(compiling_);
    frontend::require_unchanged(options_.name, *found.plan, call);
  }
  if (!is_frozen) found.plan->plans->tune(binding.symbols, counters);
  if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_function(options_.name);
  found.plan->run(call, binding);
}

void Dispatcher::compile(Call& call) {
  Binding binding;
  std::shared_ptr<const Specializations> known = snapshot();
  std::optional<frontend::CheckedCall> checked;
  if (!options_.pure) checked.emplace(tracing_, *known, call, binding);
  const Found found = checked ? check_or_trace(*checked, call, known) : find_or_trace(call, binding);
  if (runtime::Addresses unused; found.plan->plans->derivations() != nullptr)
    found.plan->find_parameters(binding, unused);
  if (is_frozen) return;
  found.plan->plans->tune(binding.symbols, counters);
  if (!checked || !found.plan->lacks_general_twin) return;
  const std::scoped_lock one_at_a_time(compiling_);
  if (!found.plan->lacks_general_twin) return;
  auto [graph, twin] = checked->record_general_twin(*found.plan);
  twin->cause = found.plan->cause;
  if (twin->signature.detects_nan) graph = ir::check_for_nan(graph);
  twin->plans = std::make_shared<const driver::TunedPlans>(std::move(graph), counters, twin->signature.is_interpreted);
  insert(std::move(twin), false);
  found.plan->lacks_general_twin = false;
}

frontend::Recording Dispatcher::record_for_saving(Call& call, bool allows_shortcuts) {
  frontend::TraceOptions options{options_.name, frontend::SizeHistory(sizes_), frontend::RecordFor::saving};
  options.allows_shortcuts = allows_shortcuts;
  if (options_.pure) {
    const std::scoped_lock one_at_a_time(compiling_);
    return frontend::record(options, call);
  }
  Binding binding;
  frontend::CheckedCall checked(options, {}, call, binding);
  checked.run();
  return checked.record();
}

Dispatcher::Found Dispatcher::add(frontend::Recording recording, const Call& call,
                                  const std::optional<frontend::Difference>& difference, Clock::time_point start) {
  auto& [graph, made] = recording;
  const int64_t compiled_before = counters.kernels_compiled;
  const std::vector<int64_t>& symbols = made->traced_symbols;
  if (owner_ == Owner::function) {
    made->cause = difference        ? difference->in_full()
                  : plans_->empty() ? std::string(frontend::first_call)
                                    : frontend::find_cause(*plans_, *made, call.arguments);
    count_trace(made->cause);
  }
  auto usual = usual_sizes(graph, symbols);
  if (made->signature.detects_nan) graph = ir::check_for_nan(graph);
  made->plans = std::make_shared<const driver::TunedPlans>(std::move(graph), counters, made->signature.is_interpreted,
                                                           std::move(usual));
  made->plans->prepare(symbols, counters);
  if (owner_ == Owner::function && !made->signature.is_interpreted)
    store_record(*made, Clock::now() - start, counters.kernels_compiled - compiled_before);
  const std::shared_ptr<const Specialization> plan = std::move(made);
  insert(plan, true);
  return {plan, plan.get()};
}

void Dispatcher::insert(std::shared_ptr<const Specialization> plan, bool is_last) {
  Specializations kept;
  std::ranges::copy_if(*plans_, std::back_inserter(kept), [](const auto& each) { return !each->signature.is_stale(); });
  if (kept.size() == most_plans) kept.erase(kept.begin());
  kept.insert(is_last ? kept.end() : kept.begin(), std::move(plan));
  // What is dropped is destroyed after the lock is gone, since unloading code takes time.
  auto plans = std::make_shared<const Specializations>(std::move(kept));
  const std::scoped_lock lock(mutex_);
  plans_.swap(plans);
}

void Dispatcher::count_trace(const std::string& cause) {
  ++runtime::Settings::get().totals.traces;
  const std::string name = ir::quote_name(options_.name);
  support::log_info(fmt::format("traced {}: {}", name, cause));
  if (++counters.traces == traces_before_warning) {
    support::log_warning(
        fmt::format("{} has been traced {} times. The last cause: {}", name, traces_before_warning, cause));
  }
}

void Dispatcher::store_record(const Specialization& plan, std::chrono::duration<double> cost,
                              int64_t kernels_compiled) const {
  if (runtime::Settings::get().cache_dir().empty()) return;
  const int64_t now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  driver::FunctionRecord record{.name = options_.name,
                                .signature = plan.describe_arguments(),
                                .causes = {{plan.cause, now, 1, kernels_compiled, cost.count()}},
                                .trace = plan.trace,
                                .arguments = plan.arguments};
  for (const Explanation::Kernel& kernel : plan.plans->kernels(plan.traced_symbols))
    record.kernels.push_back({kernel.id, kernel.operators});
  driver::store_function(std::move(record));
}

std::shared_ptr<Dispatcher> make_dispatcher(const JitOptions& options) {
  return std::make_shared<Dispatcher>(options, Dispatcher::Owner::function);
}

void run(Dispatcher& dispatcher, Call& call) {
  ++dispatcher.counters.calls;
  ++runtime::Settings::get().totals.calls;
  dispatcher.run(call);
}

void compile(Dispatcher& dispatcher, Call& call) {
  reject_in_trace("compile");
  dispatcher.compile(call);
}

void freeze(Dispatcher& dispatcher) { dispatcher.is_frozen = true; }

Explanation explain(Dispatcher& dispatcher, Call& call) {
  reject_in_trace("explain");
  Binding binding;
  const Dispatcher::Found found = dispatcher.find_or_make(call, binding);
  if (!dispatcher.is_frozen) found.plan->plans->tune(binding.symbols, dispatcher.counters);
  return found.plan->explain(binding.symbols);
}

void save_trace(Dispatcher& dispatcher, Call& call, const std::filesystem::path& path) {
  reject_in_trace("save_trace");
  frontend::save_trace(path, dispatcher.record_for_saving(call, true));
}

Snapshot Snapshot::take(const char* caller, Dispatcher& dispatcher, Call& call, bool& has_shortcuts) {
  reject_in_trace(caller);
  const frontend::Recording recording = dispatcher.record_for_saving(call, has_shortcuts);
  const Specialization& made = *recording.specialization;
  has_shortcuts = made.lacks_general_twin;
  const frontend::OperatorScope scope(caller);
  return {made.trace, frontend::kept_by(recording), made.traced_symbols,
          dispatcher.usual_sizes(recording.graph, made.traced_symbols)};
}

Stats stats(const Dispatcher& dispatcher) { return dispatcher.counters.snapshot(); }

}  // namespace braze::detail
