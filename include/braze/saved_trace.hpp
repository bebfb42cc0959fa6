// A trace that `Function::save_trace` has written, as a function again. docs/traces.md describes the files.
#pragma once
#include <utility>

#include "braze/jit.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct LoadTraceOptions {
  std::optional<Device> device{};  ///< in place of the one that it was traced on
};

namespace detail {

struct LoadedCall {
  Flattened arguments;
  Slots references;  // the leaves of the parameters that are mutable references
  bool has_references = false, returns_nothing = false;
  std::optional<size_t> result_count;  // unless any number will do
};

/// Assigns to the references, and returns the other results.
using Replay = std::function<std::vector<Tensor>(const LoadedCall& call)>;

struct LoadedTrace {
  std::string name;
  Replay replay;
};

LoadedTrace load_trace(const std::filesystem::path& path, const LoadTraceOptions& options);

template <class Parameter>
void add_reference([[maybe_unused]] auto& argument, [[maybe_unused]] LoadedCall& call) {
  if constexpr (MutableReference<Parameter>) {
    walk<true>(argument, call.references);
    call.has_references = true;
  }
}

template <class R, class... Args>
std::function<R(Args...)> with_signature(Replay untyped, std::type_identity<R(Args...)> /*signature*/) {
  static_assert((!(std::is_arithmetic_v<std::decay_t<Args>> || is_instance<std::decay_t<Args>, Static>) && ...),
                "Constant arguments were fixed when the function was saved. Leave them out of the signature.");
  return [replay = std::move(untyped)](Args... args) -> R {
    LoadedCall call;
    walk_tuple<false>(std::tie(std::as_const(args)...), call.arguments);
    (add_reference<Args>(args, call), ...);
    if constexpr (std::is_void_v<R>) {
      call.returns_nothing = true;
      replay(call);
    } else if constexpr (std::same_as<R, std::vector<Tensor>>) {
      return replay(call);
    } else {
      R result{};
      Slots slots;
      walk<true>(result, slots);
      if (!slots.dims.empty()) fail("a saved function returns a size as a tensor, and not as a Dim");
      call.result_count = slots.tensors.size();
      const std::vector<Tensor> results = replay(call);
      for (size_t i = 0; i < results.size(); ++i) *slots.tensors[i] = results[i];
      return result;
    }
  };
}

}  // namespace detail

/// The tensors of the arguments go to the trace's parameters in order, and each `Dim` to a symbol that no size gives.
/// What the function assigned to a reference parameter, the loaded one does too.
///
///     auto scale = load_trace<Tensor(Tensor, Tensor)>("scale.trace");
template <class Signature = std::vector<Tensor>(std::vector<Tensor>)>
Function<Signature> load_trace(const std::filesystem::path& path, const LoadTraceOptions& options = {}) {
  const detail::LoadedTrace trace = detail::load_trace(path, options);
  return Function<Signature>(detail::with_signature(trace.replay, std::type_identity<Signature>()),
                             {.name = trace.name, .pure = true});
}

}  // namespace braze
#pragma GCC visibility pop
