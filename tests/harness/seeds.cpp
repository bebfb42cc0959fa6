#include "harness/seeds.hpp"

#include "harness/tensors.hpp"
#include "ir/expr/estimate.hpp"
#include "runtime/host/settings.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

uint64_t setting(const char* name, uint64_t otherwise) {
  const std::string_view text = bz::support::environment(name);
  return text.empty() ? otherwise : std::stoull(std::string(text));
}

}  // namespace

CheckingBounds::CheckingBounds() : was_checking_(bz::runtime::Settings::get().checks_bounds.exchange(true)) {}

CheckingBounds::~CheckingBounds() { bz::runtime::Settings::get().checks_bounds = was_checking_; }

void for_each_seed(uint64_t usual_count, const std::function<void(uint64_t)>& check) {
  const CheckingBounds checking;
  const std::shared_ptr<void> restore(nullptr, [](void*) { bz::ir::distort_estimates(0); });
  const uint64_t first = setting("BRAZE_FUZZ_FIRST", 0);
  for (uint64_t seed = first; seed < first + setting("BRAZE_FUZZ_COUNT", usual_count); ++seed) {
    CAPTURE(seed);
    bz::ir::distort_estimates(seed % 3 == 2 ? seed : 0);
    if (is_taken(seed)) CHECK_NOTHROW(check(seed));
  }
}

}  // namespace test
