// A transform outside `jit` is a jitted function with no arguments, which captures all that it uses. The type of the
// user's function picks its plans, and their logs tell apart what shares a type.
#include <list>
#include <mutex>

#include "frontend/jit/plan_cache.hpp"

namespace braze::detail {
namespace {

// A loop has a few transforms. The one that was used longest ago goes first.
constexpr size_t most_transforms = 64;

class TransformPlans {
 public:
  static TransformPlans& get() {
    return support::forever([] { return TransformPlans(); });
  }

  std::shared_ptr<PlanCache> find_or_add(const char* name, const void* identity) {
    std::list<Entry> dropped;  // after the lock, since it may own a custom operator of the user's
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(by_use_, std::pair(name, identity), &Entry::key);
    if (found != by_use_.end()) {
      by_use_.splice(by_use_.begin(), by_use_, found);
    } else {
      by_use_.push_front(
          {{name, identity}, std::make_shared<PlanCache>(JitOptions{name}, PlanCache::Owner::transform)});
    }
    if (by_use_.size() > most_transforms) dropped.splice(dropped.end(), by_use_, std::prev(by_use_.end()));
    return by_use_.front().plans;
  }

 private:
  struct Entry {
    std::pair<const char*, const void*> key;
    std::shared_ptr<PlanCache> plans;
  };

  support::Mutex mutex_;
  std::list<Entry> by_use_;
};

}  // namespace

void run_transform(const char* name, const void* identity, Call& call) {
  TransformPlans::get().find_or_add(name, identity)->run(call);
}

}  // namespace braze::detail
