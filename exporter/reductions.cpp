#include <algorithm>

#include "exporter/primitives.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/graph/routines.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

using ir::Combine;
using ir::Expr;
using ir::Op;

Wire as_number(const Wire& x) { return x.dtype == boolean ? cast(x, i32) : x; }

/// ONNX Runtime would drop `x + 0`.
Wire without_minus_zero(const Wire& x) { return where(equal(x, x.like(0)), x.like(0), x); }

/// Runtimes add floats one by one, where a long sum drifts, and start from the first, where a sum can be -0.
Wire sum_reals(const Wire& x, const Expr& length, const std::function<Wire(const Wire&)>& sum) {
  return without_minus_zero(cast(sum(ir::provably_at_most(length, longest_sum_in_f32) ? x : cast(x, f64)), x.dtype));
}

/// In rounds: each element takes in the one 1, 2, 4, ... places before it.
Wire scan(const Wire& x, const ir::Type& type, int dim, Combine how) {
  Builder& builder = *x.builder;
  auto running_sum = [&](const Wire& each) { return node("CumSum", {each, builder.number(dim)}); };
  if (how == Combine::add)
    return is_floating_point(type.dtype) ? sum_reals(x, type.shape[dim], running_sum)
                                         : narrowed(running_sum(x), type.dtype);
  const Builder::Types carried{{boolean}, {i64}, type};
  const Wire length = builder.number(type.shape[dim]);
  const Subgraph round = builder.subgraph({{i64}, {boolean}, {i64}, type}, carried, [&](const Wires& given) {
    const Wire& running = given[3];
    const Wire start = builder.sizes({0});
    const Wire distance = reshape(given[2], {1});
    const Wires sides{slice(running, dim, start, -distance),
                      slice(running, dim, distance, builder.sizes({type.shape[dim]}))};
    const Wires pieces{slice(running, dim, start, distance), map_elements(to_op(how), sides, type.dtype)};
    const Wire next = given[2] * 2;
    return Wires{next < length, next, concat(pieces, dim)};
  });
  return builder.add("Loop", {{}, 1 < length, builder.number(1), x}, {i64, x.dtype}, {{"body", round}})[1];
}

/// ONNX Runtime sums and multiplies integers as doubles, which neither wrap nor have 64 bits. Its scans are exact.
Wire reduce_by_scan(const Wire& x, const ir::Shape& shape, const ir::Node& reduction) {
  const ir::Attributes& at = reduction.attributes;
  std::vector<int> order = at.dims;
  Expr length = 1;
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (std::ranges::binary_search(at.dims, d)) {
      length *= shape[d];
    } else {
      order.push_back(d);
    }
  }
  const Expr count = reduction.type.elements();
  const Wire first = expand(x.like(at.combine == Combine::mul ? 1 : 0), {1, count});
  const Wire rows = concat({first, reshape(transpose(x, order), {length, count})}, 0);
  const Wire running = scan(rows, reduction.type.with({length + 1, count}), 0, at.combine);
  return reshape(take(running, 0, x.builder->number(length)), reduction.type.shape);
}

Wire reduce(const Wire& x, const ir::Shape& shape, const ir::Node& reduction) {
  const ir::Attributes& at = reduction.attributes;
  if (at.dims.empty()) return at.combine == Combine::add && is_floating_point(x.dtype) ? without_minus_zero(x) : x;
  auto along_dims = [&](const char* op, const Wire& each) {
    return node(op, {each, x.builder->sizes({at.dims.begin(), at.dims.end()})}, {{"keepdims", 0}});
  };
  const DType dtype = reduction.type.dtype;
  if (dtype == boolean) {
    const bool is_any = at.combine == Combine::max;
    const Wire found = 0 < along_dims("ReduceMax", as_number(is_any ? x : ~x));
    return is_any ? found : ~found;
  }
  if (at.combine == Combine::add || at.combine == Combine::mul) {
    if (ir::is_integer(dtype)) return reduce_by_scan(x, shape, reduction);
    if (at.combine == Combine::mul) return along_dims("ReduceProd", x);
    Expr length = 1;
    for (const int dim : at.dims) length *= shape[dim];
    return sum_reals(x, length, [&](const Wire& each) { return along_dims("ReduceSum", each); });
  }
  Wire extreme = along_dims(at.combine == Combine::max ? "ReduceMax" : "ReduceMin", x);
  if (!is_floating_point(dtype)) return extreme;
  const Wire has_nan = 0 < along_dims("ReduceMax", as_number(is_nan(x)));  // which ONNX may pass over
  return where(has_nan, x.like(std::numeric_limits<double>::quiet_NaN()), extreme);
}

Wire in_order(const Wire& x, const Wire& order) { return node("GatherElements", {x, order}, {{"axis", -1}}); }

/// `TopK` is stable, and knows no place for NaN. A second sort, by whether a key is NaN, gives it one.
Wire argsort(const Wire& keys, const Expr& length, const ir::Node& sort) {
  auto order_of = [&](const Wire& each, const Expr& kept) {
    const Attributes attributes{{"largest", sort.attributes.descending ? 1 : 0}};
    return keys.builder->add("TopK", {each, keys.builder->sizes({kept})}, {each.dtype, i64}, attributes)[1];
  };

  const Expr& kept = sort.type.shape.back();
  if (!is_floating_point(keys.dtype)) return order_of(as_number(keys), kept);
  const Wire marks = is_nan(keys);
  const Wire order = order_of(where(marks, keys.like(0), keys), length);
  return in_order(order, order_of(in_order(as_number(marks), order), kept));
}

Wire contract(const Use& use) {
  const auto [batch, summed] = ir::batch_and_summed(use.node);
  auto as_matrices = [&, dims = batch](size_t operand, size_t first_of_columns) {
    const std::span all(use.types[operand].shape);
    ir::Shape shape(all.begin(), all.begin() + dims);
    shape.push_back(ir::product(all.first(first_of_columns).subspan(dims)));
    shape.push_back(ir::product(all.subspan(first_of_columns)));
    return shape == use.types[operand].shape ? use.whole(operand) : reshape(use.whole(operand), shape);
  };
  const Wire product = node("MatMul", {as_matrices(0, use.types[0].rank() - summed), as_matrices(1, batch + summed)});
  const bool has_its_shape = use.types[0].rank() == batch + summed + 1 && use.types[1].rank() == batch + summed + 1;
  return narrowed(has_its_shape ? product : reshape(product, use.node.type.shape), use.node.type.dtype);
}

/// ONNX's inverse divides by the length, and takes no half of a spectrum.
Wire fourier(const Use& use) {
  const Op op = use.node.op;
  const int dim = use.node.attributes.dim;
  const std::span given(use.types[0].shape.data(), use.types[0].rank() - (op == Op::rfft ? 0 : 1));
  const ir::Expr n = op == Op::irfft ? use.node.type.shape[dim] : given[dim];
  Wire x = reshape(use.whole(0), {ir::product(given.first(dim)), given[dim], ir::product(given.subspan(dim + 1)),
                                  op == Op::rfft ? 1 : 2});
  Builder& builder = *x.builder;
  const Wire length = builder.number(n);
  if (op == Op::irfft) {
    const Wire k = builder.iota(n), is_mirrored = length < k * 2;
    const Wire signs = 1 - cast(reshape(is_mirrored, {n, 1, 1}), x.dtype) * cast(builder.sizes({0, 2}), x.dtype);
    x = take(x, 1, where(is_mirrored, length - k, k)) * signs;
  }
  const bool is_inverse = op == Op::ifft || op == Op::irfft;
  x = node("DFT", {x}, {{"axis", 1}, {"inverse", is_inverse ? 1 : 0}, {"onesided", op == Op::rfft ? 1 : 0}});
  if (op == Op::irfft) x = slice(x, 3, 0, 1);
  return reshape(is_inverse ? x * cast(length, x.dtype) : x, use.node.type.shape);
}

}  // namespace

Wire map_reduction(const Use& use) {
  const ir::Attributes& at = use.node.attributes;
  switch (use.node.op) {
    case Op::scatter: return map_indexing(use);
    case Op::reduce: return reduce(use.whole(0), use.types[0].shape, use.node);
    case Op::scan: return scan(use.whole(0), use.node.type, at.dim, at.combine);
    case Op::fft:
    case Op::ifft:
    case Op::rfft:
    case Op::irfft: return fourier(use);
    case Op::argsort: {
      const Wire order = argsort(use.whole(0), use.types[0].shape.back(), use.node);
      return at.position == 0 ? order : in_order(use.whole(0), order);
    }
    default:
      if (ir::find_routine(use.node.op) != nullptr)
        support::fail("{} needs a factorization, and ONNX has none", use.node.origin);
      return contract(use);
  }
}

}  // namespace braze::exporter
