#include "importer/operators/patterns.hpp"

#include <unordered_map>

#include "importer/operators/shared.hpp"

namespace braze::importer {
namespace {

// What follows a node's own two inputs. Only a trace knows their shapes and values, so it may still take the parts.
enum AttentionInput : uint8_t { weights, values, queries, keys, factor, divisor, mask, replacement };
enum LogSoftmaxInput : uint8_t { shifted, logarithm, logits, maxima, sums };

Results whole_attention(const Call& c) {
  const Tensor query = c[queries], key = c[keys], value = c[values];
  const Shape scores = c[weights].shape();
  auto number = [&](size_t input, double otherwise) -> std::optional<double> {
    if (!c.has(input)) return otherwise;
    const std::optional<Reals> known =
        c.value(input).literal() != nullptr ? detail::known_numbers(c[input]) : std::nullopt;
    return known && known->size() == 1 ? std::optional(known->front()) : std::nullopt;
  };
  auto has_batch = [&](const Tensor& x) {
    return x.dim() == std::ssize(scores) && part(x.shape(), 0, x.dim() - 2) == part(scores, 0, x.dim() - 2);
  };
  const std::optional<double> times = number(factor, 1), over = number(divisor, 1);
  const bool is_along_keys =
      Call::wrap_axis(c.integer("axis", c.opset() < 13 ? 1 : -1), std::ssize(scores)) + 1 == std::ssize(scores);
  if (!detail::is_tracing() || scores.size() < 2 || !is_along_keys || !times || !over || number(replacement, 0) != 0 ||
      !has_batch(query) || !has_batch(key) || !has_batch(value) || query.size(-2) != scores[-2] ||
      key.size(-1) != scores[-1])
    return matmul(c[weights], value);
  const auto [result, logarithms] = attention_with_logsumexp(query, transpose(key, -1, -2), value,
                                                             {.attn_mask = c.optional(mask), .scale = *times / *over});
  // The softmax of such a row is NaN.
  return where(unsqueeze(isfinite(logarithms), -1), result,
               c.has(replacement) ? 0 : std::numeric_limits<double>::quiet_NaN());
}

Results whole_log_softmax(const Call& c) {
  const Shape shape = c[logits].shape(), reduced = c[sums].shape();
  Ints axes;
  for (int64_t d = 0; shape.size() == reduced.size() && d < std::ssize(shape); ++d) {
    if (detail::exact_value(shape[d] - reduced[d]) != 0) axes.push_back(d);
  }
  return axes.size() == 1 && c[maxima].shape() == reduced ? precise_log_softmax(c[logits], axes.front())
                                                          : c[shifted] - c[logarithm];
}

class Matcher {
 public:
  explicit Matcher(const Graph& graph) {
    for (const int output : graph.outputs) ++uses_[output];
    for (const Node& node : graph.nodes) {
      for (const int input : node.inputs) ++uses_[input];
      if (!node.outputs.empty()) producers_[node.outputs.front()] = &node;
    }
  }

  /// MatMul(Softmax(MatMul(queries, keys) * factor / divisor + mask), values), where PyTorch replaces a NaN.
  void match_attention(Node& product) {
    std::vector inputs(replacement + 1, left_out);
    std::ranges::copy(product.inputs, inputs.begin());
    int value = inputs[weights];
    if (uses_[value] != 1) return;
    if (const Node* choice = made_by(value, "Where", 3)) {
      const Node* test = made_by(choice->inputs[0], "IsNaN", 1);
      if (test == nullptr || test->inputs[0] != choice->inputs[2]) return;
      inputs[replacement] = choice->inputs[1];
      value = choice->inputs[2];
    }
    const Node* softmax = made_by(value, "Softmax", 1);
    if (softmax == nullptr) return;
    value = softmax->inputs[0];
    for (const auto& [op, input] : {std::pair("Add", mask), {"Div", divisor}, {"Mul", factor}}) {
      if (const Node* step = made_by(value, op, 2))
        std::tie(value, inputs[input]) = std::pair(step->inputs[0], step->inputs[1]);
    }
    const Node* scores = made_by(value, "MatMul", 2);
    if (scores == nullptr || scores->inputs.size() != 2 || uses_[value] != 1) return;
    std::ranges::copy(scores->inputs, inputs.begin() + queries);
    product.inputs = std::move(inputs);
    product.attributes = softmax->attributes;
    product.run = whole_attention;
  }

  /// shifted - Log(ReduceSum(Exp(shifted))), where shifted is x - ReduceMax(x).
  void match_log_softmax(Node& difference) const {
    const Node* shift = made_by(difference.inputs[shifted], "Sub", 2);
    const Node* largest = shift == nullptr ? nullptr : made_by(shift->inputs[1], "ReduceMax", 1);
    const Node* log = made_by(difference.inputs[logarithm], "Log", 1);
    const Node* sum = log == nullptr ? nullptr : made_by(log->inputs[0], "ReduceSum", 1);
    const Node* exp = sum == nullptr ? nullptr : made_by(sum->inputs[0], "Exp", 1);
    if (largest == nullptr || exp == nullptr || largest->inputs[0] != shift->inputs[0] ||
        exp->inputs[0] != difference.inputs[shifted])
      return;
    difference.inputs.insert(difference.inputs.end(), {shift->inputs[0], shift->inputs[1], log->inputs[0]});
    difference.run = whole_log_softmax;
  }

 private:
  const Node* made_by(int value, std::string_view op, size_t fewest_inputs) const {
    const auto found = producers_.find(value);
    return found != producers_.end() && found->second->op == op && found->second->inputs.size() >= fewest_inputs
               ? found->second
               : nullptr;
  }

  std::unordered_map<int, const Node*> producers_;
  std::unordered_map<int, int> uses_;
};

}  // namespace

void recognize_patterns(Graph& graph) {
  Matcher matcher(graph);
  for (Node& node : graph.nodes) {
    if (node.inputs.size() == 2 && node.op == "MatMul") matcher.match_attention(node);
    if (node.inputs.size() == 2 && node.op == "Sub") matcher.match_log_softmax(node);
  }
}

}  // namespace braze::importer
