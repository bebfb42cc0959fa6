#include "braze/control.hpp"
#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

using Activation = std::function<Tensor(const Tensor&)>;

/// For each direction in turn. Each takes the next alpha and beta if it needs them.
std::vector<Activation> activations_of(const Call& c, const Texts& usual, size_t directions) {
  Texts names = c.attribute("activations", usual);
  while (names.size() < directions * usual.size() && !names.empty())
    names.push_back(names[names.size() - std::min(names.size(), usual.size())]);
  support::require(!names.empty(), "it has no activations");
  const std::array lists{c.attribute("activation_alpha", Reals()), c.attribute("activation_beta", Reals())};
  std::array<size_t, 2> taken{};
  auto next = [&](size_t list, double otherwise) {
    return taken.at(list) < lists.at(list).size() ? lists.at(list)[taken.at(list)++] : otherwise;
  };
  auto find = [&](std::string name) -> Activation {
    std::ranges::transform(name, name.begin(), [](char letter) { return letter | ' '; });  // lower case
    if (name == "relu") return relu;
    if (name == "tanh") return [](const Tensor& x) { return tanh(x); };
    if (name == "sigmoid") return sigmoid;
    if (name == "softsign") return softsign;
    if (name == "softplus") return [](const Tensor& x) { return -logsigmoid(-x); };
    if (name == "leakyrelu") return [a = next(0, 0.01F)](const Tensor& x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu") return [a = next(0, 1)](const Tensor& x) { return where(x > a, x, 0); };
    if (name == "elu") return [a = next(0, 1)](const Tensor& x) { return elu(x, a); };
    if (name == "affine") return [a = next(0, 1), b = next(1, 0)](const Tensor& x) { return x * a + b; };
    if (name == "scaledtanh") return [a = next(0, 1), b = next(1, 1)](const Tensor& x) { return tanh(x * b) * a; };
    if (name == "hardsigmoid")
      return [a = next(0, 0.2F), b = next(1, 0.5)](const Tensor& x) { return clamp(x * a + b, 0, 1); };
    support::fail("it has an activation that ONNX does not");
  };
  std::vector<Activation> all;
  all.reserve(names.size());
  std::ranges::transform(names, std::back_inserter(all), find);
  return all;
}

/// One direction of a layer, in one step.
struct Cell {
  const Call& c;
  std::span<const Activation> activations;
  Tensor weight, bias;  // that the state meets
  std::optional<Tensor> peepholes;

  Tensor gate(size_t activation, const Tensor& x) const {
    return activations[activation](c.has("clip") ? clamp(x, -c.real("clip", 0), c.real("clip", 0)) : x);
  }
};

/// From the states and the input's share of the gates, to the next states.
using Step = Tensors (*)(const Cell&, const Tensors&, const Tensor&);

Tensors plain_step(const Cell& cell, const Tensors& state, const Tensor& x) {
  return {cell.gate(0, x + linear(state[0], cell.weight, cell.bias))};
}

Tensors gru_step(const Cell& cell, const Tensors& state, const Tensor& x) {
  const Tensor& hidden = state[0];
  const Dim width = hidden.size(1);
  auto rows = [&](const Tensor& of, int64_t first, int64_t count) {
    return linear(of, narrow(cell.weight, 0, width * first, width * count),
                  narrow(cell.bias, 0, width * first, width * count));
  };
  const bool resets_last = cell.c.flag("linear_before_reset");
  const Tensor own = rows(hidden, 0, resets_last ? 3 : 2);
  auto share = [&](const Tensor& of, int64_t gate) { return narrow(of, 1, width * gate, width); };
  const Tensor update = cell.gate(0, share(x, 0) + share(own, 0)), reset = cell.gate(0, share(x, 1) + share(own, 1));
  const Tensor fresh = cell.gate(1, share(x, 2) + (resets_last ? reset * share(own, 2) : rows(reset * hidden, 2, 1)));
  return {(1 - update) * fresh + update * hidden};
}

// The gates are in the order input, output, forget, cell.
Tensors lstm_step(const Cell& cell, const Tensors& state, const Tensor& x) {
  const Dim width = state[0].size(1);
  const Tensor gates = x + linear(state[0], cell.weight, cell.bias);
  auto gate = [&](int64_t number, const Tensor& memory) {
    const Tensor share = narrow(gates, 1, width * number, width);
    return cell.gate(0, cell.peepholes ? share + narrow(*cell.peepholes, 0, width * number, width) * memory : share);
  };
  const Tensor input = gate(0, state[1]);
  const Tensor kept = cell.c.flag("input_forget") ? 1 - input : gate(2, state[1]);
  const Tensor memory = kept * state[1] + input * cell.gate(1, narrow(gates, 1, width * 3, width));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

Results run_layer(const Call& c, Step step, const Texts& usual_activations, size_t state_count) {
  constexpr size_t lengths = 4, first_state = 5, peepholes = 7;  // among the inputs
  const bool is_batch_first = c.flag("layout");
  auto time_first = [&](const Tensor& x) { return is_batch_first ? transpose(widened(x), 0, 1) : widened(x); };
  const Tensor x = time_first(c[0]), weights = widened(c[1]), own_weights = widened(c[2]);
  for (const Tensor* each : {&x, &weights, &own_weights}) require_rank(*each, "input or weight", 3, 3);
  const std::string_view direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = direction == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = activations_of(c, usual_activations, directions);
  const Tensor biases = c.has(3) ? widened(c[3]) : zeros({directions, weights.size(1) * 2}, c.as(x.dtype()));

  std::vector<Tensors> outputs(1 + state_count);
  for (size_t d = 0; d < directions; ++d) {
    const Tensors bias = split_with_sizes(select(biases, 0, d), {weights.size(1), weights.size(1)});
    const Cell cell{c, std::span(activations).subspan(d * usual_activations.size()), select(own_weights, 0, d), bias[1],
                    c.has(peepholes) ? std::optional(widened(select(c[peepholes], 0, d))) : std::nullopt};
    Tensors first;
    for (size_t i = first_state; i < first_state + state_count; ++i)
      first.push_back(c.has(i) ? select(time_first(c[i]), 0, d)
                               : zeros({x.size(1), own_weights.size(2)}, c.as(x.dtype())));
    const std::optional<Tensor> ends = c.optional(lengths);
    // Past its length a row keeps its state. So backwards it starts at its own end.
    auto advance = [&](const Tensors& state, const std::pair<Tensor, Tensor>& row) {
      Tensors next = step(cell, state, row.first);
      if (!ends) return std::pair(next, next[0]);
      const Tensor is_within = unsqueeze(row.second < *ends, 1);
      for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_within, next[i], state[i]);
      return std::pair(next, where(is_within, next[0], 0));
    };
    const auto [last, all] =
        scan(advance, first, std::pair(linear(x, select(weights, 0, d), bias[0]), c.range(x.size(0))),
             {.reverse = d == 1 || direction == "reverse"});
    outputs[0].push_back(is_batch_first ? transpose(all, 0, 1) : all);
    for (size_t i = 0; i < state_count; ++i) outputs[1 + i].push_back(last[i]);
  }
  Tensors results;
  for (const Tensors& each : outputs)
    results.push_back(stack(each, (results.empty() ? 1 : 0) + (is_batch_first ? 1 : 0)).to(c[0].dtype()));
  return results;
}

Results linear_attention(const Call& c) {
  const Dim query_heads = c.integer("q_num_heads"), key_heads = c.integer("kv_num_heads");
  const Dim heads = c.integer("v_num_heads", 0) > 0 ? c.integer("v_num_heads") : key_heads;
  const Dim output_heads = std::max(query_heads, heads);
  // [time, batch, heads, features]
  auto in_heads = [&](size_t input, const Dim& own, const Dim& wanted) {
    const Tensor x = c[input].to(f32);
    return transpose(repeat_interleave(unflatten(x, 2, {own, x.size(2) / own}), wanted / own, 2), 0, 1);
  };
  const std::string_view rule = c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  const Tensor query = in_heads(0, query_heads, output_heads), key = in_heads(1, key_heads, heads),
               value = in_heads(2, heads, heads);
  const Tensors rows{unflatten(query, 2, {heads, output_heads / heads}), key, value,
                     decays ? in_heads(4, heads, heads) : Tensor(),
                     corrects ? unsqueeze(transpose(c[5].to(f32), 0, 1), -1) : Tensor()};
  auto advance = [&](const Tensor& before, const Tensors& row) {
    const Tensor state = decays ? before * unsqueeze(exp(row[3]), -1) : before;
    const Tensor change = corrects ? row[4] * (row[2] - sum(state * unsqueeze(row[1], -1), -2)) : row[2];
    const Tensor next = state + unsqueeze(row[1], -1) * unsqueeze(change, -2);
    return std::pair(next, std::pair(matmul(row[0], next), next));
  };
  const Tensor first = c.has(3) ? c[3].to(f32) : zeros({key.size(1), heads, key.size(3), value.size(3)}, c.as(f32));
  const auto [last, all] = scan(advance, first, rows);
  const Tensor scale = c.real("scale", 0) == 0 ? rsqrt(key.size(3)) : Tensor(c.real("scale", 0));
  const DType of_state = c[c.has(3) ? 3 : 0].dtype();
  return {(flatten(transpose(all.first, 0, 1), 2) * scale).to(c[0].dtype()), last.to(of_state),
          transpose(all.second, 0, 1).to(of_state)};
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", [](const Call& c) { return run_layer(c, gru_step, {"Sigmoid", "Tanh"}, 1); }},
      {"LSTM", [](const Call& c) { return run_layer(c, lstm_step, {"Sigmoid", "Tanh", "Tanh"}, 2); }},
      {"LinearAttention", linear_attention},
      {"RNN", [](const Call& c) { return run_layer(c, plain_step, {"Tanh"}, 1); }},
  };
}

}  // namespace braze::importer
