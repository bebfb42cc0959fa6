// The checking build must see an access out of bounds, in each form that the emitter gives one.
#include "driver/host.hpp"
#include "fusion/program.hpp"
#include "harness/tensors.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "runtime/cpu/kernel.hpp"
#include "runtime/host/memory_pool.hpp"

namespace {

using Role = bz::ir::Buffer::Role;

/// Whether the one kernel of `body` reports a fault, once `change` has had the bounds of its buffers in this role.
bool goes_outside(const std::function<Tensor(const Tensor&)>& body, const bz::Shape& shape, Role role,
                  const std::function<void(bz::ir::Buffer::Bounds&)>& change) {
  const std::string trace = test::interpret([&] { return bz::jit(body).explain(test::normal(shape)).trace; });
  bz::fusion::Machine machine = bz::driver::host().machine;
  machine.checks_bounds = true;
  const bz::fusion::Program program = bz::fusion::fuse(bz::ir::simplify(bz::ir::parse(trace)), machine);
  auto launch = std::get<bz::fusion::Launch>(program.steps.front());

  bz::ir::CheckReport report;
  std::vector<bz::runtime::Block> blocks;
  std::vector<void*> addresses;
  for (bz::ir::Buffer& buffer : launch.kernel.buffers) {
    const int64_t bytes = buffer.bounds ? buffer.bounds->count.constant() * itemsize(buffer.dtype) : 0;
    std::fill_n(blocks.emplace_back(bytes).data(), bytes, std::byte{});
    addresses.push_back(buffer.bounds ? static_cast<void*>(blocks.back().data()) : &report);
    if (buffer.role == role) change(buffer.bounds.value());
  }
  bz::runtime::Counters counters;
  const bz::runtime::CpuKernel kernel(launch, bz::driver::host().target, counters);
  bz::runtime::CpuKernel::Sizing sizing;
  kernel.measure({}, sizing);
  kernel.launch(addresses, sizing, bz::runtime::Block(sizing.workspace_bytes).data());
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
