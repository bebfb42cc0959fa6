// Operators outside jit.
#include "harness/tensors.hpp"

using test::make;

namespace {

int64_t kernels_made() { return bz::stats().kernels_compiled + bz::stats().kernels_loaded; }

size_t kernels_run_by(const std::function<void()>& action) {
  const bz::Profiler profiler;
  action();
  return profiler.kernels().size();
}

}  // namespace

TEST_CASE("an eager operator runs the kernels that jit would, at any size", "[operators]") {
  const std::vector<std::function<Tensor(const Tensor&)>> operators{
      [](const Tensor& x) { return bz::softmax(x, -1); },
      [](const Tensor& x) { return bz::gelu(x); },
      [](const Tensor& x) { return bz::layer_norm(x, {x.size(1)}); },
      [](const Tensor& x) { return bz::var(x, 1); },
  };
  const auto& apply = operators.at(GENERATE(range(0, 4)));
  const Tensor x = test::normal({5, 40});
  CHECK(kernels_run_by([&] { apply(x); }) == bz::jit(apply, {.dynamic = true}).explain(x).kernels.size());
  const int64_t before = kernels_made();
  for (const bz::Shape& shape : {bz::Shape{2, 3}, {7, 7}, {3, 100}}) {
    const Tensor other = test::normal(shape);
    CHECK_HOLDS(apply(other), test::interpret(apply, other), 1e-5);
  }
  CHECK(kernels_made() == before);
}

TEST_CASE("an option that is new in each eager call stops compiling", "[operators]") {
  auto visit = [](int first, int end) {
    for (int limit = first; limit < end; ++limit)
      CHECK_HOLDS(bz::softshrink(make({0, 100}), limit), {0, 100.0 - limit});
  };
  visit(0, 40);
  const int64_t before = kernels_made();
  visit(40, 60);
  CHECK(kernels_made() == before);
}

TEST_CASE("a negative size or offset is symbolic like any other", "[operators]") {
  const Tensor x = bz::arange(30.0);
  bz::roll(x, -2, 0);
  const int64_t before = kernels_made();
  for (int shift = 3; shift < 20; ++shift) CHECK(bz::roll(x, -shift, 0).to_vector<int>().front() == shift);
  CHECK(kernels_made() == before);
}

TEST_CASE("an eager write is right whether or not its operands overlap", "[operators]") {
  for (const int shift : {3, 1, 0, 3}) {
    const Tensor x = make({1, 2, 3, 4, 5, 6});
    bz::narrow(x, 0, shift, 3).add_(bz::narrow(x, 0, 0, 3));
    CHECK_HOLDS(bz::narrow(x, 0, shift, 3), {shift + 2.0, shift + 4.0, shift + 6.0});
  }
}
