#include "driver/constants/constant.hpp"

#include <mutex>

#include "driver/executable.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/host/memory_pool.hpp"

namespace braze::driver {
namespace {

// Restoring a constant compiles a kernel, which a few pages would not repay.
constexpr int64_t fewest_evicted_bytes = 64 << 10;

uint64_t next_constant_id() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

}  // namespace

Constant::Constant(Device device, int64_t bytes, std::string key, std::shared_ptr<std::byte> memory)
    : device_(device),
      bytes_(bytes),
      id_(next_constant_id()),
      key_(key.empty() ? std::to_string(id_) : std::move(key)),
      memory_(std::move(memory)) {
  if (!memory_) memory_ = device == cpu ? runtime::allocate_unpooled(bytes) : runtime::allocate_on(device, bytes);
}

// No call can be using those sets, since it would hold this constant.
Constant::~Constant() {
  for (const std::weak_ptr<DerivedSet>& dependent : dependents_) {
    if (const auto set = dependent.lock(); set && !set->has_ended.exchange(true)) set->values.clear();
  }
}

support::JobMutex& Constant::mutex() {
  static constinit support::JobMutex one_at_a_time;
  return one_at_a_time;
}

void Constant::pin_slowly() const {
  const std::scoped_lock lock(mutex());
  restore();
  is_pinned_.store(true, std::memory_order_release);
}

void Constant::restore() const {
  if (!copy_) return;
  runtime::Counters counters;
  const std::array<void*, 1> from{copy_->address()};
  const std::array<void*, 1> to{address()};
  make_executable(*inverse_, counters)->run({from, to, {}});
  const support::NoFork no_fork;
  copy_ = nullptr;
}

void Constant::evict(std::shared_ptr<const Constant> copy, std::shared_ptr<const ir::Graph> inverse) const {
  if (is_pinned_ || copy_ || device_ != cpu || bytes_ < fewest_evicted_bytes) return;
  const support::NoFork no_fork;
  copy_ = std::move(copy);
  inverse_ = std::move(inverse);
  runtime::discard_pages(address(), bytes_);
}

void Constant::end_with(const std::shared_ptr<DerivedSet>& set) const {
  const support::NoFork no_fork;
  std::erase_if(dependents_, [](const std::weak_ptr<DerivedSet>& each) { return each.expired(); });
  dependents_.push_back(set);
}

}  // namespace braze::driver
