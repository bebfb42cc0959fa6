#pragma once
#include <stdexcept>

#pragma GCC visibility push(default)
namespace braze {

/// What Braze throws for bad input. The message names the operator, what it received and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace braze
#pragma GCC visibility pop
