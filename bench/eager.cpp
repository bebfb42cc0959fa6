// Single operators outside `jit`, as in torch_eager.py.
#include <array>
#include <string>

#include "inputs.hpp"
#include "workloads.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

struct Operands {
  Tensor x, y;          // [rows, columns]
  Tensor weight, bias;  // [columns]
  Tensor labels;        // [rows]
};

struct Operator {
  std::string_view name;
  Tensor (*apply)(const Operands&);
};

constexpr std::array operators{
    Operator{"softmax", [](const Operands& in) { return bz::softmax(in.x, -1); }},
    Operator{"log_softmax", [](const Operands& in) { return bz::log_softmax(in.x, -1); }},
    Operator{"layer_norm",
             [](const Operands& in) { return bz::layer_norm(in.x, {in.x.size(1)}, {in.weight, in.bias}); }},
    Operator{"gelu", [](const Operands& in) { return bz::gelu(in.x); }},
    Operator{"silu", [](const Operands& in) { return bz::silu(in.x); }},
    Operator{"softplus", [](const Operands& in) { return bz::softplus(in.x); }},
    Operator{"cross_entropy", [](const Operands& in) { return bz::cross_entropy(in.x, in.labels); }},
    Operator{"mse_loss", [](const Operands& in) { return bz::mse_loss(in.x, in.y); }},
    Operator{"var", [](const Operands& in) { return bz::var(in.x, -1); }},
    Operator{"logsumexp", [](const Operands& in) { return bz::logsumexp(in.x, -1); }},
    Operator{"mean", [](const Operands& in) { return bz::mean(in.x, 0); }},
    Operator{"add", [](const Operands& in) { return in.x + in.bias; }},
};

}  // namespace

std::vector<Workload> eager_workloads() {
  std::vector<Workload> all;
  for (const auto& [name, apply] : operators) {
    for (const auto& shape : {std::pair(2, 8), {64, 256}, {4096, 1024}}) {
      auto prepare = [formula = apply, shape](const bz::JitOptions& /*options*/, bz::Device /*device*/) {
        const auto [rows, columns] = shape;
        Inputs in;
        const Operands operands{in.normal({rows, columns}), in.normal({rows, columns}), in.normal({columns}),
                                in.normal({columns}), in.integers(columns, {rows})};
        return Call{[=] { return formula(operands); }, {}};
      };
      all.push_back({"eager_" + std::string(name) + "_" + std::to_string(shape.first * shape.second), prepare});
    }
  }
  return all;
}
