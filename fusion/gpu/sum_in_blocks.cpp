// As for the gradient of a norm's weight, or attention's sum over many keys. The old teams become the groups of a
// block:
//
//   for group, shared out {  own = 0;  for its rows { the old body, which adds to own }  of_groups[group] = own  }
//   for each element, shared out {  add the sum of of_groups to the buffer, atomically  }
#include <algorithm>
#include <utility>

#include "fusion/gpu/gpu.hpp"
#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Axis;
using ir::Block;
using ir::Expr;
using ir::Statement;
using ir::Value;
using Kind = Statement::Kind;

constexpr int widest_block = 256;
constexpr int64_t most_rows = 128;                  // of a sum in f32, as build_loops has it
constexpr double most_bytes_of_groups = 16 * 1024;  // so that several blocks share a multiprocessor

class BlockSummer {
 public:
  explicit BlockSummer(ir::Kernel& kernel) : kernel_(kernel), schedule_(std::get<ir::GpuSchedule>(kernel.schedule)) {
    for (const Axis& axis : kernel.grid) axis_count_ = std::max(axis_count_, axis.id + 1);
    ir::for_each_statement(kernel.body, [&](const Statement& each) {
      axis_count_ = std::max(axis_count_, each.axis.id + 1);
      value_count_ = std::max(value_count_, each.result + 1);
      for (const ir::Accumulator& accumulator : each.accumulators)
        value_count_ = std::max(value_count_, accumulator.result + 1);
      for (const ir::Carry& carry : each.carries) value_count_ = std::max(value_count_, carry.value + 1);
    });
  }

  /// What one point adds to elements that all points along the axis add to.
  ir::Estimate summed_bytes(const Axis& axis) const {
    if (ir::any_statement(kernel_.body, [&](const Statement& each) {
          return each.axis.extent.contains(ir::AtomKind::axis, axis.id);
        }))
      return 0;
    ir::Estimate bytes = 0;
    for (const Statement& each : kernel_.body) {
      if (is_summed(each, axis)) bytes += static_cast<double>(itemsize(each.dtype));
      for (const Statement& store : each.body) {
        if (takes_own_sums(each) && is_summed(store, axis))
          bytes += ir::estimate(each.axis.extent * itemsize(kernel_.buffers[store.buffer].dtype));
      }
    }
    return bytes;
  }

  void run(Axis& axis, const GpuTuning& tuning) {
    int groups = schedule_.team <= ir::warp ? widest_block / schedule_.team : 1;
    while (groups * schedule_.team > ir::warp && groups > 1 &&
           seems(summed_bytes(axis) * groups > most_bytes_of_groups))
      groups /= 2;
    const Expr share = ir::min(ir::max(ir::floordiv(schedule_.tasks, tuning.filling_blocks * groups), 1),
                               ir::min(ir::ceildiv(axis.extent, groups), most_rows));
    if (share * groups == 1) return;

    schedule_.block = schedule_.team *= groups;
    group_ = {axis_count_++, groups, false, 0, groups};
    Block body = std::exchange(kernel_.body, {});
    std::vector<ir::Accumulator> of_rows = take_sums(body, axis);

    const Axis whole = axis;
    const Expr length = ir::max(share, 1);
    axis = {axis_count_++, ir::ceildiv(whole.extent, length * groups)};
    const Expr start = (axis.variable() * groups + group_.variable()) * length;
    const Axis rows{axis_count_++, ir::mod(whole.extent, length * groups) == 0
                                       ? length
                                       : ir::max(ir::min(whole.extent - start, length), 0)};
    ir::for_each_statement(body, [&](Statement& each) {
      each.offset = ir::substitute_axis(each.offset, whole.id, start + rows.variable());
      each.extent = ir::substitute_axis(each.extent, whole.id, start + rows.variable());
    });
    before_.push_back(loop(rows, std::move(body), std::move(of_rows)));
    append(before_, std::move(after_));
    kernel_.body = {loop(group_, std::move(before_))};
    append(kernel_.body, std::move(last_));
    place_in_registers(kernel_);
    give_groups_their_scratch();
  }

 private:
  bool is_summed(const Statement& store, const Axis& axis) const {
    return store.kind == Kind::store && kernel_.buffers[store.buffer].role == ir::Buffer::Role::reduction &&
           store.combine != ir::Combine::set && store.predicate == ir::no_value &&
           !store.offset.contains(ir::AtomKind::loaded) && !store.offset.contains(ir::AtomKind::axis, axis.id);
  }
  static bool takes_own_sums(const Statement& loop) {
    return loop.axis.across_lanes && ir::is_straight(loop.body) && !loop.axis.extent.contains(ir::AtomKind::axis);
  }

  Value define(Block& block, Statement statement) {
    statement.result = value_count_++;
    return block.emplace_back(std::move(statement)).result;
  }
  int add_scratch(DType dtype, const Expr& elements) {
    kernel_.buffers.push_back({ir::Buffer::Role::scratch, dtype, elements});
    return static_cast<int>(kernel_.buffers.size()) - 1;
  }
  Value load(Block& block, int buffer, const Expr& offset) {
    return define(block,
                  {.kind = Kind::load, .dtype = kernel_.buffers[buffer].dtype, .buffer = buffer, .offset = offset});
  }
  Statement store(int buffer, const Expr& offset, Value value) const {
    return {.kind = Kind::store,
            .dtype = kernel_.buffers[buffer].dtype,
            .operands = {value},
            .buffer = buffer,
            .offset = offset};
  }
  Axis like(Axis axis) {
    axis.id = axis_count_++;
    return axis;
  }

  /// Takes the stores out of the body. Those of single values become the accumulators that it returns.
  std::vector<ir::Accumulator> take_sums(Block& body, const Axis& axis) {
    std::vector<ir::Accumulator> of_rows;
    for (Statement& each : body) {
      if (is_summed(each, axis)) {
        of_rows.push_back({value_count_++, each.operands[0], each.combine, each.dtype});
        after_.push_back(store(join_groups(each, {-1, 1}, each.dtype), group_.variable(), of_rows.back().result));
      }
      if (!takes_own_sums(each)) continue;
      for (Statement& inner : std::exchange(each.body, {})) {
        is_summed(inner, axis) ? add_to_own(each.body, inner, each.axis) : each.body.push_back(std::move(inner));
      }
    }
    std::erase_if(body, [&](const Statement& each) { return is_summed(each, axis); });
    return of_rows;
  }

  void add_to_own(Block& body, const Statement& sum, const Axis& lanes) {
    const DType dtype = kernel_.buffers[sum.buffer].dtype;
    const int own = add_scratch(dtype, lanes.extent);
    Value term = sum.operands[0];
    if (dtype != sum.dtype)
      term = std::ranges::find(body, term, &Statement::result)->operands[0];  // before it was widened
    const Value old = load(body, own, lanes.variable());
    const Value next =
        define(body, {.kind = Kind::apply, .dtype = dtype, .op = to_op(sum.combine), .operands = {old, term}});
    body.push_back(store(own, lanes.variable(), next));

    Statement clear = loop(like(lanes), {});
    const Value identity = define(clear.body, {.dtype = dtype, .value = ir::identity(sum.combine, dtype)});
    clear.body.push_back(store(own, clear.axis.variable(), identity));
    before_.push_back(std::move(clear));

    Statement pass_on = loop(like(lanes), {});
    const Value total = load(pass_on.body, own, pass_on.axis.variable());
    pass_on.body.push_back(
        store(join_groups(sum, lanes, dtype), group_.variable() * lanes.extent + pass_on.axis.variable(), total));
    after_.push_back(std::move(pass_on));
  }

  /// Returns the scratch with a row for each group.
  int join_groups(Statement sum, const Axis& lanes, DType dtype) {
    const int buffer = of_groups_.emplace_back(add_scratch(dtype, group_.extent * lanes.extent));
    Statement elements = loop({axis_count_++, lanes.extent, true, 0, schedule_.team}, {});
    Statement groups = loop({axis_count_++, group_.extent}, {});
    const Value part = load(groups.body, buffer, groups.axis.variable() * lanes.extent + elements.axis.variable());
    sum.operands = {groups.accumulators.emplace_back(ir::Accumulator{value_count_++, part, sum.combine, dtype}).result};
    elements.body.push_back(std::move(groups));
    if (dtype != sum.dtype)
      sum.operands = {define(elements.body,
                             {.kind = Kind::apply, .dtype = sum.dtype, .op = ir::Op::cast, .operands = sum.operands})};
    if (lanes.id >= 0) sum.offset = ir::substitute_axis(sum.offset, lanes.id, elements.axis.variable());
    elements.body.push_back(std::move(sum));
    last_.push_back(std::move(elements));
    return buffer;
  }

  void give_groups_their_scratch() {
    for (int id = 0; id < std::ssize(kernel_.buffers); ++id) {
      ir::Buffer& buffer = kernel_.buffers[id];
      if (buffer.role != ir::Buffer::Role::scratch || buffer.registers > 0 || std::ranges::count(of_groups_, id) > 0)
        continue;
      const Expr pitch = ir::scratch_pitch(buffer.elements, buffer.dtype);
      buffer.elements = pitch * group_.extent;
      ir::for_each_statement(kernel_.body, [&](Statement& each) {
        if (each.accesses_memory() && each.buffer == id) each.offset += group_.variable() * pitch;
      });
    }
  }

  ir::Kernel& kernel_;
  ir::GpuSchedule& schedule_;
  int axis_count_ = 0;
  Value value_count_ = 0;
  Axis group_;
  Block before_, after_;  // the rows of a group
  Block last_;
  std::vector<int> of_groups_;
};

}  // namespace

void sum_in_blocks(ir::Kernel& kernel, const GpuTuning& tuning) {
  BlockSummer summer(kernel);
  Axis* longest = nullptr;
  for (Axis& axis : kernel.grid) {
    if (seems(summer.summed_bytes(axis) > 0) &&
        (longest == nullptr || seems(ir::estimate(axis.extent) > ir::estimate(longest->extent))))
      longest = &axis;
  }
  if (longest != nullptr) summer.run(*longest, tuning);
}

}  // namespace braze::fusion
