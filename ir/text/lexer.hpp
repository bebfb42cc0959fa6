// Splits the text form into tokens.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "braze/error.hpp"

namespace braze::ir {

struct Token {
  enum class Kind : uint8_t { word, quoted, number, punctuation, line_end, text_end };

  Kind kind;
  std::string text;  // of a line_end: the comment before it
  int line, column;
};

/// An error that has its line and column.
struct SyntaxError : Error {
  using Error::Error;
};

/// Gives one token at a time, since a token takes far more memory than its text.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  /// At the end, a text_end each time. Lines with nothing but a comment give no token.
  Token next();

 private:
  void start_line();
  Token read_token();

  std::string_view rest_, line_;  // the lines after this one, and this one
  size_t at_ = 0;
  int line_number_ = 0;
  bool has_token_ = false;  // on this line
};

void require_text_length(size_t bytes);
/// For a message that quotes a file, where a word can have any length.
std::string abridge(std::string_view text);
/// Reads the quoted name that `text` starts with. Returns its length in the text, or 0 if it is malformed.
size_t read_quoted(std::string_view text, std::string& name);

bool is_identifier(std::string_view text);
[[noreturn]] void syntax_error(int line, int column, std::string_view problem);

}  // namespace braze::ir
