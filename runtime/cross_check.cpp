#include "runtime/cross_check.hpp"

#include <cmath>
#include <cstring>
#include <deque>

#include "ir/diagnostics.hpp"
#include "ir/text.hpp"

namespace braze::runtime {
namespace {

/// Relative to the largest element, or to 1. It leaves a third of the digits to the order of sums and to cancellation.
double tolerance_of(DType dtype) {
  if (ir::is_half(dtype)) return 2e-2;
  if (dtype == f32) return 1e-4;
  return dtype == f64 ? 1e-10 : 0;
}

/// A copy of the memory that a tensor spans, for the interpreter to write to.
struct Shadow {
  std::string name;
  DType dtype;
  const std::byte* original;
  std::vector<std::byte> copy{};

  std::optional<std::string> find_difference() const {
    auto load = [&](const std::byte* bytes, size_t offset) { return ir::Scalar::load(bytes + offset, dtype); };
    double largest = 1;
    for (size_t offset = 0; offset < copy.size(); offset += itemsize(dtype)) {
      if (const double value = load(copy.data(), offset).real(); std::isfinite(value))
        largest = std::max(largest, std::abs(value));
    }
    for (size_t offset = 0; offset < copy.size(); offset += itemsize(dtype)) {
      const ir::Scalar got = load(original, offset);
      const ir::Scalar wanted = load(copy.data(), offset);
      if (got == wanted || std::abs(got.real() - wanted.real()) < largest * tolerance_of(dtype)) continue;
      return fmt::format("element {} of {} is {}, and {} in the interpreter", offset / itemsize(dtype), name,
                         to_string(got), to_string(wanted));
    }
    return std::nullopt;
  }
};

}  // namespace

std::optional<std::string> run_beside_interpreter(const ir::Graph& graph, const Executable& plan,
                                                  const Bindings& bindings) {
  std::deque<Shadow> shadows;
  auto shadow = [&](std::string name, const ir::Type& type, const std::vector<ir::Expr>& strides,
                    void* first) -> void* {
    int64_t low = 0;
    int64_t high = 0;
    for (int d = 0; d < type.rank(); ++d) {
      const int64_t reach = evaluate((type.shape[d] - 1) * strides[d] * itemsize(type.dtype), bindings.symbols);
      (reach < 0 ? low : high) += reach;
    }
    if (evaluate(type.elements(), bindings.symbols) == 0) return first;
    const auto* begin = static_cast<const std::byte*>(first) + low;
    shadows.push_back({std::move(name), type.dtype, begin, {begin, begin + (high - low) + itemsize(type.dtype)}});
    return shadows.back().copy.data() - low;
  };

  std::vector<void*> parameters(bindings.parameters.begin(), bindings.parameters.end());
  for (const ir::Node& node : graph.nodes) {
    if (node.op != ir::Op::write) continue;
    const int position = graph.parameter_position(ir::view_chain(graph, node.operands[0]).back());
    const auto& [value, name, strides] = graph.parameters[position];
    if (parameters[position] == bindings.parameters[position])
      parameters[position] = shadow(name, graph.type(value), strides, parameters[position]);
  }
  std::vector<void*> results;
  for (const ir::Value result : graph.results) {
    const ir::Type& type = graph.type(result);
    results.push_back(shadow(fmt::format("result {}", results.size()), type, ir::contiguous_strides(type.shape),
                             bindings.results[results.size()]));
  }

  make_interpreter(graph)->run({parameters, results, bindings.symbols});
  plan.run(bindings);
  for (const Shadow& each : shadows) {
    if (const auto difference = each.find_difference())
      return fmt::format("BRAZE_CHECK: in {}, {}", ir::quote_name(graph.name), *difference);
  }
  return std::nullopt;
}

}  // namespace braze::runtime
