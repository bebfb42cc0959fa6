// The checking build must see an access out of bounds, in each form that the emitter gives one.
#include "driver/cache/kernel_cache.hpp"
#include "driver/host.hpp"
#include "harness/graphs.hpp"
#include "runtime/cpu/launch.hpp"
#include "runtime/host/memory_pool.hpp"

namespace {

using Role = bz::ir::Buffer::Role;

/// Whether the one kernel of `body` reports a fault, once `change` has had the bounds of its buffers in this role.
bool goes_outside(const std::function<Tensor(const Tensor&)>& body, const bz::Shape& shape, Role role,
                  const std::function<void(bz::ir::Buffer::Bounds&)>& change) {
  bz::driver::Host host = bz::driver::host();
  host.target.checks_bounds = true;
  bz::ir::Plan plan = test::plan_of(bz::ir::parse(test::trace_of(body, test::normal(shape))), host.target);
  const bz::ir::Launch& launch = *plan.functions[0].steps[0].as<bz::ir::Launch>();

  bz::ir::CheckReport report;
  std::vector<bz::runtime::Allocation> blocks;
  std::vector<void*> addresses;
  for (bz::ir::Buffer& buffer : plan.kernels[0].buffers) {
    const int64_t bytes = buffer.bounds ? buffer.bounds->count.constant() * itemsize(buffer.dtype) : 0;
    std::fill_n(blocks.emplace_back(bytes).data(), bytes, std::byte{});
    addresses.push_back(buffer.bounds ? static_cast<void*>(blocks.back().data() -
                                                           buffer.bounds->first.constant() * itemsize(buffer.dtype))
                                      : &report);
    if (buffer.role == role) change(buffer.bounds.value());
  }
  bz::runtime::Counters counters;
  const bz::runtime::CpuCode code = bz::driver::obtain_code(plan.kernels[0], host.processor, counters);
  const bz::runtime::CpuLaunch kernel(launch, plan.kernels[0], *code.function);
  bz::runtime::CpuLaunch::Sizing sizing;
  kernel.measure({}, sizing);
  kernel.launch(addresses, sizing, bz::runtime::Allocation(sizing.workspace_bytes).data());
  return report.failed != 0;
}

}  // namespace

TEST_CASE("the checking build sees an access one element outside a tensor", "[codegen]") {
  using Body = Tensor (*)(const Tensor&);
  const auto [name, body] = GENERATE(table<std::string, Body>({
      {"contiguous", [](const Tensor& x) { return x + 1; }},
      {"reversed", [](const Tensor& x) { return bz::flip(x, 1); }},
      {"transposed", [](const Tensor& x) { return bz::transpose(x, 0, 1) + 1; }},
      {"interleaved", [](const Tensor& x) { return bz::slice(x, 1, 0, {}, 2) + 1; }},
      {"interleaved", [](const Tensor& x) { return bz::stack({x, x + 1}, 2); }},
      {"masked", [](const Tensor& x) { return bz::pad(x, {1, 2}); }},
      {"lane by lane", [](const Tensor& x) { return bz::diagonal(x) + 1; }},
      {"tiled", [](const Tensor& x) { return bz::matmul(x, x); }},
  }));
  const Role role = GENERATE(Role::input, Role::output);
  CAPTURE(name, role);
  using Bounds = bz::ir::Buffer::Bounds;
  CHECK_FALSE(goes_outside(body, {37, 37}, role, [](Bounds&) {}));
  CHECK(goes_outside(body, {37, 37}, role, [](Bounds& bounds) { bounds.count += -1; }));
  CHECK(goes_outside(body, {37, 37}, role, [](Bounds& bounds) { bounds.first += 1; }));
}
