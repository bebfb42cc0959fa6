#include "braze/ops.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/common/positions.hpp"
#include "ir/graph/routines.hpp"

namespace braze::frontend {
namespace {

using ir::Combine;
using ir::Op;

/// A reduce or a scatter, as elements that fall into groups.
class Groups {
 public:
  Groups(const Pull& pull, size_t operand) : pull_(pull), at_(pull.node.attributes), operand_(operand) {}

  const Tensor& members() const { return pull_.operands[operand_]; }

  /// For each member, the element of its group in a tensor like the result.
  Tensor spread(const Tensor& x) const {
    if (pull_.node.op == Op::scatter) return operand_ == 0 ? x : gather_at(x, at_.dim, pull_.operands[1]);
    Shape kept = members().shape();
    for (const int dim : at_.dims) kept[dim] = 1;
    return spread_to(reshaped(x, kept), members().shape());
  }

  /// Combines a function of the members of each group, those of the other operand of a scatter included.
  Tensor combine(Combine how, const std::function<Tensor(const Groups&)>& of) const {
    if (pull_.node.op == Op::reduce) return reduce(how, of(*this), at_.dims, false);
    return scatter_at(how, of({pull_, 0}), at_.dim, pull_.operands[1], of({pull_, 2}));
  }

 private:
  const Pull& pull_;
  const ir::Attributes& at_;
  size_t operand_;
};

/// Equal extremes share the cotangent.
Tensor through_extreme(const Groups& groups, const Tensor& g, const Tensor& y) {
  auto wins = [&](const Groups& each) { return (each.members() == each.spread(y)) | isnan(each.members()); };
  const Tensor count = groups.combine(Combine::add, [&](const Groups& each) { return cast(wins(each), g.dtype()); });
  return where(wins(groups), groups.spread(g / count), 0);
}

/// The product of the other members, with no division by zero. Beside one other zero it is 0, and is still written as a
/// function of that zero, for the second derivative.
Tensor through_product(const Groups& groups, const Tensor& g, const Tensor& y) {
  auto total = [&](Combine how, const auto& of) {
    return groups.spread(groups.combine(how, [&](const Groups& each) { return of(each.members()); }));
  };
  auto unless_zero = [](const Tensor& x) { return where(x == 0, 1, x); };
  const Tensor& x = groups.members();
  const Tensor count = total(Combine::add, [](const Tensor& v) { return cast(v == 0, i32); });
  const Tensor other_zero = total(Combine::add, [](const Tensor& v) { return where(v == 0, v, 0); }) - x;
  const Tensor at_zero = total(Combine::mul, unless_zero) * where(count == 1, 1, where(count == 2, other_zero, 0));
  return groups.spread(g) * where(x == 0, at_zero, groups.spread(y) / unless_zero(x));
}

/// Of several that overwrite one element, only the last counts.
Tensor through_overwrite(const Pull& pull, size_t operand) {
  const auto& [node, in, y, g] = pull;
  const int dim = node.attributes.dim;
  if (operand == 0) return scatter_at(Combine::set, g, dim, in[1], 0);
  const Tensor order = spread_to(along(iota(in[1].size(dim)), dim, g.dim()), in[1].shape());
  const Tensor last = scatter_at(Combine::max, zeros(g.shape(), {i64}), dim, in[1], order);
  return where(gather_at(last, dim, in[1]) == order, gather_at(g, dim, in[1]), 0);
}

Tensor scan_backwards(Combine how, const Tensor& x, int dim) { return reversed(scan(how, reversed(x, dim), dim), dim); }

/// Past the second zero of a row, the first two derivatives are 0.
Tensor through_running_product(const Tensor& g, const Tensor& x, const Tensor& y, int dim) {
  const Tensor rank = where(x == 0, scan(Combine::add, cast(x == 0, i64), dim), 0);
  Tensor result = where(x == 0, 0, scan_backwards(Combine::add, g * y, dim) / where(x == 0, 1, x));
  for (const int which : {1, 2}) {
    const Tensor others = scan(Combine::mul, where(rank == which, 1, x), dim);
    result = where(rank == which, scan_backwards(Combine::add, g * others, dim), result);
  }
  return result;
}

/// The sum over j >= i of g[j] * exp(x[i] - y[j]). Apart, the two exponentials would overflow, so the sum is taken in
/// logarithms. For that g is raised above 0 by a constant, whose own share is taken off again.
Tensor sum_later_shares(const Tensor& g, const Tensor& x, const Tensor& y, int dim) {
  const Tensor largest = detach(reduce(Combine::max, abs(g), {dim}, true));
  const Tensor lift = where(largest == 0, 1, 2 * largest);
  auto shares = [&](const Tensor& weights) {
    return exp(x + scan_backwards(Combine::logaddexp, log(weights) - where(isneginf(y), 0, y), dim));
  };
  return shares(g + lift) - shares(lift);
}

Tensor through_scan(const Pull& pull) {
  const auto& [node, in, y, g] = pull;
  const int dim = node.attributes.dim;
  const Tensor& x = in[0];
  switch (node.attributes.combine) {
    case Combine::add: return scan_backwards(Combine::add, g, dim);
    case Combine::mul: return through_running_product(g, x, y, dim);
    case Combine::logaddexp: return sum_later_shares(g, x, y, dim);
    default: {
      const Tensor claims = where((x == y) | isnan(x), along(iota(x.size(dim)), dim, x.dim()), 0);
      return scatter_at(Combine::add, zeros_like(x), dim, scan(Combine::max, claims, dim), g);
    }
  }
}

/// The adjoint of a transform is its inverse. A real signal's inner frequencies stand for their mirror images too.
Tensor through_fourier(const Pull& pull) {
  const auto& [node, in, y, g] = pull;
  const ir::Attributes along_it{.dim = node.attributes.dim};
  const Tensor x = node.attributes.pairs ? reinterpreted(in[0]) : in[0];
  const Tensor back = node.op == Op::irfft ? g : reinterpreted(copy_of(g));
  const Dim n = (node.op == Op::irfft ? y : x).size(along_it.dim), half = to_dim(ir::floordiv(to_expr(n), 2) + 1);
  auto copies = [&] {
    const Tensor k = along(iota(half), along_it.dim, x.dim());
    return where((k == 0) | (2 * k == n), 1, 2);
  };
  if (node.op == Op::rfft) return emit(Op::irfft, {back / copies()}, x.dtype(), x.shape(), along_it);
  if (node.op != Op::irfft)
    return reinterpreted(emit(node.op == Op::fft ? Op::ifft : Op::fft, {back}, x.dtype(), x.shape(), along_it));
  const Shape shape = spliced(x.shape(), along_it.dim, along_it.dim + 1, {half});
  const Tensor spectrum = emit(Op::rfft, {back}, x.dtype(), shape, along_it) * copies();
  return reinterpreted(among_zeros(spectrum, along_it.dim, x.size(along_it.dim)));
}

}  // namespace

Tensor pull_through_reduction(const Pull& pull, size_t operand) {
  if (pull.node.op == Op::scan) return through_scan(pull);
  if (ir::find_routine(pull.node.op) != nullptr) {
    if ((describe(pull.node.op).attributes & ir::has_dim) != 0) return through_fourier(pull);
    reject("a saved trace does not keep the derivative of a factorization. Save the trace of the gradient instead.");
  }
  const Groups groups(pull, operand);
  switch (pull.node.attributes.combine) {
    case Combine::set: return through_overwrite(pull, operand);
    case Combine::add: return groups.spread(pull.cotangent);
    case Combine::mul: return through_product(groups, pull.cotangent, pull.result);
    default: return through_extreme(groups, pull.cotangent, pull.result);
  }
}

}  // namespace braze::frontend
