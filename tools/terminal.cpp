#include "terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <iostream>

#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/environment.hpp"

namespace braze::tools {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

std::string escape_controls(std::string_view text, std::string_view kept) {
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool is_c1 = byte == 0xc2 && i + 1 < text.size() && (static_cast<unsigned char>(text[i + 1]) & 0xe0U) == 0x80;
    if (is_c1) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else if ((byte < ' ' || byte == 0x7f) && kept.find(text[i]) == std::string_view::npos) {
      safe += fmt::format("\\x{:02x}", byte);
    } else {
      safe += text[i];
    }
  }
  return safe;
}

}  // namespace

std::string paint(Style style, std::string_view text) {
  static const bool has_colour =
      isatty(STDOUT_FILENO) != 0 && support::environment("NO_COLOR").empty() && support::environment("TERM") != "dumb";
  constexpr std::array codes{1, 2, 32, 33, 31};
  return has_colour ? fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<size_t>(style)], text) : std::string(text);
}

std::string printable(std::string_view text) { return escape_controls(text, ""); }
std::string printable_lines(std::string_view text) { return escape_controls(text, "\n\t"); }

size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

std::string shorten(std::string_view text, size_t most) {
  constexpr std::string_view ellipsis = "...";
  if (width_of(text) <= most) return std::string(text);
  size_t seen = ellipsis.size();
  const auto* end = std::ranges::find_if(text, [&](char byte) { return starts_character(byte) && ++seen > most; });
  return std::string(text.begin(), end).append(ellipsis);
}

void print(std::string_view text) { std::cout << text; }
void print_line(std::string_view text) { std::cout << text << '\n'; }
void warn(std::string_view text) { std::cerr << "braze: " << printable_lines(text) << '\n'; }

Table::Table(std::initializer_list<std::string_view> headings) : rows_(1) {
  for (const std::string_view heading : headings) {
    is_right_aligned_.push_back(heading.starts_with('>'));
    rows_[0].emplace_back(heading.substr(heading.starts_with('>') ? 1 : 0));
  }
}

void Table::add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = printable(cell);
  rows_.push_back(std::move(row));
}

void Table::print() const {
  std::vector<size_t> widths(is_right_aligned_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (is_right_aligned_[i] ? padding + row[i] : row[i] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print_line(&row == rows_.data() ? paint(Style::bold, line) : line);
  }
}

std::string counted(int64_t count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  if (noun.ends_with('y')) return fmt::format("{} {}ies", count, noun.substr(0, noun.size() - 1));
  return fmt::format("{} {}s", count, noun);
}

std::string format_seconds(double seconds) {
  return seconds < 1 ? fmt::format("{:.1f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string format_count(int64_t count) {
  if (count < 1000) return std::to_string(count);
  auto scaled = static_cast<double>(count) / 1e3;
  std::string_view prefixes = "kMGTPE";
  for (; scaled >= 999.95; prefixes.remove_prefix(1)) scaled /= 1e3;
  return fmt::format("{:.1f} {}", scaled, prefixes.front());
}

std::string format_age(std::chrono::system_clock::time_point time) {
  const int64_t seconds = (std::chrono::system_clock::now() - time) / std::chrono::seconds(1);
  for (const auto& [length, unit] : {std::pair(86400, "d"), {3600, "h"}, {60, "min"}}) {
    if (seconds >= length) return fmt::format("{} {} ago", seconds / length, unit);
  }
  return fmt::format("{} s ago", std::max<int64_t>(seconds, 0));
}

std::string format_time(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&seconds, &parts))};
}

}  // namespace braze::tools
