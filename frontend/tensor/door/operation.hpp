// One call of an operator, with its C++ types hidden.
#pragma once
#include "braze/detail/differentiation.hpp"

namespace braze::frontend {

/// The user's functions that an operator such as `scan` takes.
using Functions = std::vector<detail::LeafFunction>;

/// An operator with a copy of its arguments, whose leaves are filled in each time that it runs.
class Operation {
 public:
  virtual ~Operation() = default;

  /// Runs the definition. Returns the result, and gives the leaves of that.
  virtual std::shared_ptr<const void> run(const detail::Call::Binder& bind, const Functions& functions,
                                          detail::Slots& results) const = 0;
};

/// A call as it arrives at the door.
class Request {
 public:
  /// Gives the leaves of the copy, which are still those of this call.
  virtual std::shared_ptr<const Operation> copy(detail::Slots& leaves) const = 0;
  /// Takes a copy of what `Operation::run` returned, and gives its leaves to be filled.
  virtual void receive(const void* result, detail::Slots& leaves) = 0;

  const char* name;
  detail::Flattened arguments;  // whose structure starts with the address of the definition

 protected:
  explicit Request(const char* operator_name) : name(operator_name) {}
  ~Request() = default;
};

}  // namespace braze::frontend
