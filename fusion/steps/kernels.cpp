// The passes over a plan's kernels.
#include <algorithm>
#include <unordered_map>

#include <utility>
#include "fusion/gpu/gpu.hpp"
#include "fusion/schedule/schedule.hpp"
#include "fusion/steps/steps.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using Role = ir::Buffer::Role;

/// Visits each offset that holds the constant part of an address, with its buffer.
template <class Visit>
void for_each_offset(ir::Kernel& kernel, const Visit& visit) {
  ir::for_each_statement(kernel.body, [&](ir::Statement& statement) {
    if (statement.accesses_memory() || statement.kind == ir::Statement::Kind::prefetch)
      visit(statement.buffer, statement.offset);
    if (!statement.tile) return;
    ir::Tile tile = *statement.tile;
    for (ir::Tile::Factor* factor : tile.factors()) visit(factor->buffer, factor->across);
    for (auto& [buffer, offset] : tile.prefetches) visit(buffer, offset);
    statement.tile = std::make_shared<const ir::Tile>(std::move(tile));
  });
}

/// Gives each part of an input that the kernel reads apart from the others a buffer of its own. Else `x[i] - x[0]`
/// would hold the distance between its rows.
void split_inputs(ir::Kernel& kernel, ir::Launch& launch) {
  constexpr size_t most_parts = 8;  // each takes a register
  if (ir::multiplies_tiles(kernel.body)) return;
  std::map<int, std::multimap<int64_t, ir::Statement*>> loads;  // by buffer, and by the lowest offset
  ir::for_each_statement(kernel.body, [&](ir::Statement& each) {
    if (each.accesses_memory() && kernel.buffers[each.buffer].role == Role::input)
      loads[each.buffer].emplace(ir::range_of(each.offset).low, &each);
  });
  for (const auto& [buffer, in_order] : loads) {
    std::vector<std::vector<ir::Statement*>> parts;
    int64_t end = 0;
    for (const auto& [low, load] : in_order) {
      if (parts.empty() || low > end) parts.emplace_back();
      parts.back().push_back(load);
      end = std::max(end, ir::range_of(load->offset).high);
    }
    for (size_t part = 1; part < parts.size() && parts.size() <= most_parts; ++part) {
      for (ir::Statement* load : parts[part]) load->buffer = static_cast<int>(kernel.buffers.size());
      kernel.buffers.push_back(kernel.buffers[buffer]);
      launch.bindings.push_back(launch.bindings[buffer]);
    }
  }
}

/// A graph would keep the numbers of the call that it was recorded in, so its kernels find them in memory.
void pass_numbers_by_value(ir::Kernel& kernel, const ir::Launch& launch, const ir::Function& function,
                           const ir::Plan& plan) {
  if (&function != plan.functions.data() || function.steps.size() >= ir::fewest_replayed_steps ||
      kernel.on_gpu().takes_table)
    return;
  for (size_t id = 0; id < kernel.buffers.size(); ++id) {
    if (kernel.buffers[id].role != Role::input) continue;
    const ir::Array& array = function.arrays[launch.bindings[id].index];
    kernel.buffers[id].is_by_value = array.role == ir::Array::Role::parameter && array.type.elements() == 1 &&
                                     std::ranges::binary_search(plan.uploads, array.position);
  }
}

}  // namespace

void make_kernels(Program& program) {
  program.plan.kernels.resize(program.nests.size());
  program.plan.for_each_launch([&](ir::Launch& launch, const auto&...) {
    program.plan.kernels[launch.kernel] = canonicalize(std::exchange(program.nests[launch.kernel], {}), launch);
  });
  program.nests.clear();
}

void hoist_offsets(Program& program) {
  program.plan.for_each_launch([&](ir::Launch& launch, const auto&...) {
    ir::Kernel& kernel = program.plan.kernels[launch.kernel];
    split_inputs(kernel, launch);
    std::map<int, int64_t> least;
    for_each_offset(kernel, [&](int buffer, const ir::Expr& offset) {
      int64_t& known = least.try_emplace(buffer, offset.constant()).first->second;
      known = std::min(known, offset.constant());
    });
    for (const auto& [id, offset] : least) {
      const ir::Buffer& buffer = kernel.buffers[id];
      const int64_t unit = std::max<int64_t>(program.target.alignment / itemsize(buffer.dtype), 1);
      // The launch fills or copies any other as a whole.
      if ((buffer.role == Role::input || buffer.role == Role::output) && !buffer.initial)
        launch.bindings[id].offset = std::max<int64_t>(offset, 0) / unit * unit;
    }
    for_each_offset(kernel, [&](int buffer, ir::Expr& offset) { offset += -launch.bindings[buffer].offset; });
  });
}

void schedule_kernels(Program& program) {
  program.plan.for_each_launch([&](ir::Launch& launch, const ir::Function& function, const ir::Step& step) {
    ir::Kernel& kernel = program.plan.kernels[launch.kernel];
    if (program.target.kind == Device::Kind::cpu) return schedule_for_cpu(kernel, program.target.cores);
    auto is_callers = [&](int array) { return function.arrays[array].role == ir::Array::Role::parameter; };
    schedule_for_gpu(kernel, program.target, std::ranges::any_of(program.plan.accesses_of(step).written, is_callers));
    launch.bindings.resize(kernel.buffers.size());  // for new scratch
    pass_numbers_by_value(kernel, launch, function, program.plan);
  });
}

void share_kernels(Program& program) {
  std::vector<ir::Kernel> all = std::exchange(program.plan.kernels, {});
  std::unordered_map<std::string, int> known;
  program.plan.for_each_launch([&](ir::Launch& launch, const auto&...) {
    const auto [entry, is_new] = known.try_emplace(print(all[launch.kernel]), known.size());
    if (is_new) program.plan.kernels.push_back(std::move(all[launch.kernel]));
    launch.kernel = entry->second;
  });
}

}  // namespace braze::fusion
