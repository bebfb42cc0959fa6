// Whole operators, for which runtimes have their fast kernels.
#include <numbers>
#include <numeric>

#include "exporter/primitives.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::exporter {
namespace {

using Ints = std::vector<int64_t>;

/// A node, with the operands counted from the first after its parts.
struct Composite {
  const ir::Graph& graph;
  const ir::Node& node;
  const Use* use = nullptr;

  const ir::Node& operand(size_t i) const { return graph[node.operands.at(i + 1)]; }
  const ir::Type& type(size_t i) const { return operand(i).type; }
  size_t count() const { return node.operands.size() - 1; }
  bool has(size_t i) const { return type(i).dtype != boolean || type(i).shape != ir::Shape{0}; }
  bool is_number(size_t i) const { return operand(i).op == ir::Op::full; }
  float number(size_t i) const { return static_cast<float>(operand(i).attributes.value.real()); }
  int64_t option(size_t i) const { return node.attributes.dims.at(i); }

  Wire operator[](size_t i) const { return cast(use->whole(i + 1), held(node.type.dtype)); }
  Wire or_filled(size_t i, double value, const ir::Shape& shape) const {
    return has(i) ? (*this)[i] : expand((*this)[0].like(value), shape);
  }
};

/// The options of a convolution or a pool.
struct Windows {
  static constexpr size_t options_of_each = 5;

  Windows(const Composite& of, size_t others) : rank((of.node.attributes.dims.size() - others) / options_of_each) {
    for (size_t i = 0; i < rank * options_of_each; ++i) lists.at(i % options_of_each).push_back(of.option(i));
  }

  Attributes attributes(bool dilates) const {
    Ints pads = lists[3];
    pads.insert(pads.end(), lists[4].begin(), lists[4].end());
    Attributes all{{"kernel_shape", lists[0]}, {"strides", lists[1]}, {"pads", pads}};
    if (dilates) all.emplace_back("dilations", lists[2]);
    return all;
  }
  size_t end() const { return rank * options_of_each; }

  size_t rank;
  std::array<Ints, options_of_each> lists;
};

/// The operator takes a batch, and Braze's may have none.
Wire over_images(const Composite& c, size_t rank, const std::function<Wire(const Wire&)>& apply) {
  if (std::cmp_equal(c.type(0).rank(), rank + 2)) return apply(c[0]);
  return reshape(apply(node("Unsqueeze", {c[0], c[0].builder->sizes({0})})), c.node.type.shape);
}

Wire convolution(const Composite& c) {
  const bool is_transposed = c.node.attributes.message != "convolution";
  const Windows windows(c, is_transposed ? c.type(1).rank() - 1 : 1);
  Attributes attributes = windows.attributes(true);
  attributes.emplace_back("group", c.option(windows.end()));
  const auto& options = c.node.attributes.dims;
  if (is_transposed)
    attributes.emplace_back("output_padding",
                            Ints(options.end() - static_cast<ptrdiff_t>(windows.rank), options.end()));
  return over_images(c, windows.rank, [&](const Wire& x) {
    return node(is_transposed ? "ConvTranspose" : "Conv", c.has(2) ? Wires{x, c[1], c[2]} : Wires{x, c[1]}, attributes);
  });
}

// Runtimes pass over a NaN, and start from the lowest finite number. A second pool, over marks, finds both.
Wire max_pool(const Composite& c) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Windows windows(c, 1);
  return over_images(c, windows.rank, [&](const Wire& x) {
    auto pool = [&](const Wire& each) { return node("MaxPool", {each}, windows.attributes(true)); };
    const Wire marks = pool(where(is_nan(x), x.like(2), cast(-infinity < x, x.dtype)));
    return where(marks < 1, x.like(-infinity),
                 where(1 < marks, x.like(std::numeric_limits<double>::quiet_NaN()), pool(x)));
  });
}

Wire average_pool(const Composite& c) {
  const Windows windows(c, 2);
  Attributes attributes = windows.attributes(false);
  attributes.emplace_back("count_include_pad", c.option(windows.end() + 1));
  return over_images(c, windows.rank, [&](const Wire& x) { return node("AveragePool", {x}, attributes); });
}

// Before opset 22, runtimes differ on the last window when the count is rounded up.
bool rounds_down(const Composite& c) {
  return c.option(Windows(c, c.node.attributes.message == "max_pool" ? 1 : 2).end()) == 0;
}

Wire linear(const Composite& c) {
  if (c.type(0).rank() == 2 && c.type(1).rank() == 2)
    return node("Gemm", c.has(2) ? Wires{c[0], c[1], c[2]} : Wires{c[0], c[1]}, {{"transB", 1}});
  const Wire product = node("MatMul", {c[0], c.type(1).rank() == 2 ? transpose(c[1], {1, 0}) : c[1]});
  return c.has(2) ? product + c[2] : product;
}

bool has_depth(const Composite& c) { return c.type(0).shape.back() != 0; }

Wire layer_norm(const Composite& c) {
  const ir::Shape shape(c.type(0).shape.begin() + c.option(0), c.type(0).shape.end());
  Wires operands{c[0], c.or_filled(1, 1, shape)};
  if (c.has(2)) operands.push_back(c[2]);
  return node("LayerNormalization", operands, {{"axis", c.option(0)}, {"epsilon", c.number(3)}});
}

Wire channel_norm(const Composite& c) {
  const ir::Shape channels{c.type(0).shape[1]};
  Wires operands{c[0], c.or_filled(1, 1, channels), c.or_filled(2, 0, channels)};
  if (c.count() == 4) return node("InstanceNormalization", operands, {{"epsilon", c.number(3)}});
  operands.insert(operands.end(), {c[4], c[5]});
  return node("BatchNormalization", operands, {{"epsilon", c.number(3)}});
}

bool has_epsilon(const Composite& c) { return c.is_number(3); }

/// In the form that runtimes look for, before opset 20 gave it an operator.
Wire gelu(const Composite& c) {
  const Wire x = c[0];
  const Wire gate = node("Erf", {x / std::numbers::sqrt2}) + 1;
  return x * gate * 0.5;
}

Wire mean(const Composite& c) {
  const std::vector<int>& dims = c.node.attributes.dims;
  const Wire axes = c[0].builder->sizes({dims.begin(), dims.end()});
  return node("ReduceMean", {c[0], axes}, {{"keepdims", c.node.type.rank() == c.type(0).rank() ? 1 : 0}});
}

/// A longer sum would drift.
bool is_short_mean(const Composite& c) {
  ir::Expr length = 1;
  for (const int dim : c.node.attributes.dims) length *= c.type(0).shape.at(dim);
  return !c.node.attributes.dims.empty() && ir::provably_within(length - 1, longest_sum_in_f32);
}

Wire concatenation(const Composite& c) {
  Wires pieces;
  for (size_t i = 0; i < c.count(); ++i) pieces.push_back(c[i]);
  return concat(pieces, static_cast<int>(c.option(0)));
}

Wire attention(const Composite& c) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Wire query = c[0], value = c[2];
  Builder& builder = *query.builder;
  std::vector<int> order(c.type(1).rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order.rbegin()[1]);
  const Wire scores = node("MatMul", {query, transpose(c[1], order)}) * c[4];
  auto weigh = [&](const Wire& logits) { return node("Softmax", {logits}, {{"axis", -1}}); };
  if (!c.has(3) && c.option(0) == 0) return node("MatMul", {weigh(scores), value});

  const ir::Expr queries = c.type(0).shape.rbegin()[1], keys = c.type(1).shape.rbegin()[1];
  Wire is_allowed = c.has(3) ? c.use->whole(4) : builder.iota(keys) <= reshape(builder.iota(queries), {queries, 1});
  const bool adds = is_allowed.dtype != boolean;
  if (adds) is_allowed = ~equal(c[3], -infinity);
  is_allowed = node("Expand", {is_allowed, builder.sizes({1, keys})});
  const Wire marks = cast(is_allowed, value.dtype);
  const Wire weights = weigh(where(is_allowed, adds ? scores + c[3] : scores, scores.like(-infinity)));
  // A masked value adds nothing, even if it is not finite. Such values are rare, and need two more products.
  auto branch = [&](const std::function<Wire()>& make) {
    return builder.subgraph({}, {c.node.type.with(value.dtype)}, [&](const Wires&) { return Wires{make()}; });
  };
  const Subgraph plain = branch([&] { return node("MatMul", {weights, value}); });
  const Subgraph careful = branch([&] {
    const Wire is_finite = abs(value) < infinity;
    const Wire is_spoilt = 0 < node("MatMul", {marks, cast(~is_finite, value.dtype)});
    return where(is_spoilt, node("MatMul", {weights, value}),
                 node("MatMul", {weights, where(is_finite, value, value.like(0))}));
  });
  const Wire are_finite = abs(node("ReduceSum", {value}, {{"keepdims", 0}})) < infinity;
  Wire result = builder.add("If", {are_finite}, {value.dtype}, {{"then_branch", plain}, {"else_branch", careful}})[0];
  if (!c.has(3)) return result;
  return where(0 < node("ReduceSum", {marks, builder.sizes({-1})}), result, result.like(0));
}

bool always(const Composite& /*composite*/) { return true; }

struct Mapping {
  std::string_view name;
  size_t operands, options;  // at least
  Wire (*map)(const Composite&);
  bool (*applies)(const Composite&) = always;
  bool moves_only = false;  // so it takes any dtype. Runtimes have the others for f32 alone.
};

bool has_dimension(const Composite& c) { return c.type(0).rank() > 0; }

const std::array mappings{
    Mapping{"attention", 5, 1, attention, [](const Composite& c) { return c.type(1).elements() != 0; }},
    Mapping{"avg_pool", 1, 7, average_pool, rounds_down},
    Mapping{"batch_norm", 6, 0, channel_norm, has_epsilon},
    Mapping{"cat", 1, 1, concatenation, always, true},
    Mapping{"convolution", 3, 6, convolution},
    Mapping{"embedding", 2, 0, [](const Composite& c) { return take(c[0], 0, c.use->whole(2)); }, always, true},
    Mapping{"gelu", 1, 0, gelu},
    Mapping{"global_avg_pool", 1, 0, [](const Composite& c) { return node("GlobalAveragePool", {c[0]}); }},
    Mapping{"hardtanh", 3, 0, [](const Composite& c) { return node("Clip", {c[0], c[1], c[2]}); }},
    Mapping{"instance_norm", 4, 0, channel_norm, has_epsilon},
    Mapping{"layer_norm", 4, 1, layer_norm, has_epsilon},
    Mapping{"linear", 3, 0, linear, has_depth},
    Mapping{"log_softmax", 1, 1, [](const Composite& c) { return node("LogSoftmax", {c[0]}, {{"axis", c.option(0)}}); },
            has_dimension},
    Mapping{"matmul", 2, 0, [](const Composite& c) { return node("MatMul", {c[0], c[1]}); }, has_depth},
    Mapping{"max_pool", 1, 6, max_pool, rounds_down},
    Mapping{"mean", 1, 0, mean, is_short_mean},
    Mapping{"relu", 1, 0, [](const Composite& c) { return node("Relu", {c[0]}); }},
    Mapping{"softmax", 1, 1, [](const Composite& c) { return node("Softmax", {c[0]}, {{"axis", c.option(0)}}); },
            has_dimension},
    Mapping{"transposed_convolution", 3, 7, convolution},
};

/// Null unless it is to be written whole.
const Mapping* find_mapping(const Composite& c) {
  const auto* found = std::ranges::find(mappings, c.node.attributes.message, &Mapping::name);
  if (found == mappings.end() || c.count() < found->operands || c.node.attributes.dims.size() < found->options)
    return nullptr;
  const bool has_kernel =
      found->moves_only || (held(c.node.type.dtype) == f32 && c.type(0).dtype != f64 && c.type(0).elements() != 0);
  return has_kernel && found->applies(c) ? found : nullptr;
}

}  // namespace

ir::Graph choose_composites(const ir::Graph& graph) {
  return rewrite(graph, choose_composites, [](ir::Graph& out, ir::Node node, ir::Value) {
    if (node.op != ir::Op::composite) return out.add(std::move(node));
    if (find_mapping({out, node}) == nullptr) return node.operands[0];
    node.operands[0] =
        out.add({.op = ir::Op::full, .type = node.type, .attributes = {.value = ir::Scalar().to(node.type.dtype)}});
    return out.add(std::move(node));
  });
}

Wire map_composite(const Use& use, const ir::Graph& graph) {
  const Composite composite{graph, use.node, &use};
  const Mapping& mapping = *std::ranges::find(mappings, use.node.attributes.message, &Mapping::name);
  return mapping.moves_only ? mapping.map(composite) : narrowed(mapping.map(composite), use.node.type.dtype);
}

}  // namespace braze::exporter
