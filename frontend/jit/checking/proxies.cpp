#include "frontend/jit/checking/proxies.hpp"

#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/trace.hpp"
#include "support/fork.hpp"

namespace braze::frontend {
namespace {

/// The pool that this thread keeps. A function may be called from a destructor that runs after it has been freed.
struct Spare {
  std::shared_ptr<Proxies>* pool = nullptr;
  bool is_gone = false;
};

std::shared_ptr<Proxies>* spare_pool() {
  static constinit thread_local Spare spare;
  if (spare.pool == nullptr && !spare.is_gone) [[unlikely]] {
    thread_local const std::shared_ptr<void> owner(spare.pool = new std::shared_ptr<Proxies>(), [](auto* pool) {
      spare = {nullptr, true};
      delete pool;
    });
  }
  return spare.pool;
}

/// An outside vector that the function has made grow holds copies of its tensors, which must not be lost.
void become_real(Proxy& copy) {
  copy.dtype = copy.real->dtype;
  copy.is_weak = copy.real->is_weak;
  copy.memory = copy.real->memory;
  copy.is_proxy = false;
  copy.traced.reset();
}

}  // namespace

Proxy::Proxy(const Proxies* pool, size_t position) : TensorImpl(u8), owner(pool), age(position) {
  is_proxy = true;
  traced = support::forever([] {
    auto view = std::make_shared<TracedView>();
    view->trace = std::make_shared<const uint64_t>(0);
    return view;
  });
}

std::shared_ptr<Proxies> Proxies::acquire() {
  std::shared_ptr<Proxies>* spare = spare_pool();
  return spare != nullptr && *spare ? std::move(*spare) : std::make_shared<Proxies>();
}

void Proxies::release(std::shared_ptr<Proxies> pool) {
  if (!pool->functions.empty()) pool->functions.clear();
  pool->history.conversions.clear();
  pool->history.values.clear();
  pool->history.reals.clear();
  const bool has_leaked = pool.use_count() > 1;
  for (const auto& proxy : std::span(pool->all_).first(std::exchange(pool->used_, 0))) {
    if (has_leaked && proxy->real) {
      become_real(*proxy);
    } else {
      proxy->real.reset();
    }
  }
  for (Entry* entry : pool->entries_) *entry = {};
  pool->entries_.clear();
  if (auto* spare = spare_pool(); spare != nullptr && !has_leaked) *spare = std::move(pool);
}

uint64_t Proxies::next_id() {
  constexpr uint64_t batch = 1024;  // so that threads seldom meet at the counter
  static std::atomic<uint64_t> taken = batch;
  if (next_id_ % batch == 0) next_id_ = taken.fetch_add(batch);
  return next_id_++;
}

Proxies::Entry& Proxies::entry_for(const void* address) {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const size_t mask = table_.size() - 1;
  size_t place = (std::bit_cast<uintptr_t>(address) * golden_ratio >> 32) & mask;
  while (table_[place].address != nullptr && table_[place].address != address) place = (place + 1) & mask;
  return table_[place];
}

int& Proxies::slot_of(const void* address) {
  constexpr size_t first_size = 16;
  if (2 * entries_.size() >= table_.size()) {
    const auto old = std::exchange(table_, std::vector<Entry>(std::max(2 * table_.size(), first_size)));
    for (Entry*& each : entries_) each = &(entry_for(each->address) = *each);
  }
  Entry& entry = entry_for(address);
  if (std::exchange(entry.address, address) == nullptr) entries_.push_back(&entry);
  return entry.slot;
}

bool are_the_same_handle(const Tensor& a, const Tensor& b) {
  auto identity = [](const TensorImpl* impl) -> std::pair<const void*, int> {
    if (impl == nullptr || !impl->is_proxy) return {impl, no_slot};
    const auto& proxy = static_cast<const Proxy&>(*impl);
    return {proxy.real ? static_cast<const void*>(proxy.real.get()) : proxy.owner, proxy.slot};
  };
  return identity(Access::impl(a).get()) == identity(Access::impl(b).get());
}

}  // namespace braze::frontend
