// Times a model's file: braze_imported MODEL.onnx | MODEL.braze INPUTS [--profile]
// INPUTS has the tensors by name, or one that is called `input`.
#include <braze/braze.hpp>
#include <braze/onnx.hpp>

#include "timing.hpp"

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("It takes a model or a program, and a file of inputs.");
  const std::filesystem::path file = argv[1];
  const std::map<std::string, braze::Tensor> stored = braze::load(argv[2]);
  std::function<void()> call;
  const double load_seconds = seconds_of([&] {
    if (file.extension() == ".braze") {
      call = [&, program = braze::load_program(file)] { program({stored.at("input")}); };
      return;
    }
    const braze::OnnxModel model = braze::import_onnx(file);
    const auto& inputs = model.inputs();
    call = [model, named = inputs.size() > 1 ? stored : std::map{std::pair(inputs[0].name, stored.at("input"))}] {
      model(named);
    };
  });
  report_model(file.stem(), call, argc > 3, load_seconds);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
