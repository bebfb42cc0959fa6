// Derivatives, as transforms of functions. They take what `jit` takes, and nest in any order, inside it or outside.
//
// A gradient is a tree like its argument. Its leaf is undefined for an `nn::Buffer`, and for a tensor of integers.
#pragma once
#include "braze/detail/differentiation.hpp"
#include "braze/ops/creation.hpp"

namespace braze {

/// A function that gives the pair of `f`'s result and its gradient. `f` returns a tensor of one element, or a pair or
/// tuple that starts with one. The gradient is that of the first argument, or a tuple for `value_and_grad<0, 2>`.
template <size_t first = 0, size_t... others, class Callable>
auto value_and_grad(Callable f) {
  return []<class R, class... Args>(std::function<R(Args...)> typed) {
    return [function = std::move(typed)](detail::Parameter<Args>... args) {
      return detail::evaluate_with_gradient<Callable, first, others...>("value_and_grad", function, args...);
    };
  }(detail::to_function(std::move(f)));
}

/// The gradient alone. If `f` returns a pair, this gives the pair of the gradient and `f`'s second result.
template <size_t first = 0, size_t... others, class Callable>
auto grad(Callable f) {
  return []<class R, class... Args>(std::function<R(Args...)> typed) {
    return [function = std::move(typed)](detail::Parameter<Args>... args) {
      auto both = detail::evaluate_with_gradient<Callable, first, others...>("grad", function, args...);
      if constexpr (std::derived_from<R, Tensor>) {
        return std::move(both.second);
      } else {
        static_assert(std::tuple_size_v<R> == 2, "`grad` hands on one further result. Use `value_and_grad`.");
        return std::pair(std::move(both.second), std::get<1>(std::move(both.first)));
      }
    };
  }(detail::to_function(std::move(f)));
}

/// The pair of `f(primals...)` and its pullback. That takes a cotangent like the result, in which an undefined tensor
/// is zero, and gives a tuple of cotangents like the primals. It may be called any number of times.
template <class Callable, class... Primals>
auto vjp(const Callable& f, const Primals&... primals) {
  using Result = std::invoke_result_t<const Callable&, Primals&...>;
  const std::tuple<Primals...> model(primals...);
  std::optional<Result> value;
  detail::LeafFunction pullback;
  auto linearize = [&](std::optional<Result>& kept) {
    const auto call = [&](auto& own) { return std::apply(f, own); };
    return detail::linearize("vjp", detail::Primals(model, {}), detail::on_leaves(model, kept, call));
  };
  if (detail::is_tracing()) {
    pullback = std::bind_front(detail::call_pullback, linearize(value));
  } else {
    const std::function<Result()> body = [&] {
      std::optional<Result> traced;
      const Tensor handle = linearize(traced);
      detail::save_pullback(handle, detail::leaves_of(traced));
      return std::move(traced).value();
    };
    detail::LiveCall<Result> call(body);
    detail::run_transform("vjp", &detail::identity_of<Callable>, call);
    value.emplace(call.finish());
    pullback = std::move(call.pullback);
  }
  return std::pair(std::move(value).value(), [model, pullback](const Result& cotangent) {
    return detail::with_leaves(model, pullback(detail::leaves_of(cotangent)));
  });
}

/// The pair of `f(primals...)` and its derivative in the direction of the tangents, in which an undefined tensor is
/// zero.
template <class Callable, class... Primals>
auto jvp(const Callable& f, const std::tuple<Primals...>& primals,
         const std::type_identity_t<std::tuple<Primals...>>& tangents) {
  return detail::in_a_trace("jvp", [&] {
    std::optional<std::invoke_result_t<const Callable&, Primals&...>> value;
    const auto call = [&](auto& own) { return std::apply(f, own); };
    const detail::Tensors pushed = detail::push_forward(detail::Primals(primals, {}), detail::leaves_of(tangents),
                                                        detail::on_leaves(primals, value, call));
    return std::pair(value.value(), detail::with_leaves(value.value(), pushed));
  });
}

/// `f` with a derivative of its own. `backward(cotangent, result, args...)` returns a tree with one tensor for each
/// tensor of the arguments, where an undefined one is zero. `jvp` needs it to be linear in the cotangent.
/// It runs after the differentiated function has returned, so it cannot refer to that one's variables.
template <class Callable, class Backward>
auto custom_vjp(Callable f, Backward backward) {
  return [&]<class R, class... Args>(std::function<R(Args...)> typed) {
    return [function = std::move(typed), rule = std::move(backward)](detail::Parameter<Args>... args) -> R {
      if (!detail::is_in_a_transform()) return function(args...);
      const std::tuple<std::decay_t<Args>...> inputs(args...);
      const auto value = std::make_shared<std::optional<R>>();
      const detail::Tensors results = detail::call_with_rule(
          detail::leaves_of(inputs),
          detail::on_leaves(inputs, *value, [&](auto& own) { return std::apply(function, own); }),
          [rule, inputs, value](const auto& cotangents, const auto& leaves, const auto& outcomes) {
            const auto call = std::bind_front(rule, detail::with_leaves(value->value(), cotangents),
                                              detail::with_leaves(value->value(), outcomes));
            return detail::leaves_of(std::apply(call, detail::with_leaves(inputs, leaves)));
          });
      return detail::with_leaves(value->value(), results);
    };
  }(detail::to_function(std::move(f)));
}

/// `f`, of which a backward pass keeps only what goes in, and computes the rest again with the same random numbers.
template <class Callable>
auto checkpoint(Callable f) {
  return []<class R, class... Args>(std::function<R(Args...)> typed) {
    return [function = std::move(typed)](detail::Parameter<Args>... args) -> R {
      std::optional<R> value;
      detail::call_as_checkpoint([&] { value.emplace(function(args...)); });
      return std::move(value).value();
    };
  }(detail::to_function(std::move(f)));
}

/// A tree like the first, whose tensors are `f` of the tensors at that place in all of them. Where one of those is
/// undefined, or `f` works in place and returns nothing, it keeps the first's.
template <class Callable = Tensor(const Tensor&), class Tree, std::same_as<Tree>... Others>
Tree tree_map(const Callable& f, const Tree& tree, const Others&... others) {
  detail::Tensors leaves = detail::leaves_of(tree);
  [&](const auto&... further) {
    if (((further.size() != leaves.size()) || ...))
      detail::fail("tree_map: the trees have different numbers of tensors");
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!(leaves[i].defined() && ... && further[i].defined())) continue;
      if constexpr (std::is_void_v<decltype(f(leaves[i], further[i]...))>) {
        f(leaves[i], further[i]...);
      } else {
        const Tensor mapped = f(leaves[i], further[i]...);
        detail::inherit_gradient_mark(mapped, leaves[i]);
        detail::replace_copy(leaves[i], mapped);
      }
      (detail::inherit_gradient_mark(leaves[i], further[i]), ...);
    }
  }(detail::leaves_of(others)...);
  return detail::with_leaves(tree, leaves);
}

/// A copy of a tree that shares no elements with it. A plain copy of a model shares its weights. Tied ones stay tied.
template <class Tree>
  requires(!std::convertible_to<Tree, Tensor>)
Tree clone(const Tree& tree) {
  const detail::Tensors leaves = detail::leaves_of(tree);
  detail::Tensors copies;
  for (const int owner : detail::find_ties(leaves)) {
    const Tensor& leaf = leaves[copies.size()];
    copies.push_back(owner < std::ssize(copies) ? copies[owner] : leaf.defined() ? clone(leaf) : Tensor());
    detail::inherit_gradient_mark(copies.back(), leaf);
  }
  return detail::with_leaves(tree, copies);
}

}  // namespace braze
