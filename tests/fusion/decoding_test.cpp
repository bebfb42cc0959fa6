// Weights in few bits: that they are decoded where they are used, and multiplied as integers by every kind of
// processor.
#include "harness/amx_model.hpp"
#include "harness/hosts.hpp"
#include "harness/system.hpp"

namespace {

using ByteProducts = bz::ir::Tile::Instruction;

void check_byte_products(const bz::driver::Host& host, std::string_view with_many_rows, std::string_view with_few) {
  auto check = [&](const Tensor& x, const Tensor& weight, const bz::QuantizeOptions& options) {
    CAPTURE(x.shape(), weight.shape(), options.bits);
    const bz::Quantized small = bz::constant(bz::quantize(weight, options));
    auto project = [](const Tensor& input, const bz::Quantized& w) { return bz::linear(input, w); };
    std::string code;
    const Tensor result =
        test::run_packed_for(host, test::trace_of(project, x, small), {x, small.codes, small.scales}, &code);
    CHECK_HOLDS(result, test::interpret(project, x, small), 2e-5);
    CHECK_THAT(code, Catch::Contains(" scaled by ") &&
                         Catch::Contains(std::string(x.size(0) < 16 ? with_few : with_many_rows)));
  };
  for (const int bits : {8, 4}) {
    check(test::normal({1, 64}), test::normal({1700, 64}, 1, bz::bf16), {bits});
    check(test::normal({39, 2200}), test::normal({40, 2200}, 1) / 50, {bits, 128});
    // Neighbouring products are as large as they can be, with either sign.
    const Tensor signs = test::integers({17, 1}, 0, 1, 2, bz::f32) * 2 - 1;
    check(signs * bz::ones({17, 96}), bz::cat({bz::ones({100, 96}), -bz::ones({100, 96})}), {bits});
    const Tensor highest = bz::where(bz::arange(96) % 32 == 0, -(1 << (bits - 1)), (1 << (bits - 1)) - 1).to(bz::f32);
    check(bz::slice(signs, 0, 0, 3) * bz::ones({3, 96}), bz::expand(highest, {200, 96}), {bits});
  }
}

}  // namespace

TEST_CASE("bytes are multiplied as integers by each kind of instruction, and never saturate", "[quantized]") {
  const auto [instruction, text] = GENERATE(std::pair{ByteProducts::multiply_add, "] holding"},
                                            std::pair{ByteProducts::dot_product, "by dot products"},
                                            std::pair{ByteProducts::signed_dot_product, "by signed dot products"});
  bz::driver::Host host = test::with_vectors(GENERATE(16, 64));
  if (host.target.cores.vector_bytes == 16 && instruction != ByteProducts::signed_dot_product)
    host = bz::driver::host();
  host.target.cores.byte_products = instruction;
  check_byte_products(host, text, text);
}

#ifdef __x86_64__
TEST_CASE("bytes are multiplied by AMX, or by a model of it", "[quantized]") {
  bz::driver::Host host = test::with_vectors(64);
  host.target.cores.byte_products = ByteProducts::matrix;
  std::optional<test::AmxModel> model;
  if (!host.processor.has("amx-int8") || !host.may_use_matrices()) {
    model.emplace();
    host.processor.features += ",+amx-tile,+amx-int8";
    host.may_use_matrices = [] { return true; };
  }
  check_byte_products(host, "by matrices", "by dot products");
}
#endif

TEST_CASE("a user's own bytes may hold -128", "[quantized]") {
  const auto weight = bz::constant(std::pair(bz::full({300, 64}, -128, {bz::i8}), bz::ones({300, 1})));
  auto project = [&](const Tensor& codes, const Tensor& scales) {
    const Tensor x = bz::unflatten(codes, 1, {2, 32}).to(bz::f32) * scales;
    return bz::linear(bz::flatten(x, 1), weight.first.to(bz::f32) * weight.second);
  };
  CHECK_HOLDS(bz::jit(project)(bz::full({5, 64}, -128, {bz::i8}), bz::ones({5, 2, 1})),
              bz::full({5, 300}, 128.0 * 128 * 64));
}

TEST_CASE("no format of weights is ever stored in full, for one row or many", "[quantized]") {
  constexpr int side = 512;
  using Parts = std::array<Tensor, 4>;
  const Parts given{test::integers({side, side / 2}, 0, 255, 1, bz::u8), test::integers({16}, -9, 9, 2, bz::f32),
                    test::integers({side / 8, side}, 0, INT32_MAX, 3, bz::i32),
                    test::integers({side / 128, 1, side}, 1, 3, 4, bz::f32)};
  const Parts parts = GENERATE(false, true) ? bz::constant(given) : given;
  const bz::Quantized small =
      bz::constant(bz::quantize(test::integers({side, side}, -8, 7, 5, bz::f32), {.bits = 4, .group_size = 0}));
  const std::function<Tensor()> decode = GENERATE_REF(values<std::function<Tensor()>>({
      [&] { return bz::dequantize(small); },
      [&] { return bz::index(parts[1], {bz::flatten(bz::stack({parts[0] & 15, parts[0] >> 4}, -1), 1).to(bz::i64)}); },
      [&] {
        const Tensor fields = (bz::unsqueeze(parts[2], 1) >> bz::reshape(bz::arange(8).to(bz::i32) * 4, {8, 1})) & 15;
        return bz::transpose(bz::reshape((bz::reshape(fields, {-1, 128, side}) - 8) * parts[3], {side, side}), 0, 1);
      },
  }));
  const Tensor weight = test::interpret(decode);
  for (const int rows : {1, 3, 70}) {
    CAPTURE(rows);
    const Tensor x = test::integers({rows, side}, -3, 3, 6, bz::f32);
    const auto project = bz::jit([&](const Tensor& t) { return bz::relu(bz::linear(t, decode())); });
    CHECK_HOLDS(project(x), bz::relu(bz::linear(x, weight)));
    CHECK(project.explain(x).kernels.size() <= (rows < 4 ? 2 : 1));
    CHECK(project.explain(x).temporary_bytes <= (rows < 4 ? rows * side * 4 : 0));
  }
  // As where the first and the last layer of a language model are tied.
  auto tied = [](const Tensor& ids, const Tensor& w) { return bz::linear(bz::embedding(ids, w), w); };
  const auto both = bz::jit([&](const Tensor& ids) { return tied(ids, decode()); });
  const Tensor ids = test::integers({6}, 0, side - 1);
  CHECK_HOLDS(both(ids), tied(ids, weight));
  CHECK(both.explain(ids).temporary_bytes < side * side / 2);
}

TEST_CASE("a small table is looked up in registers, and no further than its end", "[quantized]") {
  const int length = GENERATE(1, 5, 8, 17, 32, 33);
  const Tensor tables = test::normal({3, length}), entries = test::integers({3, 45}, 0, length - 1);
  auto pick = [](const Tensor& t, const Tensor& i) { return bz::gather(t, 1, i); };
  CHECK_HOLDS(bz::jit(pick)(tables, entries), test::interpret(pick, tables, entries));
  const Tensor columns = bz::transpose(test::normal({length, 3}), 0, 1);
  CHECK_HOLDS(bz::jit(pick)(columns, entries), test::interpret(pick, columns, entries));
  CHECK_ERROR(bz::jit(pick)(tables, entries + 1 + length), "out of bounds");
}

TEST_CASE("a check on masked or shifted bits stays unless they prove it", "[quantized]") {
  const Tensor table = test::normal({16});
  auto fails = [&](bz::DType dtype, double byte, const std::function<Tensor(const Tensor&)>& field) {
    CHECK_ERROR(bz::jit([&](const Tensor& x) { return bz::index_select(table, 0, field(x).to(bz::i64)); })(
                    test::make({byte}, dtype)),
                "out of bounds");
  };
  fails(bz::u8, 255, [](const Tensor& x) { return x & 16; });
  fails(bz::u8, 255, [](const Tensor& x) { return x >> 3; });
  fails(bz::i8, -128, [](const Tensor& x) { return x >> 4; });
  fails(bz::i8, -1, [](const Tensor& x) { return x & -2; });
  fails(bz::u8, 255, [](const Tensor& x) { return x.to(bz::i8) >> 4; });
}
