#include "importer/operators/operators.hpp"

namespace braze::importer {

const Operator* find_operator(std::string_view name) {
  // Never destroyed, so that a model can be imported in a static destructor.
  static const auto* const table = [] {
    auto* all = new std::map<std::string_view, Operator>;
    for (const auto family : {elementwise_operators, shapes_operators, indexing_operators, reductions_operators,
                              products_operators, windows_operators, normalization_operators, recurrent_operators,
                              attention_operators, sampling_operators, quantized_operators, control_operators,
                              sequences_operators, signal_operators, random_operators, detection_operators}) {
      for (const Operator& each : family()) all->emplace(each.name, each);
    }
    return all;
  }();
  const auto found = table->find(name);
  return found == table->end() ? nullptr : &found->second;
}

}  // namespace braze::importer
