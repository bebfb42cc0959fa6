// The oracle of the tests: every primitive as its plain definition, sharing nothing with fusion or the emitters.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "driver/interpreter/dense.hpp"

namespace braze::driver::interpreter {
namespace {

using ir::Op;

Dense convert(Dense dense, DType dtype) {
  for (Scalar& element : dense.elements) element = element.to(dtype);
  return dense;
}

/// Sums are taken in f64, so that they are right whatever order a kernel adds in.
DType accumulation_dtype(const ir::Node& node) {
  return node.type.dtype == f32 && node.attributes.combine == ir::Combine::add ? f64 : node.type.dtype;
}

class Definitions {
 public:
  Definitions(std::span<const Dense> values, std::span<const int64_t> symbols) : values_(values), symbols_(symbols) {}

  Dense compute(const ir::Node& node) const {
    const Sizes shape = ir::evaluate(node.type.shape, symbols_);
    const ir::Attributes& at = node.attributes;
    const DType dtype = node.type.dtype;
    switch (node.op) {
      case Op::full: return tabulate(shape, [&](const Sizes&) { return at.value; });
      case Op::iota: return tabulate(shape, [&](const Sizes& index) { return Scalar::from_integer(index[0], dtype); });
      case Op::size: return {shape, {Scalar::from_integer(evaluate(at.size, symbols_), dtype)}};

      case Op::update: return update(node);
      case Op::gather: return gather(node);
      case Op::scatter: return scatter(node);
      case Op::reduce: return reduce(node, shape);
      case Op::scan: return scan(node);

      case Op::contract:
      case Op::scores:
      case Op::mix: return contract(node, shape);
      case Op::attention: return attention(node, shape);
      default:
        return ir::is_elementwise(node.op) ? elementwise(node, shape) : take_view(node, operand(node, 0), symbols_);
    }
  }

 private:
  const Dense& operand(const ir::Node& node, size_t position) const { return values_[node.operands[position]]; }

  Dense elementwise(const ir::Node& node, const Sizes& shape) const {
    std::vector<Scalar> arguments(node.operands.size());
    size_t next = 0;
    return tabulate(shape, [&](const Sizes&) {
      for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = operand(node, i).elements.at(next);
      ++next;
      return ir::apply(node.op, arguments, node.type.dtype);
    });
  }

  Dense update(const ir::Node& node) const {
    const ir::Attributes& at = node.attributes;
    const int64_t start = evaluate(at.start, symbols_);
    Dense result = operand(node, 0);
    const Dense& piece = operand(node, 1);
    for_each_index(piece.shape, [&](const Sizes& index) {
      Sizes to = index;
      to[at.dim] = start + index[at.dim] * at.step;
      result[to] = piece[index];
    });
    return result;
  }

  /// The element of operand 0 that the index names at `at`, unless that is out of bounds.
  std::optional<Sizes> indexed(const ir::Node& node, Sizes at) const {
    const int dim = node.attributes.dim;
    at[dim] = operand(node, 1)[at].integer();
    return at[dim] >= 0 && at[dim] < operand(node, 0).shape[dim] ? std::optional(std::move(at)) : std::nullopt;
  }

  Dense gather(const ir::Node& node) const {
    return tabulate(operand(node, 1).shape, [&](const Sizes& index) {
      const std::optional<Sizes> from = indexed(node, index);
      return from ? operand(node, 0)[*from] : Scalar().to(node.type.dtype);
    });
  }

  Dense scatter(const ir::Node& node) const {
    const DType wide = accumulation_dtype(node);
    Dense result = convert(operand(node, 0), wide);
    for_each_index(operand(node, 1).shape, [&](const Sizes& index) {
      if (const std::optional<Sizes> to = indexed(node, index)) {
        result[*to] = ir::combine(node.attributes.combine, result[*to], operand(node, 2)[index].to(wide));
      }
    });
    return convert(std::move(result), node.type.dtype);
  }

  Dense reduce(const ir::Node& node, const Sizes& shape) const {
    const ir::Attributes& at = node.attributes;
    const DType wide = accumulation_dtype(node);
    Dense result = tabulate(shape, [&](const Sizes&) { return ir::identity(at.combine, wide); });
    Sizes kept;
    for_each_index(operand(node, 0).shape, [&](const Sizes& index) {
      kept = index;
      for (const int dim : std::views::reverse(at.dims)) kept.erase(kept.begin() + dim);
      result[kept] = ir::combine(at.combine, result[kept], operand(node, 0)[index].to(wide));
    });
    return convert(std::move(result), node.type.dtype);
  }

  Dense scan(const ir::Node& node) const {
    const ir::Attributes& at = node.attributes;
    Dense result = convert(operand(node, 0), accumulation_dtype(node));
    Sizes previous;
    for_each_index(result.shape, [&](const Sizes& index) {
      previous = index;
      if (previous[at.dim]-- > 0) {
        result[index] = ir::combine(at.combine, result[previous], result[index]);
      } else if (at.combine == ir::Combine::add) {
        result[index] = ir::combine(at.combine, ir::identity(at.combine, result[index].dtype()), result[index]);
      }
    });
    return convert(std::move(result), node.type.dtype);
  }

  Dense contract(const ir::Node& node, const Sizes& shape) const {
    const Dense& left = operand(node, 0);
    const Dense& right = operand(node, 1);
    const auto [batch, summed] = ir::batch_and_summed(node);
    const int64_t rows = count_of({left.shape.begin() + batch, left.shape.end() - summed});
    const int64_t depth = count_of({left.shape.end() - summed, left.shape.end()});
    const int64_t columns = count_of({right.shape.begin() + batch + summed, right.shape.end()});
    int64_t next = 0;
    return tabulate(shape, [&](const Sizes&) {
      const int64_t row = next / columns;
      const int64_t column = row / rows * depth * columns + next++ % columns;
      double real = 0;
      uint64_t whole = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const Scalar a = left.elements[row * depth + k];
        const Scalar b = right.elements[column + k * columns];
        real += a.real() * b.real();
        whole += static_cast<uint64_t>(a.integer()) * static_cast<uint64_t>(b.integer());
      }
      const DType dtype = node.type.dtype;
      return is_floating_point(dtype) ? Scalar::from_real(real, dtype)
                                      : Scalar::from_integer(static_cast<int64_t>(whole), dtype);
    });
  }

  Dense attention(const ir::Node& node, const Sizes& shape) const {
    const Dense& values = operand(node, 1);
    const int64_t keys = operand(node, 0).shape.back();
    const int64_t features = values.shape.back();
    const int64_t rows = shape[shape.size() - 2];
    int64_t next = 0;
    return tabulate(shape, [&](const Sizes& index) {
      const int64_t row = next++ / shape.back();
      auto at = [&](size_t position, int64_t key) { return operand(node, position).elements[row * keys + key].real(); };
      double shift = -HUGE_VAL;
      for (int64_t k = 0; k < keys; ++k) shift = std::isnan(at(0, k)) ? at(0, k) : std::max(shift, at(0, k));
      if (shift == -HUGE_VAL) shift = 0;
      double total = 0;
      double sum = 0;
      for (int64_t k = 0; k < keys; ++k) {
        const double weight = std::exp(at(0, k) - shift);
        total += weight;
        if (index.back() < features && at(0, k) != -HUGE_VAL)
          sum += weight * at(2, k) * values.elements[(row / rows * keys + k) * features + index.back()].real();
      }
      const double statistic = index.back() == features ? shift : total;
      return Scalar::from_real(index.back() < features ? sum / (total == 0 ? 1 : total) : statistic, node.type.dtype);
    });
  }

  std::span<const Dense> values_;
  std::span<const int64_t> symbols_;
};

}  // namespace

Dense take_view(const ir::Node& node, const Dense& source, std::span<const int64_t> symbols) {
  const Sizes shape = ir::evaluate(node.type.shape, symbols);
  if (node.op == Op::reshape) return {shape, source.elements};
  const ir::Attributes& at = node.attributes;
  const int64_t start = evaluate(at.start, symbols);
  Sizes from;
  return tabulate(shape, [&](const Sizes& index) {
    from = index;
    for (size_t d = 0; d < index.size(); ++d) {
      if (node.op == Op::broadcast && source.shape[d] == 1) from[d] = 0;
      if (node.op == Op::permute) from[at.dims[d]] = index[d];
    }
    if (node.op == Op::slice) from[at.dim] = start + index[at.dim] * at.step;
    if (node.op == Op::diagonal) from.push_back(index.back());
    if (node.op == Op::window) *from.erase(from.begin() + at.dim) += index[at.dim];
    return source[from];
  });
}

Dense compute(const ir::Node& node, std::span<const Dense> values, std::span<const int64_t> symbols) {
  return Definitions(values, symbols).compute(node);
}

}  // namespace braze::driver::interpreter
