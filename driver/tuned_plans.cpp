#include "driver/tuned_plans.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "driver/executable.hpp"
#include "driver/interpreter/cross_check.hpp"
#include "driver/interpreter/host_mirror.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/split_phases.hpp"
#include "support/log.hpp"

namespace braze::driver {
namespace {

// Sizes rarely move between more classes than this. Past it, nothing more is tuned.
constexpr size_t most_tuned_plans = 64;

std::unique_ptr<const Derivations> split_off_constants(ir::Graph& graph, runtime::Counters& counters) {
  if (std::ranges::count(graph.parameters, ir::Parameter::Kind::constant, &ir::Parameter::kind) == 0) return nullptr;
  return std::make_unique<const Derivations>(graph, counters);
}

std::unique_ptr<runtime::Executable> interpreter_for(const ir::Graph& graph) {
  return ir::device_of(graph) == cpu ? make_interpreter(graph) : through_host(graph, make_interpreter(graph));
}

}  // namespace

TunedPlans::TunedPlans(ir::Graph graph, runtime::Counters& counters, bool interprets, std::map<int, int64_t> usual)
    : graph_(split_complex(std::move(graph))),
      derivations_(interprets ? nullptr : split_off_constants(graph_, counters)),
      earlier_(split_off_phases(counters, interprets, usual)),
      classes_(interprets ? SizeClasses({}, {}) : SizeClasses(graph_, std::move(usual))),
      general_(interprets ? interpreter_for(graph_) : make_executable(graph_, counters)) {
  if (const std::optional<Assumptions> assumptions = classes_.usual())
    for_usual_ = make_executable(with_assumptions(graph_, *assumptions), counters);
}

std::vector<TunedPlans::EarlierPhase> TunedPlans::split_off_phases(runtime::Counters& counters, bool interprets,
                                                                   const std::map<int, int64_t>& usual) {
  if (!ir::reads_sizes(graph_)) return {};
  std::vector<ir::PhaseGraph> phases = ir::split_phases(graph_);
  std::vector<EarlierPhase> earlier;
  for (auto& [phase, graph] : std::span(phases).first(phases.size() - 1))
    earlier.push_back({std::move(phase), std::make_unique<TunedPlans>(std::move(graph), counters, interprets, usual)});
  last_phase_ = std::move(phases.back().phase);
  graph_ = std::move(phases.back().graph);
  return earlier;
}

runtime::Addresses TunedPlans::read_sizes(runtime::PhasedCall& call) const {
  for (const auto& [phase, plans] : earlier_)
    call.run(phase, ir::device_of(plans->graph_), std::bind_front(&TunedPlans::run, plans.get()));
  return call.inputs_of(last_phase_);
}

void TunedPlans::explain(std::span<const int64_t> symbols, Explanation& explanation) const {
  for (const EarlierPhase& each : earlier_) each.plans->explain(symbols, explanation);
  choose(symbols).explain(symbols, explanation);
}

void TunedPlans::run(const runtime::Bindings& bindings) const {
  const runtime::Executable& plan = choose(bindings.symbols);
  if (!runtime::Settings::get().check) return plan.run(bindings);
  const auto run_both = ir::device_of(graph_) == cpu ? run_beside_interpreter : run_beside_interpreter_on_host;
  if (const std::optional<std::string> difference = run_both(graph_, plan, bindings)) {
    ++runtime::Settings::get().failed_checks;
    support::log_warning(*difference);
  }
}

std::vector<Explanation::Kernel> TunedPlans::kernels(std::span<const int64_t> symbols) const {
  Explanation all;
  for (const EarlierPhase& each : earlier_)
    std::ranges::move(each.plans->kernels(symbols), std::back_inserter(all.kernels));
  general_->explain(symbols, all);
  if (for_usual_) for_usual_->explain(symbols, all);
  const std::shared_lock lock(mutex_);
  for (const auto& [assumptions, plan] : tuned_) plan->explain(symbols, all);
  std::set<std::string> seen;
  std::erase_if(all.kernels, [&](const Explanation::Kernel& kernel) { return !seen.insert(kernel.id).second; });
  return std::move(all.kernels);
}

const runtime::Executable* TunedPlans::find(const Assumptions& assumptions) const {
  const std::shared_lock lock(mutex_);
  const auto found = tuned_.find(assumptions);
  return found == tuned_.end() ? nullptr : found->second.get();
}

void TunedPlans::tune(std::span<const int64_t> symbols, runtime::Counters& counters) const {
  for (const EarlierPhase& each : earlier_) each.plans->tune(symbols, counters);
  std::optional<Assumptions> assumptions = classes_.assume(symbols);
  if (!assumptions || find(*assumptions) != nullptr) return;
  const std::scoped_lock one_at_a_time(compiling_);
  if (tuned_.contains(*assumptions) || tuned_.size() == most_tuned_plans) return;
  std::unique_ptr<runtime::Executable> plan = make_executable(with_assumptions(graph_, *assumptions), counters);
  const std::scoped_lock lock(mutex_);
  tuned_.emplace(*std::move(assumptions), std::move(plan));
}

// A frozen function may not compile, so what it needs has to be foreseen. That is done for a batch of 1 alone: a
// service sees it most, and a matmul of one row is several times faster with no packing.
void TunedPlans::prepare(std::span<const int64_t> symbols, runtime::Counters& counters) const {
  tune(symbols, counters);
  const auto matmul = std::ranges::find(graph_.nodes, ir::Op::contract, &ir::Node::op);
  if (matmul == graph_.nodes.end() || matmul->type.rank() != 2) return;
  const ir::Atom* batch = matmul->type.shape.front().as_atom();
  if (batch == nullptr || !batch->is_leaf()) return;
  std::vector single(symbols.begin(), symbols.end());
  single[batch->id] = 1;
  if (std::ranges::all_of(graph_.guards, [&](const ir::Guard& guard) { return guard.holds(single); }))
    tune(single, counters);
}

const runtime::Executable& TunedPlans::choose(std::span<const int64_t> symbols) const {
  const std::optional<Assumptions> assumptions = classes_.assume(symbols);
  if (const runtime::Executable* plan = assumptions ? find(*assumptions) : nullptr) return *plan;
  return for_usual_ && classes_.are_usual(symbols) ? *for_usual_ : *general_;
}

}  // namespace braze::driver
