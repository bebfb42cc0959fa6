// Random networks of convolutions, pools, products and residuals. All values are small whole numbers.
#pragma once
#include "harness/tensors.hpp"

namespace test {

struct RandomNetwork {
  Tensor input;
  std::vector<Tensor> weights;
  std::function<Tensor(const Tensor& input, const std::vector<Tensor>& weights)> run;
  std::string description;
};

RandomNetwork random_network(uint64_t seed);

}  // namespace test
