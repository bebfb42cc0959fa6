// Other processors' code cannot run here, but its assembly can be read. Their vector widths do run, in other tests.
#include <sstream>

#include "codegen/cpu/compile.hpp"
#include "driver/cache/kernel_cache.hpp"
#include "harness/graphs.hpp"
#include "harness/system.hpp"

using bz::codegen::cpu::Target;

namespace {

using Body = std::function<Tensor(const Tensor&)>;

bz::ir::Kernel kernel_of(const Body& body, const Tensor& x, const Target& processor,
                         bz::ir::Tile::Instruction products = {}) {
  const bz::fusion::Target target{.cores = {.vector_bytes = processor.register_bytes(),
                                            .registers = processor.register_count(),
                                            .streams_stores = processor.triple.starts_with("x86_64"),
                                            .bf16_products = products,
                                            .byte_products = products}};
  return test::plan_of(bz::ir::parse(test::trace_of(body, x)), target).kernels.back();
}

const Target avx2_target{"x86_64-linux-gnu", "haswell", "+avx,+avx2,+fma"};
const Target avx512_target{"x86_64-linux-gnu", "skylake-avx512", "+avx,+avx512f"};
const Target neon_target{"aarch64-linux-gnu", "neoverse-n1", "+neon"};

std::string assembly_for(const Body& body, const Tensor& x, const Target& target,
                         bz::ir::Tile::Instruction products = {}) {
  const test::TemporaryFolder folder;
  test::write_file(
      folder.path() / "kernel.ll",
      bz::codegen::cpu::to_llvm_ir(compile(kernel_of(body, x, target, products), target, "kernel").bitcode));
  const test::Outcome llc =
      test::run_program({BRAZE_LLC, "-mcpu=" + target.cpu, folder.path() / "kernel.ll", "-o", "-"});
  INFO(llc.err);
  REQUIRE(llc.status == 0);
  return llc.out;
}

std::string loop_around(const std::string& assembly, std::string_view instruction) {
  const size_t start = assembly.rfind("\n.LBB", assembly.find(instruction));
  return assembly.substr(start, std::min(assembly.find("\n\tj", start), assembly.find("\n\tb.", start)) - start);
}

}  // namespace

TEST_CASE("kernels use the full vectors of AVX2, AVX-512 and NEON, with their math inline", "[codegen]") {
  using test::occurrences;
  // Only a tail of unknown length is masked.
  auto body = [](const Tensor& t) { return bz::softmax(bz::tanh(t), 1); };
  const Tensor x = bz::dynamic(bz::empty({64, 1005}), 1);
  const std::string avx2 = assembly_for(body, x, avx2_target);
  CHECK(occurrences(avx2, "%ymm") > 100);
  CHECK(occurrences(avx2, "vmaskmovps") > 0);

  const std::string avx512 = assembly_for(body, x, avx512_target);
  CHECK(occurrences(avx512, "%zmm") > 100);
  CHECK(occurrences(avx512, "{%k") > 0);

  const std::string neon = assembly_for(body, x, neon_target);
  CHECK(occurrences(neon, ".4s") > 100);
  CHECK(occurrences(neon, "fmla") > 0);
  for (const std::string& assembly : {avx2, avx512, neon})
    CHECK(occurrences(assembly, "Sleef") + occurrences(assembly, "expf") == 0);
}

TEST_CASE("the innermost loop of a product keeps its whole tile in registers", "[codegen]") {
  const auto [target, instruction, count] =
      GENERATE(std::tuple{avx2_target, "vfmadd", 12}, std::tuple{avx512_target, "vfmadd", 24},
               std::tuple{neon_target, "fmla", 24});
  const std::string assembly =
      assembly_for([](const Tensor& x) { return bz::matmul(x, x); }, bz::empty({384, 384}), target);
  const std::string loop = loop_around(assembly, instruction);
  INFO(loop);
  CHECK(test::occurrences(loop, instruction) == static_cast<size_t>(count));
  CHECK(test::occurrences(loop, "Spill") + test::occurrences(loop, "Reload") == 0);
}

TEST_CASE("packed bf16 weights meet the processor's own products, with the tile in registers", "[codegen]") {
  using Instruction = bz::ir::Tile::Instruction;
  const Target zen4{"x86_64-linux-gnu", "znver4", "+avx,+avx512f,+avx512bf16"};
  const Target xeon{"x86_64-linux-gnu", "sapphirerapids", "+avx,+avx512f,+avx512bf16,+amx-tile,+amx-bf16"};
  const Target graviton{"aarch64-linux-gnu", "neoverse-v1", "+neon,+bf16"};
  const auto [target, kind, instruction, count] =
      GENERATE_COPY(std::tuple{zen4, Instruction::dot_product, "vdpbf16ps", 24},
                    std::tuple{xeon, Instruction::matrix, "\ttdpbf16ps", 4},
                    std::tuple{graviton, Instruction::dot_product, "bfdot", 24});
  const Tensor weight = bz::constant(bz::zeros({384, 384}, {bz::bf16}));
  const std::string assembly = assembly_for([&](const Tensor& x) { return bz::linear(x, weight); },
                                            bz::empty({384, 384}, {bz::bf16}), target, kind);
  const std::string loop = loop_around(assembly, instruction);
  INFO(loop);
  CHECK(test::occurrences(loop, instruction) == static_cast<size_t>(count));
  CHECK(test::occurrences(loop, "Spill") + test::occurrences(loop, "Reload") == 0);
}

TEST_CASE("quantized weights meet the processor's own products of bytes, with the tile in registers", "[codegen]") {
  using Instruction = bz::ir::Tile::Instruction;
  const Target skylake{"x86_64-linux-gnu", "skylake-avx512", "+avx,+avx2,+avx512f,+avx512bw"};
  const Target alder{"x86_64-linux-gnu", "alderlake", "+avx,+avx2,+fma,+avxvnni"};
  const Target xeon{"x86_64-linux-gnu", "sapphirerapids", "+avx,+avx2,+avx512f,+avx512vnni,+amx-tile,+amx-int8"};
  const Target graviton{"aarch64-linux-gnu", "neoverse-n1", "+neon,+dotprod"};
  const auto [target, kind, instruction, count] = GENERATE_COPY(
      std::tuple{avx2_target, Instruction::multiply_add, "vpmaddubsw", 8},
      std::tuple{skylake, Instruction::multiply_add, "vpmaddubsw", 20},
      std::tuple{alder, Instruction::dot_product, "vpdpbusd", 8},
      std::tuple{xeon, Instruction::dot_product, "vpdpbusd", 20}, std::tuple{xeon, Instruction::matrix, "tdpbssd", 4},
      std::tuple{graviton, Instruction::signed_dot_product, "sdot", 20});
  const int bits = GENERATE(8, 4);
  const bz::Quantized weight = bz::constant(bz::quantize(bz::ones({384, 384}), {bits}));
  const std::string assembly =
      assembly_for([&](const Tensor& x) { return bz::linear(x, weight); }, bz::empty({480, 384}), target, kind);
  const std::string loop = loop_around(assembly, instruction);
  INFO(loop);
  CHECK(test::occurrences(loop, instruction) ==
        static_cast<size_t>(kind == Instruction::matrix ? count : count * 8 / bits));
  CHECK(test::occurrences(loop, "Spill") == 0);
}

TEST_CASE("the constants that decode a weight leave the registers to the tile", "[codegen]") {
  const Tensor words = bz::empty({64, 4096}, {bz::i32}), scales = bz::empty({4, 1, 4096});
  auto multiply = [&](const Tensor& x) {
    const Tensor fields = (bz::unsqueeze(words, 1) >> bz::reshape(bz::arange(8).to(bz::i32) * 4, {8, 1})) & 15;
    return bz::matmul(x, bz::reshape((bz::reshape(fields, {4, 128, -1}) - 8) * scales, {512, -1}));
  };
  CHECK(test::occurrences(loop_around(assembly_for(multiply, bz::empty({128, 512}), avx2_target), "vfmadd"), "Spill") ==
        0);
}

TEST_CASE("with 32 registers, the loops of fused kernels keep their vectors there", "[codegen]") {
  using Case = std::pair<Tensor (*)(const Tensor&), size_t>;
  const auto [body, most_spills] = GENERATE(values<Case>({
      {[](const Tensor& x) { return bz::silu(x) * x; }, 0},
      {[](const Tensor& x) { return bz::softmax(x, 1); }, 0},
      {[](const Tensor& x) { return (x - bz::mean(x, 1, {.keepdim = true})) / bz::var(x, 1, {.keepdim = true}); }, 0},
      {[](const Tensor& x) { return bz::sum(x, 0); }, 0},
      {[](const Tensor& x) { return bz::contiguous(bz::transpose(x, 0, 1)); }, 0},
      // With some twenty constants in registers, LLVM parks up to one value for each vector in flight.
      {[](const Tensor& x) { return bz::gelu(x, {.approximate = bz::Approximate::tanh}); }, 4},
      {[](const Tensor& x) { return bz::gelu(x); }, 4},
  }));
  const Tensor x = bz::empty({512, 512});
  for (const auto& [target, full] : {std::pair{avx512_target, "%zmm"}, std::pair{neon_target, "\tq"}}) {
    const std::string assembly = assembly_for(body, x, target);
    INFO(assembly);
    CHECK(test::occurrences(assembly, full) > 0);
    size_t spills = 0;
    std::istringstream loops(assembly.substr(assembly.find("\n.LBB")));
    for (std::string line; std::getline(loops, line);)
      spills += line.ends_with("Spill") ? test::occurrences(line, full) : 0;
    CHECK(spills <= most_spills);
  }
}

TEST_CASE("spilled vectors are aligned, so that none can straddle a page", "[codegen]") {
  auto body = [](const Tensor& t) { return bz::gelu(t); };
  const Tensor x = bz::empty({512, 512});
  for (const auto& [target, realigns] :
       {std::pair{avx2_target, "andq\t$-32, %rsp"}, {avx512_target, "andq\t$-64, %rsp"}}) {
    const std::string assembly = assembly_for(body, x, target);
    CHECK(test::occurrences(assembly, realigns) == 1);
    size_t aligned = 0;
    std::istringstream lines(assembly);
    for (std::string line; std::getline(lines, line);) {
      if (!line.ends_with("Spill") || test::occurrences(line, "mm") == 0) continue;
      CHECK(line.find("vmovu") == std::string::npos);
      ++aligned;
    }
    CHECK(aligned > 0);
  }
}

TEST_CASE("only results that outgrow the cache are stored past it", "[codegen]") {
  auto streamed = [](int64_t rows) {
    auto body = [](const Tensor& t) { return t * 2; };
    const Tensor x = bz::empty({rows, 1024});
    return test::occurrences(assembly_for(body, x, avx2_target), "vmovnt");
  };
  CHECK(streamed(1024) == 0);
  CHECK(streamed(8192) > 0);
}

TEST_CASE("the cache key covers dtype, strides, constants and the processor", "[codegen]") {
  const Target host = bz::codegen::cpu::host_target();
  auto key = [](double factor, const Tensor& x, const Target& target) {
    return bz::driver::kernel_id(kernel_of([&](const Tensor& t) { return t * factor; }, x, target), target);
  };
  const Tensor x = bz::empty({8, 8});
  const std::string usual = key(2, x, host);
  CHECK(key(2, bz::empty({8, 8}), host) == usual);
  CHECK(key(2, bz::empty({8, 8}, {bz::f64}), host) != usual);
  CHECK(key(2, bz::transpose(x, 0, 1), host) != usual);
  CHECK(key(2.0000003, x, host) != usual);
  CHECK(key(0.0, x, host) != key(-0.0, x, host));
  CHECK(key(2, x, {host.triple, host.cpu, host.features + ",+other"}) != usual);
  CHECK(key(2, x, {host.triple, "other", host.features}) != usual);
  const test::Threads threads(7);
  CHECK(key(2, x, host) == usual);
}

TEST_CASE("an offset past 2^31 is right", "[codegen]") {
  constexpr int64_t count = (int64_t{1} << 31) + 8;
  Tensor big = bz::zeros({count}, {bz::i8});
  bz::slice(big, 0, -3).copy_(test::make({4, 5, 6}, bz::i8));
  bz::jit([](Tensor x) { x += 1; })(big);
  CHECK_HOLDS(bz::slice(big, 0, -5), {1, 1, 5, 6, 7});
  CHECK_HOLDS(bz::jit([](const Tensor& x) { return bz::slice(x, 0, -4) * 2; })(big), {2, 10, 12, 14});
  CHECK_HOLDS(bz::gather(big, 0, bz::tensor({count - 1})), {7});
}
