// The difference between two traces, or two kernels.
#pragma once
#include <string>
#include <vector>

namespace braze::tools {

struct DiffLine {
  char mark;  // '-', '+' or ' ', and '@' where equal lines are left out
  std::string text;
};

/// Empty if they are the same. Spacing does not count, nor do the numbers of values, which one new node shifts.
std::vector<DiffLine> diff_lines(std::string_view before, std::string_view after);

}  // namespace braze::tools
