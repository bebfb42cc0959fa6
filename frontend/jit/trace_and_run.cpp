// A transform outside `jit` has no signature: its function may capture other values in every call. So each call is
// traced, and the text of the graph picks the plan.
#include <list>
#include <mutex>

#include "braze/detail/differentiation.hpp"
#include "frontend/jit/record.hpp"
#include "ir/diagnostics.hpp"
#include "runtime/timeline.hpp"

namespace braze::detail {
namespace {

// A loop has a few transforms, at a few sizes each. The one that was used longest ago goes first.
constexpr size_t most_plans = 64;

class TransformPlans {
 public:
  using Plans = std::shared_ptr<const runtime::TunedPlans>;

  static TransformPlans& get() {
    return runtime::forever([] { return TransformPlans(); });
  }

  Plans find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(by_use_, key, &Entry::key);
    if (found == by_use_.end()) return nullptr;
    by_use_.splice(by_use_.begin(), by_use_, found);
    return found->plans;
  }

  void add(std::string key, Plans plans) {
    Entry dropped;  // after the lock, since it may own a custom operator of the user's
    const std::scoped_lock lock(mutex_);
    by_use_.push_front({std::move(key), std::move(plans)});
    if (by_use_.size() <= most_plans) return;
    dropped = std::move(by_use_.back());
    by_use_.pop_back();
  }

 private:
  struct Entry {
    std::string key;
    Plans plans;
  };

  runtime::Mutex mutex_;
  std::list<Entry> by_use_;
};

}  // namespace

void trace_and_run(const char* name, Call& call) {
  auto [graph, made] = frontend::record(name, call, [](int, const TensorImpl&) { return frontend::DimSet{0}; });
  const frontend::Signature& signature = made->signature;
  std::string key = fmt::format("{} {} {}", signature.is_interpreted, signature.is_deterministic, made->trace);
  // The text has only the names of custom operators.
  for (const ir::Node& node : graph.nodes) {
    any_within(node, [&](const ir::Node& each) {
      if (each.callback) key += fmt::format(" {}", static_cast<const void*>(each.callback.get()));
      return false;
    });
  }
  made->plans = TransformPlans::get().find(key);
  if (!made->plans) {
    runtime::Counters counters;
    made->plans = std::make_shared<const runtime::TunedPlans>(std::move(graph), counters, signature.is_interpreted);
    TransformPlans::get().add(std::move(key), made->plans);
  }
  frontend::Binding binding;
  ir::ensure(signature.match(call.arguments, binding) == frontend::Mismatch::none, "a trace does not fit its own call");
  if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_function(name);
  made->run(call, binding);
}

}  // namespace braze::detail
