// A call that reads sizes from tensors runs in phases, each with a plan of its own. Between two, the host reads.
#pragma once
#include "ir/graph/verify.hpp"

namespace braze::ir {

/// The values of a call are numbered: its parameters, and then the outputs of each phase.
struct Phase {
  std::vector<int> inputs{};
  std::vector<Type> outputs{};          // those of the last phase are the call's results
  std::vector<int> reads{};             // the symbols that its first outputs give
  std::vector<Condition> conditions{};  // that can be tested once those are known
};

}  // namespace braze::ir
