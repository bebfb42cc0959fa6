#include "driver/tuned_plans.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "driver/executable.hpp"
#include "driver/interpreter/cross_check.hpp"
#include "driver/interpreter/host_mirror.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/kernel/kernel.hpp"
#include "support/log.hpp"

namespace braze::driver {
namespace {

// A call on fewer elements takes some tens of microseconds under any plan, which would not repay a compile.
constexpr int64_t fewest_elements = int64_t{1} << 18;
// As many multiply-adds as take the time of moving one element.
constexpr int64_t products_per_element = 16;
// Sizes rarely move between more classes than this. Past it, nothing more is tuned.
constexpr size_t most_tuned_plans = 64;

/// The classes part where the cost models change their minds: at a vector, at a few, and at a row that leaves the
/// cache.
int64_t magnitude_of(int64_t size) {
  if (size < 4) return 3;
  if (size < 128) return size < 16 ? 10 : 48;
  return size < 32768 ? 0 : int64_t{1} << 18;
}

/// In a row of a few vectors, a tail of unknown length takes most of the time. A batch of token ids has such rows too,
/// but is small, and a model must not be compiled again for each length of those.
bool has_short_rows(int64_t length, int64_t elements) {
  constexpr int64_t longest = 48;
  return ir::is_short_stride(length) || (length <= longest && elements >= fewest_elements / 2);
}

std::unique_ptr<const Derivations> split_off_constants(ir::Graph& graph, runtime::Counters& counters) {
  if (std::ranges::count(graph.parameters, ir::Parameter::Kind::constant, &ir::Parameter::kind) == 0) return nullptr;
  return std::make_unique<const Derivations>(graph, counters);
}

std::unique_ptr<runtime::Executable> interpreter_for(const ir::Graph& graph) {
  return ir::device_of(graph) == cpu ? make_interpreter(graph) : through_host(graph, make_interpreter(graph));
}

}  // namespace

TunedPlans::TunedPlans(ir::Graph graph, runtime::Counters& counters, bool interprets, std::map<int, int64_t> usual)
    : graph_(std::move(graph)),
      derivations_(interprets ? nullptr : split_off_constants(graph_, counters)),
      usual_(std::move(usual)),
      general_(interprets ? interpreter_for(graph_) : make_executable(graph_, counters)) {
  if (interprets) return;
  if (!usual_.empty()) {
    Assumptions assumptions(graph_.symbols.size());
    for (const auto& [symbol, value] : usual_) assumptions[symbol] = {value, true};
    for_usual_ = make_plan_for(assumptions, counters);
  }
  for (const ir::Parameter& parameter : graph_.parameters) {
    const ir::Type& type = graph_.type(parameter.value);
    elements_ += type.elements();
    if (const ir::Atom* last = type.rank() > 1 ? type.shape.back().as_atom() : nullptr)
      row_lengths_[last->id] += type.elements();
  }
  for (const ir::Value result : graph_.results) elements_ += graph_.type(result).elements();
  for (const ir::Node& node : graph_.nodes) {
    if (!ir::is_contraction(node.op)) continue;
    const int summed = ir::batch_and_summed(node).second;
    const ir::Expr depth = ir::product(std::span(graph_.type(node.operands[0]).shape).last(summed));
    elements_ += node.type.elements() * ir::floordiv(depth, products_per_element);
  }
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
  general_->explain(symbols, all);
  if (for_usual_) for_usual_->explain(symbols, all);
  const std::shared_lock lock(mutex_);
  for (const auto& [assumptions, plan] : tuned_) plan->explain(symbols, all);
  std::set<std::string> seen;
  std::erase_if(all.kernels, [&](const Explanation::Kernel& kernel) { return !seen.insert(kernel.id).second; });
  return std::move(all.kernels);
}

std::optional<TunedPlans::Assumptions> TunedPlans::assume(std::span<const int64_t> symbols) const {
  if (elements_.is_constant() || evaluate(elements_, symbols) < fewest_elements) return std::nullopt;
  Assumptions assumptions(symbols.size());
  bool adds_something = false;
  for (int id = 0; id < std::ssize(symbols); ++id) {
    if (graph_.symbols[id].is_signed) continue;
    const auto usual = usual_.find(id);
    const bool is_usual = usual != usual_.end() && usual->second == symbols[id];
    const auto rows = row_lengths_.find(id);
    const bool is_short_row =
        rows != row_lengths_.end() && has_short_rows(symbols[id], evaluate(rows->second, symbols));
    const bool is_exact = is_usual || symbols[id] == 1 || is_short_row;
    assumptions[id] = is_exact ? Assumption{symbols[id], true} : Assumption{magnitude_of(symbols[id])};
    adds_something |= !is_usual && assumptions[id] != Assumption();
  }
  return adds_something ? std::optional(std::move(assumptions)) : std::nullopt;
}

std::unique_ptr<runtime::Executable> TunedPlans::make_plan_for(const Assumptions& assumptions,
                                                               runtime::Counters& counters) const {
  ir::Graph graph = graph_;
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) -> std::optional<ir::Expr> {
    const auto [size, is_exact] = assumptions[symbol.id];
    if (graph_.symbols[symbol.id].is_signed) return std::nullopt;
    return is_exact ? size : ir::Expr::symbol(symbol.id, size);
  });
  for (size_t id = 0; id < assumptions.size(); ++id) graph.symbols[id].typical = assumptions[id].size;
  return make_executable(std::move(graph), counters);
}

const runtime::Executable* TunedPlans::find(const Assumptions& assumptions) const {
  const std::shared_lock lock(mutex_);
  const auto found = tuned_.find(assumptions);
  return found == tuned_.end() ? nullptr : found->second.get();
}

void TunedPlans::tune(std::span<const int64_t> symbols, runtime::Counters& counters) const {
  std::optional<Assumptions> assumptions = assume(symbols);
  if (!assumptions || find(*assumptions) != nullptr) return;
  const std::scoped_lock one_at_a_time(compiling_);
  if (tuned_.contains(*assumptions) || tuned_.size() == most_tuned_plans) return;
  std::unique_ptr<runtime::Executable> plan = make_plan_for(*assumptions, counters);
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
  const std::optional<Assumptions> assumptions = assume(symbols);
  if (const runtime::Executable* plan = assumptions ? find(*assumptions) : nullptr) return *plan;
  const bool is_usual =
      std::ranges::all_of(usual_, [&](const auto& each) { return symbols[each.first] == each.second; });
  return for_usual_ && is_usual ? *for_usual_ : *general_;
}

}  // namespace braze::driver
