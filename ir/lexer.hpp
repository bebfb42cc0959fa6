// Splits the text form into tokens.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

/// The last token is a text_end. Lines with nothing but a comment give no token.
std::vector<Token> tokenize(std::string_view text);
bool is_identifier(std::string_view text);
[[noreturn]] void syntax_error(int line, int column, std::string_view problem);

}  // namespace braze::ir
