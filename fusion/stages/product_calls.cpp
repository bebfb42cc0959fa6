#include "fusion/stages/product_calls.hpp"

#include <algorithm>

#include "fusion/stages/convolutions.hpp"

namespace braze::fusion {
namespace {

using ir::Op;
using ir::Value;

/// The addend, if it is the same along all of the product's dimensions but [first, end).
std::optional<Factor> find_bias(const ir::Graph& graph, const Epilogue& epilogue, int first, int end) {
  const ir::Shape& shape = graph.type(epilogue.product).shape;
  const ir::Index index = axes_over(shape);
  const Shown addend{epilogue.addend, ir::index_before_reshape(index, shape, graph.type(epilogue.addend).shape)};
  return find_dense(graph, addend, {index.begin() + first, index.begin() + end},
                    {shape.begin() + first, shape.begin() + end}, graph.type(epilogue.last).dtype);
}

bool add_bias(ProductCall& call, const std::optional<Factor>& bias) {
  if (bias) call.operands.push_back(*bias);
  return bias.has_value();
}

std::optional<ProductCall> describe_matmul(const ir::Graph& graph, const Epilogue& epilogue) {
  const ir::Node& product = graph[epilogue.product];
  const auto [left, right] = find_factors(graph, product);
  const ir::Shape sizes{left.view.sizes[0], left.view.sizes[1], right.view.sizes[2]};
  ProductCall call{{left, right}, {-1, 0, sizes, ir::contiguous_strides(sizes)}};
  if (epilogue.last == epilogue.product) return call;
  const DType dtype = graph.type(epilogue.last).dtype;
  if (graph.type(left.stored).dtype != dtype || !is_floating_point(dtype)) return std::nullopt;
  if (epilogue.addend == ir::no_value) return call;
  const int first_column = graph.type(product.operands[0]).rank() - product.attributes.summed;
  if (sizes[0] != 1 || !add_bias(call, find_bias(graph, epilogue, first_column, product.type.rank())))
    return std::nullopt;
  return call;
}

}  // namespace

std::optional<Epilogue> find_epilogue(const ir::Graph& graph, std::span<const int> uses, Value last) {
  auto behind_reshapes = [&](Value value) {
    while (uses[value] == 1 && graph[value].op == Op::reshape) value = graph[value].operands[0];
    return value;
  };
  auto is = [&](Value value, Op op) { return graph[value].op == op && (value == last || uses[value] == 1); };
  Epilogue found{last, last};
  if (is(last, Op::cast) && ir::is_half(graph.type(last).dtype))
    found.product = behind_reshapes(graph[last].operands[0]);
  if (is(found.product, Op::add)) {
    const std::vector<Value>& terms = graph[found.product].operands;
    const size_t side = is(behind_reshapes(terms[0]), Op::contract) ? 0 : 1;
    found = {behind_reshapes(terms[side]), last, terms[1 - side]};
  }
  // The routine runs in the place of the last node, by when these could have overwritten its factors.
  auto works_in_place = [](const ir::Node& node) {
    return node.op == Op::update || node.op == Op::scatter || category(node.op) == ir::Category::control;
  };
  if (found.product == last || !is(found.product, Op::contract) ||
      std::any_of(graph.nodes.begin() + found.product, graph.nodes.begin() + last, works_in_place))
    return std::nullopt;
  return found;
}

std::optional<ProductCall> describe_product(const ir::Graph& graph, const Epilogue& epilogue, const Target& target,
                                            bool has_array) {
  const ir::Node& product = graph[epilogue.product];
  const DType dtype = graph.type(epilogue.last).dtype;
  std::optional<ProductCall> call = target.has_convolution_routine && is_floating_point(dtype)
                                        ? find_convolution(graph, product, dtype)
                                        : std::nullopt;
  if (!call) return describe_matmul(graph, epilogue);
  if (call->convolution->gives_filters) {
    const bool keeps_shape = graph.type(epilogue.last).shape == product.type.shape;
    return keeps_shape && !has_array && epilogue.addend == ir::no_value ? call : describe_matmul(graph, epilogue);
  }
  if (epilogue.addend == ir::no_value) return call;
  // The bias costs a pass of its own, which only pays if the sums then need not be stored in f32.
  const int first_position = product.type.rank() - static_cast<int>(call->convolution->strides.size());
  if (!ir::is_half(dtype) || !add_bias(*call, find_bias(graph, epilogue, 1, first_position))) return std::nullopt;
  return call;
}

}  // namespace braze::fusion
