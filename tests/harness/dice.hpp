#pragma once
#include <numeric>
#include <random>
#include <vector>

namespace test {

/// No expression should have two throws, since C++ leaves their order open.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int below(int64_t count) { return static_cast<int>(engine_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class Range>
  auto pick(const Range& choices) {
    return choices[below(std::ssize(choices))];
  }
  std::vector<int> order(int64_t count) {
    std::vector<int> dims(count);
    std::iota(dims.begin(), dims.end(), 0);
    for (int64_t i = count; i > 1; --i) std::swap(dims[i - 1], dims[below(i)]);
    return dims;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace test
