// Control flow for random programs, in two spellings that must agree.
#pragma once
#include "harness/tensors.hpp"

namespace test {

/// From a carry and another tensor to the next carry. `variant` picks one of several such functions.
using RandomBody = std::function<Tensor(const Tensor& carry, const Tensor& other, int variant)>;

struct FlowForm {
  const char* name;
  /// `count` is from 0 to 3, and `known` is its value.
  Tensor (*traced)(const RandomBody& body, const Tensor& x, const Tensor& count);
  Tensor (*unrolled)(const RandomBody& body, const Tensor& x, int known);
  bool may_write_outside = true;
};

const std::vector<FlowForm>& flow_forms();

}  // namespace test
