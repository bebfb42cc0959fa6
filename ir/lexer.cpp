#include "ir/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "ir/diagnostics.hpp"
#include "ir/limits.hpp"

namespace braze::ir {
namespace {

// Not <cctype>, whose answers follow the host's locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_word(char c) { return starts_word(c) || is_digit(c) || c == '.'; }

// A node has about fifteen, and each takes far more memory than its text.
constexpr size_t most_tokens = 16 * most_nodes;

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

/// Reads the quoted name that `text` starts with. Returns its length in the text, or 0 if it is malformed.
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

void tokenize_line(std::string_view text, int line, std::vector<Token>& tokens) {
  const size_t count_before = tokens.size();
  size_t at = skip_blanks(text, 0);
  while (at != std::string_view::npos && text[at] != '#') {
    const std::string_view rest = text.substr(at);
    Token token{Token::Kind::punctuation, "", line, static_cast<int>(at) + 1};
    size_t length = 0;
    if (rest[0] == '"') {
      token.kind = Token::Kind::quoted;
      length = read_quoted(rest, token.text);
      if (length == 0)
        syntax_error(line, token.column, "a quoted name is not closed, or has an escape other than \\xNN");
    } else {
      if (starts_word(rest[0])) token.kind = Token::Kind::word;
      if (is_digit(rest[0])) token.kind = Token::Kind::number;
      length = token.kind == Token::Kind::punctuation ? punctuation_length(rest) : word_length(rest);
      if (length == 0) {
        const auto byte = static_cast<unsigned char>(rest[0]);
        syntax_error(line, token.column,
                     byte > ' ' && byte < 0x7f ? fmt::format("unexpected `{}`", rest[0])
                                               : fmt::format("unexpected byte 0x{:02x}", byte));
      }
      token.text = rest.substr(0, length);
    }
    if (tokens.size() >= most_tokens)
      syntax_error(line, token.column, fmt::format("a trace may have at most {} tokens", most_tokens));
    tokens.push_back(std::move(token));
    at = skip_blanks(text, at + length);
  }
  if (tokens.size() == count_before) return;
  tokens.push_back({Token::Kind::line_end, at == std::string_view::npos ? "" : read_comment(text.substr(at + 1)), line,
                    static_cast<int>(std::min(at, text.size())) + 1});
}

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && starts_word(text[0]) && std::ranges::all_of(text, continues_word);
}

void syntax_error(int line, int column, std::string_view problem) {
  throw SyntaxError(fmt::format("line {}, column {}: {}", line, column, problem));
}

std::vector<Token> tokenize(std::string_view text) {
  if (text.size() > longest_text)
    fail("a trace may have at most {} MiB, and this one has {} bytes", longest_text >> 20U, text.size());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    syntax_error(1, 1, "the text is UTF-16. Save it as UTF-8");
  }
  if (constexpr std::string_view byte_order_mark = "\xef\xbb\xbf"; text.starts_with(byte_order_mark)) {
    text.remove_prefix(byte_order_mark.size());
  }
  std::vector<Token> tokens;
  int line = 1;
  for (; !text.empty(); ++line) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    tokenize_line(text.substr(0, end), line, tokens);
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
  tokens.push_back({Token::Kind::text_end, "", line, 1});
  return tokens;
}

}  // namespace braze::ir
