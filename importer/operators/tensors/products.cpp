#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

Results gemm(const Call& c) {
  const Tensor a = c[0], b = c[1];
  require_rank(b, "second input", 2, 2);
  auto scaled = [&](const Tensor& x, const char* name) {
    const double factor = c.real(name, 1);
    return factor == 1 ? x : (is_floating_point(x.dtype()) ? x : x.to(f64)) * factor;
  };
  const Tensor left = c.flag("transA") && a.dim() > 1 ? transpose(a, -1, -2) : a,
               right = c.flag("transB") ? transpose(b, 0, 1) : b;
  const Tensor result = scaled(matmul(widened(left), widened(right)), "alpha");
  if (!c.has(2) || c.real("beta", 1) == 0) return result.to(a.dtype());
  return (result + expand(scaled(widened(c[2]), "beta"), result.shape())).to(a.dtype());
}

Results einstein_sum(const Call& c) {
  std::string equation = Call::only(c.attribute<Texts>("equation"));
  std::erase(equation, ' ');
  return einsum(equation, c.operands());
}

Results grouped_matmul(const Call& c) {
  const Tensor x = c[0], groups = c[2];
  require_rank(x, "input", 2, 2);
  require_rank(groups, "list of groups", 2, 2);
  const Tensor weights = c.flag("transB") ? transpose(c[1], 1, 2) : c[1];
  const Tensor rows = unsqueeze(unsqueeze(widened(x), 1), 1);
  const Tensor result = squeeze(matmul(rows, widened(index(weights, {groups}))), 2);
  return (c.has(3) ? result + index(c[3], {groups}) : result).to(x.dtype());
}

}  // namespace

Operators products_operators() {
  return {
      {"Einsum", einstein_sum},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", [](const Call& c) { return matmul(c[0], c[1]); }},
  };
}

}  // namespace braze::importer
