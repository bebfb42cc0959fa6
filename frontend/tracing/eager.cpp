#include "frontend/tracing/eager.hpp"

#include "driver/tuned_plans.hpp"
#include "frontend/tensor/call_table.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tensor/stride_pattern.hpp"
#include "frontend/tracing/devices.hpp"
#include "ir/graph/routines.hpp"
#include "runtime/host/timeline.hpp"

namespace braze::frontend {
namespace {

using ir::Expr;

constexpr size_t most_keys = 4096;  // a program uses a few hundred

/// Takes a call apart into a key, which picks the plan, and the values of that plan's symbols.
class Generalizer {
 public:
  /// Adds to `graph` as well, if there is one.
  Generalizer(const ir::Node& node, std::span<const TensorImpl* const> operands, ir::Graph* graph)
      : graph_(graph), keeps_sizes_(node.op != ir::Op::argsort && ir::find_routine(node.op) != nullptr) {
    // Binding them all keeps a new attribute from being forgotten.
    const auto& [value, combine, dim, dims, start, step, size, position, batch, summed, descending, triangle, block,
                 carried, sliced, pairs, message] = node.attributes;
    const runtime::Settings& settings = runtime::Settings::get();
    const Device device = node.type.device;
    add_to_key(settings.interpret.load(), device.kind, device.index, device != cpu && settings.is_deterministic,
               node.op, node.type.dtype, node.type.rank(), value.stored_bits(), combine, dim, step, position, batch,
               summed, descending, triangle, block, carried, sliced, pairs, dims.size());
    key.insert(key.end(), dims.begin(), dims.end());
    // An error names the user's operator, so checks have a plan for each.
    const std::string_view origin = ir::is_check(node.op) ? OperatorScope::current() : "";
    for (const std::string_view text : {origin, std::string_view(message)}) {
      add_to_key(text.size());
      key.insert(key.end(), text.begin(), text.end());
    }
    ir::Node general = graph != nullptr ? node : ir::Node();
    general.type.shape.clear();
    for (const Expr& each : node.type.shape) add_size(each.constant(), general.type.shape);
    for (const TensorImpl* operand : operands) add_operand(*operand, general);
    if ((describe(node.op).attributes & ir::has_start) != 0)
      general.attributes.start = add_symbol(start.constant(), true);
    if ((describe(node.op).attributes & ir::has_size) != 0) general.attributes.size = add_symbol(size.constant());
    if (graph == nullptr) return;

    general.origin = origin;
    const ir::Value result = graph->add(std::move(general));
    if (ir::has_result(node.op)) graph->results = {result};
  }

  std::vector<uint64_t> key;
  std::vector<int64_t> symbols;

 private:
  void add_to_key(auto... words) { key.insert(key.end(), {static_cast<uint64_t>(words)...}); }

  Expr add_symbol(int64_t value, bool is_signed = false) {
    symbols.push_back(value);
    return graph_ != nullptr ? graph_->add_symbol(fmt::format("s{}", symbols.size() - 1), is_signed) : 0;
  }

  /// Equal sizes share a symbol, which is how the graph knows that its shapes agree. 0 and 1 stay what they are.
  void add_size(int64_t size, ir::Shape& shape) {
    if (size < 2 || keeps_sizes_) {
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
    add_to_key(operand.dtype, memory.sizes.size(), memory.device.kind);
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
  bool keeps_sizes_;  // its shape rule relates them by more than equality
  Sizes size_symbols_;
};

using Loaded = std::shared_ptr<const driver::TunedPlans>;

Loaded find_or_make(std::span<const uint64_t> key, const ir::Node& node, std::span<const TensorImpl* const> operands) {
  auto& table = CallTable<Loaded, most_keys>::get();
  if (Loaded found = table.find(key)) return found;
  ir::Graph graph;
  graph.name = OperatorScope::current();
  const Generalizer general(node, operands, &graph);
  runtime::Counters counters;
  const auto made = std::make_shared<const driver::TunedPlans>(std::move(graph), counters, general.key.front() != 0);
  return table.update(general.key, [&](Loaded& known) { return known = known ? known : made; });
}

}  // namespace

std::shared_ptr<TensorImpl> run_at_once(ir::Node node, std::span<const TensorImpl* const> operands) {
  node.type.device = device_for(node, operands);
  std::shared_ptr<TensorImpl> result;
  detail::SmallVector<void*, 1> results;
  if (ir::has_result(node.op)) {
    result = allocate(node.type.dtype, ir::evaluate(node.type.shape, {}), node.type.device);
    if (result->memory.elements() == 0) return result;
    results.push_back(result->memory.data());
  }
  detail::SmallVector<void*, 4> parameters;
  for (const TensorImpl* operand : operands) parameters.push_back(operand->memory.data());

  const Generalizer call(node, operands, nullptr);
  runtime::Counters counters;
  const Loaded plans = find_or_make(call.key, node, operands);
  plans->tune(call.symbols, counters);
  if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_operator(OperatorScope::current());
  plans->run({parameters, results, call.symbols});
  return result;
}

}  // namespace braze::frontend
