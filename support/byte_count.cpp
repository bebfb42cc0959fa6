#include "support/byte_count.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/diagnostics.hpp"

namespace braze::support {
namespace {

constexpr std::string_view prefixes = "KMGTPE";
constexpr double unit_ratio = 1024;

}  // namespace

int64_t parse_byte_count(std::string_view text) {
  double count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
  std::string unit;
  for (const char c : std::string_view(end, text.end())) {
    if (c != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  }
  if (const size_t power = prefixes.find(unit[0]); power != std::string_view::npos) {
    count *= std::pow(unit_ratio, power + 1);
    unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  }
  const bool is_in_range = count >= 0 && count < 0x1p63;
  if (error != std::errc() || !is_in_range || (!unit.empty() && unit != "B"))
    fail("\"{}\" is not a size. Write one such as 500M or 2G.", text);
  return static_cast<int64_t>(count);
}

std::string format_byte_count(int64_t bytes) {
  auto count = static_cast<double>(bytes);
  size_t power = 0;
  for (; count >= unit_ratio; ++power) count /= unit_ratio;
  return power == 0 ? fmt::format("{} B", bytes) : fmt::format("{:.1f} {}iB", count, prefixes[power - 1]);
}

}  // namespace braze::support
