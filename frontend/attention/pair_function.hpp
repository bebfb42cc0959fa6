// A `score_mod` or a `mask_mod`: traced once on single elements, and then applied to whole grids of them.
#pragma once
#include "braze/detail/differentiation.hpp"
#include "braze/flex_attention.hpp"
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {

/// The user's functions as those of a list of tensors, which the door can call.
detail::LeafFunction as_function(const ScoreMod& score_mod);
detail::LeafFunction as_function(const MaskMod& mask_mod);

Closure trace_score_mod(const detail::LeafFunction& score_mod, DType dtype);
Closure trace_mask_mod(const detail::LeafFunction& mask_mod);

/// For each combination of the four lists of `positions`. `scores` is undefined for a mask.
Tensor apply_to_grid(const ir::Region& function, const Tensor& scores, const Tensors& positions,
                     const Tensors& captures);
/// The same, where a pair that is not visible repeats one that is. The function may have a slope of NaN at such a pair,
/// which a zero cotangent would not keep from the captures.
Tensor apply_to_visible(const ir::Region& function, const Tensor& scores, const Tensors& positions, Tensors captures,
                        const Tensor& visible);

/// `count` positions from `first`, where the last one below `end` stands in for those past it.
Tensor positions_from(const Tensor& first, const Dim& count, const Dim& end);
Dim blocks_in(const Dim& length, int64_t block_size);

}  // namespace braze::frontend
