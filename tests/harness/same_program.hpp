// Holding a function with control flow to a plain one that computes the same.
#pragma once
#include "harness/tensors.hpp"

namespace test {

using Tensors = std::vector<Tensor>;
using Program = std::function<Tensor(const Tensors&)>;

inline Tensor real(const bz::Shape& shape, uint64_t seed = 0) { return normal(shape, seed, bz::f64); }
inline Tensor counter() { return bz::zeros({}, {bz::i64}); }

/// How far the derivatives go that are compared.
enum class Order : uint8_t { first, second };

/// In the value, the gradient and `jvp`, and then in the gradient of a gradient. `got` runs in the interpreter and
/// compiled, at symbolic sizes too.
void check_same(const Program& got, const Program& want, const Tensors& inputs, Order order = Order::second);

}  // namespace test
