// Whether a value gets an array of its own, or is computed again wherever it is needed.
#pragma once
#include "fusion/stages/instances.hpp"

namespace braze::fusion {

struct Use {
  const Instance* instance;
  const Stage* stage;
};

class StoragePolicy {
 public:
  StoragePolicy(const ir::Graph& graph, const Target& target);

  /// `has_array`: it goes to memory anyway, and the question is only whether its uses load it.
  bool is_worth_storing(ir::Value value, std::span<const Use> uses, bool has_array) const;
  bool is_windowed(ir::Value value) const { return is_windowed_[value]; }

  bool is_decoded(ir::Value value) const { return is_decoded_[value]; }
  /// Whether this use computes the value from packed integers, whatever the others do.
  bool decodes_in_passing(ir::Value value, const Use& use) const;

 private:
  const ir::Graph& graph_;
  bool has_tensor_cores_;
  std::vector<int> costs_;
  std::vector<bool> is_windowed_, is_partly_padded_, is_light_, is_decoded_, meets_weights_;
};

}  // namespace braze::fusion
