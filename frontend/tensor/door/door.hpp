// The one door for operators. An operator is a plain function whose first line sends its outermost call here:
//
//     Tensor relu6(const Tensor& x) {
//       BRAZE_OPERATOR(relu6, x);
//       return hardtanh(x, 0, 6);
//     }
//
// In a checked call, it is then answered from the log. In a trace, the rest of the function runs. Outside both, that
// rest is traced once, and runs as one plan.
//
// This declares the door. jit/ has what lies behind it.
//
// A `double` is a constant of the plan. An operator passes one that users put on a schedule to `enter` as a Tensor.
#pragma once
#include "frontend/tensor/door/arguments.hpp"
#include "frontend/tensor/door/autocast.hpp"
#include "frontend/tensor/door/operation.hpp"
#include "frontend/tensor/operator_scope.hpp"

// NOLINTBEGIN(*-macro-usage, bugprone-macro-parentheses): they return from the function that they stand in
#define BRAZE_DOOR(eagerly, name, call, ...)                            \
  if (::braze::frontend::is_outermost())                                \
  return ::braze::frontend::enter<::braze::frontend::Eagerly::eagerly>( \
      name, [](const auto&... args) { return (call)(args...); }, __VA_ARGS__)

#define BRAZE_OPERATOR(function, ...) BRAZE_DOOR(fused, #function, function, __VA_ARGS__)
/// For one that computes nothing, such as a view, or that looks at the value of a number.
#define BRAZE_DIRECT_OPERATOR(function, ...) BRAZE_DOOR(direct, #function, function, __VA_ARGS__)
// NOLINTEND(*-macro-usage, bugprone-macro-parentheses)

namespace braze::frontend {

/// How an operator runs outside `jit`.
enum class Eagerly : uint8_t { fused, direct };
/// How often a function runs when the plan does.
enum class Runs : uint8_t { once, repeatedly };

/// Whether the user's C++ is running in a checked call, where tensors are proxies and only the door can use them.
inline bool is_checking() { return mode().call != nullptr; }
inline bool is_outermost() { return is_checking() || mode().name == nullptr; }

/// These give the request its result. The last is false if it has no plan, and leaves the work to the primitives.
void answer(Request& request);
void answer(Request& request, Functions functions, Runs runs);
bool run_fused(Request& request);
/// The first, for the usual result, in two thirds of the time.
Tensor answer_with_tensor(const Request& request);

// In a checked call.
/// A tensor for elements that the function has given, from which each run starts, or for memory that it has wrapped.
Tensor own_literal(const std::shared_ptr<detail::TensorImpl>& real);
Tensor own_blob(const std::shared_ptr<detail::TensorImpl>& real);
bool are_the_same_slot(const Dim& a, const Dim& b);

/// Whether one is a copy of the other. In a checked call, a copy may have a proxy of its own.
bool are_the_same_handle(const Tensor& a, const Tensor& b);

template <class R>
using Returned = std::conditional_t<std::is_void_v<R>, std::tuple<>, R>;

template <class Signature, class... Args>
class TypedOperation final : public Operation {
 public:
  TypedOperation(Signature* definition, detail::Slots& leaves, const Args&... args)
      : definition_(definition), args_(args...) {
    take_apart(args_, leaves);
  }

  std::shared_ptr<const void> run(const detail::Call::Binder& bind, [[maybe_unused]] const Functions& functions,
                                  detail::Slots& results) const override {
    auto own = args_;
    detail::Slots leaves;
    take_apart(own, leaves);
    bind(leaves);
    if constexpr (std::is_invocable_v<Signature, const Args&...>) {
      return call(own, results);
    } else {
      return call(own, results, functions);
    }
  }

 private:
  template <class T>
  using Owned = std::conditional_t<std::same_as<T, std::string_view>, std::string, T>;

  std::shared_ptr<const void> call(const auto& own, detail::Slots& results, const auto&... first) const {
    auto apply = [&](const auto&... each) { return definition_(first..., each...); };
    using R = decltype(std::apply(apply, own));
    if constexpr (std::is_void_v<R>) {
      std::apply(apply, own);
      return std::make_shared<Returned<R>>();
    } else {
      auto result = std::make_shared<R>(std::apply(apply, own));
      take_apart(*result, results);
      return result;
    }
  }

  Signature* definition_;
  std::tuple<Owned<Args>...> args_;
};

template <class R, class Signature, class... Args>
class TypedRequest final : public Request {
 public:
  TypedRequest(const char* operator_name, Signature* definition, const Args&... args)
      : Request(operator_name), definition_(definition), args_(args...) {
    take_each_apart(arguments, definition, args...);
  }

  std::shared_ptr<const Operation> copy(detail::Slots& leaves) const override {
    auto make = [&](const Args&... args) {
      return new TypedOperation<Signature, Args...>(definition_, leaves, args...);
    };
    return std::shared_ptr<const Operation>(static_cast<const Operation*>(std::apply(make, args_)));
  }

  void receive([[maybe_unused]] const void* result, detail::Slots& leaves) override {
    if constexpr (std::same_as<R, Tensor>) {
      leaves.leaf(result_.emplace());
    } else {
      take_apart(result_.emplace(*static_cast<const Returned<R>*>(result)), leaves);
    }
  }

  R result() {
    if constexpr (!std::is_void_v<R>) return std::move(result_).value();
  }

 private:
  Signature* definition_;
  std::tuple<const Args&...> args_;
  std::optional<Returned<R>> result_;
};

/// In a trace, an operator's nodes remember its site.
class TracedOperator {
 public:
  explicit TracedOperator(const char* name) : scope_(name) {}

 private:
  OperatorScope scope_;
  ir::CallSite site_ = current_site();
  Override<const ir::CallSite*> at_site_{mode().site, &site_};
};

template <class R, class... Args>
R pass_door(Eagerly eagerly, const char* name, R (*definition)(const Args&...), const Args&... args);

template <class R, class... Args>
[[gnu::cold, gnu::noinline]] R pass_door_with_casts(Eagerly eagerly, const char* name, R (*definition)(const Args&...),
                                                    const Args&... args) {
  const DType low = autocast_type();
  const Override off(autocast_type(), f32);
  std::tuple<Args...> own(args...);
  detail::Slots leaves;
  take_apart(own, leaves);
  autocast(name, leaves, low);
  return std::apply([&](const Args&... each) { return pass_door(eagerly, name, definition, each...); }, own);
}

template <class R, class... Args>
R pass_door(Eagerly eagerly, const char* name, R (*definition)(const Args&...), const Args&... args) {
  const Mode& present = mode();
  if (autocast_type() != f32 && is_outermost() && has_autocast_rule(name)) [[unlikely]]
    return pass_door_with_casts(eagerly, name, definition, args...);
  if (present.trace != nullptr) {
    const TracedOperator scope(name);
    return definition(args...);
  }
  if (present.call != nullptr || (eagerly == Eagerly::fused && present.name == nullptr)) {
    TypedRequest<R, R(const Args&...), Args...> request(name, definition, args...);
    if constexpr (std::same_as<R, Tensor>) {
      if (present.call != nullptr) return answer_with_tensor(request);
    }
    if (present.call != nullptr) answer(request);
    if (present.call != nullptr || run_fused(request)) return request.result();
  }
  const OperatorScope scope(name);
  return definition(args...);
}

/// `definition` is a function, or a lambda that captures nothing, so its result follows from its arguments alone.
template <Eagerly eagerly = Eagerly::direct, class Definition, class... Args>
auto enter(const char* name, Definition definition, const Args&... args) {
  std::invoke_result_t<Definition, const Args&...> (*pointer)(const Args&...) = definition;
  return pass_door(eagerly, name, pointer, args...);
}

/// For an operator that takes functions, and needs a trace. `definition` gets them as its first argument.
template <class Definition, class... Args>
auto enter_with(const char* name, Functions functions, Runs runs, Definition definition, const Args&... args) {
  using R = std::invoke_result_t<Definition, const Functions&, const Args&...>;
  if (!is_checking()) return definition(functions, args...);
  TypedRequest<R, R(const Functions&, const Args&...), Args...> request(name, definition, args...);
  answer(request, std::move(functions), runs);
  return request.result();
}

}  // namespace braze::frontend
