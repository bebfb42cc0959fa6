// What a trace knows about derivatives beyond its graph. It is gone when the trace ends.
#pragma once
#include <functional>
#include <unordered_map>

#include "braze/tensor.hpp"
#include "ir/graph/graph.hpp"

namespace braze::frontend {

using Tensors = std::vector<Tensor>;
using Values = std::vector<ir::Value>;

/// From the cotangents of some results to those of their inputs, where an undefined one is zero. It must be linear in
/// the cotangents, since `jvp` transposes it.
using Rule = std::function<Tensors(const Tensors& cotangents, const Tensors& inputs, const Tensors& results)>;

/// Takes the place of the derivatives of all that lies between the inputs and the results.
struct OwnDerivative {
  Values inputs, results;  // the results are consecutive nodes
  Rule rule;
  bool is_users = false;

  OwnDerivative renamed(const std::function<ir::Value(ir::Value)>& rename) const {
    OwnDerivative copy = *this;
    for (Values* values : {&copy.inputs, &copy.results}) {
      for (ir::Value& value : *values) value = rename(value);
    }
    return copy;
  }
};

/// About the nodes of one graph.
struct DerivativeNotes {
  /// Nodes that the backward pass computes again.
  struct Checkpoint {
    ir::Value begin, end;
  };

  std::unordered_map<ir::Value, std::shared_ptr<const OwnDerivative>> own_derivatives{};  // by each result
  std::vector<Checkpoint> checkpoints{};  // in the order that they ended

  void add(OwnDerivative derivative) {
    const auto shared = std::make_shared<const OwnDerivative>(std::move(derivative));
    for (const ir::Value result : shared->results) own_derivatives[result] = shared;
  }
  std::shared_ptr<const OwnDerivative> derivative_of(ir::Value value) const {
    const auto found = own_derivatives.find(value);
    return found == own_derivatives.end() ? nullptr : found->second;
  }
};

struct Backward;
struct RegionSplit;

/// A backward pass that outlives its trace, and the values that it needs of that.
struct SavedPullback {
  std::shared_ptr<const Backward> backward;
  Values residuals;
};

struct Tape : DerivativeNotes {
  int depth = 0;  // how many transforms are running; at 0, operators note nothing
  std::map<ir::Region, DerivativeNotes> regions{};
  std::multimap<ir::Region, std::shared_ptr<const RegionSplit>> splits{};
  std::map<std::shared_ptr<detail::TensorImpl>, std::function<Tensors(const Tensors&)>> pullbacks{};  // by handle
  std::optional<SavedPullback> saved_pullback{};
};

inline bool passes_derivatives(const ir::Node& node) {
  return ir::has_result(node.op) && ir::is_inexact(node.type.dtype) && node.op != ir::Op::detach;
}

}  // namespace braze::frontend
