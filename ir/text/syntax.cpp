#include "ir/text/syntax.hpp"

#include <algorithm>
#include <charconv>

#include "ir/text/lexer.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {

bool Syntax::is_at(std::string_view literal) {
  const std::string_view before = rest_;
  const bool is_there = optional(literal, false);
  rest_ = before;
  return is_there;
}

bool Syntax::optional(std::string_view literal, bool is_there) {
  if (!is_parsing_) {
    if (is_there) item(literal);
    return is_there;
  }
  size_t at = 0;
  for (const char c : literal) {
    if (c == ' ') continue;
    at = rest_.find_first_not_of(' ', at);
    if (at == std::string_view::npos || rest_[at] != c) return false;
    ++at;
  }
  rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', at), rest_.size()));
  return true;
}

void Syntax::expected(std::string_view what) const {
  support::fail("line {}: expected {}", std::count(whole_.begin(), rest_.begin(), '\n') + 1, what);
}

std::string_view Syntax::take_word(std::string_view further_characters) {
  optional("", true);
  const auto* end = std::ranges::find_if_not(rest_, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || further_characters.find(c) != rest_.npos;
  });
  const std::string_view word(rest_.begin(), end);
  rest_.remove_prefix(word.size());
  return word;
}

void Syntax::item(std::string_view literal) {
  if (is_parsing_ && !optional(literal, true)) expected(quote_name(literal));
  if (is_parsing_ || literal.empty()) return;
  if (text_.ends_with('\n')) text_.append(2 * static_cast<size_t>(depth_), ' ');
  text_ += literal;
}

void Syntax::item(std::string& text) {
  if (!is_parsing_) return item(std::string_view(quote(text)));
  optional("", true);
  const size_t length = rest_.starts_with('"') ? read_quoted(rest_, text) : 0;
  if (length == 0) expected("a text in quotes");
  rest_.remove_prefix(length);
}

void Syntax::item(int64_t& number) {
  if (!is_parsing_) return item(std::to_string(number).c_str());
  optional("", true);
  const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
  if (error != std::errc()) expected("a number");
  rest_ = {end, rest_.end()};
}

template <class T>
void Syntax::named(T& field, std::string_view name, std::optional<T> (*find)(std::string_view)) {
  if (!is_parsing_) return item(name);
  const std::optional<T> found = find(take_word());
  if (!found) expected(fmt::format("a name such as {}", name));
  field = *found;
}

void Syntax::item(DType& dtype) { named(dtype, braze::to_string(dtype), find_dtype); }
void Syntax::item(Op& op) { named(op, describe(op).name, find_primitive); }
void Syntax::item(Combine& combine) { named(combine, to_string(combine), find_combine); }

size_t Syntax::choose(size_t position, std::span<const std::string_view> names) {
  if (!is_parsing_) return item(names[position]), position;
  auto found = std::ranges::find_if(names, [&](auto name) { return !name.empty() && optional(name, true); });
  if (found == names.end()) found = std::ranges::find(names, "");
  if (found == names.end()) expected(support::join(names));
  return found - names.begin();
}

void Syntax::scalar(Scalar& value) {
  DType dtype = value.dtype();
  if (!is_parsing_) return (*this)(to_string(value).c_str(), " : ", dtype);
  const std::string_view word = take_word(".+-");
  (*this)(" : ", dtype);
  const std::optional<Scalar> parsed = parse_scalar(word, dtype);
  if (!parsed) expected("a value of that dtype");
  value = *parsed;
}

void Syntax::declare(const Expr& atom) {
  if (!is_parsing_ || atom.is_constant()) return;
  const AtomRef& declared = atom.terms()[0].factors[0];
  declared_[{declared->kind, declared->id}] = declared;
}

void Syntax::start_scope() {
  declared_.clear();
  names_.clear();
  named_.clear();
}

std::string Syntax::spell_sharing(const Expr& expr) {
  constexpr int64_t most_atoms_repeated = 12;  // what a reader takes in more quickly than a name
  if (expr.complexity() <= most_atoms_repeated) return to_string(expr);
  return spell(expr, [&](const AtomRef& atom) {
    if (atom->complexity <= most_atoms_repeated) return to_string(Expr::of(atom));
    const auto [entry, is_new] = names_.try_emplace(Expr::of(atom), names_.size());
    const size_t number = entry->second;
    if (!is_new) return fmt::format("t{}", number);
    const std::string left = spell_sharing(atom->left);
    return fmt::format("t{}:{}{}, {})", number, atom_openings[static_cast<int>(atom->kind)], left,
                       spell_sharing(atom->right));
  });
}

AtomRef Syntax::take_atom() {
  if (size_t number = 0; optional("t", true)) {
    item(number);
    if (!named_.contains(number)) item(":"), named_[number] = take_atom();
    return named_[number];
  }
  const auto kind = static_cast<AtomKind>(choose(0, atom_openings));
  if (kind > AtomKind::loaded) {
    Expr left;
    Expr right;
    (*this)(left, ", ", right, ")");
    return Expr::opaque(kind, left, right).terms()[0].factors[0];
  }
  int id = 0;
  item(id);
  if (!declared_.contains({kind, id})) {
    if (kind == AtomKind::axis) expected("an axis that is declared");
    declare(kind == AtomKind::symbol ? Expr::signed_symbol(id) : Expr::loaded(id));
  }
  return declared_[{kind, id}];
}

// Nothing is simplified, so it comes back in the form that it had.
void Syntax::item(Expr& expr) {
  if (!is_parsing_) return item(spell_sharing(expr).c_str());
  std::vector<Term> terms;
  while (terms.empty() || optional("+", true) || is_at("-")) {
    Term& term = terms.emplace_back(Term{optional("-", true) ? -1 : 1, {}});
    for (bool more = true; more; more = optional("*", true)) {
      optional("", true);
      if (rest_.empty() || rest_[0] > '9') {
        term.factors.push_back(take_atom());
      } else {
        int64_t number = 0;
        item(number);
        term.coefficient *= number;
      }
    }
  }
  expr = Expr::sum(std::move(terms));
}

}  // namespace braze::ir
