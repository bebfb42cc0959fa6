// What the attention operators share.
#pragma once
#include "frontend/ops/common/views.hpp"

namespace braze::frontend {

/// In the compute type, with one batch. A head of the key and value is there once for each of the query's that shares
/// it.
struct AttentionInputs {
  static AttentionInputs from(const Tensor& query, const Tensor& key, const Tensor& value, bool shares_heads);

  /// Scaled, by default with the inverse square root of the features.
  Tensor scale(std::optional<double> given) const;
  Tensor scores(std::optional<double> given_scale, const Sparsity& sparsity) const;
  /// The `attention` primitive.
  Tensor attend(const Tensor& logits, const Tensor& gates, const Sparsity& sparsity, bool keeps_statistics) const;

  Tensor query, key, value;
};

/// What `attend` gives, taken apart.
struct Attended {
  Tensor output(DType dtype) const;
  Tensor logsumexp() const;
  Tensor max_scores() const;

  Tensor all;
  Dim features;
};

}  // namespace braze::frontend
