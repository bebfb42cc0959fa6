#include "frontend/eager.hpp"

#include <map>
#include <mutex>
#include <shared_mutex>

#include "driver/tuned_plans.hpp"
#include "frontend/devices.hpp"
#include "frontend/operator_scope.hpp"
#include "frontend/stride_pattern.hpp"
#include "runtime/host/timeline.hpp"

namespace braze::frontend {
namespace {

using ir::Expr;

// A program uses a few hundred. Past this many, all are dropped, and the kernels come back from the disk cache.
constexpr size_t most_plans = 4096;

/// Takes a call apart into a key, which picks the plan, and the values of that plan's symbols.
class Generalizer {
 public:
  /// Adds to `graph` as well, if there is one.
  Generalizer(const ir::Node& node, std::span<const TensorImpl* const> operands, ir::Graph* graph) : graph_(graph) {
    const ir::Attributes& at = node.attributes;
    key = {runtime::Settings::get().interpret ? 1 : 0,
           node.type.device == cpu ? -1 : node.type.device.index,
           node.type.device != cpu && runtime::Settings::get().is_deterministic ? 1 : 0,
           static_cast<int64_t>(node.op),
           static_cast<int64_t>(node.type.dtype),
           static_cast<int64_t>(at.combine),
           at.dim,
           at.step,
           at.batch,
           at.summed,
           at.triangle,
           at.descending ? 1 : 0,
           std::ssize(at.dims),
           node.type.rank()};
    key.insert(key.end(), at.dims.begin(), at.dims.end());
    ir::Node general = graph != nullptr ? node : ir::Node();
    general.type.shape.clear();
    for (const Expr& size : node.type.shape) add_size(size.constant(), general.type.shape);
    for (const TensorImpl* operand : operands) add_operand(*operand, general);
    if ((describe(node.op).attributes & ir::has_start) != 0)
      general.attributes.start = add_symbol(at.start.constant(), true);
    if ((describe(node.op).attributes & ir::has_size) != 0) general.attributes.size = add_symbol(at.size.constant());
    if (graph == nullptr) return;

    // An error names the user's operator, so checks have a plan for each.
    general.origin = ir::is_check(node.op) ? OperatorScope::current() : "";
    const ir::Value value = graph->add(std::move(general));
    if (ir::has_result(node.op)) graph->results = {value};
  }

  std::vector<int64_t> key, symbols;

 private:
  Expr add_symbol(int64_t value, bool is_signed = false) {
    symbols.push_back(value);
    return graph_ != nullptr ? graph_->add_symbol(fmt::format("s{}", symbols.size() - 1), is_signed) : 0;
  }

  /// Equal sizes share a symbol, which is how the graph knows that its shapes agree. 0 and 1 stay what they are.
  void add_size(int64_t size, ir::Shape& shape) {
    if (size < 2) {
      key.push_back(-1 - size);
      if (graph_ != nullptr) shape.emplace_back(size);
      return;
    }
    const auto* known = std::ranges::find(size_symbols_, size, [&](int64_t id) { return symbols[id]; });
    const int64_t id = known != size_symbols_.end() ? *known : std::ssize(symbols);
    if (id == std::ssize(symbols)) {
      size_symbols_.push_back(id);
      add_symbol(size);
    }
    key.push_back(id);
    if (graph_ != nullptr) shape.push_back(Expr::symbol(static_cast<int>(id)));
  }

  void add_operand(const TensorImpl& operand, ir::Node& general) {
    const Memory& memory = operand.memory;
    key.insert(key.end(),
               {static_cast<int64_t>(operand.dtype), std::ssize(memory.sizes), memory.device == cpu ? 0 : 1});
    ir::Shape shape;
    for (const int64_t size : memory.sizes) add_size(size, shape);
    const StridePattern pattern = stride_pattern(memory);
    key.insert(key.end(), pattern.begin(), pattern.end());

    detail::SmallVector<Expr, 6> free(pattern.size());
    for (size_t d = 0; d < pattern.size(); ++d) {
      if (pattern[d] == stride_free || pattern[d] == stride_negative) free[d] = add_symbol(std::abs(memory.strides[d]));
    }
    if (graph_ == nullptr) return;
    general.operands.push_back(
        graph_->add_parameter(fmt::format("x{}", general.operands.size()), {operand.dtype, shape, memory.device},
                              symbolic_strides(pattern, shape, [&](size_t d) { return free[d]; })));
  }

  ir::Graph* graph_;
  Sizes size_symbols_;
};

class EagerPlans {
 public:
  using Plan = std::shared_ptr<const driver::TunedPlans>;

  static EagerPlans& get() {
    return support::forever([] { return EagerPlans(); });
  }

  Plan find_or_make(const std::vector<int64_t>& key, const ir::Node& node,
                    std::span<const TensorImpl* const> operands) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    }
    ir::Graph graph;
    graph.name = OperatorScope::current();
    const Generalizer general(node, operands, &graph);
    runtime::Counters counters;
    Plan plan = std::make_shared<const driver::TunedPlans>(std::move(graph), counters, general.key.front() != 0);
    const std::scoped_lock lock(mutex_);
    if (plans_.size() >= most_plans) plans_.clear();
    return plans_.emplace(key, std::move(plan)).first->second;
  }

 private:
  support::Mutex mutex_;
  std::map<std::vector<int64_t>, Plan> plans_;
};

}  // namespace

std::shared_ptr<TensorImpl> run_at_once(ir::Node node, std::span<const TensorImpl* const> operands) {
  node.type.device = device_for(node, operands);
  std::shared_ptr<TensorImpl> result;
  detail::SmallVector<void*, 1> results;
  if (ir::has_result(node.op)) {
    result = allocate(node.type.dtype, ir::evaluate(node.type.shape, {}), node.type.device);
    if (result->memory.elements() == 0) return result;
    results.push_back(result->memory.data);
  }
  detail::SmallVector<void*, 4> parameters;
  for (const TensorImpl* operand : operands) parameters.push_back(operand->memory.data);

  Generalizer call(node, operands, nullptr);
  if (ir::is_check(node.op)) {
    std::ranges::copy(std::string(OperatorScope::current()) + node.attributes.message, std::back_inserter(call.key));
  }
  runtime::Counters counters;
  const EagerPlans::Plan plans = EagerPlans::get().find_or_make(call.key, node, operands);
  plans->tune(call.symbols, counters);
  if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_operator(OperatorScope::current());
  plans->run({parameters, results, call.symbols});
  return result;
}

}  // namespace braze::frontend
