#include <map>
#include <set>

#include "harness/graphs.hpp"
#include "harness/same_program.hpp"

using test::counter;
using test::make;
using test::real;
using test::Tensors;

namespace {

Tensor grow(const Tensor& x, const Tensor& rate, const bz::WhileOptions& options = {}) {
  return bz::while_loop([](const Tensor& v) { return bz::sum(v) < 20; }, [&](const Tensor& v) { return v * rate; }, x,
                        options);
}

}  // namespace

TEST_CASE("while_loop makes as many trips as the data asks for", "[control]") {
  const auto mode = EACH_MODE;
  auto collatz = [](const Tensor& start) {
    auto step = [](const Tensor& steps, const Tensor& n) {
      return std::pair(steps + 1, bz::cond(n % 2 == 0, [&] { return n >> 1; }, [&] { return 3 * n + 1; }));
    };
    return bz::while_loop([](const Tensor&, const Tensor& n) { return n != 1; }, step, std::pair(Tensor(0), start))
        .first;
  };
  for (const auto& [start, steps] : {std::pair(1.0, 0.0), {6, 8}, {27, 111}})
    CHECK_HOLDS(test::run(mode, collatz, make({start}, bz::i64, {})), {steps});
}

TEST_CASE("carries may trade places, stay, and be updated in place", "[control][brief]") {
  const auto mode = EACH_MODE;
  auto body = [](const Tensor& a, const Tensor& b, const Tensor& log, Tensor total) {
    auto step = [&](const Tensor& i, const Tensor& x, const Tensor& y, Tensor own, const Tensor& same) {
      own.index_copy_(0, bz::unsqueeze(i, 0), x);
      total += x;
      return std::tuple(i + 1, y, x, own, same);
    };
    return bz::while_loop([](const auto& carry) { return std::get<0>(carry) < 3; }, step,
                          std::tuple(counter(), a, b, log, a));
  };
  const Tensor log = make({0, 0, 0, 7}), total = make({100});
  const auto [trips, x, y, filled, same] = test::run(mode, body, make({1}), make({2}), log, total);
  CHECK_HOLDS(bz::cat({x, y, same}), {2, 1, 1});
  CHECK_HOLDS(filled, {1, 2, 1, 7});
  CHECK_HOLDS(log, {0, 0, 0, 7});
  CHECK_HOLDS(total, {104});
}

TEST_CASE("a loop that fails has written nothing", "[control]") {
  const auto mode = EACH_MODE;
  auto count = [](Tensor counts, const Tensor& indices) {
    bz::map([&](const Tensor& index) { counts.index_add_(0, index, bz::ones({1})); }, indices);
    return counts * 1;
  };
  const Tensor counts = make({0, 0});
  CHECK_ERROR(test::run(mode, count, counts, make({0, 1, 5}, bz::i64, {3, 1})).to_vector<float>(), "index_add_", "5");
  CHECK_HOLDS(counts, {0, 0});
  test::run(mode, count, counts, make({0, 1, 1}, bz::i64, {3, 1}));
  CHECK_HOLDS(counts, {1, 2});
}

TEST_CASE("while_loop has jvp, and grad with a bound on its trips", "[control]") {
  const auto mode = EACH_MODE;
  const Tensors in{make({1, 2}, bz::f64), make({2}, bz::f64, {})};
  auto unbounded = [](const Tensors& x) { return grow(x[0], x[1]); };
  auto twice = [&](const Tensors& x) {
    auto slope = [&](const Tensors& at) { return bz::jvp(unbounded, std::tuple(at), {Tensors{Tensor(), 1}}).second; };
    return bz::jvp(slope, std::tuple(x), {Tensors{Tensor(), 1}});
  };
  const auto [first, second] = test::run(mode, twice, in);
  CHECK_HOLDS(first, {12, 24});
  CHECK_HOLDS(second, {12, 24});
  CHECK_ERROR(test::run(mode, bz::grad([&](const Tensors& x) { return bz::sum(unbounded(x)); }), in), "while_loop",
              "max_trips");

  auto too_few = [](const Tensors& x) { return bz::sum(grow(x[0], x[1], {.max_trips = 2})); };
  CHECK_ERROR(test::run(mode, too_few, in).item<double>(), "while_loop", "more trips than max_trips");
  CHECK_ERROR(test::run(mode, bz::grad(too_few), in)[1].item<double>(), "while_loop", "more trips than max_trips");
}

TEST_CASE("a bounded while_loop has the derivatives of its trips", "[control]") {
  const int bound = GENERATE(3, 6);
  test::check_same([&](const Tensors& x) { return grow(x[0], x[1], {.max_trips = bound}); },
                   [](const Tensors& x) { return x[0] * x[1] * x[1] * x[1]; },
                   {make({1, 2}, bz::f64), make({2}, bz::f64, {})});
}

TEST_CASE("jvp passes through a while_loop inside a scan", "[control]") {
  auto each_grown = [](const Tensor& xs, const Tensor& rate) {
    return bz::map([&](const Tensor& x) { return grow(x, rate); }, xs);
  };
  CHECK_HOLDS(bz::jvp(each_grown, std::tuple(make({3, 11, 50}), make({2}, bz::f32, {})), {Tensor(), 1}).second,
              {36, 11, 0});
}

TEST_CASE("the gradient through a loop reaches what it captures", "[control][brief]") {
  auto decay = [](const Tensor& a, const Tensor& xs) {
    return bz::scan([&](const Tensor& c, const Tensor& x) { return std::pair(a * c + x, c); }, bz::zeros({}), xs).first;
  };
  CHECK_HOLDS(test::run(EACH_MODE, bz::grad(decay), make({0.5}, bz::f32, {}), make({1, 1, 1})), {2});
}

TEST_CASE("scan has the derivatives of its unrolled steps", "[control]") {
  const bool reverse = GENERATE(false, true);
  auto cell = [](const Tensors& in, const Tensor& h, const Tensor& x) {
    return bz::tanh(bz::matmul(h, bz::softmax(in[2], 0)) + bz::checkpoint(bz::sigmoid)(x));
  };
  test::check_same(
      [&](const Tensors& in) {
        auto step = [&](const Tensor& h, const Tensor& x) { return std::pair(cell(in, h, x), h * x); };
        const auto [last, rows] = bz::scan(step, in[0], in[1], {reverse});
        return rows + last;
      },
      [&](const Tensors& in) {
        Tensor h = in[0];
        Tensors rows = bz::unbind(in[1]);
        for (size_t i = 0; i < rows.size(); ++i) {
          Tensor& row = rows[reverse ? rows.size() - 1 - i : i];
          const Tensor before = std::exchange(h, cell(in, h, row));
          row = row * before;
        }
        return bz::stack(rows) + h;
      },
      {real({2, 3}), real({4, 2, 3}, 1), real({3, 3}, 2)});
}

TEST_CASE("a carry that nothing reads does not spoil the gradient", "[control]") {
  auto loss = [](const Tensor& xs) {
    auto step = [](const Tensors& carry, const Tensor& x) {
      return std::pair(Tensors{carry[1], x, bz::sqrt(x)}, std::tuple());
    };
    return bz::scan(step, Tensors(3, bz::zeros({})), xs).first[0];
  };
  CHECK_HOLDS(test::run(EACH_MODE, bz::grad(loss), make({0, 0, 0})), {0, 1, 0});
}

TEST_CASE("one trace of scan serves every length", "[control]") {
  const auto sums = bz::jit(
      [](const std::map<std::string, Tensor>& xs) {
        auto step = [](const Tensor& total, const auto& x) {
          return std::pair(total + x.at("a") * x.at("b"), Tensors{total, x.at("a")});
        };
        return bz::scan(step, bz::zeros({}), xs);
      },
      {.dynamic = true});
  for (const int length : {5, 0, 1, 300}) {
    const Tensor a = test::integers({length}, 0, 9, 0, bz::f32), b = test::integers({length}, 0, 9, 1, bz::f32);
    const auto [total, rows] = sums({{"a", a}, {"b", b}});
    CHECK_HOLDS(total, bz::sum(a * b));
    CHECK_HOLDS(rows[0], bz::cumsum(a * b, 0) - a * b);
    CHECK_HOLDS(rows[1], a);
  }
  CHECK(sums.stats().traces == 1);

  auto doubled = [](const Tensor& x, std::tuple<> nothing) { return std::pair(x * 2, nothing); };
  const auto power = bz::jit(
      [&](const Tensor& x, const bz::Dim& n) { return bz::scan(doubled, x, std::tuple(), {.length = n}).first; });
  CHECK_HOLDS(bz::cat({power(make({1}), 10), power(make({1}), 0)}), {1024, 1});
  CHECK(power.stats().traces == 1);
}

TEST_CASE("map nests three deep, with trees and further arguments", "[control]") {
  test::check_same(
      [](const Tensors& in) {
        auto inner = [&](const Tensor& x, const Tensor& y) { return bz::sin(x * y) * in[2]; };
        auto middle = [&](const Tensor& x, const Tensor& y) { return bz::map(inner, x, y); };
        return bz::map([&](const Tensors& row) { return bz::map(middle, row[0], row[1]); }, Tensors{in[0], in[1]});
      },
      [](const Tensors& in) { return bz::sin(in[0] * bz::reshape(in[1], {-1, 1, 1})) * in[2]; },
      {real({2, 3, 4}), real({2}, 1), real({}, 2)});
}

TEST_CASE("a write to a row of xs reaches the caller", "[control]") {
  const Tensor xs = make({1, 2, 3, 4}, bz::f32, {2, 2});
  bz::map([](const Tensor& row) { bz::select(row, 0, 1).mul_(10); }, bz::transpose(xs, 0, 1));
  CHECK_HOLDS(xs, {1, 2, 30, 40});
}

TEST_CASE("rows that are written must be apart from what else is", "[control]") {
  Tensor state = make({1, 2, 3, 4}, bz::f32, {2, 2});
  auto both = [](Tensors row) { row[0] += 10, row[1] *= 2; };
  bz::map(both, bz::unbind(state, 1));
  bz::vmap(both)(bz::unbind(state, 1));
  CHECK_HOLDS(state, {21, 8, 23, 16});
  CHECK_ERROR(bz::map(both, Tensors{state, state}), "map", "would be lost");
  CHECK_ERROR(bz::vmap(both)(Tensors{state, bz::transpose(state, 0, 1)}), "vmap", "would be lost");
  CHECK_ERROR(bz::map([&](Tensor row) { row += 1, state *= 2; }, state), "map", "would be lost");
  CHECK_HOLDS(state, {21, 8, 23, 16});
}

TEST_CASE("the gradient of a 16-bit capture is summed in f32, and nullptr is an empty tree", "[control]") {
  auto loss = [](const Tensor& w, const Tensor& xs) {
    auto step = [&](const Tensor& total, const Tensor& x) { return std::pair(total + w * x, nullptr); };
    return bz::scan(step, bz::zeros_like(w), xs).first;
  };
  CHECK_HOLDS(test::run(EACH_MODE, bz::grad(loss), make({1}, bz::bf16, {}), test::integers({1024}, 1, 1, 0, bz::bf16)),
              {1024});
}

TEST_CASE("each step draws its own random numbers", "[control]") {
  const bz::Generator generator(3);
  const auto draw = bz::jit([&](const Tensor& xs) {
    auto inner = [&](const Tensor& x) { return x + bz::randint(int64_t{1} << 60, {}, {generator}); };
    return bz::map([&](const Tensor& row) { return bz::map(inner, row); }, xs);
  });
  const Tensor zeros = test::integers({5, 6}, 0, 0);
  const std::vector<int64_t> drawn = bz::cat({draw(zeros), draw(zeros)}).to_vector<int64_t>();
  CHECK(std::set(drawn.begin(), drawn.end()).size() == 60);
}

TEST_CASE("work that does not change is done before the loop", "[control]") {
  const auto body = bz::jit([](const Tensor& h, const Tensor& xs, const Tensor& w) {
    auto step = [&](const Tensor& own, const Tensor& x) { return std::pair(own * bz::erf(w) + x, std::tuple()); };
    return bz::scan(step, h, xs).first;
  });
  for (const auto& kernel : body.explain(real({16, 16}), real({5, 16, 16}), real({16, 16})).kernels)
    CHECK(std::ranges::count(kernel.operators, "erf") + std::ranges::count(kernel.operators, "add") < 2);
}

TEST_CASE("a loop's trace parses back and runs", "[control]") {
  const auto layer = bz::region([](const Tensor& x) { return x * 2; });
  const auto body =
      bz::jit([&](const Tensor& xs) { return bz::map([&](const Tensor& x) { return layer(layer(grow(x, 3))); }, xs); });
  const Tensor xs = bz::tensor({1.0F, 30.0F});
  const std::string text = body.explain(xs).trace;
  CHECK(print(bz::ir::parse(text)) == text);
  CHECK_HOLDS(test::run_compiled(bz::ir::parse(text), {make({1, 30})})[0], {108, 120});
}

TEST_CASE("carries and rows that do not fit get an error that shows them", "[control]") {
  const Tensor x = make({1, 2, 3});
  auto always = [](const Tensor&) { return Tensor(true); };
  auto step = [](const Tensor& carry, const auto& row) { return std::pair(carry, row); };
  CHECK_ERROR(bz::while_loop(
                  always, [](const Tensor& v) { return bz::cat({v, v}); }, x),
              "while_loop", "f32[3] in the carry", "f32[6]");
  CHECK_ERROR(bz::while_loop(always, [](const Tensor& v) { return v / 2; }, x.to(bz::i32)), "i32[3]", "f32[3]");
  CHECK_ERROR(bz::while_loop(bz::isnan, bz::neg, x), "while_loop", "one element");
  CHECK_ERROR(bz::while_loop(always, bz::neg, x, {.max_trips = -1}), "max_trips is -1");
  CHECK_ERROR(bz::scan(step, x, Tensors{x, make({1, 2})}), "scan", "[2]", "3 rows");
  CHECK_ERROR(bz::scan(step, x, bz::sum(x)), "no dimensions");
  CHECK_ERROR(bz::scan(step, x, std::tuple()), "needs a length");
}
