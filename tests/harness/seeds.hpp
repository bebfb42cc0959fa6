// Running random programs. `scripts/fuzz` sets BRAZE_FUZZ_FIRST and BRAZE_FUZZ_COUNT for more of them.
#pragma once
#include <cstdint>
#include <functional>

namespace test {

/// While it exists, new plans hold each load and store to its tensor's extent.
class CheckingBounds {
 public:
  CheckingBounds();
  CheckingBounds(const CheckingBounds&) = delete;
  CheckingBounds& operator=(const CheckingBounds&) = delete;
  ~CheckingBounds();

 private:
  bool was_checking_;
};

/// With bounds checked. One seed in three also has its estimates distorted, which must change no result.
void for_each_seed(uint64_t usual_count, const std::function<void(uint64_t)>& check);

}  // namespace test
