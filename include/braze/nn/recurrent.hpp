// Recurrent layers, on [length, batch, features], or with the batch first, or with none.
#pragma once
#include "braze/tree.hpp"

#pragma GCC visibility push(default)
namespace braze::nn {

enum class Cell : uint8_t { plain, gru, lstm };
enum class Nonlinearity : uint8_t { tanh, relu };

struct RecurrentOptions {
  int64_t num_layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::tanh;  ///< of an `RNN`
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< between the layers
  bool bidirectional = false;
  int64_t proj_size = 0;  ///< of an `LSTM`
  DType dtype = f32;
  Device device{};
};

template <Cell cell>
struct Recurrent {
  /// [layers * directions, batch, features]. An LSTM's is the pair of `h` and `c`.
  using State = std::conditional_t<cell == Cell::lstm, std::pair<Tensor, Tensor>, Tensor>;

  struct CallOptions {
    std::optional<State> state{};  ///< zeros if not given
    /// For each sequence. Past its length its outputs are 0 and its state stays, as with PyTorch's packed sequences.
    std::optional<Tensor> lengths{};
    bool training = false;
  };

  Members weights;  ///< such as `weights.at("weight_hh_l0")`
  int64_t num_layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  bool batch_first = false, bidirectional = false;
  double dropout = 0;
  BRAZE_FIELDS(weights, num_layers, nonlinearity, batch_first, bidirectional, dropout)

  Recurrent() = default;
  Recurrent(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});
  /// The last layer's output at each step, and the last state.
  std::pair<Tensor, State> operator()(const Tensor& x, const CallOptions& options) const;
  std::pair<Tensor, State> operator()(const Tensor& x) const { return (*this)(x, CallOptions()); }
};
using RNN = Recurrent<Cell::plain>;
using GRU = Recurrent<Cell::gru>;
using LSTM = Recurrent<Cell::lstm>;

}  // namespace braze::nn
#pragma GCC visibility pop
