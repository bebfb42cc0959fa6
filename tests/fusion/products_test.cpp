// Tiled products against the interpreter. The elements are small whole numbers, so the results must be equal.
#include "harness/graphs.hpp"
#include "harness/system.hpp"

using test::occurrences;

namespace {

Tensor small(const bz::Shape& shape, uint64_t seed = 0, bz::DType dtype = bz::f32) {
  return test::integers(shape, -3, 3, seed, dtype);
}

Tensor product(const Tensor& a, const Tensor& b) { return bz::matmul(a, b); }

template <class Body, class... Args>
bz::Explanation check_tiled(const Body& body, const Args&... args) {
  const Tensor expected = test::interpret(body, args...);
  const auto exact = bz::jit(body);
  CHECK_HOLDS(exact(args...), expected);
  CHECK_HOLDS(test::run(test::Mode::dynamic, body, args...), expected);
  CHECK_HOLDS(body(args...), expected);
  bz::Explanation plan = exact.explain(args...);
  CHECK(occurrences(plan.kernels.back().code, " @ ") == 1);
  return plan;
}

}  // namespace

TEST_CASE("one symbolic plan is right at every ragged edge of a tile and a block", "[products]") {
  const auto function = bz::jit(product, {.dynamic = true});
  function.compile(small({9, 8}), small({8, 7}));
  function.freeze();
  auto check = [&](int64_t rows, int64_t depth, int64_t columns) {
    CAPTURE(rows, depth, columns);
    const Tensor a = small({rows, depth}, 1);
    const Tensor b = small({depth, columns}, 2);
    CHECK_HOLDS(function(a, b), test::interpret(product, a, b));
  };
  for (int64_t rows = 0; rows <= 14; ++rows) {
    for (const int64_t columns : {0, 1, 7, 8, 9, 16, 17, 31, 41}) check(rows, 5, columns);
  }
  for (const int64_t size : {0, 1, 63, 65, 255, 256, 257, 513, 1100}) {
    check(size, 3, 19);
    check(7, size, 19);
    check(7, 3, size);
  }
  check(270, 260, 290);
}

TEST_CASE("products are right in every dtype and at every vector width", "[products]") {
  const bz::DType dtype = GENERATE(bz::u8, bz::i8, bz::i16, bz::i32, bz::i64, bz::f16, bz::bf16, bz::f32, bz::f64);
  CAPTURE(dtype);
  const std::vector operands{small({2, 23, 300}, 1, dtype), small({2, 300, 77}, 2, dtype)};
  const bz::ir::Graph graph = bz::ir::parse(check_tiled(product, operands[0], operands[1]).trace);
  for (const int bytes : {16, 64})
    CHECK_HOLDS(test::run_compiled(graph, operands, {}, bytes)[0], test::run_interpreted(graph, operands)[0]);
}

TEST_CASE("factors may be transposed, strided or broadcast, and are never copied whole", "[products]") {
  auto turned = [](const Tensor& x) { return bz::transpose(x, -1, -2); };
  const auto [a, b] = GENERATE_REF(
      std::pair{turned(small({45, 70})), small({45, 83})}, std::pair{small({70, 45}), turned(small({83, 45}))},
      std::pair{bz::slice(small({20, 90}), 1, 0, {}, 2), bz::slice(small({45, 99}), 1, 1, {}, 3)},
      std::pair{small({9, 20}), small({40, 20, 9})},
      std::pair{bz::expand(small({1, 30}), {20, 30}), bz::expand(small({30, 1}), {30, 20})});
  CHECK(check_tiled(product, a, b).temporary_bytes == 0);
}

TEST_CASE("cheap work before a product and elementwise work after it share its kernel", "[products]") {
  auto layer = [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return bz::contiguous(bz::transpose(bz::relu(bz::linear(x.to(bz::f32) + 1, weight, bias)), 0, -1));
  };
  const bz::Explanation plan = check_tiled(layer, small({3, 50, 40}, 1, bz::i8), small({30, 40}), small({30}));
  CHECK(plan.kernels.size() == 1);
  CHECK(plan.temporary_bytes == 0);

  const auto chain = bz::jit([](const Tensor& x) { return bz::sum(bz::matmul(bz::exp(x), x), 1); });
  CHECK(chain.explain(small({40, 40})).refusals ==
        std::vector<std::string>{"exp and matmul: a matrix product reads each element of a factor many times",
                                 "matmul and sum: only elementwise work can follow a matrix product in its kernel"});
}

TEST_CASE("a transposed term after a product is added in vectors", "[products]") {
  auto add_turned = [](const Tensor& a, const Tensor& b, const Tensor& c) {
    return bz::matmul(a, b) + bz::transpose(c, 0, 1);
  };
  const std::string code =
      check_tiled(add_turned, small({512, 16}, 1), small({16, 205}, 2), small({205, 512})).kernels.back().code;
  CHECK(occurrences(code.substr(code.find(" @ ")), "across lanes") > 0);
}

TEST_CASE("a product can be written to one of its own factors", "[products]") {
  auto update = [](Tensor w, const Tensor& x) { w += bz::matmul(w, x); };
  const Tensor got = small({300, 300});
  const Tensor expected = small({300, 300});
  bz::jit(update)(got, got);
  test::interpret(update, expected, expected);
  CHECK_HOLDS(got, expected);
}

TEST_CASE("convolution is a tiled product whose patches are never stored", "[products]") {
  auto plain = [](const Tensor& x, const Tensor& w) {
    return bz::conv2d(x, w, {.stride = {2, 1}, .dilation = {1, 2}, .groups = 2});
  };
  CHECK(check_tiled(plain, small({3, 70, 13, 21}), small({10, 35, 3, 3})).temporary_bytes == 0);
  auto padded = [](const Tensor& x, const Tensor& w) { return bz::conv1d(x, w, {.padding = bz::same}); };
  CHECK(check_tiled(padded, small({2, 3, 700}), small({8, 3, 5})).temporary_bytes < 2 * 2 * 3 * 700 * 4);
}

TEST_CASE("a product has the same bits at any thread count", "[products]") {
  const Tensor a = test::normal({333, 700}, 1);
  const Tensor b = test::normal({700, 401}, 2);
  const auto function = bz::jit(product);
  const Tensor expected = function(a, b);
  const test::Threads threads(GENERATE(1, 7));
  CHECK(test::same_bits(function(a, b), expected));
}

TEST_CASE("a long product of 16-bit floats is summed in f32", "[products]") {
  CHECK_HOLDS(test::run(EACH_MODE, product, bz::ones({4, 4096}, {bz::bf16}), bz::ones({4096, 4}, {bz::bf16})),
              std::vector(16, 4096.0));
}

TEST_CASE("batches may be larger than 65,535", "[products]") {
  const test::Mode mode = GENERATE(test::Mode::eager, test::Mode::jit, test::Mode::dynamic);
  const Tensor a = small({65536, 2, 4}, 1);
  const Tensor b = small({65536, 4, 1}, 2);
  CHECK_HOLDS(test::run(mode, product, a, b), bz::sum(a * bz::transpose(b, 1, 2), 2, {.keepdim = true}));

  // With equal scores, each query gives the mean of its values.
  auto attend = [](const Tensor& q, const Tensor& v) {
    return bz::scaled_dot_product_attention(q, bz::ones_like(v), v);
  };
  const Tensor values = small({70000, 1, 2, 4}, 3);
  CHECK_HOLDS(test::run(mode, attend, small({70000, 1, 1, 4}), values), bz::mean(values, 2, {.keepdim = true}), 1e-6);
}

TEST_CASE("a deep product with a small result is cut into parts for the threads", "[products]") {
  const int64_t depth = GENERATE(8192, 8209);
  const Tensor a = small({2, 5, depth}, 1);
  const Tensor b = bz::transpose(small({2, 6, depth}, 2), 1, 2);
  CHECK_HOLDS(test::run(EACH_MODE, product, a, b), test::interpret(product, a, b));
  CHECK(bz::jit(product).explain(a, b).kernels.size() > 1);
}

TEST_CASE("both gradients of a convolution are those of its patches", "[products]") {
  // With many outputs and much overhang, the gradient of the images takes another way.
  const int64_t outputs = GENERATE(4, 200);
  const int64_t stride = GENERATE(1, 2);
  const bz::PatchOptions windows{.dilation = {1, 2}, .padding = {0, 1}, .stride = stride};
  auto check = [&](const auto& convolve) {
    const auto loss = [&](const Tensor& x, const Tensor& w) { return bz::sum(bz::square(convolve(x, w))); };
    return bz::jit(bz::grad<0, 1>(loss), {.dynamic = stride == 2})(small({2, 4, 6, 7}, 1),
                                                                   small({outputs, 4, 3, 3}, 2));
  };
  const auto [of_images, of_filters] = check([&](const Tensor& x, const Tensor& w) {
    return bz::conv2d(x, w, {.stride = stride, .padding = {0, 1}, .dilation = {1, 2}});
  });
  const auto want =
      check([&](const Tensor& x, const Tensor& w) { return bz::matmul(bz::flatten(w, 1), bz::im2col(x, 3, windows)); });
  CHECK_HOLDS(of_images, std::get<0>(want));
  CHECK_HOLDS(of_filters, std::get<1>(want));
}

TEST_CASE("a deep product rounds about as little as PyTorch's", "[products]") {
  const Tensor a = test::normal({64, 1024}, 1);
  const Tensor b = test::normal({1024, 64}, 2);
  const auto product = bz::jit([](const Tensor& x, const Tensor& y) { return bz::matmul(x, y); });
  const Tensor exact = product(a.to(bz::f64), b.to(bz::f64));
  const Tensor error = bz::sqrt(bz::sum(bz::square(product(a, b) - exact)) / bz::sum(bz::square(exact)));
  CHECK(error.item<double>() < 3.2e-7);  // PyTorch has 2.5e-7, and sums of 512 terms 4.1e-7
}

TEST_CASE("a factor that is flipped is read backwards", "[products]") {
  const auto mode = EACH_MODE;
  const Tensor identity = bz::eye(8);
  const Tensor ramp = bz::reshape(bz::arange(64.0), {8, 8});
  auto flipped = [](const Tensor& a, const Tensor& b) { return bz::matmul(a, bz::flip(b, {1})); };
  CHECK_HOLDS(bz::select(test::run(mode, flipped, identity, ramp), 0, 0), {7, 6, 5, 4, 3, 2, 1, 0});

  auto weighted = [&](const Tensor& b, const Tensor& weights) {
    return bz::sum(bz::flip(bz::matmul(identity, b), {1}) * weights);
  };
  CHECK_HOLDS(bz::select(test::run(mode, bz::grad(weighted), ramp, ramp), 0, 0), {7, 6, 5, 4, 3, 2, 1, 0});

  for (const int dim : {0, 1}) {
    check_tiled([=](const Tensor& a, const Tensor& b) { return bz::matmul(bz::flip(a, dim), bz::flip(b, {0, 1})); },
                small({13, 40}, 1), small({40, 37}, 2));
  }
}
