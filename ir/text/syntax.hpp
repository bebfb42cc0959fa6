// The text forms of kernels and plans. Braze reads only what it has printed itself, so an error is brief.
#pragma once
#include <concepts>
#include <map>
#include <utility>

#include <unordered_map>
#include "ir/expr/expr.hpp"
#include "ir/graph/scalar.hpp"

namespace braze::ir {

/// One function describes a thing's text by calls on this, and so both prints and parses it. They cannot disagree.
class Syntax {
 public:
  /// `describe` changes nothing while it prints.
  template <class T, class Describe>
  static std::string print(const T& thing, const Describe& describe) {
    Syntax io;
    describe(io, const_cast<T&>(thing));  // NOLINT(*-const-cast)
    return std::move(io.text_);
  }

  template <class T>
  static T parse(std::string_view text, void (*describe)(Syntax&, T&)) {
    Syntax io;
    io.is_parsing_ = true;
    io.whole_ = io.rest_ = text;
    T thing;
    describe(io, thing);
    if (!io.rest_.empty()) io.expected("the end");
    return thing;
  }

  bool is_parsing() const { return is_parsing_; }

  /// Literals and fields, in order. A literal's spaces are for the eye, and a field of text is quoted.
  template <class... Parts>
  void operator()(Parts&&... parts) {
    (item(parts), ...);
  }

  /// Whether the literal is there, which in printing is up to the caller.
  bool optional(std::string_view literal, bool is_there);

  /// The literal and the field, unless that has its usual value.
  template <class T>
  void option(std::string_view literal, T& field, const std::type_identity_t<T>& usual = {}) {
    if (optional(literal, !(field == usual))) item(field);
  }

  void flag(std::string_view literal, bool& field, bool meaning = true) {
    if (optional(literal, field == meaning) && is_parsing_) field = meaning;
  }

  /// The name at the enumerator's position. An empty one stands for no word at all.
  template <class Enum>
  void choice(Enum& field, std::initializer_list<std::string_view> names) {
    const size_t position = choose(static_cast<size_t>(field), names);
    if (is_parsing_) field = static_cast<Enum>(position);
  }

  /// Calls `each` on the items, the first of which follows `opening`, and the others `separator`.
  template <class T, class Each>
  void list(std::string_view opening, std::string_view separator, std::vector<T>& items, const Each& each) {
    for (size_t i = 0; optional(i == 0 ? opening : separator, i < items.size()); ++i) {
      if (is_parsing_) items.emplace_back();
      each(items[i], i);
    }
  }

  /// Lines in braces, one level deeper. `each` takes the lines of one item.
  template <class T, class Each>
  void block(std::vector<T>& items, const Each& each) {
    item(" {\n");
    ++depth_;
    for (size_t i = 0; is_parsing_ ? !is_at("}") : i < items.size(); ++i)
      each(is_parsing_ ? items.emplace_back() : items[i], i);
    --depth_;
    item("}");
  }

  /// A name such as `b3`, whose number follows from its place.
  void label(std::string_view prefix, size_t number) {
    auto given = static_cast<int64_t>(number);
    (*this)(prefix, given);
    if (std::cmp_not_equal(given, number)) expected("the next number");
  }

  /// A value and its dtype.
  void scalar(Scalar& value);

  /// From here on, an expression that names this symbol or axis means this atom.
  void declare(const Expr& atom);

  /// From here on, no atom is declared or named.
  void start_scope();

  [[noreturn]] void expected(std::string_view what) const;

 private:
  struct Hash {
    size_t operator()(const Expr& expr) const { return expr.hash(); }
  };

  void item(std::string_view literal);
  void item(const char* literal) { item(std::string_view(literal)); }
  void item(std::string& text);
  void item(int64_t& number);
  void item(Expr& expr);
  void item(DType& dtype);
  void item(Op& op);
  void item(Combine& combine);

  template <std::integral T>
  void item(T& number) {
    auto wide = static_cast<int64_t>(number);
    item(wide);
    if (is_parsing_) number = static_cast<T>(wide);
  }

  template <class T>
  void item(std::vector<T>& items) {
    item("[");
    if (is_parsing_) items.clear();
    if (!is_parsing_ || !is_at("]")) list("", ", ", items, [&](T& each, size_t) { item(each); });
    item("]");
  }

  template <class T>
  void named(T& field, std::string_view name, std::optional<T> (*find)(std::string_view));
  size_t choose(size_t position, std::span<const std::string_view> names);
  bool is_at(std::string_view literal);
  std::string_view take_word(std::string_view further_characters = "");
  AtomRef take_atom();
  std::string spell_sharing(const Expr& expr);

  bool is_parsing_ = false;
  std::string text_;
  int depth_ = 0;
  std::string_view whole_, rest_;
  std::map<std::pair<AtomKind, int>, AtomRef> declared_;
  // A large atom is written once, as `t0:min(...)`, and then as `t0`.
  std::unordered_map<Expr, size_t, Hash> names_;
  std::map<size_t, AtomRef> named_;
};

}  // namespace braze::ir
