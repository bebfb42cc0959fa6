#include "frontend/autodiff/linearity.hpp"

#include <algorithm>

namespace braze::frontend {
namespace {

using ir::Op;

/// In those of its operands that vary.
bool is_linear_step(const ir::Node& node, const std::vector<bool>& varies) {
  const ir::Combine combine = node.attributes.combine;
  switch (node.op) {
    case Op::neg:
    case Op::add:
    case Op::sub:
    case Op::select:
    case Op::complex:
    case Op::real:
    case Op::imag:
    case Op::fft:
    case Op::ifft:
    case Op::rfft:
    case Op::irfft:
    case Op::update:
    case Op::gather:
    case Op::result: return true;
    case Op::cast: return ir::is_inexact(node.type.dtype);
    case Op::mul:
    case Op::contract:
    case Op::scores:
    case Op::mix: return !varies[0] || !varies[1];
    case Op::div: return !varies[1];
    case Op::scatter:
    case Op::reduce:
    case Op::scan: return combine == ir::Combine::add || combine == ir::Combine::set;
    default: return !node.regions.empty() || (category(node.op) == ir::Category::view && node.op != Op::detach);
  }
}

}  // namespace

bool is_linear(const ir::Graph& graph, ir::Value begin, const Values& inputs, const Values& results) {
  std::unordered_map<ir::Value, bool> varying;  // and whether each is linear
  for (const ir::Value input : inputs) varying[input] = true;
  auto is_still_linear = [&](ir::Value value) { return !varying.contains(value) || varying.at(value); };
  for (ir::Value value = begin; value < graph.size(); ++value) {
    const ir::Node& node = graph[value];
    std::vector<bool> varies;
    varies.reserve(node.operands.size());
    for (const ir::Value operand : node.operands) varies.push_back(varying.contains(operand));
    if (std::ranges::count(varies, true) > 0)
      varying[value] = std::ranges::all_of(node.operands, is_still_linear) && is_linear_step(node, varies);
  }
  return std::ranges::all_of(results, is_still_linear);
}

}  // namespace braze::frontend
