// The seam between the transforms of autodiff.hpp, which know the C++ types, and the library, which knows only leaves.
#pragma once
#include "braze/jit.hpp"

#pragma GCC visibility push(default)
namespace braze::detail {

using Tensors = std::vector<Tensor>;

template <class Tree>
Tensors leaves_of(const Tree& tree) {
  struct Collector : IdleVisitor {
    Tensors leaves;
    void leaf(const Tensor& tensor) { leaves.push_back(tensor); }
    void leaf(const Dim& /*dim*/) {}
  } collector;
  walk<true>(tree, collector);
  return std::move(collector.leaves);
}

/// Assigns to a copy of a handle, which is no reason to trace a function that has captured the original again.
void replace_copy(Tensor& copy, const Tensor& value, const Tensor* original = nullptr);

/// `grad` marks the gradients of unused and of tied weights, for optimizers and clipping. This hands the mark on to a
/// tensor that is computed from one.
void inherit_gradient_mark(const Tensor& derived, const Tensor& source);

/// For each leaf, the position of the first that is the same tensor.
std::vector<int> find_ties(const Tensors& leaves);

/// A tree like `model` with those leaves.
template <class Tree>
Tree with_leaves(const Tree& model, const Tensors& leaves) {
  Tree copy = model;
  Flattened originals;
  Slots slots;
  walk<true>(model, originals);
  walk<true>(copy, slots);
  for (size_t i = 0; i < slots.tensors.size(); ++i) replace_copy(*slots.tensors[i], leaves.at(i), originals.tensors[i]);
  return copy;
}

/// For each leaf, whether it is an `nn::Buffer` or in an ignored member.
template <class Tree>
std::vector<bool> find_buffers(const Tree& tree) {
  struct Finder : IdleVisitor {
    std::vector<bool> found;
    void leaf(const nn::Buffer& /*buffer*/) { found.push_back(true); }
    void leaf(const Tensor& /*tensor*/) { found.push_back(false); }
    void leaf(const Dim& /*dim*/) {}
    void ignored(const std::function<void()>& walk_them) {
      const auto first = std::ssize(found);
      walk_them();
      std::fill(found.begin() + first, found.end(), true);
    }
  } finder;
  walk<true>(tree, finder);
  return std::move(finder.found);
}

/// Its address tells one of the user's functions from most others.
template <class Callable>
inline constexpr char identity_of = 0;

/// Runs the call with the plans that are kept for `identity`.
void run_transform(const char* name, const void* identity, Call& call);

/// Runs `body` as part of the present trace, or else as a jitted function with no arguments.
template <class Body>
auto in_a_trace(const char* name, const Body& body, const void* identity = &identity_of<Body>) {
  if (is_tracing()) return body();
  using Result = decltype(body());
  const std::function<Result()> erased = std::cref(body);
  LiveCall<Result> call(erased);
  run_transform(name, identity, call);
  return call.finish();
}

using LeafFunction = std::function<Tensors(const Tensors&)>;

struct Primals {
  template <class Tree>
  explicit Primals(const Tree& tree) : leaves(leaves_of(tree)), is_buffer(find_buffers(tree)) {}
  /// Of a function that the user wrote.
  template <class Tree>
  Primals(const Tree& tree, Tensors others) : Primals(tree) {
    other_arguments = std::move(others);
    owners = find_ties(leaves);
  }

  Tensors leaves;
  std::vector<bool> is_buffer;
  std::optional<Tensors> other_arguments;  // which get no gradient
  std::vector<int> owners;
  BRAZE_FIELDS(leaves, is_buffer, other_arguments, owners)
};

// These need a trace. Each calls `function` once.

/// Returns a handle to the pullback, which goes from cotangents of the function's results to those of the primals.
Tensor linearize(const char* name, const Primals& primals, const LeafFunction& function);
Tensors call_pullback(const Tensor& handle, const Tensors& cotangents);
/// Of the function's first result, which has one element.
Tensors gradient(const char* name, const Primals& primals, const LeafFunction& function);
Tensors push_forward(const Primals& primals, const Tensors& tangents, const LeafFunction& function);
using LeafRule = std::function<Tensors(const Tensors& cotangents, const Tensors& inputs, const Tensors& results)>;
Tensors call_with_rule(const Tensors& inputs, const LeafFunction& function, const LeafRule& rule);

/// Makes it outlive the trace, as `Call::pullback`.
void save_pullback(const Tensor& handle, const Tensors& results);

// These need none.

bool is_in_a_transform();
void call_as_checkpoint(const std::function<void()>& function);

/// The function of leaves that calls `call` with a tree like `primals`, and keeps what that returns.
template <class Tree, class Result, class Callable>
LeafFunction on_leaves(const Tree& primals, std::optional<Result>& kept, Callable call) {
  return [&primals, &kept, call](const Tensors& leaves) {
    const Tree given = with_leaves(primals, leaves);
    Tree own = given;
    kept.emplace(call(own));
    if (!holds_the_same(given, own))
      fail("a transformed function assigns to an argument. Return the new value, or write it with `copy_`.");
    return leaves_of(*kept);
  };
}

/// The argument at `position`: one of `chosen` if `positions` lists it, and else one of `given`.
template <size_t position, size_t... positions>
decltype(auto) pick(auto& given, auto& chosen) {
  constexpr std::array listed{positions...};
  constexpr auto found = static_cast<size_t>(std::find(listed.begin(), listed.end(), position) - listed.begin());
  if constexpr (found < listed.size()) {
    return std::get<found>(chosen);
  } else {
    return std::get<position>(given);
  }
}

/// The tensors of the arguments that `positions` does not list.
template <size_t... positions>
Tensors other_leaves(const auto&... args) {
  Tensors found;
  size_t position = 0;
  [[maybe_unused]] auto add = [&]<class T>([[maybe_unused]] const T& argument) {
    if constexpr (holds_tensors<T>()) {
      if (((position != positions) && ...)) std::ranges::copy(leaves_of(argument), std::back_inserter(found));
    }
    ++position;
  };
  (add(args), ...);
  return found;
}

template <class Callable, size_t... positions, class R, class... Args>
auto evaluate_with_gradient(const char* name, const std::function<R(Args...)>& function, Parameter<Args>... args) {
  static_assert(((positions < sizeof...(Args)) && ...), "The function has no argument at that position.");
  static_assert(std::derived_from<R, Tensor> || TupleLike<R>,
                "A function with a gradient returns a Tensor, or a pair or tuple that starts with one.");
  auto evaluate = [&] {
    const auto given = std::tie(args...);
    const auto primals = std::make_tuple(std::get<positions>(given)...);
    std::optional<R> value;
    const LeafFunction whole = on_leaves(primals, value, [&](auto& chosen) {
      return [&]<size_t... i>(std::index_sequence<i...>) {
        return function(pick<i, positions...>(given, chosen)...);
      }(std::index_sequence_for<Args...>());
    });
    auto gradients = with_leaves(primals, gradient(name, Primals(primals, other_leaves<positions...>(args...)), whole));
    if constexpr (sizeof...(positions) == 1) {
      return std::pair(std::move(value).value(), std::get<0>(std::move(gradients)));
    } else {
      return std::pair(std::move(value).value(), std::move(gradients));
    }
  };
  return in_a_trace(name, evaluate, &identity_of<Callable>);
}

}  // namespace braze::detail
#pragma GCC visibility pop
