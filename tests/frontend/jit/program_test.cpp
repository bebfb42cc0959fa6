// Exported programs, against the functions that they were made of.
#include <braze/export.hpp>
#include <thread>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace {

using test::make;
using test::normal;

struct ProgramFolder : test::TemporaryFolder {
  std::filesystem::path file = path() / "f.braze";

  template <class R, class... Args>
  std::function<R(Args...)> round_trip(const bz::Function<R(Args...)>& function, bz::detail::Parameter<Args>... args) {
    bz::export_program(file, function, args...);
    return bz::load_program<R(Args...)>(file);
  }
};

}  // namespace

TEST_CASE("a program serves every size of a symbolic dimension", "[deployment]") {
  const Tensor weight = normal({40, 24}, 1), bias = normal({40}, 2), filters = normal({4, 1, 3}, 3);
  auto body = [&](const Tensor& x) {
    const Tensor hidden = bz::gelu(bz::linear(x, weight, bias));
    return std::tuple(bz::softmax(hidden, -1), bz::sum(bz::conv1d(bz::unsqueeze(hidden, 1), filters)),
                      bz::transpose(x, 0, 1));
  };
  const auto program = ProgramFolder().round_trip(bz::jit(body), bz::dynamic(normal({5, 24}), 0));
  for (const int64_t rows : {0, 1, 2, 5, 33, 700}) {
    const Tensor x = normal({rows, 24}, rows);
    const auto [shares, total, turned] = program(x);
    const auto want = test::interpret(body, x);
    CHECK_HOLDS(shares, std::get<0>(want), 1e-5);
    CHECK_HOLDS(total, std::get<1>(want), 1e-3);
    CHECK_HOLDS(turned, std::get<2>(want));
  }
  const Tensor strided = bz::transpose(normal({24, 3}), 0, 1);
  CHECK_HOLDS(std::get<2>(program(strided)), bz::transpose(strided, 0, 1));
}

TEST_CASE("a program keeps the values that were captured when it was exported", "[deployment]") {
  Tensor scale = make({2, 3});
  const auto program =
      ProgramFolder().round_trip(bz::jit([&](const Tensor& x) { return x * bz::exp2(scale); }), make({1, 1}));
  scale.zero_();
  CHECK_HOLDS(program(make({1, 2})), {4, 16});
}

TEST_CASE("a program branches, loops and takes integers", "[deployment]") {
  auto body = [](const Tensor& x, const bz::Dim& skipped) {
    auto step = [](const Tensor& total, const Tensor& each) { return std::pair(total + each, total); };
    const Tensor total = bz::scan(step, bz::sum(x) * 0, bz::slice(x, 0, skipped)).first;
    const Tensor small =
        bz::while_loop([](const Tensor& t) { return bz::abs(t) > 1; }, [](const Tensor& t) { return t / 2; }, total);
    return bz::cond(small > 0, [&] { return small * 8; }, [&] { return -small; });
  };
  const auto program = ProgramFolder().round_trip(bz::jit(body), bz::dynamic(make({1, 2, 3, 4}), 0), 2);
  CHECK_HOLDS(program(make({9, 1, 2, 3, 4}), 2), {4.5});
  CHECK_HOLDS(program(make({9, -1, -2}), 1), {0.75});
}

TEST_CASE("a program writes to its arguments and its own state, unless a check fails", "[deployment]") {
  Tensor count = make({0});
  auto append = bz::jit([&](Tensor cache, const Tensor& position, const Tensor& row) {
    cache.index_copy_(0, position, row);
    count.add_(1);
    return bz::sum(cache) + count * 100;
  });
  const Tensor cache = make({0, 0, 0, 0}, bz::f32, {2, 2}), row = make({1, 2}, bz::f32, {1, 2});
  const auto program = ProgramFolder().round_trip(append, cache, make({0}, bz::i64), row);
  CHECK_HOLDS(program(cache, make({1}, bz::i64), row), {103});
  CHECK_ERROR(program(cache, make({2}, bz::i64), row * 2).item<float>(), "index_copy", "2");
  CHECK_HOLDS(cache, {0, 0, 1, 2});
  CHECK_HOLDS(program(cache, make({0}, bz::i64), row), {206});
  CHECK_HOLDS(count, {0});
  CHECK_ERROR(program(cache, make({0}, bz::i64), bz::slice(cache, 0, 1)), "overlaps");
}

TEST_CASE("a program draws what its function would have", "[deployment]") {
  bz::Generator generator(7);
  const auto draw = bz::jit([&](const Tensor& x) { return x + bz::rand_like(x, {.generator = generator}); });
  const Tensor x = make({0, 0, 0});
  ProgramFolder folder;
  const auto program = folder.round_trip(draw, x);
  const Tensor first = program(x), second = program(x);
  CHECK(!test::same_bits(first, second));
  CHECK_HOLDS(first, draw(x));
  CHECK_HOLDS(second, draw(x));
  generator.manual_seed(11);
  CHECK_HOLDS(bz::load_program<Tensor(Tensor)>(folder.file, {.seed = 11})(x), draw(x));
}

TEST_CASE("a program holds a training step", "[deployment]") {
  auto step = [](Tensor weight, const Tensor& x) {
    weight.sub_(0.1 * bz::grad([&](const Tensor& w) { return bz::mean(bz::tanh(bz::matmul(x, w))); })(weight));
  };
  const Tensor ours = normal({6, 3}), theirs = bz::clone(ours);
  const auto program = ProgramFolder().round_trip(bz::jit(step), ours, bz::dynamic(normal({4, 6}), 0));
  for (const int64_t rows : {9, 2}) {
    program(ours, normal({rows, 6}, 1));
    test::interpret(step, theirs, normal({rows, 6}, 1));
  }
  CHECK_HOLDS(ours, theirs, 1e-5);
}

TEST_CASE("many threads run one program", "[deployment]") {
  const Tensor weight = normal({64, 64});
  Tensor calls = make({0});
  ProgramFolder folder;
  const auto product = folder.round_trip(bz::jit([&](const Tensor& x) { return bz::matmul(x, weight); }),
                                         bz::dynamic(normal({3, 64}), 0));
  const auto count = folder.round_trip(bz::jit([&] { return bz::clone(calls.add_(1)); }));
  constexpr int threads = 4, rounds = 25;
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> all;
    for (int i = 0; i < threads; ++i) {
      const Tensor x = normal({1 + 50 * i, 64}, i);
      all.emplace_back([&, x, want = product(x)] {
        for (int round = 0; round < rounds; ++round)
          wrong += !test::same_bits(product(x), want) || count().numel() != 1;
      });
    }
  }
  CHECK(wrong == 0);
  CHECK_HOLDS(count(), {threads * rounds + 1});
}

TEST_CASE("wrong arguments of a program are named with both shapes", "[deployment]") {
  const ProgramFolder folder;
  const auto add = bz::jit([](const Tensor& x, const Tensor& y) { return bz::cat({x, y}, 1); });
  bz::export_program(folder.file, {.argument_names = {"left", "right"}}, add, bz::dynamic(normal({3, 2}), 0),
                     bz::dynamic(normal({3, 4}), 0));
  const auto program = bz::load_program(folder.file);
  CHECK_ERROR(program({normal({5, 3}), normal({5, 4})}), "left must be f32[s0, 2]", "f32[5, 3]");
  CHECK_ERROR(program({normal({5, 2}), normal({6, 4})}), "right must be", "f32[6, 4]");
  CHECK_ERROR(program({normal({5, 2}), normal({5, 4}, 0, bz::f64)}), "right must be", "f64[5, 4]");
  CHECK_ERROR(program({normal({5, 2})}), "left: f32[s0, 2], right: f32[s0, 4]", "1 arguments");
  CHECK_ERROR(bz::jit([&](const Tensor& x) { return program({x, x}); })(normal({5, 2})), "cannot be traced");
}

TEST_CASE("a size that depends on values is read between two phases", "[deployment]") {
  auto repeated = [](const Tensor& x, const Tensor& counts) {
    const bz::Dim total = bz::detail::read_sizes(bz::reshape(bz::sum(counts), {1}))[0];
    return bz::sum(bz::expand(x * x, {total, -1}), 0) + bz::sum(bz::zeros({total * 2}, {.device = x.device()}) + 1);
  };
  const Tensor x = make({1, 2}), counts = make({1, 2}, bz::i64);
  const auto jitted = bz::jit(repeated, {.pure = true});
  ProgramFolder folder;
  jitted.save_trace(folder.path() / "f.trace", x, counts);
  const std::vector<std::function<Tensor(Tensor, Tensor)>> ways{
      repeated, jitted, folder.round_trip(jitted, x, counts),
      bz::load_trace<Tensor(Tensor, Tensor)>(folder.path() / "f.trace"),
      [&](const Tensor& a, const Tensor& b) { return test::interpret(bz::jit(repeated, {.pure = true}), a, b); }};
  for (const auto& way : ways) {
    CHECK_HOLDS(way(x, counts), {9, 18});
    CHECK_HOLDS(way(x, make({5, 2}, bz::i64)), {21, 42});
    CHECK_HOLDS(way(x, counts * 0), {0, 0});
    CHECK_THROWS_AS(way(x, -counts), bz::Error);
  }
  CHECK(jitted.stats().traces == 1);
  auto total = [&](const Tensor& a, const Tensor& b) { return bz::sum(repeated(a, b)); };
  CHECK_HOLDS(bz::jit(bz::grad(total), {.pure = true})(x, counts), {6, 12});
}

TEST_CASE("any damage to a program is refused", "[deployment][cpu]") {
  ProgramFolder folder;
  const Tensor weight = normal({20});
  folder.round_trip(bz::jit([&](const Tensor& x) { return x * weight; }), weight * 2);
  const std::string whole = test::read_file(folder.file);
  auto is_refused = [&](const std::string& bytes) {
    test::write_file(folder.file, bytes);
    return test::unlike_error([&] { bz::load_program(folder.file); }, {"f.braze"}).empty();
  };
  for (size_t at = 0; at < whole.size(); at += at < 80 ? 1 : 7) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ 4);
    CAPTURE(at);
    REQUIRE((is_refused(flipped) && is_refused(whole.substr(0, at))));
  }
  CHECK(is_refused(whole + '\0'));
  CHECK(!is_refused(whole));
  CHECK_ERROR(bz::load_program(folder.path() / "absent.braze"), "absent.braze", "No such file");
  CHECK_ERROR(bz::load_program(BRAZE_TRACES_DIR "/mlp.trace"), "not a program");
}

TEST_CASE("a failed export leaves the older file", "[deployment][cpu]") {
  const ProgramFolder folder;
  test::write_file(folder.file, "older");
  const auto negate = bz::jit([](const Tensor& x) { return -x; });
  CHECK_ERROR(bz::export_program(folder.file, {.targets = {"pentium"}}, negate, make({1})), "pentium",
              "is not a target");
  CHECK_ERROR(bz::export_program(folder.file, {.argument_names = {"a", "b"}}, negate, make({1})), "1 arguments");
  CHECK_ERROR(bz::export_program(folder.file, {.cores = 0}, negate, make({1})), "cores");
  CHECK(test::read_file(folder.file) == "older");
  CHECK(folder.files("").empty());
}

#ifdef __x86_64__
TEST_CASE("the loader says what the processor lacks", "[deployment][cpu]") {
  const ProgramFolder folder;
  bz::export_program(folder.file, {.targets = {"aarch64"}}, bz::jit([](const Tensor& x) { return bz::exp(x); }),
                     make({1}));
  CHECK_ERROR(bz::load_program(folder.file), "aarch64");
}
#endif

TEST_CASE("a program of the first format opens", "[deployment][cpu]") {
  const auto program = bz::load_program(BRAZE_STORED_PROGRAM);
  for (const int64_t rows : {1, 40}) {
    const Tensor x = normal({rows, 8}), positions = test::integers({rows}, 0, 3);
    const auto fresh = bz::load_trace(std::filesystem::path(BRAZE_STORED_PROGRAM).replace_extension("trace"));
    const std::vector<Tensor> got = program({x, positions}), want = test::interpret(fresh, std::vector{x, positions});
    REQUIRE(got.size() == want.size());
    for (size_t i = 0; i < got.size(); ++i) CHECK_HOLDS(got[i], want[i], 1e-5);
  }
}
