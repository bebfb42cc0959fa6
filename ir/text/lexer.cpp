#include "ir/text/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "ir/graph/limits.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

// Not <cctype>, whose answers follow the host's locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_word(char c) { return starts_word(c) || is_digit(c) || c == '.'; }

constexpr std::string_view blanks = " \t";

/// The next position that is not blank, or npos. Text copied from a web page has no-break spaces.
size_t skip_blanks(std::string_view text, size_t at) {
  constexpr std::string_view no_break_space = "\xc2\xa0";
  at = text.find_first_not_of(blanks, at);
  while (at != std::string_view::npos && text.substr(at).starts_with(no_break_space)) {
    at = text.find_first_not_of(blanks, at + no_break_space.size());
  }
  return at;
}

std::string read_comment(std::string_view text) {
  text.remove_prefix(std::min(skip_blanks(text, 0), text.size()));
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  std::string name;
  return text.starts_with('"') && read_quoted(text, name) == text.size() ? name : std::string(text);
}

size_t word_length(std::string_view text) {
  size_t length = 1;
  auto is_exponent_sign = [&] {
    return is_digit(text[0]) && (text[length] == '-' || text[length] == '+') && (text[length - 1] | ' ') == 'e';
  };
  while (length < text.size() && (continues_word(text[length]) || is_exponent_sign())) ++length;
  return length;
}

size_t punctuation_length(std::string_view text) {
  for (const std::string_view pair : {"->", "==", "!=", ">="}) {
    if (text.starts_with(pair)) return 2;
  }
  return std::string_view("()[]{},:=+-*").find(text[0]) == std::string_view::npos ? 0 : 1;
}

}  // namespace

size_t read_quoted(std::string_view text, std::string& name) {
  constexpr size_t escape_length = 4;  // \xNN
  for (size_t at = 1; at < text.size();) {
    if (text[at] == '"') return at + 1;
    if (text[at] != '\\') {
      name += text[at++];
      continue;
    }
    const std::string_view escape = text.substr(at, escape_length);
    unsigned char byte = 0;
    if (escape.size() != escape_length || escape[1] != 'x') return 0;
    if (std::from_chars(&escape[2], escape.data() + escape_length, byte, 16).ptr != escape.data() + escape_length)
      return 0;
    name += static_cast<char>(byte);
    at += escape_length;
  }
  return 0;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && starts_word(text[0]) && std::ranges::all_of(text, continues_word);
}

void require_text_length(size_t bytes) {
  if (bytes > longest_text)
    support::fail("a trace may have at most {} MiB, and this one has {} bytes", longest_text >> 20U, bytes);
}

std::string abridge(std::string_view text) {
  constexpr size_t kept_at_each_end = 150;
  constexpr size_t longest_character = 4;  // of UTF-8
  if (text.size() <= 2 * (kept_at_each_end + longest_character)) return std::string(text);
  auto next_character = [&](size_t at) {
    const size_t last = at + longest_character;
    while (at < last && (text[at] & 0xc0) == 0x80) ++at;
    return at;
  };
  return fmt::format("{}...{}", text.substr(0, next_character(kept_at_each_end)),
                     text.substr(next_character(text.size() - kept_at_each_end)));
}

void syntax_error(int line, int column, std::string_view problem) {
  throw SyntaxError(fmt::format("line {}, column {}: {}", line, column, abridge(problem)));
}

Lexer::Lexer(std::string_view text) {
  require_text_length(text.size());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    syntax_error(1, 1, "the text is UTF-16. Save it as UTF-8");
  }
  if (constexpr std::string_view byte_order_mark = "\xef\xbb\xbf"; text.starts_with(byte_order_mark)) {
    text.remove_prefix(byte_order_mark.size());
  }
  rest_ = text;
}

Token Lexer::next() {
  while (true) {
    at_ = std::min(skip_blanks(line_, at_), line_.size());
    if (at_ < line_.size() && line_[at_] != '#') return read_token();
    if (std::exchange(has_token_, false)) {
      const std::string_view comment = line_.substr(std::min(at_ + 1, line_.size()));
      return {Token::Kind::line_end, read_comment(comment), line_number_, static_cast<int>(at_) + 1};
    }
    if (rest_.empty()) return {Token::Kind::text_end, "", line_number_ + 1, 1};
    start_line();
  }
}

void Lexer::start_line() {
  const auto* end = std::ranges::find_if(rest_, [](char c) { return c == '\r' || c == '\n'; });
  line_ = {rest_.begin(), end};
  rest_.remove_prefix(line_.size());
  rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(rest_.size(), 1));
  at_ = 0;
  ++line_number_;
}

Token Lexer::read_token() {
  const std::string_view rest = line_.substr(at_);
  Token token{Token::Kind::punctuation, "", line_number_, static_cast<int>(at_) + 1};
  size_t length = 0;
  if (rest[0] == '"') {
    token.kind = Token::Kind::quoted;
    length = read_quoted(rest, token.text);
    if (length == 0)
      syntax_error(token.line, token.column, "a quoted name is not closed, or has an escape other than \\xNN");
  } else {
    if (starts_word(rest[0])) token.kind = Token::Kind::word;
    if (is_digit(rest[0])) token.kind = Token::Kind::number;
    length = token.kind == Token::Kind::punctuation ? punctuation_length(rest) : word_length(rest);
    if (length == 0) {
      const auto byte = static_cast<unsigned char>(rest[0]);
      syntax_error(token.line, token.column,
                   byte > ' ' && byte < 0x7f ? fmt::format("unexpected `{}`", rest[0])
                                             : fmt::format("unexpected byte 0x{:02x}", byte));
    }
    token.text = rest.substr(0, length);
  }
  at_ += length;
  has_token_ = true;
  return token;
}

}  // namespace braze::ir
