#include <algorithm>

#include "fusion/gpu/gpu.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Statement;

// Of the 255 that a thread can have. More would leave a multiprocessor too few threads to hide its waits, and the loops
// over them are unrolled.
constexpr int64_t most_registers = 80;
constexpr int64_t registers_in_block = 1 << 16;

struct Accesses {
  std::vector<Statement*> all;
  const ir::Axis* axis = nullptr;
  bool are_private = true;

  /// An element falls to the same thread in loops that are shared out alike.
  void add(Statement& access, const Statement* loop) {
    all.push_back(&access);
    are_private &= loop != nullptr && loop->axis.across_lanes && access.offset == loop->axis.variable() &&
                   std::ranges::count(loop->body, Statement::Kind::running, &Statement::kind) == 0;
    if (!are_private) return;
    if (axis == nullptr) axis = &loop->axis;
    are_private =
        axis->extent == loop->axis.extent && axis->groups == loop->axis.groups && axis->unroll == loop->axis.unroll;
  }
};

void collect(ir::Block& block, const Statement* loop, std::vector<Accesses>& of_buffers) {
  for (Statement& each : block) {
    if (each.accesses_memory()) of_buffers[each.buffer].add(each, loop);
    if (each.tile) {
      for (const int buffer : {each.buffer, each.tile->left.buffer, each.tile->right.buffer})
        of_buffers[buffer].are_private = false;
    }
    collect(each.body, &each, of_buffers);
  }
}

}  // namespace

void place_in_registers(ir::Kernel& kernel) {
  std::vector<Accesses> of_buffers(kernel.buffers.size());
  collect(kernel.body, nullptr, of_buffers);
  auto words_in = [](int64_t count, DType dtype) {
    return count * std::max<int64_t>(itemsize(dtype) / itemsize(f32), 1);
  };
  int64_t spare = std::min(most_registers, registers_in_block / kernel.on_gpu().block / 2);
  for (const ir::Buffer& buffer : kernel.buffers) spare -= words_in(buffer.registers, buffer.dtype);
  for (size_t id = 0; id < kernel.buffers.size(); ++id) {
    ir::Buffer& buffer = kernel.buffers[id];
    const auto& [accesses, axis, are_private] = of_buffers[id];
    if (buffer.role != ir::Buffer::Role::scratch || buffer.registers > 0 || !are_private || axis == nullptr ||
        !ir::provably_at_most(axis->extent, registers_in_block))
      continue;
    const int64_t count = ir::rounds_of(*axis, kernel.on_gpu().skewed_by >= 0) * std::max(axis->unroll, 1);
    if (words_in(count, buffer.dtype) > spare) continue;
    spare -= words_in(count, buffer.dtype);
    buffer.registers = static_cast<int>(count);
    for (Statement* access : accesses) access->form = Statement::Form::plain;
  }
}

}  // namespace braze::fusion
