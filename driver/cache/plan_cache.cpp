#include "driver/cache/plan_cache.hpp"

#include "driver/cache/disk_cache.hpp"
#include "driver/cache/in_use.hpp"
#include "support/log.hpp"

namespace braze::driver {

std::shared_ptr<const ir::Plan> obtain_plan(const std::string& key, const std::function<ir::Plan()>& make) {
  if (auto known = InUse<ir::Plan>::get().find(key)) return known;
  std::optional<ir::Plan> plan = load_plan(key);
  if (!plan) {
    plan = make();
    support::log_debug("lowered the plan " + key);
    store_plan(key, *plan);
  }
  return InUse<ir::Plan>::get().add(key, std::make_unique<ir::Plan>(*std::move(plan)));
}

}  // namespace braze::driver
