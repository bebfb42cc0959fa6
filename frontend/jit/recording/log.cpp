#include "frontend/jit/recording/log.hpp"

namespace braze::frontend {

bool Step::admits(const int64_t* values, const TensorImpl* real, Binding& binding) const {
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].value != values[i] && !variables[i].is_live) return false;
  }
  using Source = Signature::Source::Kind;
  for (const auto& [source, argument, dim, guess] : symbols) {
    if (source == Source::guess) {
      binding.symbols.push_back(guess);
    } else {
      binding.symbols.push_back(source == Source::stride ? real->memory.strides[dim] : values[dim]);
    }
  }
  if (pattern && !(pattern->has_type_of(real) && pattern->has_layout_of(real->memory, binding.symbols))) return false;
  return std::ranges::all_of(guards, [&](const ir::Guard& guard) { return guard.holds(binding.symbols); });
}

ir::Scalar to_scalar(const Step& number, int64_t bits) {
  const auto dtype = static_cast<DType>(number.structure.front());
  return dtype == f64 ? ir::Scalar::from_real(std::bit_cast<double>(bits), f64) : ir::Scalar::from_integer(bits, dtype);
}

std::shared_ptr<TensorImpl> History::input_of(const Step& step) const {
  return step.kind == Step::Kind::number ? allocate_number(to_scalar(step, *values_of(step))) : reals[step.passed];
}

}  // namespace braze::frontend
