#include "cache/line_diff.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <span>
#include <utility>

namespace braze::tools {
namespace {

// The search takes memory as the square of this. Texts that differ more are shown as replaced, from where it gave up.
constexpr int most_edits = 2000;
constexpr size_t context_lines = 2;

struct Line {
  std::string_view text;
  std::string pattern;                   // without spaces, and without the numbers of values
  std::vector<std::string_view> values;  // in order
};

bool is_in_word(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_'; }

Line analyse(std::string_view text) {
  Line line{text, {}, {}};
  while (!text.empty()) {
    const std::string_view word =
        text.substr(0, std::max<size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin(), 1));
    const bool is_value =
        word.size() > 1 && word[0] == 'v' && word.find_first_not_of("0123456789", 1) == std::string_view::npos;
    if (is_value) line.values.push_back(word);
    if (word != " ") line.pattern += is_value ? "v" : word;
    text.remove_prefix(word.size());
  }
  return line;
}

std::vector<Line> split(std::string_view text) {
  std::vector<Line> lines;
  while (!text.empty()) {
    lines.push_back(analyse(text.substr(0, text.find('\n'))));
    text.remove_prefix(std::min(lines.back().text.size() + 1, text.size()));
  }
  return lines;
}

/// The pairs of lines that a shortest edit keeps, in order (Myers, "An O(ND) difference algorithm", 1986).
std::vector<std::pair<int, int>> align(const std::vector<Line>& a, const std::vector<Line>& b) {
  // After d edits, of which i are deletions: how many lines of `a` have been passed.
  std::vector<std::vector<int>> reach;
  auto comes_by_deletion = [&](int d, int i) { return i == d || (i > 0 && reach[d - 1][i - 1] >= reach[d - 1][i]); };
  auto start_of = [&](int d, int i) {
    if (d == 0) return 0;
    return comes_by_deletion(d, i) ? reach[d - 1][i - 1] + 1 : reach[d - 1][i];
  };
  auto line_of_b = [](int x, int d, int i) { return x + d - 2 * i; };

  int edits = 0;
  int deletions = -1;
  for (; deletions < 0; ++edits) {
    std::vector<int> row;
    for (int i = 0; i <= edits && deletions < 0; ++i) {
      int x = start_of(edits, i);
      auto y = [&] { return line_of_b(x, edits, i); };
      while (x < std::ssize(a) && y() < std::ssize(b) && a[x].pattern == b[y()].pattern) ++x;
      row.push_back(x);
      if ((x >= std::ssize(a) && y() >= std::ssize(b)) || (edits == most_edits && 2 * i == edits)) deletions = i;
    }
    reach.push_back(std::move(row));
  }

  std::vector<std::pair<int, int>> pairs;
  while (edits-- > 0) {
    for (int x = reach[edits][deletions]; x-- > start_of(edits, deletions);)
      pairs.emplace_back(x, line_of_b(x, edits, deletions));
    if (edits > 0 && comes_by_deletion(edits, deletions)) --deletions;
  }
  std::ranges::reverse(pairs);
  return pairs;
}

std::vector<DiffLine> keep_context(const std::vector<DiffLine>& all) {
  std::vector<DiffLine> kept;
  size_t next = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    const size_t first = i - std::min(i, context_lines);
    const auto around = std::span(all).subspan(first, std::min(i + context_lines + 1, all.size()) - first);
    if (std::ranges::all_of(around, [](const DiffLine& line) { return line.mark == ' '; })) continue;
    if (std::exchange(next, i + 1) != i) kept.push_back({'@', ""});
    kept.push_back(all[i]);
  }
  return kept;
}

}  // namespace

std::vector<DiffLine> diff_lines(std::string_view before, std::string_view after) {
  const std::vector<Line> a = split(before);
  const std::vector<Line> b = split(after);
  std::vector<DiffLine> all;
  int x = 0;
  int y = 0;
  auto replace_up_to = [&](int64_t end_of_a, int64_t end_of_b) {
    for (; x < end_of_a; ++x) all.push_back({'-', std::string(a[x].text)});
    for (; y < end_of_b; ++y) all.push_back({'+', std::string(b[y].text)});
  };

  std::map<std::string_view, std::string_view> renamed;
  for (const auto& [i, j] : align(a, b)) {
    if (a[i].pattern.starts_with("v=") && !a[i].values.empty() && !b[j].values.empty())
      renamed[a[i].values[0]] = b[j].values[0];
    auto is_same_value = [&](std::string_view old, std::string_view fresh) {
      return fresh == (renamed.contains(old) ? renamed[old] : old);
    };
    if (!std::ranges::equal(a[i].values, b[j].values, is_same_value)) continue;
    replace_up_to(i, j);
    all.push_back({' ', std::string(b[y++].text)});
    ++x;
  }
  replace_up_to(std::ssize(a), std::ssize(b));
  return keep_context(all);
}

}  // namespace braze::tools
