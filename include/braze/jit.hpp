#pragma once
#include <functional>

#include "braze/detail/references.hpp"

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

template <class T>
using Parameter = std::conditional_t<MutableReference<T>, T, const std::remove_reference_t<T>&>;

template <class R, class... Args>
class TypedCall final : public Call {
 public:
  explicit TypedCall(const std::function<R(Args...)>& body, Parameter<Args>... args) : body_(body), args_(args...) {
    (reject_slicing(args), ...);
    walk_tuple<false>(args_, arguments);
  }

  void describe(ArgumentVisitor& visitor) const override { walk_tuple<true>(args_, visitor); }

  void invoke(const Binder& bind, Slots& slots) override {
    std::tuple<std::decay_t<Args>...> copies = args_;
    Slots leaves;
    walk_tuple<true>(copies, leaves);
    bind(leaves);
    auto run = [&](auto&... each) -> Outcome& {
      if constexpr ((MutableReference<Args> || ...)) {
        const References before{keep<Args>(each)...};
        const auto references = std::tuple_cat(tie_if_reference<Args>(each)...);
        const UnlistedBytes unlisted(references);
        Outcome& own = outcome_.emplace(*this, each...);
        own.reassigns = !holds_the_same(before, own.references);
        keeps_form_ = holds_the_same(before, own.references, have_the_same_form);
        changes_unlisted_ = UnlistedBytes(references) != unlisted;
        return own;
      } else {
        return outcome_.emplace(*this, each...);
      }
    };
    Outcome& outcome = std::apply(run, copies);
    walk<true>(outcome.result, slots);
    slots.returned_tensors = slots.tensors.size();
    slots.returned_dims = slots.dims.size();
    walk<true>(outcome.references, slots);
  }

  std::shared_ptr<const void> share_outcome() const override { return std::make_shared<Outcome>(outcome_.value()); }

  void receive(const void* shared, Slots& slots) override {
    Outcome& own = shared != nullptr ? outcome_.emplace(*static_cast<const Outcome*>(shared)) : outcome_.value();
    if (shared != nullptr) changes_unlisted_ = false;  // a pure function has none that change
    if (own.reassigns || changes_unlisted_) reject_aliased_references(std::index_sequence_for<Args...>());
    walk<true>(own, slots);
  }

  std::optional<std::vector<size_t>> reference_positions() const override {
    std::vector<size_t> positions;
    Flattened seen;
    [[maybe_unused]] auto add = [&](const auto& argument, bool is_reference) {
      const size_t first = seen.tensors.size();
      walk<true>(argument, seen);
      for (size_t i = first; is_reference && i < seen.tensors.size(); ++i) positions.push_back(i);
    };
    std::apply([&](const auto&... each) { (add(each, MutableReference<Args>), ...); }, args_);
    return keeps_form_ ? std::optional(positions) : std::nullopt;
  }

  R finish() {
    Outcome& outcome = outcome_.value();
    if (outcome.reassigns || changes_unlisted_)
      update_references(outcome.references, std::index_sequence_for<Args...>());
    if constexpr (!std::is_void_v<R>) return std::move(outcome.result);
  }

 private:
  using Nothing = std::array<Tensor, 0>;
  using Result = std::conditional_t<std::is_void_v<R>, Nothing, R>;
  template <class T>
  using Kept = std::conditional_t<MutableReference<T>, std::decay_t<T>, Nothing>;
  using References = std::tuple<Kept<Args>...>;

  struct Outcome {
    explicit Outcome(const TypedCall& owner, std::decay_t<Args>&... copies)
        : result(owner.call(pass<Args>(copies)...)), references(keep<Args>(copies)...) {}

    Result result;
    References references;
    bool reassigns = false;  // whether the function assigned to anything in them
    BRAZE_FIELDS(result, references)
  };

  Result call(Args&&... args) const {
    if constexpr (std::is_void_v<R>) {
      body_(std::forward<Args>(args)...);
      return {};
    } else {
      return body_(std::forward<Args>(args)...);
    }
  }

  template <size_t... i>
  void reject_aliased_references(std::index_sequence<i...> /*positions*/) const {
    Variables variables;
    (variables.add<Args>(std::get<i>(args_)), ...);
    variables.reject_aliases();
  }

  template <size_t... i>
  void update_references([[maybe_unused]] References& updated, std::index_sequence<i...> /*positions*/) {
    (update<Args>(std::get<i>(args_), std::get<i>(updated)), ...);
  }

  template <class T>
  static T&& pass(std::decay_t<T>& copy) {
    return static_cast<T&&>(copy);
  }
  template <class T>
  static Kept<T> keep([[maybe_unused]] std::decay_t<T>& copy) {
    if constexpr (MutableReference<T>) {
      return copy;
    } else {
      return {};
    }
  }
  template <class T>
  static auto tie_if_reference([[maybe_unused]] const std::decay_t<T>& copy) {
    if constexpr (MutableReference<T>) {
      return std::tie(copy);
    } else {
      return std::tuple();
    }
  }
  template <class T>
  void update([[maybe_unused]] Parameter<T> variable, [[maybe_unused]] Kept<T>& kept) const {
    if constexpr (MutableReference<T>) assign_tree(variable, kept, changes_unlisted_);
  }

  const std::function<R(Args...)>& body_;
  std::tuple<Parameter<Args>...> args_;
  std::optional<Outcome> outcome_;
  bool keeps_form_ = true, changes_unlisted_ = false;
};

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
std::function<R(Object&, Args...)> to_function(R (Object::*method)(Args...)) {
  return method;
}

}  // namespace detail

template <class Signature>
class Function;

/// A jitted function. Its copies share their plans, and any number of threads may call it.
template <class R, class... Args>
class Function<R(Args...)> {
  static_assert(!std::is_reference_v<R>, "A jitted function returns by value.");
  static_assert((!std::is_rvalue_reference_v<Args> && ...), "A jitted function takes values or lvalue references.");

 public:
  /// Calling this one is an error until another is assigned to it.
  Function() = default;
  explicit Function(std::function<R(Args...)> body, const JitOptions& options = {})
      : state_(std::make_shared<const State>(State{std::move(body), detail::make_plan_cache(options)})) {
    // Names the walk over the parameters, so that a type it refuses is reported here and not at the first call.
    (void)&Function::explain;
  }

  /// Runs the C++ code to see which plan fits, makes one if none does, and runs that. Inside another trace, it becomes
  /// part of that one.
  R operator()(detail::Parameter<Args>... args) const {
    const State& self = state();
    if (detail::is_tracing()) return self.body(args...);
    detail::TypedCall<R, Args...> call(self.body, args...);
    detail::run(*self.plans, call);
    return call.finish();
  }

  /// Traces and compiles as a call would, and runs nothing. If the sizes are large and symbolic, it tunes to them.
  void compile(detail::Parameter<Args>... args) const {
    detail::TypedCall<R, Args...> call(state().body, args...);
    detail::compile(*state().plans, call);
  }

  /// From now on nothing is compiled, for any copy of this function. A call that no plan fits is an error.
  void freeze() const { detail::freeze(*state().plans); }

  /// Compiles too, and describes the plan.
  Explanation explain(detail::Parameter<Args>... args) const {
    detail::TypedCall<R, Args...> call(state().body, args...);
    return detail::explain(*state().plans, call);
  }

  /// Writes the trace of such a call as text, for `load_trace` and the `braze` command, and compiles nothing. The
  /// tensors that it captures go beside it, under the same name with `.safetensors` added.
  void save_trace(const std::filesystem::path& path, detail::Parameter<Args>... args) const {
    detail::TypedCall<R, Args...> call(state().body, args...);
    detail::save_trace(*state().plans, call, path);
  }

  Stats stats() const { return detail::stats(*state().plans); }

 private:
  friend struct detail::Snapshot;

  struct State {
    std::function<R(Args...)> body;
    std::shared_ptr<detail::PlanCache> plans;
  };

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
