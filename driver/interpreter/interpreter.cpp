// Runs a graph one node at a time, with no compiler.
#include <algorithm>

#include "driver/interpreter/dense.hpp"
#include "driver/interpreter/interpreter.hpp"
#include "driver/llvm/call_sites.hpp"
#include "ir/graph/routines.hpp"
#include "ir/passes/passes.hpp"
#include "runtime/routines/routines.hpp"

namespace braze::driver {
namespace {

using namespace interpreter;
using ir::Op;

struct Write {
  int parameter;
  Dense offsets, values;
};

/// Routines and custom operators work on memory, so the elements go there and back.
class Memory {
 public:
  Memory(const ir::Type& type, std::span<const int64_t> symbols, const Dense* dense)
      : dtype_(type.dtype), sizes_(ir::evaluate(type.shape, symbols)), words_(count_of(sizes_) + 1) {
    for (size_t i = 0; dense != nullptr && i < dense->elements.size(); ++i) dense->elements[i].store(element(i));
  }

  void* data() { return words_.data(); }
  ir::Argument argument() { return {data(), dtype_, sizes_}; }

  Dense to_dense() {
    size_t next = 0;
    return tabulate(sizes_, [&](const Sizes&) { return Scalar::load(element(next++), dtype_); });
  }

 private:
  void* element(size_t i) { return static_cast<std::byte*>(data()) + i * itemsize(dtype_); }

  DType dtype_;
  Sizes sizes_;
  std::vector<int64_t> words_;
};

std::vector<Dense> run_custom(const ir::Node& node, const std::vector<Dense>& operands,
                              std::span<const int64_t> symbols) {
  if (!node.callback) ir::fail_for_lack_of_callback(node.attributes.message);
  std::vector<ir::Type> types = parameter_types(*node.regions[0]);
  const std::vector<ir::Type> made = result_types(node);
  types.insert(types.end(), made.begin() + node.attributes.carried, made.end());
  std::vector<Memory> memory;
  std::vector<ir::Argument> all;
  all.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    all.push_back(memory.emplace_back(types[i], symbols, i < operands.size() ? &operands[i] : nullptr).argument());
  (*node.callback)(std::span(all).first(operands.size()), std::span(all).subspan(operands.size()), cpu);

  std::vector<Dense> results;
  for (size_t i = 0; i < all.size(); ++i) {
    if (std::cmp_less(i, node.attributes.carried) || i >= operands.size()) results.push_back(memory[i].to_dense());
  }
  return results;
}

/// One run of one graph or region.
class Evaluation {
 public:
  Evaluation(const ir::Graph& graph, std::span<const int64_t> symbols)
      : graph_(graph), symbols_(symbols), values_(graph.nodes.size()), tuples_(graph.nodes.size()) {}

  std::vector<Dense> run(std::vector<Dense> arguments) {
    std::vector<int> uses = ir::count_uses(graph_);
    for (ir::Value value = 0; value < graph_.size(); ++value) {
      const ir::Node& node = graph_[value];
      if (node.op == Op::parameter) {
        values_[value] = std::move(arguments[node.attributes.position]);
      } else if (category(node.op) == ir::Category::effect) {
        apply_effect(node);
      } else if (category(node.op) == ir::Category::control) {
        tuples_[value] = run_control(node);
      } else if (node.op == Op::result) {
        values_[value] = tuples_[node.operands[0]][node.attributes.position];
      } else if (ir::find_routine(node.op) != nullptr) {
        values_[value] = run_routine(node);
      } else {
        values_[value] = compute(node, values_, symbols_);
      }
      for (const ir::Value operand : node.operands) {
        if (--uses[operand] == 0) values_[operand] = {};
      }
    }
    std::vector<Dense> results;
    results.reserve(graph_.results.size());
    for (const ir::Value result : graph_.results) results.push_back(values_[result]);
    return results;
  }

  std::vector<Write> writes;

 private:
  const Dense& operand(const ir::Node& node, size_t position) const { return values_[node.operands[position]]; }

  /// A routine has no plainer definition than its code for the CPU, which has tests of its own.
  Dense run_routine(const ir::Node& node) const {
    ir::RoutineCall call{node.op, node.attributes};
    ir::Function function;
    std::vector<Memory> memory;
    std::vector<void*> arrays;
    auto add = [&](const ir::Type& type, const Dense* dense) {
      function.arrays.push_back({.type = type, .strides = {}});
      arrays.push_back(memory.emplace_back(type, symbols_, dense).data());
      return ir::View{static_cast<int>(arrays.size()) - 1, 0, type.shape, ir::contiguous_strides(type.shape)};
    };
    for (const ir::Value each : node.operands) call.operands.push_back(add(graph_.type(each), &values_[each]));
    for (const ir::RoutineResult& each : signature_of(graph_, node).results)
      call.results.push_back(add(each.type, nullptr));
    runtime::Arguments arguments(call, function, symbols_);
    arguments.bind(arrays);
    const runtime::CpuEntry& entry = *runtime::routine_for(call).on_cpu;
    std::vector<std::byte> workspace(entry.workspace_bytes(arguments));
    entry.run(arguments, workspace);
    return memory[node.operands.size() + node.attributes.position].to_dense();
  }

  /// The destination's views, taken of the parameter's offsets, say where each element goes.
  void note_write(const ir::Node& node) {
    const std::vector<ir::Value> chain = ir::view_chain(graph_, node.operands[0]);
    const int parameter = graph_.parameter_position(chain.back());
    const Sizes strides = ir::evaluate(graph_.parameters[parameter].strides, symbols_);
    Dense offsets = tabulate(ir::evaluate(graph_.type(chain.back()).shape, symbols_),
                             [&](const Sizes& index) { return Scalar::from_integer(offset_of(index, strides), i64); });
    for (size_t i = chain.size() - 1; i-- > 0;) offsets = take_view(graph_[chain[i]], offsets, symbols_);
    writes.push_back({parameter, std::move(offsets), operand(node, 1)});
  }

  void apply_effect(const ir::Node& node) {
    if (node.op == Op::fence) return;
    if (node.op == Op::write) return note_write(node);
    const int64_t start = evaluate(node.attributes.start, symbols_);
    const int64_t size = evaluate(node.attributes.size, symbols_);
    std::optional<int64_t> offender;
    for (const Scalar element : operand(node, 0).elements) {
      const int64_t value = element.integer();
      const bool fails = node.op == Op::check ? value == 0 : value < start || value >= size;
      if (fails) offender = std::max(offender.value_or(value), value);
    }
    if (offender) raise_at(describe_failure(check_of(node), *offender, symbols_), node.site, true);
  }

  std::vector<Dense> run_control(const ir::Node& node) const {
    std::vector<Dense> arguments;
    for (const ir::Value input : passed_operands(node)) arguments.push_back(values_[input]);
    if (node.op == Op::custom) return run_custom(node, arguments, symbols_);
    if (node.op == Op::loop) return run_loop(node, arguments);
    if (node.op == Op::while_loop) {
      while (arguments[0].elements[0].integer() != 0)
        std::ranges::move(run_region(node, 0, arguments), arguments.begin());
      return arguments;
    }
    const bool chooses = node.op == Op::cond;
    return run_region(node, chooses ? ir::chosen_region(operand(node, 0).elements[0], node.regions.size()) : 0,
                      arguments);
  }

  std::vector<Dense> run_region(const ir::Node& node, size_t region, const std::vector<Dense>& arguments) const {
    Evaluation inner(*node.regions[region], symbols_);
    std::vector<Dense> results = inner.run(arguments);
    for (const auto& [carry, offsets, values] : inner.writes) {
      for (size_t i = 0; i < values.elements.size(); ++i)
        results[carry].elements[offsets.elements[i].integer()] = values.elements[i];
    }
    return results;
  }

  std::vector<Dense> run_loop(const ir::Node& node, const std::vector<Dense>& operands) const {
    const ir::Attributes& at = node.attributes;
    std::vector<Dense> results;
    for (const ir::Type& type : ir::result_types(node))
      results.push_back(tabulate(ir::evaluate(type.shape, symbols_), [](const Sizes&) { return Scalar(); }));
    std::vector<Dense> arguments = operands;
    const int64_t steps = evaluate(at.size, symbols_);
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t row = at.descending ? steps - 1 - step : step;
      for (int i = at.carried; i < at.carried + at.sliced; ++i) {
        arguments[i].shape.assign(operands[i].shape.begin() + 1, operands[i].shape.end());
        const int64_t count = count_of(arguments[i].shape);
        const auto first = operands[i].elements.begin() + row * count;
        arguments[i].elements.assign(first, first + count);
      }
      std::vector<Dense> made = run_region(node, 0, arguments);
      std::move(made.begin(), made.begin() + at.carried, arguments.begin());
      for (size_t i = at.carried; i < made.size(); ++i)
        std::ranges::copy(made[i].elements, results[i].elements.begin() + row * std::ssize(made[i].elements));
    }
    std::move(arguments.begin(), arguments.begin() + at.carried, results.begin());
    return results;
  }

  const ir::Graph& graph_;
  std::span<const int64_t> symbols_;
  std::vector<Dense> values_;
  std::vector<std::vector<Dense>> tuples_;  // the results of control nodes
};

class Interpreter final : public runtime::Executable {
 public:
  explicit Interpreter(ir::Graph graph) : graph_(std::move(graph)) {}

  void run(const runtime::Bindings& bindings) const override {
    std::vector<Dense> arguments;
    for (int position = 0; position < std::ssize(graph_.parameters); ++position) {
      const ir::Type& type = graph_.type(graph_.parameters[position].value);
      const Sizes strides = ir::evaluate(graph_.parameters[position].strides, bindings.symbols);
      arguments.push_back(tabulate(ir::evaluate(type.shape, bindings.symbols), [&](const Sizes& index) {
        return Scalar::load(address(bindings.parameters[position], offset_of(index, strides), type.dtype), type.dtype);
      }));
    }
    Evaluation evaluation(graph_, bindings.symbols);
    const std::vector<Dense> results = evaluation.run(std::move(arguments));
    for (size_t position = 0; position < results.size(); ++position) {
      auto* next = static_cast<std::byte*>(bindings.results[position]);
      for (const Scalar element : results[position].elements)
        element.store(std::exchange(next, next + itemsize(element.dtype())));
    }
    for (const auto& [parameter, offsets, values] : evaluation.writes) {
      for (size_t i = 0; i < values.elements.size(); ++i) {
        const Scalar value = values.elements[i];
        value.store(address(bindings.parameters[parameter], offsets.elements[i].integer(), value.dtype()));
      }
    }
  }

  void explain(std::span<const int64_t> /*symbols*/, Explanation& /*explanation*/) const override {}

 private:
  static std::byte* address(void* base, int64_t offset, DType dtype) {
    return static_cast<std::byte*>(base) + offset * itemsize(dtype);
  }

  ir::Graph graph_;
};

}  // namespace

std::unique_ptr<runtime::Executable> make_interpreter(const ir::Graph& graph) {
  return std::make_unique<Interpreter>(split_complex(graph));
}

}  // namespace braze::driver
