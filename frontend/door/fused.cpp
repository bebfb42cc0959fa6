// Operators outside `jit`. Each is traced as a pure function whose sizes are symbols, but for 0 and 1.
#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "frontend/door/door.hpp"
#include "frontend/jit/record.hpp"
#include "frontend/stride_pattern.hpp"
#include "runtime/host/settings.hpp"
#include "runtime/host/timeline.hpp"

namespace braze::frontend {
namespace {

// Past these limits an operator runs as primitives, whose kernels serve any options and sizes.
constexpr size_t most_operands = 8;      // compiling `cat` takes time for each
constexpr size_t most_option_sets = 32;  // of one operator: a slope or a bound may be new in each call
constexpr size_t most_plans_for_a_key = 16;
// A program uses a few hundred. Past this many, all are dropped, and the kernels come back from the disk cache.
constexpr size_t most_keys = 4096;

using Key = detail::SmallVector<uint64_t, 48>;
using Plan = std::shared_ptr<const Specialization>;

bool is_symbolic(int64_t size) { return size > 1 || size < -1; }

/// All that a signature says of the arguments, but for which sizes are equal. False if one is not a real tensor.
bool make_key(const detail::Flattened& arguments, Key& key) {
  for (const uint64_t word : arguments.structure) key.push_back(word);
  for (const Dim* dim : arguments.dims) key.push_back(std::clamp<int64_t>(static_cast<int64_t>(*dim), -2, 2));
  for (const Tensor* tensor : arguments.tensors) {
    const TensorImpl* impl = Access::impl(*tensor).get();
    if (impl == nullptr || impl->traced) return false;
    const Memory& memory = impl->memory;
    const bool is_contiguous = memory.is_contiguous();
    key.push_back(std::bit_cast<uint64_t>(std::array<uint8_t, 8>{
        static_cast<uint8_t>(impl->dtype), static_cast<uint8_t>(impl->is_weak), static_cast<uint8_t>(is_contiguous),
        static_cast<uint8_t>(memory.is_read_only), static_cast<uint8_t>(memory.device.kind),
        static_cast<uint8_t>(memory.device.index), static_cast<uint8_t>(memory.sizes.size())}));
    for (const int64_t size : memory.sizes) key.push_back(std::min<int64_t>(size, 2));
    if (is_contiguous) continue;
    for (const int64_t kind : stride_pattern(memory)) key.push_back(kind);
  }
  return true;
}

/// The request as a call of a jitted function.
class OperatorCall final : public detail::Call {
 public:
  explicit OperatorCall(Request& request) : request_(request) {
    arguments.tensors = request.arguments.tensors;
    for (const Dim* dim : request.arguments.dims) {
      if (is_symbolic(show(*dim))) arguments.dims.push_back(dim);
    }
  }

  void describe(detail::ArgumentVisitor& visitor) const override {
    visitor.enter({});
    for (const Tensor* tensor : arguments.tensors) visitor.leaf(*tensor);
    for (const Dim* dim : arguments.dims) visitor.leaf(*dim);
    visitor.leave();
  }

  void invoke(const Binder& bind, detail::Slots& slots) override {
    detail::Slots leaves;
    const std::shared_ptr<const Operation> operation = request_.copy(leaves);
    const OperatorScope scope(request_.name);
    auto bind_symbolic = [&](detail::Slots all) {
      auto is_exact = [](const Dim* dim) { return !is_symbolic(show(*dim)); };
      all.dims.truncate(std::remove_if(all.dims.begin(), all.dims.end(), is_exact) - all.dims.begin());
      bind(all);
    };
    outcome_ = operation->run(bind_symbolic, {}, slots);
  }

  std::shared_ptr<const void> share_outcome() const override { return outcome_; }
  void receive(const void* shared, detail::Slots& slots) override { request_.receive(shared, slots); }
  std::optional<std::vector<size_t>> reference_positions() const override { return std::nullopt; }

 private:
  Request& request_;
  std::shared_ptr<const void> outcome_;
};

/// Null if it cannot be traced, as where a shape depends on values, or where the arguments are wrong.
Plan make_plan(const char* name, OperatorCall& call) {
  auto sizes = [](int /*argument*/, const TensorImpl& impl) {
    DimSet symbolic = 0;
    for (size_t d = 0; d < impl.memory.sizes.size(); ++d) symbolic |= is_symbolic(impl.memory.sizes[d]) ? bit_of(d) : 0;
    return symbolic;
  };
  const ir::CallSite nowhere;  // the plan serves all callers
  const Override no_site(mode().site, &nowhere);
  std::optional<Recording> recording;
  try {
    const TraceOptions options{.name = name, .sizes = sizes, .holds_guards_back = false};
    Recorder recorder(options, call, nullptr);
    recorder.run_function();
    recording = recorder.finish();
  } catch (const Error&) {
    return nullptr;
  }
  auto& [graph, made] = *recording;
  // The primitives see the value of a number, and so need no kernel to check it.
  if (std::ranges::count(made->signature.tensors, true, &Signature::Pattern::is_weak) > 0 &&
      std::ranges::any_of(graph.nodes, ir::is_check, &ir::Node::op))
    return nullptr;
  for (Signature::Pattern& pattern : made->signature.tensors)
    pattern.dynamic_dims = ~DimSet{0};  // marks mean nothing here
  runtime::Counters counters;
  made->plans = std::make_shared<const driver::TunedPlans>(std::move(graph), counters, false);
  return std::move(made);
}

class FusedPlans {
 public:
  static FusedPlans& get() {
    return support::forever([] { return FusedPlans(); });
  }

  Plan find_or_make(const Request& request, const Key& key, OperatorCall& call, Binding& binding) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto found = entries_.find(std::span<const uint64_t>(key)); found != entries_.end()) {
        for (const Plan& plan : found->second.plans) {
          const Mismatch mismatch = plan->signature.match(call.arguments, binding);
          if (mismatch == Mismatch::none) return plan;
          if (mismatch == Mismatch::overlap) return nullptr;
        }
        if (found->second.attempts == most_plans_for_a_key) return nullptr;
      }
    }
    if (!admit_options(request.arguments.structure)) return nullptr;
    const Plan plan = make_plan(request.name, call);
    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= most_keys) entries_.clear();
    Entry& entry = entries_[{key.begin(), key.end()}];
    if (entry.attempts == most_plans_for_a_key) return nullptr;
    ++entry.attempts;
    if (plan) entry.plans.push_back(plan);
    return plan && plan->signature.match(call.arguments, binding) == Mismatch::none ? plan : nullptr;
  }

 private:
  struct Entry {
    std::vector<Plan> plans;
    size_t attempts = 0;
  };
  struct ByWords {
    using is_transparent = void;

    size_t operator()(std::span<const uint64_t> words) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
    }
    bool operator()(std::span<const uint64_t> a, std::span<const uint64_t> b) const { return std::ranges::equal(a, b); }
  };

  bool admit_options(std::span<const uint64_t> structure) {
    const std::vector options(structure.begin(), structure.end());
    const std::scoped_lock lock(mutex_);
    auto& known = option_sets_[structure.front()];
    if (known.size() < most_option_sets) known.insert(options);
    return known.contains(options);
  }

  support::Mutex mutex_;
  std::unordered_map<std::vector<uint64_t>, Entry, ByWords, ByWords> entries_;
  std::map<uint64_t, std::set<std::vector<uint64_t>>> option_sets_;  // by definition
};

}  // namespace

bool run_fused(Request& request) {
  Key key;
  if (runtime::Settings::get().interpret || request.arguments.tensors.size() > most_operands ||
      !make_key(request.arguments, key))
    return false;
  OperatorCall call(request);
  Binding binding;
  const OperatorScope scope(request.name);
  const Plan plan = FusedPlans::get().find_or_make(request, key, call, binding);
  if (!plan) return false;
  runtime::Counters counters;
  plan->plans->tune(binding.symbols, counters);
  if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_operator(request.name);
  plan->run(call, binding);
  return true;
}

}  // namespace braze::frontend
