#include "runtime/tuned_plans.hpp"

#include <algorithm>

#include "ir/bounds.hpp"
#include "runtime/cross_check.hpp"
#include "runtime/log.hpp"

namespace braze::runtime {
namespace {

// A call on fewer elements takes some tens of microseconds under any plan, which would not repay a compile.
constexpr int64_t fewest_elements = int64_t{1} << 18;
// Sizes rarely move between more classes than this. Past it, calls get the general plan.
constexpr size_t most_tuned_plans = 16;

/// The classes part where the cost models change their minds: at a vector, at a few, and at a row that leaves the
/// cache.
int64_t magnitude_of(int64_t size) {
  if (size < 4) return size < 2 ? 1 : 3;
  if (size < 128) return size < 16 ? 10 : 48;
  return size < 32768 ? 0 : int64_t{1} << 18;
}

}  // namespace

TunedPlans::TunedPlans(ir::Graph graph, Counters& counters, bool interprets)
    : graph_(std::move(graph)), general_(interprets ? make_interpreter(graph_) : make_plan(graph_, counters)) {
  if (interprets) return;
  for (const ir::Parameter& parameter : graph_.parameters) elements_ += graph_.type(parameter.value).elements();
  for (const ir::Value result : graph_.results) elements_ += graph_.type(result).elements();
}

void TunedPlans::run(const Bindings& bindings, Counters* counters) const {
  const Executable& plan = choose(bindings.symbols, counters);
  if (!Settings::get().check) return plan.run(bindings);
  if (const std::optional<std::string> difference = run_beside_interpreter(graph_, plan, bindings))
    log_warning(*difference);
}

const Executable* TunedPlans::find(const Magnitudes& magnitudes) const {
  const std::shared_lock lock(mutex_);
  if (const auto found = tuned_.find(magnitudes); found != tuned_.end()) return found->second.get();
  return tuned_.size() < most_tuned_plans ? nullptr : general_.get();
}

const Executable& TunedPlans::choose(std::span<const int64_t> symbols, Counters* counters) const {
  if (elements_.is_constant() || evaluate(elements_, symbols) < fewest_elements) return *general_;
  Magnitudes magnitudes(symbols.size());
  for (size_t id = 0; id < symbols.size(); ++id) {
    if (!graph_.symbols[id].is_signed) magnitudes[id] = magnitude_of(symbols[id]);
  }
  if (std::ranges::count(magnitudes, 0) == std::ssize(magnitudes)) return *general_;
  if (const Executable* plan = find(magnitudes)) return *plan;
  if (counters == nullptr) return *general_;

  const std::scoped_lock one_at_a_time(compiling_);
  if (const Executable* plan = find(magnitudes)) return *plan;
  ir::Graph graph = graph_;
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) {
    return magnitudes[symbol.id] == 0 ? std::nullopt
                                      : std::optional(ir::Expr::symbol(symbol.id, magnitudes[symbol.id]));
  });
  std::unique_ptr<Executable> plan = make_plan(graph, *counters);
  const std::scoped_lock lock(mutex_);
  return *tuned_.emplace(std::move(magnitudes), std::move(plan)).first->second;
}

}  // namespace braze::runtime
