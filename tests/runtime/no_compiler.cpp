// Runs a plan from its text, linked with the runtime alone. Its kernel is written by hand, where a program would have
// object code.
#include <array>
#include <iostream>

#include "runtime/load.hpp"

namespace {

// Takes the values through three steps of x = 1 - 2x, and sorts them.
constexpr const char* plan_text = R"(k0: kernel(s0: size; b0: input f32, b1: output f32) over i0 < s0 {
  v0 = load b0[i0] : f32
  v1 = constant 1 : f32
  v2 = add v0, v0 : f32
  v3 = sub v1, v2 : f32
  store b1[i0], v3 : f32
} on the CPU: 1 lanes, tiles [1], tasks s0, work 4*s0
function f0:
slot 0: 4*s0 bytes
a0: f32[s0] parameter at 0
a1: f32[s0] temporary in slot 0
a2: i64[s0] result at 0
a3: f32[s0] result at 1
step 0: launch k0(a0, a1) with [s0]
step 1: control loop f1(a1) -> a1 size=2 carried=1 moving=[0]
step 2: routine argsort(a1[s0] strides [1]) -> a2[s0] strides [1], a3[s0] strides [1]
function f1:
a0: f32[s0] parameter at 0
a1: f32[s0] result at 0
step 0: launch k0(a0, a1) with [s0]
)";

void kernel(void* const* buffers, const int64_t* /*scalars*/, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float*>(buffers[1])[i] = 1 - 2 * static_cast<const float*>(buffers[0])[i];
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace braze;
  const auto plan = std::make_shared<const ir::Plan>(ir::parse_plan(plan_text));
  verify(*plan, "the test");
  auto link = [](const ir::Kernel&) {
    return runtime::CpuCode{"k0", std::make_shared<runtime::KernelFunction>(kernel)};
  };

  std::array<float, 3> x{1, 3, 2};
  std::array<float, 3> sorted{};
  std::array<int64_t, 3> order{};
  runtime::load(plan, cpu, {.cpu_kernel = link})
      ->run({std::array<void*, 1>{x.data()}, std::array<void*, 2>{order.data(), sorted.data()},
             std::array<int64_t, 1>{3}});
  for (size_t i = 0; i < x.size(); ++i) std::cout << sorted[i] << " from " << order[i] << "; ";
}
