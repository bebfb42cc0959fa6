// What the real compiler makes of the kernels of real models, for an A100.
#include "codegen/cuda/emit.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "harness/graphs.hpp"
#include "harness/system.hpp"
#include "ir/expr/bounds.hpp"

namespace {

using test::occurrences;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

constexpr int multiprocessors = 108;

struct Compiled {
  bz::ir::Kernel kernel;
  std::string ptx;  // of the plain entry point
  int64_t shared_bytes;

  const bz::ir::GpuSchedule& schedule() const { return kernel.on_gpu(); }
  int64_t blocks() const { return ceildiv(schedule().tasks, schedule().tasks_per_block()).constant(); }
  size_t count(std::string_view instruction) const { return occurrences(ptx, instruction); }
};

template <class Body>
bz::ir::Plan plan_for(const Body& body, bz::DType dtype, const std::vector<bz::Shape>& shapes) {
  Tensors in;
  for (const bz::Shape& shape : shapes) in.push_back(bz::empty(shape, {dtype}));
  bz::fusion::Target target = bz::fusion::gpu_target(false);
  target.has_convolution_routine = true;
  return test::plan_of(bz::ir::parse(test::trace_of(body, in)), target);
}

/// None may spill, or keep an array in local memory.
template <class Body>
std::vector<Compiled> kernels_of(const Body& body, bz::DType dtype, const std::vector<bz::Shape>& shapes) {
  std::vector<Compiled> all;
  for (const bz::ir::Kernel& kernel : plan_for(body, dtype, shapes).kernels) {
    const auto made = bz::codegen::cuda::compile(bz::codegen::cuda::emit(kernel), {80});
    const size_t start = made.ptx.find(".entry kernel");
    all.push_back(
        {kernel, made.ptx.substr(start, made.ptx.find(".entry ", start + 1) - start), made.most("bytes smem")});
    CHECK(made.most("registers") > 0);
    CHECK(made.spilled_bytes() == 0);
    CHECK(occurrences(made.ptx, "ld.local") == 0);
  }
  return all;
}

/// Its first argument is the cotangent.
auto backward_of(const Function& function) {
  return [function](const Tensors& given) {
    auto loss = [&](const Tensors& in) { return bz::sum((function(in) * given[0]).to(bz::f32)); };
    return bz::grad(loss)(Tensors(given.begin() + 1, given.end()));
  };
}

/// Of one launch, with every loop at its longest.
int64_t count_atomics(const bz::ir::Kernel& kernel, const bz::ir::Block& block) {
  int64_t count = 0;
  for (const bz::ir::Statement& each : block) {
    if (each.kind == bz::ir::Statement::Kind::loop)
      count += range_of(each.axis.extent).high * count_atomics(kernel, each.body);
    if (each.kind == bz::ir::Statement::Kind::store &&
        kernel.buffers[each.buffer].role == bz::ir::Buffer::Role::reduction)
      ++count;
  }
  return &block == &kernel.body ? count * kernel.on_gpu().tasks.constant() : count;
}

Tensor attend(const Tensors& in) {
  return bz::scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = in[0].size(2) > 1});
}
Tensor softmax_of(const Tensors& in) { return bz::softmax(in[0], -1); }

}  // namespace

TEST_CASE("long sums go through registers and blocks before they are atomic", "[toolkit]") {
  const Function norm = [](const Tensors& in) {
    return bz::layer_norm(in[0], {in[0].size(1)}, {.weight = in[1], .bias = in[2]});
  };
  auto check = [](const std::vector<Compiled>& kernels, int64_t terms) {
    int64_t atomics = 0;
    for (const Compiled& each : kernels) atomics += count_atomics(each.kernel, each.kernel.body);
    CHECK(atomics > 0);
    CHECK(atomics <= terms / 16);
  };
  for (const auto& [rows, width] : {std::pair(8192, 1024), {65'536, 64}})
    check(kernels_of(backward_of(norm), bz::f32, {{rows, width}, {rows, width}, {width}, {width}}),
          int64_t{2} * rows * width);
  const bz::Shape cache{1, 32, 4096, 128};
  check(kernels_of(attend, bz::bf16, {{1, 32, 1, 128}, cache, cache}), int64_t{32} * 4096 * 128);
}

TEST_CASE("attention in 16 bits runs on the tensor cores, from shared memory", "[toolkit]") {
  auto on_tensor_cores = [](const std::vector<Compiled>& kernels, const std::string& type) {
    return std::ranges::count_if(kernels, [&](const Compiled& each) {
      return each.count("mma.sync.aligned.m16n8k16.row.col.f32." + type) > 0 && each.count("ldmatrix") > 0 &&
             each.shared_bytes > 0;
    });
  };
  const bz::Shape wide{1, 8, 1024, 128}, narrow{1, 8, 1024, 64};
  CHECK(on_tensor_cores(kernels_of(attend, bz::f16, {narrow, narrow, narrow}), "f16") == 1);
  CHECK(on_tensor_cores(kernels_of(backward_of(attend), bz::bf16, {wide, wide, wide, wide}), "bf16") == 4);
  const Function flex = [](const Tensors& in) {
    return bz::flex_attention(in[0], in[1], in[2],
                              {.score_mod = [](const Tensor& score, const auto&...) { return bz::tanh(score); }});
  };
  const std::vector<Compiled> inlined = kernels_of(flex, bz::bf16, {narrow, narrow, narrow});
  CHECK(inlined.size() == 1);
  CHECK(on_tensor_cores(inlined, "bf16") == 1);
}

TEST_CASE("products in bf16 are one call, with nothing stored around it", "[toolkit]") {
  const Function linear = [](const Tensors& in) { return bz::linear(in[0], in[1], in[2]); };
  const Function convolve = [](const Tensors& in) { return bz::conv2d(in[0], in[1], {.bias = in[2], .padding = 1}); };
  for (const bz::ir::Plan& plan : {plan_for(linear, bz::bf16, {{8, 512, 768}, {3072, 768}, {3072}}),
                                   plan_for(convolve, bz::bf16, {{32, 64, 56, 56}, {128, 64, 3, 3}, {128}})}) {
    CHECK(plan.functions[0].steps.size() == 1);
    CHECK(plan.functions[0].slots.empty());
  }
}

TEST_CASE("a softmax is one kernel, with vectors, shuffles and few barriers", "[toolkit]") {
  auto only_kernel = [](int rows, int length) {
    const std::vector<Compiled> kernels = kernels_of(softmax_of, bz::f32, {{rows, length}});
    REQUIRE(kernels.size() == 1);
    CHECK(kernels[0].count("ld.global.nc.v4.f32") + kernels[0].count("ld.global.v4.f32") > 0);
    CHECK(kernels[0].count("st.global.v4.f32") > 0);
    CHECK(kernels[0].count("shfl.sync") > 0);
    return kernels[0];
  };
  for (const int rows : {8, 4096}) CHECK(only_kernel(rows, 50'257).count("bar.sync") == 2);
  CHECK(only_kernel(4096, 4096).count("bar.sync") == 2);
  CHECK(only_kernel(4096, 1024).count("bar.sync") == 0);
  CHECK(only_kernel(65'536, 16).schedule().team == 4);
  CHECK(only_kernel(65'536, 49).schedule().team < bz::ir::warp);
}

TEST_CASE("an odd length keeps its vector loads", "[toolkit]") {
  const Compiled odd = kernels_of([](const Tensors& in) { return in[0] * 2; }, bz::f32, {{1'000'003}}).at(0);
  CHECK(odd.count("ld.global.nc.v4.f32") == 1);
  CHECK(odd.count("st.global.v4.f32") == 1);
}

TEST_CASE("batch norm and cumsum fill the device", "[toolkit]") {
  auto count_filling = [](const std::vector<Compiled>& kernels) {
    return std::ranges::count_if(kernels, [](const Compiled& each) { return each.blocks() >= 2 * multiprocessors; });
  };
  // The mean, the variance and the result. The other kernels see only the statistics.
  const Function norm = [](const Tensors& in) { return bz::batch_norm(in[0], {}, {}, {.training = true}); };
  CHECK(count_filling(kernels_of(norm, bz::f32, {{32, 64, 56, 56}})) == 3);
  // The totals of blocks, and the result.
  for (const bz::Shape& shape : {bz::Shape{4096, 1024}, bz::Shape{1 << 22}})
    CHECK(count_filling(kernels_of([](const Tensors& in) { return bz::cumsum(in[0], 0); }, bz::f32, {shape})) == 2);
}
