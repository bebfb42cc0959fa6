// Packed weights and the layouts around them, against the interpreter. Whole numbers make the results equal.
#include "harness/amx_model.hpp"
#include "harness/hosts.hpp"
#include "harness/random_network.hpp"
#include "harness/random_program.hpp"
#include "harness/seeds.hpp"
#include "harness/system.hpp"

using bz::driver::Host;
using test::run_packed_for;
using test::with_vectors;
using Instruction = bz::ir::Tile::Instruction;

namespace {

Tensor whole_numbers(const bz::Shape& shape, uint64_t seed = 0, bz::DType dtype = bz::f32) {
  return test::integers(shape, -3, 3, seed, dtype);
}

void check_bf16_products(const Host& host, std::string_view instruction) {
  auto check = [&](const auto& body, const bz::Shape& input, const bz::Shape& weights, std::string_view expected) {
    CAPTURE(input, weights);
    const std::vector given{whole_numbers(input, 1, bz::bf16), bz::constant(whole_numbers(weights, 2, bz::bf16))};
    std::string code;
    CHECK_HOLDS(run_packed_for(host, test::trace_of(body, given[0], given[1]), given, &code),
                test::interpret(body, given[0], given[1]).template to_vector<double>());
    CHECK_THAT(code, Catch::Contains(std::string(expected)));
  };
  auto project = [](const Tensor& x, const Tensor& w) { return bz::relu(bz::linear(x, w)); };
  check(project, {1, 64}, {200, 64}, instruction);
  check(project, {49, 32}, {24, 32}, instruction);
  check(project, {2, 101, 96}, {70, 96}, instruction);
  check(project, {33, 1184}, {130, 1184}, instruction);
  check(project, {9, 26}, {40, 26}, "by dot products");
  check(project, {9, 27}, {40, 27}, " == 0 holding");
  check([](const Tensor& x, const Tensor& w) { return bz::matmul(bz::transpose(x, 0, 1), w); }, {64, 21}, {64, 40},
        instruction);
  check([](const Tensor& x, const Tensor& w) { return bz::conv2d(x, w, {.padding = 1}); }, {2, 32, 7, 6},
        {40, 32, 3, 3}, instruction);
  check([](const Tensor& x, const Tensor& w) { return bz::conv2d(x + 1, w, {.stride = 2, .groups = 2}); },
        {1, 64, 9, 9}, {48, 32, 1, 1}, instruction);
}

}  // namespace

TEST_CASE("random networks with constant weights agree with the interpreter", "[random]") {
  test::for_each_seed(24, [](uint64_t seed) {
    const test::RandomNetwork network = test::random_network(seed);
    CAPTURE(network.description);
    const Tensor expected = test::interpret(network.run, network.input, network.weights);
    const std::vector<Tensor> weights = bz::constant(network.weights);
    const Tensor input = seed % 4 == 1 ? bz::dynamic(network.input, 0) : network.input;
    CHECK_HOLDS(bz::jit(network.run)(input, weights), expected);
  });
}

TEST_CASE("random programs give the same when some of their values are constants", "[random]") {
  test::for_each_seed(24, [](uint64_t seed) {
    const test::Flow flow = seed % 4 == 3 ? test::Flow::traced : test::Flow::none;
    std::string log;
    // The programs write to their arguments, so they get copies.
    auto body = [&](const std::vector<Tensor>& given) {
      return test::random_program(seed, bz::clone(given), &log, flow);
    };
    std::vector<Tensor> arguments = test::random_arguments(seed);
    const std::vector<Tensor> expected = test::interpret(bz::jit(body), bz::clone(arguments));
    CAPTURE(log);
    for (size_t i = seed % 2; i < arguments.size(); ++i) arguments[i] = bz::constant(arguments[i]);
    const std::vector<Tensor> results = bz::jit(body)(arguments);
    for (size_t i = 0; i < results.size(); ++i) CHECK_HOLDS(results[i], expected[i]);
  });
}

TEST_CASE("weights that are packed for other processors give the same", "[products]") {
  const int vector_bytes = GENERATE(16, 64);
  for (const auto& [rows, depth, columns] : {std::tuple{1, 300, 200}, {2, 40, 70}, {50, 270, 130}, {29, 17, 80}}) {
    CAPTURE(vector_bytes, rows, depth, columns);
    const bz::DType dtype = rows % 2 == 0 ? bz::bf16 : bz::f32;
    const std::vector given{whole_numbers({rows, depth}, 1, dtype),
                            bz::constant(whole_numbers({columns, depth}, 2, dtype))};
    auto project = [](const Tensor& x, const Tensor& w) { return bz::linear(x, w); };
    CHECK_HOLDS(run_packed_for(with_vectors(vector_bytes), test::trace_of(project, given[0], given[1]), given),
                test::interpret(project, given[0], given[1]));
  }
  auto separable = [](const Tensor& x, const Tensor& wide, const Tensor& deep) {
    return bz::conv2d(bz::conv2d(x, wide, {.padding = 1}), deep, {.stride = 2, .padding = 1, .groups = 70});
  };
  const std::vector given{whole_numbers({2, 5, 9, 8}), bz::constant(whole_numbers({70, 5, 3, 3}, 1)),
                          bz::constant(whole_numbers({70, 1, 3, 3}, 2))};
  CHECK_HOLDS(
      run_packed_for(with_vectors(vector_bytes), test::trace_of(separable, given[0], given[1], given[2]), given),
      test::interpret(separable, given[0], given[1], given[2]).to_vector<double>());
}

TEST_CASE("bf16 weights are multiplied in pairs where the processor can", "[products]") {
  const int own = bz::driver::host().processor.register_bytes();
  check_bf16_products(with_vectors(GENERATE_COPY(16, own), Instruction::dot_product), "by dot products");
  test::for_each_seed(40, [](uint64_t seed) {
    const test::RandomNetwork network = test::random_network(seed);
    if (network.input.dtype() != bz::bf16 || !network.input.is_contiguous() ||
        network.description.find("repeat") != std::string::npos)
      return;
    CAPTURE(network.description);
    const std::string trace = test::trace_of(network.run, network.input, bz::constant(network.weights));
    std::vector<Tensor> given = network.weights;
    given.insert(given.begin(), network.input);
    CHECK_HOLDS(run_packed_for(with_vectors(32, Instruction::dot_product), trace, given),
                test::interpret(network.run, network.input, network.weights).to_vector<double>());
  });
}

TEST_CASE("the scores of bf16 attention are multiplied in pairs where the processor can", "[products]") {
  const auto [queries, keys, features] = GENERATE(std::tuple{70, 131, 32}, std::tuple{9, 20, 6}, std::tuple{16, 16, 7});
  const std::vector given{whole_numbers({2, queries, features}, 1, bz::bf16),
                          whole_numbers({2, keys, features}, 2, bz::bf16), whole_numbers({2, keys, 5}, 3, bz::bf16)};
  auto attend = [](const Tensor& query, const Tensor& key, const Tensor& value) {
    return bz::scaled_dot_product_attention(query, key, value, {.is_causal = true});
  };
  std::string code;
  const Tensor result = run_packed_for(with_vectors(GENERATE(16, 64), Instruction::dot_product),
                                       test::trace_of(attend, given[0], given[1], given[2]), given, &code);
  CHECK_HOLDS(result, test::interpret(attend, given[0], given[1], given[2]), 0x1p-7);
  CHECK(test::occurrences(code, "by dot products") == (features % 2 == 0 ? 1 : 0));
}

TEST_CASE("the projections of one input are one product, and their weights can still be read", "[products]") {
  const bz::DType dtype = GENERATE(bz::f32, bz::bf16);
  std::vector<std::pair<Tensor, Tensor>> layers;
  for (const int64_t outputs : {200, 120, 36})
    layers.emplace_back(whole_numbers({outputs, 300}, outputs, dtype), whole_numbers({outputs}, outputs + 1, dtype));
  auto project = [](const Tensor& x, const decltype(layers)& all) {
    std::vector<Tensor> heads;
    for (const auto& [weight, bias] : all)
      heads.push_back(bz::transpose(bz::unflatten(bz::linear(x, weight, bias), -1, {4, -1}), 0, 1) + 1);
    return heads;
  };
  const auto fixed = bz::constant(layers);
  const auto function = bz::jit(project, {.dynamic = GENERATE(false, true)});
  for (const int64_t rows : {7, 1, 0}) {
    const Tensor x = whole_numbers({rows, 300}, 5, dtype);
    const std::vector<Tensor> expected = test::interpret(project, x, layers);
    const std::vector<Tensor> heads = function(x, fixed);
    for (size_t i = 0; i < heads.size(); ++i) CHECK_HOLDS(heads[i], expected[i]);
  }
  int products = 0;
  for (const auto& kernel : function.explain(whole_numbers({7, 300}, 5, dtype), fixed).kernels)
    products += test::occurrences(kernel.code, " @ ");
  CHECK(products == 1);
  for (size_t i = 0; i < layers.size(); ++i) CHECK_HOLDS(fixed[i].first, layers[i].first);
}

TEST_CASE("a column or two past the last whole vector are right", "[products]") {
  const auto [depth, columns] = GENERATE(std::pair{35, 49}, std::pair{600, 34}, std::pair{270, 513});
  const std::vector given{whole_numbers({2, 41, depth}, 1), whole_numbers({2, depth, columns}, 2)};
  auto multiply = [](const Tensor& a, const Tensor& b) { return bz::relu(bz::matmul(a, b)); };
  CHECK_HOLDS(run_packed_for(with_vectors(GENERATE(32, 64)), test::trace_of(multiply, given[0], given[1]), given),
              test::interpret(multiply, given[0], given[1]));
}

#ifdef __x86_64__
TEST_CASE("bf16 weights are multiplied by AMX, or by a model of it", "[products]") {
  Host host = with_vectors(GENERATE(32, 64), Instruction::matrix);
  std::optional<test::AmxModel> model;
  if (!host.processor.has("amx-bf16") || !host.may_use_matrices()) {
    model.emplace();
    host.processor.features += ",+amx-tile,+amx-bf16";
    host.may_use_matrices = [] { return true; };
  }
  check_bf16_products(host, "by matrices");
  host.may_use_matrices = [] { return false; };
  check_bf16_products(host, "by dot products");
}
#endif

TEST_CASE("packed weights are right for any number of rows, known or not", "[products]") {
  const auto [depth, columns] = GENERATE(std::pair{5, 24}, std::pair{530, 77});
  const Tensor weight = whole_numbers({columns, depth}, 1);
  const Tensor fixed = bz::constant(weight);
  auto project = [&](const Tensor& x) { return bz::linear(x, fixed); };
  const auto symbolic = bz::jit(project, {.dynamic = true});
  for (const int64_t rows : {33, 0, 1, 2, 3, 4, 7, 19, 49, 197}) {
    CAPTURE(rows, depth, columns);
    const Tensor x = whole_numbers({rows, depth}, rows);
    const Tensor expected = test::interpret([&] { return bz::linear(x, weight); });
    CHECK_HOLDS(symbolic(x), expected);
    CHECK_HOLDS(bz::jit(project)(x), expected);
  }
}

TEST_CASE("a chain of convolutions, pools and residuals packs nothing and transposes nothing in between", "[fusion]") {
  const auto weights = bz::constant(std::array{whole_numbers({32, 16, 3, 3}, 1), whole_numbers({32, 1, 3, 3}, 2),
                                               whole_numbers({32, 32, 1, 1}, 3), whole_numbers({32, 32, 3, 3}, 4)});
  auto network = [&](const Tensor& images) {
    const Tensor x = bz::max_pool2d(bz::relu(bz::conv2d(images, weights[0], {.padding = 1})), 2);
    const Tensor y = bz::conv2d(bz::relu6(bz::conv2d(x, weights[1], {.padding = 1, .groups = 32})), weights[2]);
    return bz::amax(bz::conv2d(x + y, weights[3], {.padding = 1}), {2, 3});
  };
  const Tensor images = whole_numbers({1, 16, 24, 24});
  const auto function = bz::jit(network);
  CHECK_HOLDS(function(images), test::interpret(network, images));
  const std::vector<bz::Explanation::Kernel> kernels = function.explain(images).kernels;
  for (const bz::Explanation::Kernel& kernel : std::span(kernels).subspan(1)) {
    CAPTURE(kernel.code);
    CHECK(test::occurrences(kernel.code, "transposed") == 0);
    CHECK(test::occurrences(kernel.code, "scratch") == test::occurrences(kernel.code, " @ "));  // the sums alone
  }
}
