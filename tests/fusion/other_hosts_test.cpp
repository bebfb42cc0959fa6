// Plans that are made for other cores and caches than this machine has, against the interpreter.
#include "driver/executable.hpp"
#include "driver/host.hpp"
#include "harness/graphs.hpp"

using bz::driver::Host;
using Tensors = std::vector<Tensor>;

namespace {

Tensor digits(const bz::Shape& shape, uint64_t seed = 0) { return test::integers(shape, -3, 3, seed, bz::f32); }

Host with_cores(int64_t count, int64_t cache_kilobytes = 512) {
  Host host = bz::driver::host();
  host.target.cores.count = count;
  host.target.cores.cache_bytes = cache_kilobytes * 1024;
  return host;
}

template <class Body, class... Args>
bz::ir::Graph trace(const Body& body, const Args&... args) {
  return bz::ir::parse(test::interpret([&] { return bz::jit(body, {.dynamic = false}).explain(args...).trace; }));
}

Tensors run_on(const Host& host, const bz::ir::Graph& graph, const Tensors& arguments,
               const std::vector<int64_t>& symbols = {}) {
  bz::runtime::Counters counters;
  return test::execute(*bz::driver::make_executable(graph, counters, host), graph, arguments, symbols);
}

void check_on(const Host& host, const bz::ir::Graph& graph, const Tensors& arguments, double tolerance = 0,
              const std::vector<int64_t>& symbols = {}) {
  const Tensors expected = test::run_interpreted(graph, arguments, symbols);
  const Tensors results = run_on(host, graph, arguments, symbols);
  REQUIRE(!expected.empty());
  for (size_t i = 0; i < expected.size(); ++i) CHECK_HOLDS(results[i], expected[i], tolerance);
}

int64_t parts_of_loop(const Host& host, const bz::ir::Graph& graph) {
  const bz::ir::Plan plan = test::plan_of(graph, host.target);
  for (const bz::ir::Step& step : plan.functions[0].steps) {
    if (const auto* loop = step.as<bz::ir::Control>()) return loop->split.parts;
  }
  return 0;
}

/// A gated cell. `decay` has a value for each row, and `scales` one for each step.
auto recurrence(bool reverse) {
  return [=](const Tensor& first, const Tensor& xs, const Tensor& scales, const Tensor& w, const Tensor& decay) {
    auto cell = [&](const std::pair<Tensor, Tensor>& state, const std::pair<Tensor, Tensor>& step) {
      const Tensors gates = bz::chunk(bz::linear(state.first, w), 2, 1);
      const Tensor memory = state.second * bz::sigmoid(decay) + bz::sigmoid(gates[0]) * step.first * step.second;
      const Tensor shown = bz::tanh(memory + gates[1]);
      return std::pair(std::pair(shown, memory), std::pair(shown, bz::amax(memory, 1)));
    };
    const auto [last, all] = bz::scan(cell, std::pair(first, first * 2), std::pair(xs, scales), {.reverse = reverse});
    return Tensors{last.first, last.second, all.first, all.second};
  };
}

Tensors recurrence_inputs(int64_t rows, int64_t steps) {
  return {test::normal({rows, 32}, 1), test::normal({steps, rows, 32}, 2), test::normal({steps}, 3),
          test::normal({64, 32}, 4) / 16, test::normal({rows, 1}, 5)};
}

}  // namespace

TEST_CASE("products are right with any number of cores and any cache", "[products]") {
  const Host host = GENERATE(with_cores(1, 32), with_cores(3, 2048), with_cores(24, 128));
  auto turned = [](const Tensor& a, const Tensor& b) { return bz::contiguous(bz::transpose(bz::matmul(a, b), 0, 1)); };
  for (const auto& [rows, depth, columns] : {std::tuple{8, 600, 210}, {403, 67, 5}, {131, 530, 97}}) {
    CAPTURE(host.target.cores.count, rows, depth, columns);
    const Tensors factors{digits({rows, depth}, 1), digits({depth, columns}, 2)};
    check_on(host, trace(turned, factors[0], factors[1]), factors);
  }
  const Tensors operands{digits({2, 70, 11, 13}, 1), digits({9, 70, 3, 3}, 2)};
  auto convolve = [](const Tensor& x, const Tensor& w) { return bz::relu(bz::conv2d(x, w, {.padding = 1})); };
  check_on(host, trace(convolve, operands[0], operands[1]), operands);
}

TEST_CASE("long sums stay accurate with narrow vectors", "[fusion]") {
  Host host = bz::driver::host();
  host.target.cores.vector_bytes = 16;
  const Tensor tenths = bz::full({2, 1 << 16}, 0.1);
  const Tensors sums = run_on(host, trace([](const Tensor& x) { return bz::sum(x, 1); }, tenths), {tenths});
  CHECK_HOLDS(sums[0], std::vector(2, 0.1F * 65536.0), 2e-6);
}

TEST_CASE("transposes are right when they take many blocks", "[fusion]") {
  auto mix = [](const Tensor& x, const Tensor& mask, const Tensor& y) {
    return bz::contiguous(bz::where(bz::transpose(mask, 1, 2), bz::transpose(x, 1, 2), y));
  };
  const Tensors operands{digits({2, 131, 197}, 1), digits({2, 131, 197}, 2) > 0, digits({2, 197, 131}, 3)};
  check_on(with_cores(GENERATE(1, 16), 32), trace(mix, operands[0], operands[1], operands[2]), operands);
}

TEST_CASE("results that outgrow the cache are right at any alignment", "[fusion]") {
  Host host = bz::driver::host();
  host.target.cores.shared_cache_bytes = 4096;
  const bz::ir::Graph graph = bz::ir::parse(R"(
    graph widen(x: f32[n], out: f32[n]) -> f64[n], i8[n] {
      y = neg x : f32[n]
      write out, y
      wide = cast x : f64[n]
      narrow = cast x : i8[n]
      return wide, narrow
    })");
  for (const int64_t length : {0, 1, 100, 70'003}) {
    for (const int64_t skipped : {0, 1}) {
      const Tensor x = digits({length});
      const Tensor out = bz::slice(bz::zeros({length + skipped}), 0, skipped);
      const Tensors results = run_on(host, graph, {x, out}, {length});
      CHECK_HOLDS(out, -x);
      for (const Tensor& result : results) CHECK_HOLDS(result, x.to_vector<double>());
    }
  }
}

TEST_CASE("transposed squares that outgrow the cache are right in rows of odd length", "[fusion]") {
  Host host = bz::driver::host();
  host.target.cores.shared_cache_bytes = 4096;
  auto shifted = [](const Tensor& x) {
    return bz::contiguous(bz::transpose(x, 1, 2) - bz::amax(x, {1, 2}, {.keepdim = true}));
  };
  const Tensor x = digits({8, 4097, 16});
  check_on(host, trace(shifted, x), {x});
}

TEST_CASE("a recurrence whose rows never meet is shared out among the cores", "[fusion]") {
  const int64_t rows = GENERATE(32, 35);
  const int64_t steps = GENERATE(40, 41);
  const Tensors in = recurrence_inputs(rows, steps);
  const bz::ir::Graph graph = trace(recurrence(steps == 41), in[0], in[1], in[2], in[3], in[4]);
  CHECK(parts_of_loop(with_cores(1), graph) == 1);
  CHECK(parts_of_loop(with_cores(4, 4), graph) == 1);
  CHECK(parts_of_loop(with_cores(4), graph) == 4);
  check_on(with_cores(4), graph, in, 1e-4);

  const Tensors usual = run_on(with_cores(4), graph, in);
  const test::Threads threads(rows == 32 ? 1 : 7);
  CHECK(std::ranges::equal(run_on(with_cores(4), graph, in), usual, test::same_bits));
}

TEST_CASE("tiles of an odd height leave each row to one strip", "[fusion]") {
  const bz::ir::Graph graph = bz::ir::parse(R"(
    graph product(a: f32[n, 20], b: f32[20, 77]) -> f32[n, 77] {
      c = contract a, b, batch=0, summed=1 : f32[n, 77]
      return c
    })");
  Host wide = with_cores(2);
  wide.target.cores.vector_bytes = 64;
  wide.target.cores.registers = 32;
  for (const int64_t rows : {5, 6, 7, 19, 33})
    check_on(wide, graph, {digits({rows, 20}, 1), digits({20, 77}, 2)}, 0, {rows});
}

TEST_CASE("a loop that is shared out may take any number of steps", "[fusion]") {
  const bz::ir::Graph graph = bz::ir::parse(R"(
    graph decay(first: f32[41, 3, 7, 7], xs: f32[n, 41, 3, 7, 7]) -> f32[41, 3, 7, 7], f32[n, 41, 3, 7, 7] {
      steps = loop first, xs, size=n, descending=false, carried=1, sliced=1
      region(h: f32[41, 3, 7, 7], x: f32[41, 3, 7, 7]) -> f32[41, 3, 7, 7], f32[41, 3, 7, 7] {
        s = tanh h : f32[41, 3, 7, 7]
        next = add s, x : f32[41, 3, 7, 7]
        return next, h
      }
      last = result steps, position=0 : f32[41, 3, 7, 7]
      all = result steps, position=1 : f32[n, 41, 3, 7, 7]
      return last, all
    })");
  CHECK(parts_of_loop(with_cores(3), graph) == 3);
  for (const int64_t steps : {0, 1, 2, 5})
    check_on(with_cores(3), graph, {digits({41, 3, 7, 7}, 1), digits({steps, 41, 3, 7, 7}, 2)}, 1e-5, {steps});
}

TEST_CASE("a recurrence whose rows meet is not torn apart", "[fusion]") {
  using Mix = Tensor (*)(const Tensor&);
  const Mix mix = GENERATE(values<Mix>({
      [](const Tensor& h) { return h - bz::mean(h, 0); },
      [](const Tensor& h) { return bz::transpose(h, 0, 1); },
      [](const Tensor& h) { return bz::flip(h, 0); },
      [](const Tensor& h) { return bz::cumsum(h, 0) / 64; },
      [](const Tensor& h) { return bz::matmul(h, h) / 64; },
      [](const Tensor& h) { return bz::triu(h); },
      [](const Tensor& h) { return h * bz::slice(h, 0, 0, 1); },
  }));
  auto evolve = [&](const Tensor& first, const Tensor& xs) {
    auto step = [&](const Tensor& h, const Tensor& x) { return std::pair(bz::tanh(mix(h) / 2 + x), nullptr); };
    return bz::scan(step, first, xs).first;
  };
  const Tensors in{test::normal({64, 64}, 1), test::normal({30, 64, 64}, 2)};
  check_on(with_cores(4), trace(evolve, in[0], in[1]), in, 1e-4);
}
