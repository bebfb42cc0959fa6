// Whole matrices of derivatives. `f` takes a tensor and any further arguments, and returns a tensor. The Jacobian has
// the dimensions of that result, and then those of the first argument.
#pragma once
#include "braze/autodiff.hpp"
#include "braze/control.hpp"

#pragma GCC visibility push(default)
namespace braze {
namespace detail {

using TensorFunction = std::function<Tensor(const Tensor&)>;
Tensor jacobian_by_columns(const TensorFunction& f, const Tensor& x);
Tensor jacobian_by_rows(const TensorFunction& f, const Tensor& x);

template <auto jacobian, class Callable>
auto jacobian_of(const char* name, Callable f) {
  return [name]<class R, class First, class... Args>(std::function<R(First, Args...)> typed) {
    static_assert(std::derived_from<R, Tensor> && std::same_as<std::decay_t<First>, Tensor>,
                  "A Jacobian is of a function whose first argument and result are each one Tensor.");
    return [name, function = std::move(typed)](const Tensor& x, Parameter<Args>... args) {
      return in_a_trace(name, [&] { return jacobian([&](const Tensor& own) { return function(own, args...); }, x); });
    };
  }(to_function(std::move(f)));
}

}  // namespace detail

/// In forward mode, which is the cheaper where the result has more elements than the argument.
template <class Callable>
auto jacfwd(Callable f) {
  return detail::jacobian_of<detail::jacobian_by_columns>("jacfwd", std::move(f));
}

/// In reverse mode.
template <class Callable>
auto jacrev(Callable f) {
  return detail::jacobian_of<detail::jacobian_by_rows>("jacrev", std::move(f));
}

template <class Callable>
auto hessian(Callable f) {
  return jacfwd(jacrev(std::move(f)));
}

}  // namespace braze
#pragma GCC visibility pop
