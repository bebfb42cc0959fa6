// The derivative of a region, as two regions.
#pragma once
#include "frontend/autodiff/backward.hpp"
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {

struct RegionSplit {
  struct Request {
    Flags active;   // the parameters that need a cotangent
    Flags seeded;   // the results that have one
    Flags varying;  // the parameters that change between runs; what depends on none of them is computed again
    int kept = 0;   // how many of the first parameters the forward region is to return too
    Purpose purpose = Purpose::evaluation;
    bool is_differentiated = is_differentiating();

    bool operator==(const Request&) const = default;
  };

  Request request;
  ir::Region forward;  // gives the results, the kept parameters, and then the residuals
  Closure backward;    // takes the parameters, the residuals and the seeded cotangents
  Flags has_gradient;  // for each parameter

  /// The arguments of the backward region. `cotangents` has one for each result.
  Tensors backward_arguments(const Tensors& inputs, const Tensors& residuals, const Tensors& cotangents) const;
  /// For each parameter, from the results of the backward region.
  Tensors gradients_in(const Tensors& results) const;
  /// Both, around a replay of it.
  Tensors pull(const Tensors& inputs, const Tensors& residuals, const Tensors& cotangents) const;
};

/// The same request for the same region gets the same regions.
std::shared_ptr<const RegionSplit> split_region(const ir::Region& region, const RegionSplit::Request& request);

}  // namespace braze::frontend
