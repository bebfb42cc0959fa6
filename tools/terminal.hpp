// Text for people: colours, tables and quantities.
#pragma once
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace braze::tools {

enum class Style : uint8_t { bold, faint, good, warning, bad };

/// It stays plain unless the output is a terminal and NO_COLOR is unset.
std::string paint(Style style, std::string_view text);
/// Names come from files, so control characters are written out and never reach the terminal.
std::string printable(std::string_view text);
/// The same, but lines and tabs stay.
std::string printable_lines(std::string_view text);
/// Ends it with "..." if it has more than `most` characters.
std::string shorten(std::string_view text, size_t most);
/// How many characters a text in UTF-8 has.
size_t width_of(std::string_view text);

void print(std::string_view text);
void print_line(std::string_view text);
void warn(std::string_view text);

class Table {
 public:
  /// A heading that starts with '>' is of a column that is aligned to the right.
  Table(std::initializer_list<std::string_view> headings);

  void add(std::vector<std::string> row);
  void print() const;

 private:
  std::vector<bool> is_right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

/// "1 kernel", "2 kernels".
std::string counted(int64_t count, std::string_view noun);
std::string format_seconds(double seconds);
/// Such as "1.5 M".
std::string format_count(int64_t count);
/// Such as "3 h ago".
std::string format_age(std::chrono::system_clock::time_point time);
/// ISO 8601, in UTC.
std::string format_time(std::chrono::system_clock::time_point time);

}  // namespace braze::tools
