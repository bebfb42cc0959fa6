// Operators that take functions. They stay inside one compiled function, nest freely, and have gradients.
//
// A function is not called for every step, so it must do the same each time that it is. It may capture tensors and
// write to them. What these operators return shares no memory with anything else.
#pragma once
#include "braze/detail/control.hpp"

namespace braze {

/// `if_true(operands...)` or `if_false(operands...)`, by a tensor of one element. Only that one runs.
template <class IfTrue, class IfFalse, class... Operands>
auto cond(const Tensor& predicate, const IfTrue& if_true, const IfFalse& if_false, const Operands&... operands) {
  auto for_each = [&](const auto& add) {
    add(if_true);
    add(if_false);
  };
  using Result = std::decay_t<std::invoke_result_t<const IfTrue&, Operands&...>>;
  return detail::run_branches<Result>(detail::Selector::condition, predicate, for_each, operands...);
}

/// The same for a tuple or a vector of functions. An index out of range picks the nearest.
template <class Branches, class... Operands>
auto switch_(const Tensor& index, const Branches& branches, const Operands&... operands) {
  if constexpr (detail::TupleLike<Branches>) {
    auto for_each = [&](const auto& add) { std::apply([&](const auto&... each) { (add(each), ...); }, branches); };
    using Result = std::decay_t<std::invoke_result_t<const std::tuple_element_t<0, Branches>&, Operands&...>>;
    return detail::run_branches<Result>(detail::Selector::index, index, for_each, operands...);
  } else {
    auto for_each = [&](const auto& add) {
      for (const auto& each : branches) add(each);
    };
    using Result = std::decay_t<std::invoke_result_t<const typename Branches::value_type&, Operands&...>>;
    return detail::run_branches<Result>(detail::Selector::index, index, for_each, operands...);
  }
}

struct WhileOptions {
  /// More trips than this are an error. `grad` needs it, and keeps values for this many.
  std::optional<Dim> max_trips{};
};

/// `while (test(carry)) carry = body(carry);` on a copy of the carry. A tuple or pair is spread over the parameters.
template <class Test, class Body, class Carry>
Carry while_loop(const Test& test, const Body& body, const Carry& carry, const WhileOptions& options = {}) {
  return detail::in_a_trace("while_loop", [&] {
    auto call = [&](const auto& f, const detail::Tensors& leaves) {
      return detail::call_with_carry(f, detail::with_leaves(carry, leaves));
    };
    auto goes_on = [&](const detail::Tensors& leaves) -> Tensor { return call(test, leaves); };
    auto step = [&](const detail::Tensors& leaves) {
      return detail::leaves_of_next("while_loop", carry, call(body, leaves));
    };
    return detail::with_leaves(carry, detail::repeat_while(goes_on, step, detail::leaves_of(carry), options.max_trips));
  });
}

struct ScanOptions {
  bool reverse = false;         ///< from the last row to the first; each result stays at the place of its row
  std::optional<Dim> length{};  ///< for `xs` with no tensors, such as `std::tuple()`
  bool checkpoint = false;  ///< a gradient runs each step twice, and keeps values for about the root of their number
};

/// `step(carry, x)` gets each row of `xs`, and returns the pair of the next carry and a row of results. This returns
/// the pair of the last carry and those rows, stacked. All three are trees.
template <class Step, class Carry, class Xs>
auto scan(const Step& step, const Carry& first, const Xs& xs, const ScanOptions& options = {}) {
  return detail::run_scan("scan", step, first, xs, options.length, options.reverse, options.checkpoint);
}

/// `f(x, extras...)` for one row of `xs` after another, stacked.
template <class Callable, class Xs, class... Extras>
auto map(const Callable& f, const Xs& xs, const Extras&... extras) {
  auto step = [&](std::tuple<> nothing, Xs& x) { return std::pair(nothing, detail::result_tree(f, x, extras...)); };
  return detail::run_scan("map", step, std::tuple(), xs, std::nullopt, false).second;
}

struct VmapOptions {
  /// For each argument, the dimension of its tensors that the samples lie along, or `std::nullopt` if all samples get
  /// the whole. With none listed, it is the first.
  std::vector<std::optional<int64_t>> in_dims{};
  int64_t out_dim = 0;
  Randomness randomness = Randomness::error;
};

/// A function that does for a batch what `f` does for one sample, with each operator working on the whole batch.
template <class Callable>
auto vmap(Callable f, const VmapOptions& options = {}) {
  return [&]<class R, class... Args>(std::function<R(Args...)> typed) {
    if (!options.in_dims.empty() && options.in_dims.size() != sizeof...(Args))
      detail::fail("vmap: in_dims needs one entry for each of " + std::to_string(sizeof...(Args)) + " arguments");
    return [function = std::move(typed), options](detail::Parameter<Args>... args) {
      return detail::in_a_trace("vmap", [&] {
        const std::tuple<std::decay_t<Args>...> batch(args...);
        std::vector<std::optional<int64_t>> dims;
        size_t argument = 0;
        for (const size_t count : {detail::leaves_of(args).size()...})
          dims.insert(dims.end(), count, options.in_dims.empty() ? 0 : options.in_dims[argument++]);
        std::optional<decltype(detail::result_tree(function, args...))> model;
        auto call = [&](auto& sample) { return detail::apply_to_tree(function, sample); };
        const detail::Tensors leaves = detail::map_samples(
            detail::on_leaves(batch, model, call), detail::leaves_of(batch), dims, options.out_dim, options.randomness);
        return detail::with_leaves(model.value(), leaves);
      });
    };
  }(detail::to_function(std::move(f)));
}

/// As `jit`, but within another jitted function it stays a unit, and calls that do the same are compiled once.
template <class Callable>
auto region(Callable f, const JitOptions& options = {.name = "region"}) {
  return [&]<class R, class... Args>(std::function<R(Args...)> typed) {
    auto body = [function = std::make_shared<const std::function<R(Args...)>>(std::move(typed))](
                    const std::decay_t<Args>&... args) -> R {
      using Tree = decltype(detail::result_tree(*function, args...));
      const std::tuple<std::decay_t<Args>...> given(args...);
      auto trace = [&](const detail::Tensors& leaves) {
        const auto model = std::make_shared<std::optional<Tree>>();
        auto call = [&](auto& own) { return detail::apply_to_tree(*function, own); };
        return detail::RegionResult{model, detail::on_leaves(given, *model, call)(leaves)};
      };
      [[maybe_unused]] const detail::RegionResult result =
          detail::call_region(function, detail::flattened(given), trace);
      if constexpr (!std::is_void_v<R>)
        return detail::with_leaves(static_cast<const std::optional<Tree>*>(result.model.get())->value(), result.leaves);
    };
    return Function<R(Args...)>(std::move(body), options);
  }(detail::to_function(std::move(f)));
}

}  // namespace braze
