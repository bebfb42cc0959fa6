#pragma once
#include "ir/plan/plan.hpp"

namespace braze::driver {

/// The one cache of plans, for `jit`, operators and transforms alike: from memory, from disk, or from `make`.
std::shared_ptr<const ir::Plan> obtain_plan(const std::string& key, const std::function<ir::Plan()>& make);

}  // namespace braze::driver
