// The seam between the operators of control.hpp, which know the C++ types, and the library, which knows only leaves.
// Its functions need a trace, and let undefined leaves pass.
#pragma once
#include "braze/detail/differentiation.hpp"
#include "braze/randomness.hpp"

#pragma GCC visibility push(default)
namespace braze::detail {

/// A condition picks the first of two branches if it is true. An index is clamped.
enum class Selector : uint8_t { condition, index };
inline const char* name_of(Selector kind) { return kind == Selector::index ? "switch_" : "cond"; }

using Branch = std::function<Tensors()>;
Tensors choose_branch(Selector kind, const Tensor& selector, const std::vector<Branch>& branches);

Tensors repeat_while(const std::function<Tensor(const Tensors&)>& test, const LeafFunction& step, const Tensors& carry,
                     const std::optional<Dim>& max_trips);

struct Scanned {
  Tensors carry, rows;
};
using ScanStep = std::function<Scanned(const Scanned&)>;
Scanned scan_leaves(const char* name, const ScanStep& step, const Scanned& inputs, const std::optional<Dim>& length,
                    bool reverse);
/// The same as a scan over checkpointed scans, each about as long as the root of the whole.
Scanned scan_in_segments(const char* name, const ScanStep& step, const Scanned& inputs,
                         const std::optional<Dim>& length, bool reverse);

/// `dims` has, for each leaf, the dimension that its samples lie along.
Tensors map_samples(const LeafFunction& function, const Tensors& leaves,
                    const std::vector<std::optional<int64_t>>& dims, int64_t out_dim, Randomness randomness);

struct RegionResult {
  std::shared_ptr<const void> model;  // the C++ result
  Tensors leaves;
};
using RegionFunction = std::function<RegionResult(const Tensors&)>;
/// Calls `function`, unless the trace of a pure function has a region for the same `identity` and such arguments.
RegionResult call_region(const std::shared_ptr<const void>& identity, const Flattened& arguments,
                         const RegionFunction& function);

/// Rejects trees that differ in more than their tensors.
void require_same_structure(const char* name, const char* what, const Flattened& a, const Flattened& b);

/// If the function returns nothing, this returns an empty tree.
template <class Callable, class... Args>
auto apply_to_tree(const Callable& f, std::tuple<Args...>& args) {
  if constexpr (std::is_void_v<std::invoke_result_t<const Callable&, Args&...>>) {
    std::apply(f, args);
    return std::tuple();
  } else {
    return std::apply(f, args);
  }
}

/// The same, on copies of the handles.
template <class Callable, class... Args>
auto result_tree(const Callable& f, const Args&... args) {
  std::tuple<Args...> own(args...);
  return apply_to_tree(f, own);
}

template <class Callable, class Carry>
auto call_with_carry(const Callable& f, const Carry& carry) {
  if constexpr (TupleLike<Carry> && !std::invocable<const Callable&, Carry&>) {
    return std::apply([&](const auto&... each) { return result_tree(f, each...); }, carry);
  } else {
    return result_tree(f, carry);
  }
}

template <class Carry, class Next>
Tensors leaves_of_next(const char* name, const Carry& first, const Next& given) {
  static_assert(
      std::convertible_to<Next, Carry>,
      "A loop's body returns the next carry, in the type of the first. Write Tensor(0) for a number that changes.");
  const Carry next = given;
  require_same_structure(name, "the carry and what the body returns for it", flattened(first), flattened(next));
  return leaves_of(next);
}

/// `for_each` shows its argument every branch.
template <class Result, class ForEach, class... Operands>
Result run_branches(Selector kind, const Tensor& selector, const ForEach& for_each, const Operands&... operands) {
  const char* name = name_of(kind);
  return in_a_trace(name, [&]() -> Result {
    using Tree = std::conditional_t<std::is_void_v<Result>, std::tuple<>, Result>;
    std::optional<Tree> model;
    std::vector<Branch> branches;
    for_each([&](const auto& branch) {
      branches.emplace_back([&] {
        static_assert(std::convertible_to<decltype(result_tree(branch, operands...)), Tree>,
                      "All branches return the type that the first does. Write Tensor(0) for a number.");
        const Tree result = result_tree(branch, operands...);
        if (!model) model.emplace(result);
        require_same_structure(name, "the results of two branches", flattened(*model), flattened(result));
        return leaves_of(result);
      });
    });
    [[maybe_unused]] const Tensors leaves = choose_branch(kind, selector, branches);
    if constexpr (!std::is_void_v<Result>) return with_leaves(model.value(), leaves);
  });
}

template <class Step, class Carry, class Xs>
auto run_scan(const char* name, const Step& step, const Carry& first, const Xs& xs, const std::optional<Dim>& length,
              bool reverse, bool checkpoint = false) {
  return in_a_trace(name, [&] {
    std::optional<std::tuple_element_t<1, std::invoke_result_t<const Step&, Carry&, Xs&>>> row;
    auto on_leaves = [&](const Scanned& given) {
      auto [next, y] = result_tree(step, with_leaves(first, given.carry), with_leaves(xs, given.rows));
      return Scanned{leaves_of_next(name, first, next), leaves_of(row.emplace(std::move(y)))};
    };
    const Scanned last = (checkpoint ? scan_in_segments : scan_leaves)(
        name, on_leaves, {leaves_of(first), leaves_of(xs)}, length, reverse);
    return std::pair(with_leaves(first, last.carry), with_leaves(row.value(), last.rows));
  });
}

}  // namespace braze::detail
#pragma GCC visibility pop
