#pragma once
#include "braze/detail/typed_calls.hpp"

/// Defines a jitted function, in a header if you like:
///
///     BRAZE_JIT(scale, (Tensor x, Tensor by) -> Tensor) { return x * by; }
#define BRAZE_JIT(function, ...)                                                            \
  inline auto braze_traced_##function __VA_ARGS__;                                          \
  inline const auto function = ::braze::jit(&braze_traced_##function, {.name = #function}); \
  inline auto braze_traced_##function __VA_ARGS__

namespace braze {

struct JitOptions {
  /// For traces, errors and `braze cache list`.
  std::string name = "function";
  /// True makes all sizes symbolic, and false keeps them exact. Unset, a size turns symbolic with its third value.
  std::optional<bool> dynamic{};
  /// Your word that nothing which the function reads changes, but its arguments and the elements of tensors. Its C++
  /// code then runs only to be traced, and not in each call.
  bool pure = false;
};

/// Marks dimensions of `x`, and of all copies of its handle, to be symbolic wherever it is an argument. Returns `x`.
[[gnu::visibility("default")]] Tensor dynamic(const Tensor& x, const Dims& dims = all_dims);

namespace detail {

struct Snapshot;

template <class Callable>
using FunctionOf = decltype(std::function(std::declval<Callable>()));

template <class Callable>
FunctionOf<Callable> to_function(Callable callable) {
  if constexpr (std::is_copy_constructible_v<Callable>) {
    return callable;
  } else {
    return [shared = std::make_shared<Callable>(std::move(callable))](auto&&... args) -> decltype(auto) {
      return (*shared)(std::forward<decltype(args)>(args)...);
    };
  }
}

template <class R, class Object, class... Args>
std::function<R(const Object&, Args...)> to_function(R (Object::*method)(Args...) const) {
  return method;
}

template <class R, class Object, class... Args>
std::function<R(const Object&, Args...)> to_function(R (Object::*method)(Args...) const&) {
  return method;
}

template <class R, class Object, class... Args>
std::function<R(Object&, Args...)> to_function(R (Object::*method)(Args...)) {
  return method;
}

}  // namespace detail

template <class Signature>
class Function;

/// A jitted function. Its copies share their dispatcher, and any number of threads may call it.
template <class R, class... Args>
class Function<R(Args...)> {
  static_assert(!std::is_reference_v<R>, "A jitted function returns by value.");
  static_assert((!std::is_rvalue_reference_v<Args> && ...), "A jitted function takes values or lvalue references.");
  static_assert(((std::is_copy_constructible_v<std::decay_t<Args>> || std::is_const_v<std::remove_reference_t<Args>>) &&
                 ...),
                "A jitted function takes what cannot be copied by a const reference, or captures it.");

 public:
  /// Calling this one is an error until another is assigned to it.
  Function() = default;
  explicit Function(std::function<R(Args...)> body, JitOptions options = {}) {
    options.pure &= may_be_pure;
    state_ = std::make_shared<const State>(State{std::move(body), detail::make_dispatcher(options), options.pure});
    // Names the walk over the parameters, so that a type it refuses is reported here and not at the first call.
    (void)&Function::explain;
  }

  /// Runs the C++ code to see which plan fits, makes one if none does, and runs that. Inside another trace, it becomes
  /// part of that one.
  R operator()(detail::Parameter<Args>... args) const {
    if (detail::is_tracing()) return state().body(args...);
    auto run = [](detail::Dispatcher& dispatcher, auto& call) {
      detail::run(dispatcher, call);
      return call.finish();
    };
    return with_call(run, args...);
  }

  /// Traces and compiles as a call would, and runs nothing. If the sizes are large and symbolic, it tunes to them.
  void compile(detail::Parameter<Args>... args) const { with_call(detail::compile, args...); }

  /// From now on nothing is compiled, for any copy of this function. A call that no plan fits is an error.
  void freeze() const { detail::freeze(*state().dispatcher); }

  /// Compiles too, and describes the plan.
  Explanation explain(detail::Parameter<Args>... args) const { return with_call(detail::explain, args...); }

  /// Writes the trace of such a call as text, for `load_trace` and the `braze` command, and compiles nothing. The
  /// tensors that it captures go beside it, under the same name with `.safetensors` added.
  void save_trace(const std::filesystem::path& path, detail::Parameter<Args>... args) const {
    with_call([&](detail::Dispatcher& dispatcher, detail::Call& call) { detail::save_trace(dispatcher, call, path); },
              args...);
  }

  Stats stats() const { return detail::stats(*state().dispatcher); }

 private:
  friend struct detail::Snapshot;

  struct State {
    std::function<R(Args...)> body;
    std::shared_ptr<detail::Dispatcher> dispatcher;
    bool is_pure;
  };

  static constexpr bool may_be_pure = (std::is_copy_constructible_v<std::decay_t<Args>> && ...);

  auto with_call(const auto& action, detail::Parameter<Args>... args) const {
    const State& self = state();
    if constexpr (may_be_pure) {
      if (self.is_pure) {
        detail::PureCall<R, Args...> call(self.body, args...);
        return action(*self.dispatcher, call);
      }
    }
    detail::LiveCall<R, Args...> call(self.body, args...);
    return action(*self.dispatcher, call);
  }

  const State& state() const {
    if (!state_) detail::fail("this braze::Function is empty. Assign the result of braze::jit to it first.");
    return *state_;
  }

  std::shared_ptr<const State> state_;
};

/// Takes a function, or a lambda or other object whose parameters have fixed types. A member function takes its object
/// as the first argument.
template <class Callable>
auto jit(Callable body, const JitOptions& options = {}) {
  auto wrap = [&]<class Signature>(std::function<Signature> typed) {
    return Function<Signature>(std::move(typed), options);
  };
  return wrap(detail::to_function(std::move(body)));
}

}  // namespace braze
