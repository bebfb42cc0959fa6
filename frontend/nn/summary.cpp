#include "braze/nn/summary.hpp"

#include <fmt/format.h>

#include "braze/detail/differentiation.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "ir/graph/primitive.hpp"

namespace braze {

std::string detail::summarize(const NamedLeaves<const Tensor>& model) {
  Tensors tensors;
  for (const auto& leaf : model.leaves) tensors.push_back(*leaf.tensor);
  const std::vector<int> owners = find_ties(tensors);
  std::vector<std::array<std::string, 4>> rows{{"Name", "Type", "Elements", ""}};
  int64_t trained = 0;
  int64_t others = 0;
  int64_t bytes = 0;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    const Tensor& tensor = tensors[i];
    if (!tensor.defined()) continue;
    const auto count = static_cast<int64_t>(tensor.numel());
    const bool is_trained = !model.leaves[i].is_buffer && ir::is_inexact(tensor.dtype());
    const std::string remark = is_trained ? "" : "  not trained";
    rows.push_back({model.leaves[i].name,
                    fmt::format("{}{}", to_string(tensor.dtype()), frontend::show(tensor.shape())),
                    fmt::format("{}", fmt::group_digits(count)),
                    owners[i] == i ? remark : "  tied to " + model.leaves[owners[i]].name});
    if (owners[i] != i) continue;
    (is_trained ? trained : others) += count;
    bytes += count * itemsize(tensor.dtype());
  }
  auto width = [&](size_t column) {
    return std::ranges::max(rows, {}, [&](const auto& row) { return row[column].size(); })[column].size();
  };
  const std::array widths{width(0), width(1), width(2)};
  std::string text;
  for (const auto& [name, type, count, remark] : rows)
    text += fmt::format("{:{}}  {:{}}  {:>{}}{}\n", name, widths[0], type, widths[1], count, widths[2], remark);
  return text + fmt::format("{} trained and {} other elements, in {:.1f} MB\n", fmt::group_digits(trained),
                            fmt::group_digits(others), static_cast<double>(bytes) / 1e6);
}

}  // namespace braze
