// The two ways to fail: the user's input is bad, or Braze is.
#pragma once
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "braze/error.hpp"

namespace braze::support {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

inline void require(bool holds, std::string_view otherwise) {
  if (!holds) fail("{}", otherwise);
}

/// For a broken invariant. It is still an exception, since Braze lives in someone else's process.
[[noreturn]] inline void internal_error(std::string_view what) {
  fail("internal error: {}. This is a bug in Braze; please report it.", what);
}

inline void ensure(bool invariant, std::string_view otherwise) {
  if (!invariant) internal_error(otherwise);
}

template <class Range, class Show>
std::string join(const Range& items, const Show& show, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) text += separator;
    text += show(item);
  }
  return text;
}

/// For a message: enough of them to see what is expected, or to spot a misspelling by.
template <class Range, class Show>
std::string join_some(const Range& items, const Show& show) {
  constexpr size_t most_shown = 12;
  std::string text;
  size_t count = 0;
  for (const auto& item : items) {
    if (count == most_shown) return text + ", ...";
    text.append(count++ == 0 ? "" : ", ").append(show(item));
  }
  return text;
}

template <class Range>
std::string join(const Range& items) {
  return join(items, [](const auto& item) { return fmt::format("{}", item); });
}

}  // namespace braze::support
