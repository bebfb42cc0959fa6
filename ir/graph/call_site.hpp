#pragma once
#include <memory>
#include <vector>

namespace braze::ir {

/// Where the user's program called an operator: return addresses, the innermost first. Null if that is not known.
using CallSite = std::shared_ptr<const std::vector<void*>>;

}  // namespace braze::ir
