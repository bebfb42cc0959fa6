#include "runtime/tuned_plans.hpp"

#include <algorithm>

#include "ir/bounds.hpp"
#include "runtime/cross_check.hpp"
#include "runtime/log.hpp"

namespace braze::runtime {
namespace {

// A call on fewer elements takes some tens of microseconds under any plan, which would not repay a compile.
constexpr int64_t fewest_elements = int64_t{1} << 18;
// As many multiply-adds as take the time of moving one element.
constexpr int64_t products_per_element = 16;
// Sizes rarely move between more classes than this. Past it, calls get the general plan.
constexpr size_t most_tuned_plans = 16;

/// The classes part where the cost models change their minds: at a vector, at a few, and at a row that leaves the
/// cache.
int64_t magnitude_of(int64_t size) {
  if (size < 4) return 3;
  if (size < 128) return size < 16 ? 10 : 48;
  return size < 32768 ? 0 : int64_t{1} << 18;
}

}  // namespace

TunedPlans::TunedPlans(ir::Graph graph, Counters& counters, bool interprets, std::map<int, int64_t> usual)
    : graph_(std::move(graph)),
      general_(interprets ? make_interpreter(graph_) : make_plan(graph_, counters)),
      usual_(std::move(usual)) {
  if (interprets) return;
  for (const ir::Parameter& parameter : graph_.parameters) elements_ += graph_.type(parameter.value).elements();
  for (const ir::Value result : graph_.results) elements_ += graph_.type(result).elements();
  for (const ir::Node& node : graph_.nodes) {
    if (node.op != ir::Op::contract) continue;
    const ir::Expr depth = ir::product(std::span(graph_.type(node.operands[0]).shape).last(node.attributes.summed));
    elements_ += node.type.elements() * ir::floordiv(depth, products_per_element);
  }
}

void TunedPlans::run(const Bindings& bindings, Counters* counters) const {
  const Executable& plan = choose(bindings.symbols, counters);
  if (!Settings::get().check) return plan.run(bindings);
  if (const std::optional<std::string> difference = run_beside_interpreter(graph_, plan, bindings))
    log_warning(*difference);
}

TunedPlans::Assumption TunedPlans::assume(int symbol, int64_t value) const {
  if (graph_.symbols[symbol].is_signed) return {};
  const auto usual = usual_.find(symbol);
  const bool is_exact = value == 1 || (usual != usual_.end() && usual->second == value);
  return {is_exact ? value : magnitude_of(value), is_exact};
}

const Executable* TunedPlans::find(const Assumptions& assumptions) const {
  const std::shared_lock lock(mutex_);
  if (const auto found = tuned_.find(assumptions); found != tuned_.end()) return found->second.get();
  return tuned_.size() < most_tuned_plans ? nullptr : general_.get();
}

const Executable& TunedPlans::choose(std::span<const int64_t> symbols, Counters* counters) const {
  if (elements_.is_constant() || evaluate(elements_, symbols) < fewest_elements) return *general_;
  Assumptions assumptions(symbols.size());
  for (int id = 0; id < std::ssize(symbols); ++id) assumptions[id] = assume(id, symbols[id]);
  if (std::ranges::count(assumptions, Assumption()) == std::ssize(assumptions)) return *general_;
  if (const Executable* plan = find(assumptions)) return *plan;
  if (counters == nullptr) return *general_;

  const std::scoped_lock one_at_a_time(compiling_);
  if (const Executable* plan = find(assumptions)) return *plan;
  ir::Graph graph = graph_;
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) -> std::optional<ir::Expr> {
    const auto [size, is_exact] = assumptions[symbol.id];
    if (graph_.symbols[symbol.id].is_signed) return std::nullopt;
    return is_exact ? size : ir::Expr::symbol(symbol.id, size);
  });
  std::unique_ptr<Executable> plan = make_plan(graph, *counters);
  const std::scoped_lock lock(mutex_);
  return *tuned_.emplace(std::move(assumptions), std::move(plan)).first->second;
}

}  // namespace braze::runtime
