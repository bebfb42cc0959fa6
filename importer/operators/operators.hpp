// ONNX's operators in Braze's. Each file has a table of its own.
#pragma once
#include "importer/evaluation/call.hpp"

namespace braze::importer {

struct Operator {
  Operator(std::string_view op, Results (*function)(const Call&)) : name(op), run(function) {}
  template <std::default_initializable Lambda>
    requires std::is_class_v<Lambda>
  Operator(std::string_view op, Lambda /*lambda*/)
      : name(op), run([](const Call& call) -> Results { return Lambda()(call); }) {}

  std::string_view name;
  Results (*run)(const Call&);
};
using Operators = std::vector<Operator>;

/// Null if Braze lacks it.
const Operator* find_operator(std::string_view name);

Operators elementwise_operators();
Operators shapes_operators();
Operators indexing_operators();
Operators reductions_operators();
Operators products_operators();
Operators windows_operators();
Operators normalization_operators();
Operators recurrent_operators();
Operators attention_operators();
Operators sampling_operators();
Operators quantized_operators();
Operators control_operators();
Operators sequences_operators();
Operators signal_operators();
Operators random_operators();
Operators detection_operators();

}  // namespace braze::importer
