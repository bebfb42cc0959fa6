#include "braze/nn/recurrent.hpp"

#include <cmath>

#include "braze/control.hpp"
#include "frontend/nn/initialization.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze::nn {

using namespace frontend;

namespace {

constexpr const char* name_of(Cell cell) {
  return std::array{"nn::RNN", "nn::GRU", "nn::LSTM"}[static_cast<size_t>(cell)];
}
constexpr int64_t gates_of(Cell cell) { return std::array{1, 3, 4}[static_cast<size_t>(cell)]; }

std::string suffix_of(int64_t layer, bool is_reversed) {
  return fmt::format("_l{}{}", layer, is_reversed ? "_reverse" : "");
}

/// One layer in one direction. Its state is `h`, and in an LSTM `c`.
struct Direction {
  Cell cell;
  Nonlinearity nonlinearity;
  const Members& weights;
  int64_t layer;
  bool is_reversed;

  std::optional<Tensor> find(const std::string& name) const {
    const auto found = weights.find(name + suffix_of(layer, is_reversed));
    return found == weights.end() ? std::nullopt : std::optional(found->second);
  }

  Tensor weight(const std::string& name) const {
    const std::optional<Tensor> found = find(name);
    if (!found) fail("{}: it has no {}{}", name_of(cell), name, suffix_of(layer, is_reversed));
    return *found;
  }

  Tensors step(const Tensors& state, const Tensor& given) const {
    const Tensor own = linear(state[0], weight("weight_hh"), find("bias_hh"));
    auto gate = [&](const Tensor& all, int which) { return select(unflatten(all, 1, {gates_of(cell), -1}), 1, which); };
    if (cell == Cell::gru) {
      const Tensor fresh = tanh(gate(given, 2) + sigmoid(gate(given, 0) + gate(own, 0)) * gate(own, 2));
      return {fresh + sigmoid(gate(given, 1) + gate(own, 1)) * (state[0] - fresh)};
    }
    const Tensor all = given + own;
    if (cell == Cell::plain) return {nonlinearity == Nonlinearity::tanh ? tanh(all) : relu(all)};
    const Tensor c = sigmoid(gate(all, 1)) * state[1] + sigmoid(gate(all, 0)) * tanh(gate(all, 2));
    const Tensor h = sigmoid(gate(all, 3)) * tanh(c);
    const std::optional<Tensor> projection = find("weight_hr");
    return {projection ? linear(h, *projection) : h, c};
  }

  /// The last state, and the outputs. The inputs of all steps go through one product.
  std::pair<Tensors, Tensor> run(const Tensor& x, const Tensors& first, const std::optional<Tensor>& is_live) const {
    using Row = std::pair<Tensor, std::optional<Tensor>>;
    auto advance = [&](const Tensors& state, const Row& row) {
      Tensors next = step(state, row.first);
      const Tensor output = (row.second ? where(*row.second, next[0], 0) : next[0]).to(row.first.dtype());
      for (size_t i = 0; i < next.size(); ++i)
        next[i] = (row.second ? where(*row.second, next[i], state[i]) : next[i]).to(state[i].dtype());
      return std::pair(next, output);
    };
    return braze::scan(advance, first, Row(linear(x, weight("weight_ih"), find("bias_ih")), is_live),
                       {.reverse = is_reversed});
  }
};

/// [length, batch, 1]
Tensor live_steps(const char* name, const Tensor& lengths, const Tensor& x) {
  auto define = [](const Tensor& given, const Tensor& steps) {
    require_index(given);
    require_shape(given, "tensor of lengths", {steps.size(1)});
    frontend::check((given >= 0) & (given <= steps.size(0)), "a length is negative, or more than the input has");
    return unsqueeze(unsqueeze(iota(steps.size(0)), 1) < given, 2);
  };
  return enter<Eagerly::fused>(name, define, lengths.to(x.device()), x);
}

Tensors parts_of(const Tensor& h) { return {h}; }
Tensors parts_of(const std::pair<Tensor, Tensor>& state) { return {state.first, state.second}; }

}  // namespace

template <Cell cell>
Recurrent<cell>::Recurrent(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : num_layers(options.num_layers),
      nonlinearity(options.nonlinearity),
      batch_first(options.batch_first),
      bidirectional(options.bidirectional),
      dropout(options.dropout) {
  const OperatorScope scope(name_of(cell));
  if (input_size < 1 || hidden_size < 1 || num_layers < 1)
    reject("the sizes and num_layers must be positive, and are {}, {} and {}", input_size, hidden_size, num_layers);
  if (!(dropout >= 0 && dropout <= 1)) reject("dropout must be from 0 to 1, and is {}", dropout);
  if (cell != Cell::plain && nonlinearity != Nonlinearity::tanh) reject("only an RNN has a choice of nonlinearity");
  if (options.proj_size != 0 && (cell != Cell::lstm || options.proj_size < 0 || options.proj_size >= hidden_size))
    reject("proj_size is {}. Only an LSTM has one, and it must be below hidden_size.", options.proj_size);
  const int64_t gates = gates_of(cell) * hidden_size;
  const int64_t outputs = options.proj_size > 0 ? options.proj_size : hidden_size;
  const int directions = bidirectional ? 2 : 1;
  for (int64_t i = 0; i < num_layers * directions; ++i) {
    auto add = [&](const std::string& name, const Shape& shape) {
      weights[name + suffix_of(i / directions, i % directions == 1)] =
          uniform_within(1 / std::sqrt(hidden_size), shape, options.dtype, options.device);
    };
    add("weight_ih", {gates, i < directions ? input_size : outputs * directions});
    add("weight_hh", {gates, outputs});
    if (options.bias) add("bias_ih", {gates}), add("bias_hh", {gates});
    if (options.proj_size > 0) add("weight_hr", {outputs, hidden_size});
  }
}

template <Cell cell>
auto Recurrent<cell>::operator()(const Tensor& x, const CallOptions& options) const -> std::pair<Tensor, State> {
  constexpr const char* name = name_of(cell);
  const Direction lowest{cell, nonlinearity, weights, 0, false};
  const Tensor own = lowest.weight("weight_hh");
  if (const Dim inputs = lowest.weight("weight_ih").size(1); (x.dim() != 2 && x.dim() != 3) || x.size(-1) != inputs)
    fail("{}: needs 2 or 3 dimensions, the last of size {}, and got the shape {}", name, show(inputs), show(x.shape()));
  const bool has_batch = x.dim() == 3;
  Tensor steps = has_batch ? movedim(x, batch_first ? 1 : 0, 0) : unsqueeze(x, 1);
  std::optional<Tensor> is_live;
  if (options.lengths) {
    is_live = live_steps(name, has_batch ? *options.lengths : flatten(*options.lengths), steps);
    steps = where(*is_live, steps, 0);  // a NaN in the padding would reach the gradients
  }

  const int directions = bidirectional ? 2 : 1;
  Tensors first;
  for (size_t part = 0; part < (cell == Cell::lstm ? 2 : 1); ++part) {
    const Shape shape{num_layers * directions, steps.size(1), part == 0 ? own.size(1) : own.size(0) / gates_of(cell)};
    const Shape expected = has_batch ? shape : spliced(shape, 1, 2, {});
    const Tensor given = options.state ? parts_of(*options.state)[part] : zeros(expected, {own.dtype(), own.device()});
    if (given.shape() != expected)
      fail("{}: the state has the shape {}, and must have {}", name, show(given.shape()), show(expected));
    first.push_back(reshape(given, shape).to(own.dtype()));
  }

  std::vector<Tensors> last(first.size());
  for (int64_t layer = 0; layer < num_layers; ++layer) {
    if (layer > 0 && dropout > 0) steps = braze::dropout(steps, dropout, options.training);
    Tensors outputs;
    for (int direction = 0; direction < directions; ++direction) {
      Tensors state;
      for (const Tensor& part : first) state.push_back(select(part, 0, layer * directions + direction));
      const auto [reached, output] =
          Direction{cell, nonlinearity, weights, layer, direction == 1}.run(steps, state, is_live);
      for (size_t part = 0; part < last.size(); ++part) last[part].push_back(reached[part]);
      outputs.push_back(output);
    }
    steps = bidirectional ? cat(outputs, 2) : outputs[0];
  }
  auto joined = [&](size_t part) { return (has_batch ? stack(last[part]) : cat(last[part])).to(steps.dtype()); };
  const Tensor output = has_batch ? movedim(steps, 0, batch_first ? 1 : 0) : select(steps, 1, 0);
  if constexpr (cell == Cell::lstm) {
    return {output, {joined(0), joined(1)}};
  } else {
    return {output, joined(0)};
  }
}

template struct Recurrent<Cell::plain>;
template struct Recurrent<Cell::gru>;
template struct Recurrent<Cell::lstm>;

}  // namespace braze::nn
