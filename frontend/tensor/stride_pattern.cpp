#include "frontend/tensor/stride_pattern.hpp"

namespace braze::frontend {

StridePattern stride_pattern(const Memory& memory) {
  const auto rank = static_cast<int64_t>(memory.sizes.size());
  const bool is_contiguous = memory.is_contiguous();
  StridePattern pattern;
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t stride = memory.strides[d];
    int64_t kind = stride < 0 ? stride_negative : stride_free;
    if (stride == 0 || stride == 1) kind = stride == 0 ? stride_zero : stride_one;
    for (int64_t inner = 0; kind == stride_free && inner < rank; ++inner) {
      if (memory.sizes[inner] > 1 && memory.strides[inner] * memory.sizes[inner] == stride) kind = inner;
    }
    // The strides of sizes 0 and 1 say nothing, so a contiguous tensor gets the pattern that larger ones will have.
    if (is_contiguous) kind = d + 1 < rank ? d + 1 : int64_t{stride_one};
    pattern.push_back(kind);
  }
  return pattern;
}

std::vector<ir::Expr> symbolic_strides(const StridePattern& pattern, const ir::Shape& sizes,
                                       const std::function<ir::Expr(size_t)>& free_stride) {
  std::vector<ir::Expr> roots(sizes.size());
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (pattern[d] == stride_one) roots[d] = 1;
    if (pattern[d] == stride_free) roots[d] = free_stride(d);
    if (pattern[d] == stride_negative) roots[d] = -free_stride(d);
  }
  std::vector<ir::Expr> strides;
  for (size_t d = 0; d < sizes.size(); ++d) {
    ir::Expr factor = 1;
    size_t root = d;
    for (; pattern[root] >= 0; root = pattern[root]) factor *= sizes[pattern[root]];
    strides.push_back(factor * roots[root]);
  }
  return strides;
}

}  // namespace braze::frontend
