// Each pass on text: a graph goes in, and the program after that pass is read.
#include "driver/passes.hpp"

#include <sstream>
#include "harness/graphs.hpp"
#include "harness/system.hpp"

using Catch::Contains;
using test::after_pass;
using test::occurrences;

namespace {

constexpr const char* row_sums = R"(graph g(x: f32[64, 256]) -> f32[64] {
  squares = mul x, x : f32[64, 256]
  sums = reduce.add squares, dims=[1] : f32[64]
  roots = sqrt sums : f32[64]
  return roots
})";

constexpr const char* transposition = R"(graph g(x: f32[256, 512]) -> f32[512, 256] {
  t = permute x, dims=[1, 0] : f32[512, 256]
  y = neg t : f32[512, 256]
  return y
})";

constexpr const char* matmul_graph = R"(graph g(a: f32[96, 128], b: f32[128, 64]) -> f32[96, 64] {
  c = contract a, b, batch=0, summed=1 : f32[96, 64]
  y = tanh c : f32[96, 64]
  return y
})";

constexpr const char* two_rows = R"(graph g(x: f32[4, 96]) -> f32[1, 96], f32[1, 96] {
  a = slice x, dim=0, start=1, step=1 : f32[1, 96]
  b = slice x, dim=0, start=3, step=1 : f32[1, 96]
  c = neg a : f32[1, 96]
  fence
  d = neg b : f32[1, 96]
  return c, d
})";

const bz::fusion::Target on_gpu = bz::fusion::gpu_target(false);

}  // namespace

TEST_CASE("every pass leaves a program that can be printed, for both targets", "[fusion]") {
  for (const std::string_view pass : bz::driver::pass_names()) {
    CAPTURE(pass);
    CHECK_THAT(after_pass(pass, row_sums), Contains("sqrt"));
    CHECK_THAT(after_pass(pass, row_sums, on_gpu), Contains("sqrt"));
  }
  CHECK_ERROR(after_pass("fuse", row_sums), "there is no pass fuse", "make_stages");
}

TEST_CASE("make_stages inlines cheap work into a reduction, and group_stages joins what follows it", "[fusion]") {
  const std::string stages = after_pass("make_stages", row_sums);
  CHECK_THAT(stages, Contains("stage 0: reduce.add over i0 < 64, i1 < 256 reduced") && Contains("v1 = mul v0, v0") &&
                         Contains("stage 1: map over i0 < 64") && !Contains("stage 2"));
  CHECK_THAT(after_pass("group_stages", row_sums),
             Contains("stage 0 on the grid [i0]") && Contains("stage 1 on the grid [i0]") && !Contains("group 1"));
}

TEST_CASE("refine_axes splits an axis into the digits that a reshape hides", "[fusion]") {
  constexpr const char* groups = R"(graph g(x: f32[8, 600]) -> f32[8, 600] {
    split = reshape x : f32[8, 3, 200]
    sums = reduce.add split, dims=[2] : f32[8, 3]
    kept = reshape sums : f32[8, 3, 1]
    spread = broadcast kept : f32[8, 3, 200]
    joined = reshape spread : f32[8, 600]
    y = sub x, joined : f32[8, 600]
    return y
  })";
  CHECK_THAT(after_pass("make_stages", groups), Contains("map over i0 < 8, i1 < 600") && Contains("div(i1, 200)"));
  CHECK_THAT(after_pass("refine_axes", groups), Contains("map over i0 < 8, i1 < 3, i2 < 200") && !Contains("div("));
}

TEST_CASE("arrange_loops joins contiguous axes, and vectorize picks one", "[fusion]") {
  constexpr const char* negation = "graph g(x: f32[8, 25]) -> f32[8, 25] {\ny = neg x : f32[8, 25]\nreturn y\n}";
  CHECK_THAT(after_pass("make_steps", negation), Contains("over i0 < 8, i1 < 25 {"));
  CHECK_THAT(after_pass("arrange_loops", negation), Contains(" < 200 {"));
  CHECK_THAT(after_pass("vectorize", negation), Contains(" < 200 across lanes {"));
  CHECK_THAT(after_pass("vectorize", row_sums), Contains("for i1 < 256 across lanes"));
}

TEST_CASE("unroll_short_axes writes out an innermost axis of three", "[fusion]") {
  constexpr const char* points = R"(graph g(x: f32[4096, 3], by: f32[1, 3]) -> f32[4096, 3] {
    spread = broadcast by : f32[4096, 3]
    y = mul x, spread : f32[4096, 3]
    return y
  })";
  CHECK(occurrences(after_pass("arrange_loops", points), "store") == 1);
  CHECK(occurrences(after_pass("unroll_short_axes", points), "store") == 3);
  CHECK(occurrences(after_pass("unroll_short_axes", points, on_gpu), "store") == 1);
}

TEST_CASE("a transposition is scheduled in squares on a CPU, and in tiles on a GPU", "[fusion]") {
  CHECK_THAT(after_pass("vectorize", transposition), !Contains("scratch"));
  CHECK_THAT(after_pass("stage_transposes", transposition), Contains("scratch"));
  CHECK_THAT(after_pass("schedule_kernels", transposition), Contains("in squares") && Contains("] transposed"));
  CHECK_THAT(after_pass("schedule_kernels", transposition, on_gpu),
             Contains("on a GPU: tiles") && Contains("transposed"));
}

TEST_CASE("a matmul is tiled with its epilogue on a CPU, and is a routine on a GPU", "[fusion]") {
  CHECK_THAT(after_pass("tile_matmul", matmul_graph), Contains("multiply") && Contains("tanh") && !Contains("k1:"));
  CHECK_THAT(after_pass("schedule_kernels", matmul_graph), Contains("holding 6 by 16"));
  CHECK_THAT(after_pass("schedule_kernels", matmul_graph, {.cores = {.vector_bytes = 64, .registers = 32}}),
             Contains("holding 8 by 64"));
  CHECK_THAT(after_pass("assign_slots", matmul_graph, on_gpu),
             Contains("step 0: routine contract") && Contains("slot 0: 24576 bytes"));
}

TEST_CASE("split_k makes a batch of a long sum with a small result", "[fusion]") {
  constexpr const char* deep = R"(graph g(a: f32[16, 65536], b: f32[65536, 16]) -> f32[16, 16] {
    c = contract a, b, batch=0, summed=1 : f32[16, 16]
    return c
  })";
  CHECK_THAT(after_pass("split_k", deep), Contains("batch=1") && Contains("reduce.add"));
  CHECK_THAT(after_pass("split_k", deep, on_gpu), !Contains("reduce.add"));
}

TEST_CASE("launches that differ only in an offset share a kernel", "[fusion]") {
  CHECK_THAT(after_pass("make_kernels", two_rows), Contains("b0[i0 + 96]") && Contains("b0[i0 + 288]"));
  CHECK_THAT(after_pass("hoist_offsets", two_rows), Contains("k0(a0 + 96, a1)") && Contains("k1(a0 + 288, a2)"));
  CHECK_THAT(after_pass("share_kernels", two_rows), Contains("k0(a0 + 288, a2)") && !Contains("k1"));
}

TEST_CASE("a loop whose lanes each compute an index has one vector in flight", "[fusion]") {
  auto with_stride = [](const std::string& stride) {
    return after_pass("schedule_kernels", "size n\nsize m\ngraph g(x: f32[n] strides [" + stride +
                                              "], z: f32[m]) -> f32[n] {\ny = neg x : f32[n]\nreturn y\n}");
  };
  CHECK_THAT(with_stride("1"), Contains("unrolled 4"));
  CHECK_THAT(with_stride("m"), Contains("unrolled 1"));
}

TEST_CASE("the verifier of stages names the pass that broke them", "[fusion]") {
  using bz::fusion::Stages;
  const Stages sound = bz::driver::lower(bz::ir::parse(row_sums), {}, "make_stages").units.at(0).stages;
  auto verify_after = [&](void (*change)(Stages&)) {
    Stages stages = sound;
    change(stages);
    verify(stages, "my_pass");
  };
  CHECK_THROWS_WITH(verify_after([](Stages& s) { std::swap(s.stages[0], s.stages[1]); }),
                    Contains("my_pass made a faulty stage 0: it reads a version"));
  CHECK_THROWS_WITH(verify_after([](Stages& s) { s.stages[0].axes.pop_back(); }), Contains("an axis that it lacks"));
  CHECK_THROWS_WITH(verify_after([](Stages& s) { s.stages[0].body[1].operands[0] = 1; }), Contains("too early"));
}

TEST_CASE("the listings of the architecture page are what the passes make", "[fusion]") {
  const bz::fusion::Target avx512{.cores = {.vector_bytes = 64, .registers = 32, .streams_stores = true}};
  const std::string trace = test::read_file(BRAZE_TRACES_DIR "/normalize.trace");
  std::istringstream page(test::read_file(BRAZE_TRACES_DIR "/../../docs/architecture.md"));
  std::string program;
  int listings = 0;
  for (std::string line; std::getline(page, line);) {
    if (line == "```") program.clear();
    if (!program.empty() && line != "...") CHECK_THAT(program, Contains(line + "\n"));
    if (!line.starts_with("$ braze explain")) continue;
    program = after_pass(line.substr(line.rfind(' ') + 1), trace, avx512);
    ++listings;
  }
  CHECK(listings == 4);
}
