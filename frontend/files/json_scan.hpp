// JSON from a file, one value at a time. A tree of all of it would take thirty times the memory of the text.
#pragma once
#include <functional>

#include "frontend/files/file.hpp"

namespace braze::frontend {

struct JsonValue {
  /// An object or an array is followed by its members, and then by an `end` at the same path.
  enum class Kind : uint8_t { object, array, end, string, count, null, other };

  Kind kind;
  std::string_view text{};  // of a string
  int64_t count = 0;        // a whole number that is not negative
};

/// The keys that lead to a value. That of an array's item is empty.
using JsonPath = std::span<const std::string>;

/// `what` is the text's name in errors, such as "the header". It must be an object, with at most `deepest` keys in any
/// path.
void scan_json(const InputFile& file, std::string_view what, std::string_view text, size_t deepest,
               const std::function<void(JsonPath, const JsonValue&)>& visit);

}  // namespace braze::frontend
