// check_math [FUNCTION ...] measures the inline functions on every f32, and fails if one is off by more than promised.
#include <algorithm>
#include <iostream>

#include "harness/accuracy.hpp"

namespace {

test::WorstCase measure_everywhere(const test::InlineFunction& function) {
  constexpr uint32_t batches = 1 << 16;
  constexpr uint32_t batch = 1 << 16;
  std::vector<test::WorstCase> worst(batches);
#pragma omp parallel for schedule(dynamic)
  for (uint32_t i = 0; i < batches; ++i) worst[i] = test::measure(function, i * batch, 1, batch);
  return std::ranges::max(worst, {}, &test::WorstCase::ulps);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> chosen(argv + 1, argv + argc);
  size_t passed = 0;
  for (const test::InlineFunction& function : test::inline_functions) {
    if (!chosen.empty() && std::ranges::count(chosen, function.name) == 0) continue;
    const test::WorstCase worst = measure_everywhere(function);
    std::cout << function.name << ": " << worst.ulps << " ulp, at " << worst.input << '\n' << std::flush;
    if (worst.ulps <= test::promised_ulps) ++passed;
  }
  return passed == (chosen.empty() ? test::inline_functions.size() : chosen.size()) ? 0 : 1;
}
