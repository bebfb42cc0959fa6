// It is written over the public operators, so a checked call sees only those.
#include "braze/braze.hpp"

namespace braze::detail {
namespace {

Tensors each_of(Tensors leaves, const std::function<Tensor(const Tensor&)>& change) {
  for (Tensor& leaf : leaves) leaf = leaf.defined() ? change(leaf) : leaf;
  return leaves;
}

}  // namespace

Scanned scan_in_segments(const char* name, const ScanStep& step, const Scanned& inputs,
                         const std::optional<Dim>& length, bool reverse) {
  const auto first = std::ranges::find_if(inputs.rows, &Tensor::defined);
  const bool has_rows = first != inputs.rows.end() && first->dim() > 0;
  const Dim steps = length ? *length : has_rows ? first->size(0) : 0;
  auto fits = [&](const Tensor& x) { return !x.defined() || (x.dim() > 0 && x.size(0) == steps); };
  if (steps <= 1 || !std::ranges::all_of(inputs.rows, fits)) return scan_leaves(name, step, inputs, length, reverse);

  int64_t span = 1;  // a power of two, so that one trace serves a range of symbolic lengths
  while (steps > span * span) span *= 2;
  const Dim segments = steps / span, whole = segments * span;
  auto segment = [&](const Scanned& given) {
    Scanned made;
    call_as_checkpoint([&] { made = scan_leaves(name, step, given, span, reverse); });
    return made;
  };
  auto most = [&](const Tensors& carry) {
    auto cut = [&](const Tensor& x) { return unflatten(narrow(x, 0, 0, whole), 0, {segments, span}); };
    return scan_leaves(name, segment, {carry, each_of(inputs.rows, cut)}, segments, reverse);
  };
  auto rest = [&](const Tensors& carry) {
    auto cut = [&](const Tensor& x) { return narrow(x, 0, whole, steps % span); };
    return scan_leaves(name, step, {carry, each_of(inputs.rows, cut)}, steps % span, reverse);
  };
  const Scanned early = reverse ? rest(inputs.carry) : most(inputs.carry);
  Scanned late = reverse ? most(early.carry) : rest(early.carry);
  for (size_t i = 0; i < late.rows.size(); ++i) {
    const Tensor &folded = (reverse ? late : early).rows[i], &tail = (reverse ? early : late).rows[i];
    if (tail.defined()) late.rows[i] = cat({flatten(folded, 0, 1), tail});
  }
  return late;
}

}  // namespace braze::detail
