// With BRAZE_TEST_SAMPLES set to a folder, tests leave traces and calls there for tests/python/test_onnx.py.
#pragma once
#include "harness/tensors.hpp"

namespace test {

bool wants_samples();

/// Writes NAME.trace for the first arguments that `make` gives, unless the function cannot be saved. For each variant
/// that this trace serves, NAME.VARIANT.safetensors has the inputs, and what the interpreter makes of them.
void save_sample(const std::string& name, const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& body,
                 bool is_symbolic, const std::vector<int>& variants,
                 const std::function<std::vector<Tensor>(int)>& make);

}  // namespace test
