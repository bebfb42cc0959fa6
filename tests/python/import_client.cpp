// import_client MODEL INPUTS OUTPUTS [DEVICE] puts a model from x to y under the transforms, for test_import.py.
#include <braze/braze.hpp>
#include <braze/onnx.hpp>
#include <iostream>

namespace bz = braze;
using bz::Tensor;

namespace {

void run(const std::vector<std::string>& in) {
  const bz::Device device = in.size() > 3 ? bz::cuda() : bz::cpu;
  const Tensor x = bz::load(in[1]).at("x").to(device);
  bz::OnnxModel trained = bz::import_onnx(in[0], {.trainable = true, .device = device});
  const bz::OnnxModel frozen = bz::import_onnx(in[0], {.device = device});
  auto forward = [&](const Tensor& input) { return frozen({{"x", input}}).at("y"); };
  auto loss = [](const bz::OnnxModel& model, const Tensor& input) {
    return bz::sum(bz::square(model({{"x", input}}).at("y")));
  };

  std::map<std::string, Tensor> out = bz::jit(bz::grad(loss))(trained, x).weights;
  out["y"] = forward(x);
  out["gradient"] = bz::grad([&](const Tensor& input) { return loss(frozen, input); })(x);
  out["mapped"] = bz::jit(bz::vmap(forward))(bz::stack({x, -x}));
  for (int64_t rows = 1; rows <= static_cast<int64_t>(x.size(0)); ++rows) forward(bz::narrow(x, 0, 0, rows));
  out["traces"] = bz::tensor<int64_t>({frozen.stats().traces});
  for (auto& [name, weight] : trained.weights) weight.zero_();
  out["zeroed"] = trained({{"x", x}}).at("y");
  bz::save(in[2], out);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
