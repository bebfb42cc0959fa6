// The component for ONNX.
#include <braze/braze.hpp>
#include <braze/onnx.hpp>

int main() {
  const braze::nn::Linear layer(100, 10);
  braze::export_onnx("layer.onnx", braze::jit(layer), braze::ones({100}));
  return std::filesystem::file_size("layer.onnx") > sizeof(float) * 1010 ? 0 : 1;
}
