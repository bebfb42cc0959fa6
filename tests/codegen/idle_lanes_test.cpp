#include "harness/fenced_page.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"

using test::FencedPage;

namespace {

std::vector<Tensor> reach_every_edge(const Tensor& x, const Tensor& index, Tensor out) {
  out.copy_(bz::remainder(bz::flip(x, 0), x));
  return {bz::amax(x), bz::sum(bz::slice(x, 0, 0, {}, 2)), bz::gather(x, 0, index), bz::cat({x, x})};
}

}  // namespace

TEST_CASE("idle lanes neither fault, count nor store", "[codegen]") {
  const bz::DType dtype = GENERATE(bz::i8, bz::i32, bz::i64, bz::f16);
  const bool is_dynamic = GENERATE(true, false);
  const auto function = bz::jit(reach_every_edge, {.dynamic = is_dynamic});
  std::array<FencedPage, 3> pages;
  // Exact sizes compile anew for each length, so they take every eleventh.
  for (int64_t length = 1; length <= 67; length += is_dynamic ? 1 : 11) {
    const Tensor x = test::integers({length}, -9, -2, length, dtype);
    const Tensor index = test::integers({length}, 0, length - 1);
    const Tensor expected_out = bz::empty_like(x);
    const std::vector<Tensor> expected = test::interpret(reach_every_edge, x, index, expected_out);
    for (const bool at_end : {false, true}) {
      CAPTURE(dtype, is_dynamic, length, at_end);
      const Tensor out = pages[0].place(x, at_end);
      const std::vector<Tensor> results = function(pages[1].place(x, at_end), pages[2].place(index, at_end), out);
      CHECK_HOLDS(out, expected_out);
      for (size_t i = 0; i < results.size(); ++i) CHECK_HOLDS(results[i], expected[i]);
    }
  }
}

TEST_CASE("transposes are right at every ragged edge", "[codegen]") {
  const bz::DType dtype = GENERATE(bz::u8, bz::bf16, bz::f32, bz::f64);
  const auto function =
      bz::jit([](const Tensor& x) { return bz::contiguous(bz::transpose(x, 1, 2)); }, {.dynamic = true});
  for (const int64_t rows : {2, 8, 31, 64, 97, 300}) {
    for (const int64_t columns : {3, 16, 33, 130, 259}) {
      const Tensor x = test::integers({2, rows, columns}, 0, 200, 0, dtype);
      CHECK_HOLDS(function(x), bz::transpose(x, 1, 2));
    }
  }
}

TEST_CASE("squares that overlap neither fault nor update an element twice", "[codegen]") {
  auto add_turned = [](Tensor total, const Tensor& x) { total += bz::transpose(x, 0, 1); };
  const auto function = bz::jit(add_turned, {.dynamic = GENERATE(true, false)});
  const bool at_end = GENERATE(true, false);
  std::array<FencedPage, 2> pages;
  for (const auto& [rows, columns] : {std::pair{17, 19}, {9, 100}, {45, 5}}) {
    const Tensor x = test::integers({columns, rows}, -9, 9, 0, bz::f32);
    const Tensor total = pages[0].place(bz::ones({rows, columns}), at_end);
    function(total, pages[1].place(x, at_end));
    CHECK_HOLDS(total, test::interpret([&] { return bz::transpose(x, 0, 1) + 1; }));
  }
}

TEST_CASE("a product reads nothing beyond factors that it does not pack", "[codegen]") {
  auto product = [](const Tensor& a, const Tensor& b) { return bz::matmul(a, b); };
  const auto function = bz::jit(product, {.dynamic = GENERATE(true, false)});
  const bool at_end = GENERATE(true, false);
  std::array<FencedPage, 2> pages;
  for (const auto& [rows, depth, columns] : {std::tuple{7, 20, 5}, {13, 9, 17}, {5, 7, 131}, {33, 30, 33}}) {
    const Tensor a = test::integers({rows, depth}, -3, 3, 1, bz::f32);
    const Tensor b = test::integers({depth, columns}, -3, 3, 2, bz::f32);
    CHECK_HOLDS(function(pages[0].place(a, at_end), pages[1].place(b, at_end)), test::interpret(product, a, b));
  }
}

TEST_CASE("rows of 2 to 4 elements are interleaved into whole vectors, and end where they should", "[codegen]") {
  const bz::DType dtype = GENERATE(bz::boolean, bz::i8, bz::f16, bz::f32, bz::i64);
  const int64_t width = GENERATE(2, 3, 4);
  CAPTURE(dtype, width);
  auto turn = [](const Tensor& x, Tensor out) {
    std::vector<Tensor> columns = bz::unbind(x, 1);
    std::ranges::rotate(columns, columns.begin() + 1);
    columns.front() = bz::maximum(columns.front(), columns.back());
    out.copy_(bz::stack(columns, 1));
  };
  const auto function = bz::jit(turn);
  std::array<FencedPage, 2> pages;
  for (const int64_t rows : {0, 1, 15, 32, 77, 128}) {
    const Tensor x = test::integers({rows, width}, 0, dtype == bz::boolean ? 1 : 99, rows, dtype);
    const Tensor expected = bz::empty_like(x);
    test::interpret(turn, x, expected);
    const Tensor out = pages[0].place(x, true);
    function(bz::dynamic(pages[1].place(x, true), 0), bz::dynamic(out, 0));
    CHECK_HOLDS(out, expected);
  }
  const std::string code =
      bz::jit(turn).explain(bz::empty({99, width}, {dtype}), bz::empty({99, width}, {dtype})).kernels.at(0).code;
  CHECK(test::occurrences(code, "< 99 across lanes") == 1);
  CHECK(test::occurrences(code, "select") == 0);
}
