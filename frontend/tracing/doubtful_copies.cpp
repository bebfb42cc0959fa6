#include "frontend/tracing/doubtful_copies.hpp"

#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {
namespace {

void settle(DoubtfulCopies& doubts) {
  Trace::current()->has_copied_a_view |= doubts.has_view;
  for (const ir::Guard& guard : std::exchange(doubts.guards, {})) Trace::current()->symbols().assume(guard);
}

bool is_a_copy(const TracedStorage& storage) {
  return storage.doubts && storage.doubts->original.lock().get() != &storage;
}

}  // namespace

Tensor copy_unless(const Tensor& x, const std::function<bool()>& can_be_viewed) {
  Trace* trace = Trace::current();
  if (trace == nullptr || !trace->holds_guards_back) return can_be_viewed() ? Tensor() : copy_of(x);
  std::vector<ir::Guard> guards;
  const bool is_view = [&] {
    const Override held_back(trace->symbols().held_back, &guards);
    return can_be_viewed();
  }();
  if (guards.empty()) return is_view ? Tensor() : copy_of(x);

  Tensor copy = copy_of(x);
  const std::shared_ptr<TracedStorage>& source = resolve(x).traced->storage;
  if (!source->doubts) source->doubts = std::make_shared<DoubtfulCopies>(DoubtfulCopies{source});
  DoubtfulCopies& doubts = *(resolve(copy).traced->storage->doubts = source->doubts);
  doubts.copies.push_back(resolve(copy).traced->storage);
  doubts.guards.insert(doubts.guards.end(), guards.begin(), guards.end());
  doubts.has_view |= is_view;
  return copy;
}

// A write to the original shows only if a copy is read afterwards. In a loop, that may be what came before it.
void before_write(const std::shared_ptr<TracedStorage>& storage) {
  if (!storage->doubts) return;
  if (is_a_copy(*storage) || !Trace::current()->nesting().open.empty()) return settle(*storage->doubts);
  for (const std::weak_ptr<TracedStorage>& each : std::exchange(storage->doubts->copies, {})) {
    if (const std::shared_ptr<TracedStorage> copy = each.lock()) copy->is_outdated = true;
  }
}

void before_read(const TracedStorage& storage) {
  if (storage.is_outdated) settle(*storage.doubts);
}

void before_reading_strides(const Tensor& x) {
  if (const auto& view = resolve(x).traced; view && is_a_copy(*view->storage)) settle(*view->storage->doubts);
}

void before_returning(std::span<const TracedStorage* const> results) {
  std::map<const DoubtfulCopies*, const TracedStorage*> returned;
  for (const TracedStorage* storage : results) {
    if (!storage->doubts) continue;
    before_read(*storage);
    const std::shared_ptr<TracedStorage> original = storage->doubts->original.lock();
    const bool has_company = returned.emplace(storage->doubts.get(), storage).first->second != storage;
    if (has_company || (is_a_copy(*storage) && original && original->input >= 0)) settle(*storage->doubts);
  }
}

}  // namespace braze::frontend
