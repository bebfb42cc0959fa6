#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "ir/graph/limits.hpp"
#include "ir/graph/routines.hpp"
#include "ir/graph/verify.hpp"
#include "ir/text/lexer.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

// The parser recurses on parentheses. Sizes nest a few deep; this keeps bad text off the stack's end.
constexpr int deepest_nesting = 100;
// Proofs about a size take time in the square of its atoms. Tracing makes a size exact long before this many.
constexpr int64_t most_atoms = 1024;
// A node has about fifteen.
constexpr int64_t most_tokens = 16 * most_nodes;
// The graph of this many takes some megabytes. Before it grows further, the whole text is surveyed.
constexpr int64_t tokens_before_survey = 100'000;

/// Finds what needs no graph: a text that is cut short, or past a limit. A graph takes many times the memory of its
/// text.
void survey(std::string_view text) {
  Lexer lexer(text);
  int64_t tokens = 0;
  int64_t nodes = 0;
  int64_t open_braces = 0;
  bool starts_line = true;
  bool is_closed = false;
  Token token = lexer.next();
  for (; token.kind != Token::Kind::text_end; token = lexer.next()) {
    if (++tokens > most_tokens)
      syntax_error(token.line, token.column, fmt::format("a trace may have at most {} tokens", most_tokens));
    const bool is_first = std::exchange(starts_line, token.kind == Token::Kind::line_end);
    if (starts_line) continue;
    const char sign = token.kind == Token::Kind::punctuation ? token.text[0] : ' ';
    open_braces += sign == '{' ? 1 : 0;
    open_braces -= sign == '}' ? 1 : 0;
    is_closed = sign == '}' && open_braces == 0;
    // Each value has one colon, and a node with no value starts its line.
    const std::optional<Op> op =
        is_first && token.kind == Token::Kind::word ? find_primitive(token.text) : std::nullopt;
    if (sign == ':' || (op && !has_result(*op))) require_node_count(++nodes);
  }
  if (!is_closed) syntax_error(token.line, token.column, "the text does not end with the `}` of its graph");
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), lexer_(text), ahead_{lexer_.next(), lexer_.next()} {}

  Graph run() {
    try {
      return whole();
    } catch (const SyntaxError&) {
      throw;
    } catch (const Error& error) {  // of a limit or an overflow, which know of no text
      syntax_error(last_line_, last_column_, error.what());
    }
  }

 private:
  using Scope = std::unordered_map<std::string, Value>;

  Graph whole() {
    if (accept("version")) {
      if (const Token token = peek(); integer<int>() != trace_format_version) {
        reject(token, fmt::format("this is version {} of the format, and this Braze reads version {}", token.text,
                                  trace_format_version));
      }
      end_line();
    }
    while (at("size") || at("integer") || at("read")) {
      const bool is_read = at("read");
      const bool is_signed = take().text == "integer";
      if (symbols_.contains(peek().text)) reject(peek(), fmt::format("`{}` is declared twice", peek().text));
      declare_symbol(name(), is_signed);
      top_.symbols.back().is_read = is_read;
      end_line();
    }
    expect("graph");
    top_.name = name();
    graph(top_);
    if (peek().kind != Token::Kind::text_end) expected("the end of the text");
    limiter_.admit(top_);
    return std::move(top_);
  }

  /// Holds only until the next token is taken.
  const Token& peek(size_t ahead = 0) const { return ahead_[ahead]; }
  Token take() {
    if (++taken_ == tokens_before_survey) survey(text_);
    last_line_ = peek().line;
    last_column_ = peek().column;
    return std::exchange(ahead_[0], std::exchange(ahead_[1], lexer_.next()));
  }
  bool at(std::string_view text, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::word || token.kind == Token::Kind::punctuation) && token.text == text;
  }
  bool at_line_end() const { return peek().kind == Token::Kind::line_end; }
  bool at_keyword(std::string_view word) const { return at(word) && !at("=", 1); }
  bool accept(std::string_view text) {
    if (!at(text)) return false;
    take();
    return true;
  }

  [[noreturn]] static void reject(const Token& token, std::string_view problem) {
    syntax_error(token.line, token.column, problem);
  }
  [[noreturn]] void expected(std::string_view what) const {
    std::string found = fmt::format("`{}`", abridge(peek().text));
    if (at_line_end()) found = "the end of the line";
    if (peek().kind == Token::Kind::text_end) found = "the end of the text";
    reject(peek(), fmt::format("expected {}, found {}", what, found));
  }
  void expect(std::string_view text) {
    if (!accept(text)) expected(fmt::format("`{}`", text));
  }
  /// Returns the line's comment.
  std::string end_line() {
    if (!at_line_end()) expected("the end of the line");
    return take().text;
  }

  std::string name() {
    if (peek().kind != Token::Kind::word && peek().kind != Token::Kind::quoted) expected("a name");
    return take().text;
  }

  template <class T>
  static T convert(const Token& token, const std::string& text, std::string_view what) {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
      reject(token, fmt::format("`{}` is not {}", text, what));
    return value;
  }

  /// A number's text, with its sign.
  std::string numeral() {
    const std::string sign = accept("-") ? "-" : "";
    if (peek().kind != Token::Kind::number && !at("inf") && !at("nan")) expected("a number");
    return sign + take().text;
  }

  template <class T>
  T integer() {
    const Token token = peek();
    return convert<T>(token, numeral(), "an integer in range");
  }

  bool truth() {
    if (!at("true") && !at("false")) expected("`true` or `false`");
    return take().text == "true";
  }

  static Scalar literal(const Token& token, const std::string& text, DType dtype) {
    const std::optional<Scalar> scalar = parse_scalar(text, dtype);
    if (!scalar) reject(token, fmt::format("`{}` is not a value of {}", text, braze::to_string(dtype)));
    return *scalar;
  }

  template <class Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    if (accept(close)) return;
    item();
    while (accept(",")) item();
    expect(close);
  }

  Expr declare_symbol(const std::string& symbol, bool is_signed) {
    return symbols_[symbol] = top_.add_symbol(symbol, is_signed);
  }

  Expr factor() {
    if (peek().kind == Token::Kind::number) return integer<int64_t>();
    if (accept("(")) {
      Expr inner = expr();
      expect(")");
      return inner;
    }
    const Token token = peek();
    const std::string word = name();
    if (!accept("(")) return symbols_.contains(word) ? symbols_[word] : declare_symbol(word, false);
    const Expr left = expr();
    expect(",");
    const Expr right = expr();
    expect(")");
    if (word == "min" || word == "max") return word == "min" ? min(left, right) : max(left, right);
    if (word != "div" && word != "mod") reject(token, fmt::format("`{}` is not div, mod, min or max", word));
    if (right.is_constant() && right.constant() <= 0) reject(token, "a divisor must be positive");
    return word == "div" ? floordiv(left, right) : mod(left, right);
  }

  static Expr bounded(Expr size) {
    if (size.complexity() > most_atoms)
      support::fail("a size is too complex: multiplied out, it has more than {} factors", most_atoms);
    return size;
  }

  Expr expr() {
    if (++expr_depth_ > deepest_nesting) reject(peek(), fmt::format("nested more than {} deep", deepest_nesting));
    Expr total = 0;
    for (bool first = true; first || at("+") || at("-"); first = false) {
      if (!first) accept("+");
      Expr term = accept("-") ? -factor() : factor();
      while (accept("*")) term = bounded(term * factor());
      total = bounded(total + term);
    }
    --expr_depth_;
    return total;
  }

  Shape shape() {
    Shape sizes;
    list("[", "]", [&] {
      require_rank(sizes.size() + 1);
      sizes.push_back(expr());
    });
    return sizes;
  }

  Type type() {
    const std::optional<DType> dtype = peek().kind == Token::Kind::word ? find_dtype(peek().text) : std::nullopt;
    if (!dtype) expected("a dtype");
    take();
    Type parsed{*dtype, shape()};
    if (accept("on")) {
      expect("cuda");
      expect("(");
      parsed.device = {Device::Kind::cuda, integer<int>()};
      expect(")");
    }
    return parsed;
  }

  Value value(const Scope& scope) {
    const Token token = peek();
    const auto found = scope.find(name());
    if (found == scope.end()) reject(token, fmt::format("`{}` is not defined", token.text));
    return found->second;
  }

  static void define(Scope& scope, const Token& token, Value value) {
    if (!scope.emplace(token.text, value).second) reject(token, fmt::format("`{}` is defined twice", token.text));
  }

  Guard guard() {
    const Expr left = expr();
    if (accept("==")) return {left - expr(), Guard::Relation::zero};
    if (accept("!=")) return {left - expr(), Guard::Relation::nonzero};
    if (accept(">=")) return {left - expr(), Guard::Relation::nonnegative};
    expected("`==`, `!=` or `>=`");
  }

  /// Reads `key=value`, and returns which attribute that was.
  Attribute attribute(Attributes& into) {
    const Token key = take();
    expect("=");
    if (key.text == "dims") {
      list("[", "]", [&] {
        require_rank(into.dims.size() + 1);
        into.dims.push_back(integer<int>());
      });
      return has_dims;
    }
    if (key.text == "dim") return into.dim = integer<int>(), has_dim;
    if (key.text == "start") return into.start = expr(), has_start;
    if (key.text == "step") return into.step = integer<int64_t>(), has_step;
    if (key.text == "size") return into.size = expr(), has_size;
    if (key.text == "position") return into.position = integer<int>(), has_position;
    if (key.text == "batch") return into.batch = integer<int>(), has_batch;
    if (key.text == "summed") return into.summed = integer<int>(), has_summed;
    if (key.text == "descending") return into.descending = truth(), has_descending;
    if (key.text == "triangle") return into.triangle = integer<int>(), has_triangle;
    if (key.text == "block") return into.block = integer<int>(), has_block;
    if (key.text == "carried") return into.carried = integer<int>(), has_carried;
    if (key.text == "sliced") return into.sliced = integer<int>(), has_sliced;
    if (key.text == "pairs") return into.pairs = truth(), has_pairs;
    if (key.text == "message") return into.message = name(), has_message;
    reject(key, fmt::format("`{}` is not an attribute", key.text));
  }

  /// Reads `reduce.add` or the like.
  Node primitive() {
    const Token token = peek();
    const std::string word = name();
    const size_t dot = word.find('.');
    const std::optional<Op> op = find_primitive(word.substr(0, dot));
    if (!op || op == Op::parameter) reject(token, fmt::format("`{}` is not a primitive", word));
    const bool combines = (describe(*op).attributes & has_combine) != 0;
    if (!combines && dot != std::string::npos) reject(token, fmt::format("`{}` is not a primitive", word));
    const std::optional<Combine> how = combines ? find_combine(word.substr(dot + 1)) : Combine::set;
    if (!how) reject(token, fmt::format("`{}` must end in .set, .add, .mul, .max, .min or .logaddexp", word));
    return {.op = *op, .attributes = {.combine = *how}};
  }

  void arguments(Node& node, const Scope& scope, const Token& head) {
    unsigned given = describe(node.op).attributes & has_combine;
    for (bool more = !at(":") && !at_line_end(); more; more = accept(",")) {
      if (!at("=", 1)) {
        node.operands.push_back(value(scope));
        continue;
      }
      const Token key = peek();
      const Attribute found = attribute(node.attributes);
      if ((given & found) != 0) reject(key, fmt::format("`{}` is given twice", key.text));
      given |= found;
    }
    if (find_routine(node.op) != nullptr) given |= describe(node.op).attributes & (has_position | has_pairs);
    if (node.op == Op::check_index) given |= has_message;
    if (given != describe(node.op).attributes) {
      reject(head, fmt::format("`{}` lacks an attribute, or has one that it does not take", head.text));
    }
  }

  /// A name alone stands for the region that was given it earlier.
  Region region() {
    take();
    const Token token = peek();
    const std::optional<std::string> title = at("(") ? std::nullopt : std::optional(name());
    if (title && at_line_end()) {
      if (!regions_.contains(*title)) reject(token, fmt::format("the region `{}` is not defined", *title));
      end_line();
      return regions_[*title];
    }
    Graph parsed;
    graph(parsed);
    Region made = std::make_shared<const Graph>(std::move(parsed));
    limiter_.admit(made);
    if (title && !regions_.emplace(*title, made).second)
      reject(token, fmt::format("the region `{}` is defined twice", *title));
    return made;
  }

  void node(Graph& into, Scope& scope) {
    const std::optional<Token> target = at("=", 1) ? std::optional(peek()) : std::nullopt;
    if (target) {
      name();
      expect("=");
    }
    const Token head = peek();
    Node parsed = primitive();
    const Token literal_token = peek();
    const std::string literal_text = parsed.op == Op::full ? numeral() : "";
    if (parsed.op != Op::full) arguments(parsed, scope, head);
    if (has_result(parsed.op)) {
      expect(":");
      parsed.type = type();
    }
    if (parsed.op == Op::full) parsed.attributes.value = literal(literal_token, literal_text, parsed.type.dtype);
    parsed.origin = end_line();
    while (at_keyword("region")) parsed.regions.push_back(region());
    const Value defined = into.add(std::move(parsed));
    require_node_count(into.size());
    if (target) define(scope, *target, defined);
  }

  void graph(Graph& into) {
    require_region_depth(region_depth_++);
    Scope scope;
    list("(", ")", [&] {
      const Token token = peek();
      const std::string parameter = name();
      expect(":");
      using enum Parameter::Kind;
      const Parameter::Kind kind = accept("constant") ? constant : (accept("packed") ? packed : variable);
      const Type parsed = type();
      const Shape strides = accept("strides") ? shape() : contiguous_strides(parsed.shape);
      define(scope, token, into.add_parameter(parameter, parsed, strides, kind));
    });
    std::vector<Type> declared;
    for (bool more = accept("->"); more; more = accept(",")) declared.push_back(type());
    expect("{");
    end_line();

    while (!at_keyword("return")) {
      if (!at_keyword("guard")) {
        node(into, scope);
        continue;
      }
      take();
      into.guards.push_back(guard());
      end_line();
    }
    const Token keyword = take();
    for (bool more = !at_line_end(); more; more = accept(",")) into.results.push_back(value(scope));
    if (!std::ranges::equal(into.results, declared, {}, [&](Value result) { return into.type(result); })) {
      reject(keyword, "the results do not have the types declared after `->`");
    }
    end_line();
    expect("}");
    end_line();
    --region_depth_;
  }

  std::string_view text_;
  Lexer lexer_;
  std::array<Token, 2> ahead_;
  int64_t taken_ = 0;
  int last_line_ = 1, last_column_ = 1;  // of the token that was taken last
  int expr_depth_ = 0, region_depth_ = 0;
  Graph top_;
  SizeLimiter limiter_;
  std::unordered_map<std::string, Expr> symbols_;
  std::unordered_map<std::string, Region> regions_;
};

}  // namespace

Graph parse(std::string_view text) {
  Graph graph = Parser(text).run();
  if (const auto fault = find_fault(graph)) support::fail("trace {}: {}", quote_name(graph.name), *fault);
  return graph;
}

}  // namespace braze::ir
