#include "frontend/tracing/own_derivative.hpp"

#include "braze/ops/complex.hpp"
#include "braze/ops/elementwise.hpp"
#include "frontend/tracing/regions.hpp"
#include "frontend/tracing/traced_views.hpp"

namespace braze::frontend {
namespace {

void note(const Tensor& result, std::initializer_list<Tensor> inputs, const SingleRule& rule) {
  OwnDerivative own{{}, {value_of(result)}, [rule](const Tensors& cotangents, const Tensors& in, const Tensors& out) {
                      return rule(cotangents.front(), in, out.front());
                    }};
  for (const Tensor& input : inputs) own.inputs.push_back(value_of(input));
  Trace::current()->tape().add(std::move(own));
}

}  // namespace

bool is_differentiating() { return Trace::current() != nullptr && Trace::current()->tape().depth > 0; }

ir::Value value_of(const Tensor& x) { return read(*Trace::current(), *resolve(x).traced); }

Tensor placeholder_for(const Tensor& x) {
  const Tensor same = emit(ir::Op::cast, {x}, x.dtype(), x.shape());
  return is_weak(x) ? weaken(same) : same;
}

std::function<Tensors(const Tensors&)> as_function(Rule rule, size_t inputs) {
  return [rule = std::move(rule), inputs](const Tensors& all) {
    const size_t results = (all.size() - inputs) / 2;
    return rule(items(all, 0, results), items(all, results, results + inputs), items(all, results + inputs));
  };
}

Rule as_rule(std::function<Tensors(const Tensors&)> function) {
  return [function = std::move(function)](const auto&... lists) { return function(joined(lists...)); };
}

Tensor with_derivative(const Tensor& result, std::initializer_list<Tensor> inputs, const SingleRule& rule) {
  if (!is_differentiating() || !ir::is_inexact(result.dtype())) return result;
  Tensor marked = placeholder_for(result);
  note(marked, inputs, rule);
  return marked;
}

void set_derivative_of_view(const Tensor& view, const Tensor& base, const SingleRule& rule) {
  if (is_differentiating() && ir::is_inexact(view.dtype())) note(view, {base}, rule);
}

Tensor with_slope(const Tensor& result, const Tensor& x,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& slope) {
  return with_derivative(result, {x}, [slope](const Tensor& g, const Tensors& in, const Tensor& y) {
    return Tensors{g * conj(slope(in[0], y))};
  });
}

}  // namespace braze::frontend
