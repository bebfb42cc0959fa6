// A trace that `Function::save_trace` has written, as a function again. docs/traces.md describes the files.
#pragma once
#include "braze/jit.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct LoadTraceOptions {
  std::optional<Device> device{};  ///< in place of the one that it was traced on
};

namespace detail {

struct LoadedTrace {
  std::string name;
  /// Throws unless it has `result_count` results, if that is given.
  std::function<std::vector<Tensor>(const Flattened& arguments, std::optional<size_t> result_count)> replay;
};

LoadedTrace load_trace(const std::filesystem::path& path, const LoadTraceOptions& options);

template <class R, class... Args>
Function<R(Args...)> with_signature(const LoadedTrace& trace, std::type_identity<R(Args...)> /*signature*/) {
  static_assert((!(std::is_arithmetic_v<std::decay_t<Args>> || is_instance<std::decay_t<Args>, Static>) && ...),
                "Constant arguments were fixed when the trace was saved. Leave them out of the signature.");
  auto body = [replay = trace.replay](Args... args) -> R {
    Flattened arguments;
    walk_tuple<false>(std::tie(std::as_const(args)...), arguments);
    if constexpr (std::is_void_v<R>) {
      replay(arguments, std::nullopt);
    } else if constexpr (std::same_as<R, std::vector<Tensor>>) {
      return replay(arguments, std::nullopt);
    } else {
      R result{};
      Slots slots;
      walk<true>(result, slots);
      if (!slots.dims.empty()) throw Error("load_trace: a saved trace returns a size as a tensor, and not as a Dim");
      const std::vector<Tensor> results = replay(arguments, slots.tensors.size());
      for (size_t i = 0; i < results.size(); ++i) *slots.tensors[i] = results[i];
      return result;
    }
  };
  return Function<R(Args...)>(body, {.name = trace.name});
}

}  // namespace detail

/// The tensors of the arguments go to the trace's parameters in order, and each `Dim` to a symbol that no size gives.
///
///     auto scale = load_trace<Tensor(Tensor, Tensor)>("scale.trace");
template <class Signature = std::vector<Tensor>(std::vector<Tensor>)>
Function<Signature> load_trace(const std::filesystem::path& path, const LoadTraceOptions& options = {}) {
  return detail::with_signature(detail::load_trace(path, options), std::type_identity<Signature>());
}

}  // namespace braze
#pragma GCC visibility pop
