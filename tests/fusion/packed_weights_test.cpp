// Packed weights and the layouts around them, against the interpreter. Whole numbers make the results equal.
#include "driver/executable.hpp"
#include "driver/host.hpp"
#include "driver/passes.hpp"
#include "harness/graphs.hpp"
#include "harness/random_network.hpp"
#include "harness/random_program.hpp"
#include "harness/seeds.hpp"
#include "harness/system.hpp"

namespace {

Tensor whole_numbers(const bz::Shape& shape, uint64_t seed = 0, bz::DType dtype = bz::f32) {
  return test::integers(shape, -3, 3, seed, dtype);
}

/// As for a processor with other vectors, and with many cores.
Tensor run_packed_for(int vector_bytes, const std::string& trace, std::vector<Tensor> arguments) {
  arguments = bz::clone(arguments);  // none may be read-only
  bz::driver::Host host = bz::driver::host();
  host.target.cores = {.count = 12, .vector_bytes = vector_bytes, .registers = 32};
  const bz::fusion::Program program = bz::driver::lower(bz::ir::parse(trace), host.target, "hoist_constants");
  for (const auto& [graph, inputs, inverse] : program.derivations) {
    std::vector<Tensor> given;
    given.reserve(inputs.size());
    for (const int input : inputs) given.push_back(arguments[input]);
    arguments.push_back(test::run_interpreted(graph, given)[0]);
    if (inverse) CHECK_HOLDS(test::run_interpreted(*inverse, {arguments.back()})[0], given[0].to_vector<double>());
  }
  bz::runtime::Counters counters;
  return test::execute(*bz::driver::make_executable(program.graph, counters, host), program.graph, arguments)[0];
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
    CHECK_HOLDS(run_packed_for(vector_bytes, test::trace_of(project, given[0], given[1]), given),
                test::interpret(project, given[0], given[1]));
  }
  auto separable = [](const Tensor& x, const Tensor& wide, const Tensor& deep) {
    return bz::conv2d(bz::conv2d(x, wide, {.padding = 1}), deep, {.stride = 2, .padding = 1, .groups = 70});
  };
  const std::vector given{whole_numbers({2, 5, 9, 8}), bz::constant(whole_numbers({70, 5, 3, 3}, 1)),
                          bz::constant(whole_numbers({70, 1, 3, 3}, 2))};
  CHECK_HOLDS(run_packed_for(vector_bytes, test::trace_of(separable, given[0], given[1], given[2]), given),
              test::interpret(separable, given[0], given[1], given[2]).to_vector<double>());
}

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
