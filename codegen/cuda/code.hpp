#pragma once
#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::codegen::cuda {

/// Source text that indents itself by its braces.
class Code {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ').append(fmt::format(format, std::forward<Args>(args)...)).push_back('\n');
  }

  /// A line that is followed by a brace, which `close` matches.
  template <class... Args>
  void open(fmt::format_string<Args...> format, Args&&... args) {
    line("{} {{", fmt::format(format, std::forward<Args>(args)...));
    ++depth_;
  }

  void close() {
    --depth_;
    line("}}");
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace braze::codegen::cuda
