#include "driver/interpreter/cross_check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>

#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

/// Relative to the largest element, or to 1. It leaves a third of the digits to the order of sums and to cancellation.
double tolerance_of(DType dtype) {
  if (ir::is_half(dtype)) return 2e-2;
  if (dtype == f32) return 1e-4;
  return dtype == f64 ? 1e-10 : 0;
}

/// A copy of a tensor, with its strides, for the interpreter to write to.
class Shadow {
 public:
  Shadow(std::string name, DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides,
         const void* first)
      : name_(std::move(name)), dtype_(dtype), original_(static_cast<const std::byte*>(first)) {
    for (size_t d = 0; d < sizes.size(); ++d) {
      for (const int64_t outer : std::exchange(offsets_, {})) {
        for (int64_t i = 0; i < sizes[d]; ++i) offsets_.push_back(outer + i * strides[d] * itemsize(dtype));
      }
    }
    if (offsets_.empty()) return;
    const auto [low, high] = std::ranges::minmax(offsets_);
    bytes_.resize(high - low + itemsize(dtype));
    copy_ = bytes_.data() - low;
    for (const int64_t offset : offsets_) std::memcpy(copy_ + offset, original_ + offset, itemsize(dtype));
  }

  void* data() const { return copy_; }

  std::optional<std::string> find_difference() const {
    double largest = 1;
    for (const int64_t offset : offsets_) {
      const double value = ir::Scalar::load(copy_ + offset, dtype_).real();
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const auto got = ir::Scalar::load(original_ + offsets_[i], dtype_);
      const auto wanted = ir::Scalar::load(copy_ + offsets_[i], dtype_);
      if (got == wanted || std::abs(got.real() - wanted.real()) < largest * tolerance_of(dtype_)) continue;
      return fmt::format("element {} of {} is {}, and {} in the interpreter", i, name_, to_string(got),
                         to_string(wanted));
    }
    return std::nullopt;
  }

 private:
  std::string name_;
  DType dtype_;
  const std::byte* original_;
  std::vector<int64_t> offsets_{0};  // of the elements, in bytes
  std::vector<std::byte> bytes_;
  std::byte* copy_ = nullptr;
};

}  // namespace

std::optional<std::string> run_beside_interpreter(const ir::Graph& graph, const runtime::Executable& plan,
                                                  const runtime::Bindings& bindings) {
  if (has_complex_values(graph)) return run_beside_interpreter(split_complex(graph), plan, bindings);
  std::deque<Shadow> shadows;
  auto shadow = [&](std::string name, const ir::Type& type, const std::vector<ir::Expr>& strides, void* first) {
    return shadows
        .emplace_back(std::move(name), type.dtype, ir::evaluate(type.shape, bindings.symbols),
                      ir::evaluate(strides, bindings.symbols), first)
        .data();
  };

  std::vector<void*> parameters(bindings.parameters.begin(), bindings.parameters.end());
  for (const ir::Node& node : graph.nodes) {
    if (node.op != ir::Op::write) continue;
    const int position = written_parameter(graph, node);
    const auto& [value, name, strides, kind] = graph.parameters[position];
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

}  // namespace braze::driver
