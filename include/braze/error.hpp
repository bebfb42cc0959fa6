#pragma once
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace braze {

/// What Braze throws for bad input. The message names the operator, what it received and what to do. Further
/// lines name the places in your program that led there.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// Throws an Error that names its place.
[[noreturn]] void fail(const std::string& message);
/// For a host whose users write no C++: no error of this process names a place.
void hide_callers();

}  // namespace detail
}  // namespace braze
#pragma GCC visibility pop
