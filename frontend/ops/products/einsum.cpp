#include <algorithm>
#include <map>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/ops/products/products.hpp"

namespace braze {

using namespace frontend;

namespace {

/// A letter is its own label. The dimensions under an ellipsis are -1, -2, ... from the last one.
using Labels = std::vector<int>;

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

struct Operand {
  Tensor tensor;
  Labels labels;

  int dim_of(int label) const { return static_cast<int>(std::ranges::find(labels, label) - labels.begin()); }

  Tensor in_order(std::initializer_list<Labels> groups) const {
    std::vector<int> order;
    for (const Labels& group : groups) {
      for (const int label : group) order.push_back(dim_of(label));
    }
    return permute(tensor, order);
  }

  void take_diagonals() {
    for (int later = static_cast<int>(labels.size()); later-- > 0;) {
      const int earlier = dim_of(labels[later]);
      if (earlier == later) continue;
      if (tensor.size(earlier) != tensor.size(later)) {
        reject("`{}` stands for sizes {} and {} in one operand", static_cast<char>(labels[later]),
               show(tensor.size(earlier)), show(tensor.size(later)));
      }
      tensor = movedim(diagonal(tensor, 0, earlier, later), -1, earlier);
      labels.erase(labels.begin() + later);
    }
  }

  void sum_all_but(const Labels& kept) {
    std::vector<int> dims;
    for (const int label : labels) {
      if (!has(kept, label)) dims.push_back(dim_of(label));
    }
    if (dims.empty()) return;
    tensor = sum(tensor, dims);
    std::erase_if(labels, [&](int label) { return !has(kept, label); });
  }
};

/// `count_elided` says how many dimensions an ellipsis stands for, given the number of letters.
Labels parse_labels(std::string_view term, const std::function<int64_t(int64_t)>& count_elided) {
  const size_t ellipsis = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (auto count = static_cast<int>(count_elided(std::ssize(term) - 3)); count > 0; --count)
        labels.push_back(-count);
      i += 2;
    } else if ((term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z')) {
      labels.push_back(term[i]);
    } else {
      reject("the subscripts `{}` may hold only letters and one `...`", term);
    }
  }
  return labels;
}

std::vector<Operand> parse_operands(std::string_view terms, const std::vector<Tensor>& tensors) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(tensors))
    reject("`{}` does not describe {} operands", terms, tensors.size());
  std::vector<Operand> operands;
  for (const Tensor& tensor : tensors) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    operands.push_back({tensor, parse_labels(term, [&](int64_t letters) { return tensor.dim() - letters; })});
    if (std::ssize(operands.back().labels) != tensor.dim())
      reject("the subscripts `{}` do not fit shape {}", term, show(tensor.shape()));
  }
  return operands;
}

/// With no term, it is the ellipsis and then the letters that appear once, in order.
Labels parse_result(std::optional<std::string_view> term, const std::vector<Operand>& operands) {
  std::map<int, int> counts;
  for (const Operand& operand : operands) {
    for (const int label : operand.labels) ++counts[label];
  }
  Labels labels;
  if (!term) {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_labels(*term, [&](int64_t) { return std::distance(counts.begin(), counts.lower_bound(0)); });
  for (const int label : labels) {
    if (!counts.contains(label) || std::ranges::count(labels, label) > 1) {
      reject("`{}` must appear once in the result `{}`, and in some operand", static_cast<char>(label), *term);
    }
  }
  return labels;
}

/// Sums over the labels that both have, unless they are `kept`.
Operand multiply(Operand a, Operand b, const Labels& kept) {
  auto with = [](Labels first, const Labels& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  a.sum_all_but(with(kept, b.labels));
  b.sum_all_but(with(kept, a.labels));

  Labels batch;
  Labels summed;
  Labels rows;
  Labels columns = b.labels;
  Shape shape_a = a.tensor.shape();
  Shape shape_b = b.tensor.shape();
  for (const int label : a.labels) {
    (!has(b.labels, label) ? rows : has(kept, label) ? batch : summed).push_back(label);
    if (std::erase(columns, label) == 0) continue;
    Dim& size_a = shape_a[a.dim_of(label)];
    Dim& size_b = shape_b[b.dim_of(label)];
    size_a = size_b = broadcast_shapes({size_a}, {size_b}).front();
  }
  const DType dtype = result_type({a.tensor, b.tensor});
  reject_boolean(dtype);
  a.tensor = spread_to(cast(a.tensor, dtype), shape_a);
  b.tensor = spread_to(cast(b.tensor, dtype), shape_b);
  return {sum_of_products(a.in_order({batch, rows, summed}), b.in_order({batch, summed, columns}),
                          static_cast<int>(batch.size()), static_cast<int>(summed.size())),
          with(with(batch, rows), columns)};
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  BRAZE_OPERATOR(einsum, equation, operands);
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::vector<Operand> parsed = parse_operands(std::string_view(text).substr(0, arrow), operands);
  const Labels wanted = parse_result(
      arrow == std::string::npos ? std::nullopt : std::optional(std::string_view(text).substr(arrow + 2)), parsed);
  const bool is_summing = std::ranges::any_of(parsed, [&](const Operand& operand) {
    return !std::ranges::all_of(operand.labels, [&](int label) { return has(wanted, label); });
  });
  for (Operand& operand : parsed) {
    if (is_summing) require_dtype(operand.tensor, "operand", operands.front().dtype());
    operand.take_diagonals();
  }

  Operand result = parsed.front();
  for (auto next = parsed.begin() + 1; next != parsed.end(); ++next) {
    Labels kept = wanted;
    for (const Operand& later : std::span(next + 1, parsed.end()))
      kept.insert(kept.end(), later.labels.begin(), later.labels.end());
    result =
        multiply({to_compute_type(result.tensor), result.labels}, {to_compute_type(next->tensor), next->labels}, kept);
  }
  result.sum_all_but(wanted);
  const Tensor ordered = result.in_order({wanted});
  return parsed.size() == 1 ? ordered : cast(made_dense(ordered), result_type(operands));
}

}  // namespace braze
