// Operators outside `jit`. Each is traced as a pure function whose sizes are symbols, but for 0 and 1.
#include <set>

#include "frontend/jit/recording/record.hpp"
#include "frontend/tensor/call_table.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tensor/stride_pattern.hpp"
#include "ir/passes/passes.hpp"
#include "runtime/host/settings.hpp"
#include "runtime/host/timeline.hpp"

namespace braze::frontend {
namespace {

// Past these limits an operator runs as primitives, whose kernels serve any options and sizes.
constexpr size_t most_operands = 8;      // compiling `cat` takes time for each
constexpr size_t most_option_sets = 32;  // of one operator: a slope or a bound may be new in each call
constexpr size_t most_plans_for_a_key = 16;
constexpr size_t most_keys = 4096;  // a program uses a few hundred

using Key = detail::SmallVector<uint64_t, 48>;
using Fused = std::shared_ptr<const Specialization>;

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
Fused specialize(const char* name, OperatorCall& call) {
  auto sizes = [](int /*argument*/, const TensorImpl& impl) {
    DimSet symbolic = 0;
    for (size_t d = 0; d < impl.memory.sizes.size(); ++d) symbolic |= is_symbolic(impl.memory.sizes[d]) ? bit_of(d) : 0;
    return symbolic;
  };
  const ir::CallSite nowhere;  // the plan serves all callers
  const Override no_site(mode().site, &nowhere);
  std::optional<Recording> recording;
  try {
    const TraceOptions options{.name = name, .sizes = sizes, .holds_guards_back = false, .marks_constants = false};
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
  if (made->signature.detects_nan) graph = ir::check_for_nan(graph);
  made->plans = std::make_shared<const driver::TunedPlans>(std::move(graph), counters, made->signature.is_interpreted);
  return std::move(made);
}

bool admit_options(std::span<const uint64_t> structure) {
  const std::vector options(structure.begin(), structure.end());
  return CallTable<std::set<std::vector<uint64_t>>, most_keys>::get().update(structure.first(1), [&](auto& known) {
    if (known.size() < most_option_sets) known.insert(options);
    return known.contains(options);
  });
}

Fused find_or_make(const Request& request, const Key& key, OperatorCall& call, Binding& binding) {
  struct Entry {
    std::vector<Fused> made;
    size_t attempts = 0;
  };
  auto& table = CallTable<Entry, most_keys>::get();
  std::optional<Fused> settled = table.find(key, [&](const Entry& entry) -> std::optional<Fused> {
    for (const Fused& each : entry.made) {
      const Mismatch mismatch = each->signature.match(call.arguments, binding);
      if (mismatch == Mismatch::none) return each;
      if (mismatch == Mismatch::overlap) return nullptr;
    }
    return entry.attempts >= most_plans_for_a_key ? std::optional<Fused>(nullptr) : std::nullopt;
  });
  if (settled) return *std::move(settled);
  if (!admit_options(request.arguments.structure)) return nullptr;
  const Fused made = specialize(request.name, call);
  table.update(key, [&](Entry& entry) {
    ++entry.attempts;
    if (made) entry.made.push_back(made);
  });
  return made && made->signature.match(call.arguments, binding) == Mismatch::none ? made : nullptr;
}

}  // namespace

bool run_fused(Request& request) {
  Key key;
  const runtime::Settings& settings = runtime::Settings::get();
  if ((settings.interpret && !settings.detects_nan) || request.arguments.tensors.size() > most_operands ||
      !make_key(request.arguments, key))
    return false;
  OperatorCall call(request);
  Binding binding;
  const OperatorScope scope(request.name);
  const Fused fused = find_or_make(request, key, call, binding);
  if (!fused) return false;
  runtime::Counters counters;
  fused->plans->tune(binding.symbols, counters);
  if (runtime::Timeline* timeline = runtime::Timeline::current()) timeline->enter_operator(request.name);
  fused->run(call, binding);
  return true;
}

}  // namespace braze::frontend
