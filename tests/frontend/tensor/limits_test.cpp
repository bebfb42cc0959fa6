// At each limit that docs/embedding.md states Braze works, and just past it the error says which.
#include "ir/graph/limits.hpp"

#include <fmt/format.h>

#include "harness/system.hpp"
#include "harness/tensors.hpp"
#include "ir/text/text.hpp"

namespace {

Tensor nested_branches(const Tensor& x, int depth) {
  if (depth == 0) return x + 1;
  return bz::cond(x > 0, [&] { return nested_branches(x, depth - 1); }, [&] { return x; });
}

/// Each region calls the one within it twice.
std::string doubling_text(int depth) {
  std::string body = "r = neg x : f32[]\nreturn r\n";
  for (int level = 0; level < depth; ++level) {
    body = fmt::format(
        "a = call x\nregion r{0}(x: f32[]) -> f32[] {{\n{1}}}\ny = result a, position=0 : f32[]\n"
        "b = call y\nregion r{0}\nz = result b, position=0 : f32[]\nreturn z\n",
        level, body);
  }
  return "graph g(x: f32[]) -> f32[] {\n" + body + "}\n";
}

}  // namespace

TEST_CASE("a tensor has up to 64 dimensions", "[limits]") {
  std::vector<int64_t> sizes(bz::ir::most_dims, 1);
  sizes.front() = 2;
  sizes.back() = 3;
  const Tensor x = test::make({1, 2, 3, 4, 5, 6}, bz::f32, sizes);
  const test::Mode mode = EACH_MODE;
  CHECK_HOLDS(
      test::run(mode, [](const Tensor& t) { return bz::sum(bz::transpose(t, 0, -1) * 2, -1); }, x), {10, 14, 18});
  CHECK_ERROR(test::run(mode, [](const Tensor& t) { return bz::unsqueeze(t, 0); }, x), "at most 64 dimensions", "65");
  sizes.push_back(1);
  CHECK_ERROR(bz::zeros(sizes), "at most 64 dimensions");
  CHECK_ERROR(bz::ir::parse(fmt::format("graph g(x: f32[{}]) {{\nreturn\n}}", fmt::join(sizes, ", "))), "line 1",
              "at most 64 dimensions");
}

TEST_CASE("regions nest up to 64 deep, and a recursion without end is refused", "[limits]") {
  const auto function = bz::jit(nested_branches);
  const Tensor x = test::make({2}, bz::f32, {});
  CHECK_HOLDS(function(x, bz::ir::deepest_regions), {3});
  CHECK_ERROR(function(x, bz::ir::deepest_regions + 1), "nested at most 64 deep");
  CHECK_ERROR(function(x, -1), "nested at most 64 deep");
  CHECK_ERROR(bz::ir::parse(doubling_text(5000)), "line ", "nested at most 64 deep");
}

TEST_CASE("a graph has up to two million nodes, with each use of a region counted", "[limits]") {
  CHECK(bz::ir::parse(doubling_text(15)).results.size() == 1);
  CHECK_ERROR(bz::ir::parse(doubling_text(60)), "at most 2000000 nodes");
  const auto endless = bz::jit([](Tensor x) {
    while (x.defined()) x = -x;
    return x;
  });
  CHECK_ERROR(endless(bz::ones({})), "at most 2000000 nodes", "`scan`");
}

TEST_CASE("a trace file above 256 MiB is refused", "[limits]") {
  const test::TemporaryFolder folder;
  test::write_file(folder.path() / "large.trace", "graph g() {\n");
  std::filesystem::resize_file(folder.path() / "large.trace", bz::ir::longest_text + 1);
  CHECK_ERROR(bz::load_trace(folder.path() / "large.trace"), "large.trace", "at most 256 MiB");
}

TEST_CASE("a size whose expression would explode is refused", "[limits]") {
  std::string product = "1";
  for (int i = 0; i < 60; ++i) product += fmt::format(" * (a{0} + b{0})", i);
  CHECK_ERROR(bz::ir::parse("graph g(x: f32[" + product + "]) {\nreturn\n}"), "line 1", "more than 1024 factors");
}
