#include "ir/expr/expr.hpp"

#include <rapidcheck.h>

#include <sstream>

#include "harness/catch.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/formulas.hpp"
#include "ir/expr/shape.hpp"

namespace {

using namespace braze::ir;

/// Values for two symbols and three axes.
struct Point {
  std::array<int64_t, 2> symbols{};
  std::array<int64_t, 3> axes{};

  int64_t operator()(const Atom& atom) const {
    return atom.kind == AtomKind::symbol ? symbols.at(atom.id) : axes.at(atom.id);
  }
};

/// An expression as the simplifier made it, and as plain arithmetic.
struct Twin {
  Expr expr;
  std::function<int64_t(const Point&)> direct;
};

int64_t draw(int64_t low, int64_t high) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)); }

Twin positive() {
  const int64_t factor = draw(1, 6);
  const int64_t form = draw(0, 5);
  const Expr n = Expr::symbol(0);
  const Expr m = Expr::symbol(1);
  if (form == 0) return {n, [](const Point& p) { return p.symbols[0]; }};
  if (form == 1) return {n * m, [](const Point& p) { return p.symbols[0] * p.symbols[1]; }};
  if (form == 2) return {m * factor + 1, [=](const Point& p) { return p.symbols[1] * factor + 1; }};
  return {factor * (form - 2), [=](const Point&) { return factor * (form - 2); }};
}

Twin random_expression(const std::array<Twin, 3>& extents, int depth) {
  if (depth == 0) {
    const auto id = static_cast<int>(draw(0, 2));
    return {Expr::axis(id, extents.at(id).expr), [=](const Point& p) { return p.axes.at(id); }};
  }
  const Twin a = random_expression(extents, depth - 1);
  const Twin k = draw(0, 1) == 0 ? positive() : extents.at(draw(0, 2));
  const int64_t c = draw(-7, 7);
  switch (draw(0, 7)) {
    case 0: return {a.expr + c, [=](const Point& p) { return a.direct(p) + c; }};
    case 1: return {a.expr * c, [=](const Point& p) { return a.direct(p) * c; }};
    case 2: return {floordiv(a.expr, k.expr), [=](const Point& p) { return floor_divide(a.direct(p), k.direct(p)); }};
    case 3: return {mod(a.expr, k.expr), [=](const Point& p) { return floor_modulo(a.direct(p), k.direct(p)); }};
    case 4: return {min(a.expr, k.expr), [=](const Point& p) { return std::min(a.direct(p), k.direct(p)); }};
    case 5: return {max(a.expr, c), [=](const Point& p) { return std::max(a.direct(p), c); }};
    default: {
      const Twin b = random_expression(extents, static_cast<int>(draw(0, depth - 1)));
      return {recombine(a.expr * k.expr + b.expr),
              [=](const Point& p) { return a.direct(p) * k.direct(p) + b.direct(p); }};
    }
  }
}

void for_each_point(const std::array<Twin, 3>& extents, const std::function<void(const Point&)>& visit) {
  for (const auto& symbols : {std::array<int64_t, 2>{1, 1}, {2, 3}, {4, 1}}) {
    Point p{symbols, {}};
    for (p.axes[0] = 0; p.axes[0] < extents[0].direct(p); ++p.axes[0]) {
      for (p.axes[1] = 0; p.axes[1] < extents[1].direct(p); ++p.axes[1]) {
        for (p.axes[2] = 0; p.axes[2] < extents[2].direct(p); ++p.axes[2]) visit(p);
      }
    }
  }
}

void simplifier_agrees_with_brute_force() {
  const std::array extents{positive(), positive(), positive()};
  const Twin twin = random_expression(extents, static_cast<int>(draw(1, 5)));
  const Twin limit = positive();
  RC_LOG() << to_string(twin.expr) << '\n';
  const Interval range = range_of(twin.expr);
  const bool is_within = provably_within(twin.expr, limit.expr);
  const std::optional<Expr> stride = stride_along(twin.expr, 0);
  for_each_point(extents, [&](const Point& p) {
    const int64_t value = twin.direct(p);
    bool is_right = evaluate(twin.expr, p) == value && range.low <= value && value <= range.high;
    if (is_within) is_right &= 0 <= value && value < limit.direct(p);
    if (stride && p.axes[0] > 0) {
      is_right &= value - twin.direct({p.symbols, {p.axes[0] - 1, p.axes[1], p.axes[2]}}) == evaluate(*stride, p);
    }
    RC_ASSERT(is_right);
  });
}

}  // namespace

TEST_CASE("the index simplifier and its bounds agree with brute force", "[ir]") {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = 10'000;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(simplifier_agrees_with_brute_force, rc::detail::TestMetadata(), parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  INFO(report.str());
  CHECK(result.is<rc::detail::SuccessResult>());
}

TEST_CASE("splitting an index into digits and joining them cancels", "[ir]") {
  const Expr n = Expr::symbol(0);
  const Expr m = Expr::symbol(1);
  for (const Shape& shape : {Shape{4, 6, 5}, Shape{n, m, 3}, Shape{3, n, m}, Shape{n, m + 1}}) {
    CAPTURE(to_string(shape));
    const Expr position = Expr::axis(0, product(shape));
    CHECK(to_string(flatten(unflatten(position, shape), shape)) == "i0");

    Index index;
    for (const Expr& size : shape) index.push_back(Expr::axis(static_cast<int>(index.size()), size));
    CHECK(to_string(unflatten(flatten(index, shape), shape)) == to_string(index));
  }
}

TEST_CASE("a reshape leaves the coordinates of the dimensions that it keeps", "[ir]") {
  const Expr n = Expr::symbol(0);
  const Index index{Expr::axis(0, n), Expr::axis(1, 12), Expr::loaded(7)};
  CHECK(to_string(index_before_reshape(index, {n, 12, 5}, {n, 1, 3, 4, 5})) == "[i0, 0, div(i1, 4), mod(i1, 4), v7]");
}

TEST_CASE("formulas give what their expressions do", "[ir]") {
  const Expr n = Expr::symbol(0);
  const Expr m = Expr::symbol(1);
  const Expr blocks = ceildiv(n, 96);
  const std::vector<Expr> exprs{0, n, n * m * m - 7, blocks, ceildiv(n, blocks) * m, min(mod(n, m), 3) + max(m - n, 1)};
  const Formulas formulas(exprs);
  for (const auto& symbols : {std::array<int64_t, 2>{0, 0}, {1, 5}, {97, 13}, {1000, 1}}) {
    Formulas::Values values;
    formulas.evaluate(symbols, values);
    CHECK(std::vector(values.begin(), values.end()) == evaluate(exprs, symbols));
  }
  Formulas::Values values;
  CHECK_THROWS(formulas.evaluate(std::array{int64_t{1} << 40, int64_t{1} << 20}, values));
}

TEST_CASE("sizes that overflow are an error", "[ir]") {
  const Expr n = Expr::symbol(0);
  CHECK_THROWS_WITH(evaluate(n * n, std::array{int64_t{1} << 40}),
                    "a size is too large: 1099511627776 * 1099511627776 overflows 64 bits");
}
