#include <algorithm>
#include <unordered_map>

#include "ir/kernel/kernel.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

using Kind = Statement::Kind;
using Role = Buffer::Role;

using support::require;

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel) {}

  void run() {
    for (const Buffer& buffer : kernel_.buffers) verify(buffer.elements);
    for (const Axis& axis : kernel_.grid) {
      require(!is_across_lanes_, "only the last axis of the grid may be across lanes");
      enter(axis);
    }
    verify(kernel_.body);
    const auto* on_cpu = std::get_if<CpuSchedule>(&kernel_.schedule);
    if (on_cpu == nullptr) return;
    require(on_cpu->tiles.size() == kernel_.grid.size(), "the schedule needs a tile for each axis of the grid");
    require(!is_across_lanes_ || (on_cpu->scratch_lanes == on_cpu->width * kernel_.grid.back().unroll &&
                                  on_cpu->tiles.back() % on_cpu->scratch_lanes == 0),
            "a tile must hold a whole number of the vectors in flight");
  }

 private:
  void verify(const Expr& expr) const {
    for_each_atom(expr, [&](const Atom& atom) {
      if (atom.kind == AtomKind::symbol) require(atom.id < std::ssize(kernel_.scalars), "a scalar is not declared");
      if (atom.kind == AtomKind::axis) require(std::ranges::count(axes_, atom.id) > 0, "an axis is not in scope");
      if (atom.kind == AtomKind::loaded) require(is_integer(dtype_of(atom.id)), "an index is no integer");
    });
  }

  DType dtype_of(Value value) const {
    const auto found = values_.find(value);
    if (found == values_.end()) support::fail("v{} is not in scope", value);
    return found->second;
  }

  void define(Value value, DType dtype) {
    if (!values_.emplace(value, dtype).second) support::fail("v{} is defined twice", value);
    defined_.push_back(value);
  }

  const Buffer& buffer(int id) const {
    require(id >= 0 && id < std::ssize(kernel_.buffers), "a buffer is not declared");
    return kernel_.buffers[id];
  }

  void enter(const Axis& axis) {
    verify(axis.extent);
    require(!axis.across_lanes || !std::exchange(is_across_lanes_, true), "two nested axes are across lanes");
    require(axis.across_lanes || axis.unroll == 0 || axis.extent == axis.unroll ||
                std::holds_alternative<GpuSchedule>(kernel_.schedule),
            "a loop is unrolled only as a whole");
    axes_.push_back(axis.id);
  }

  void verify_loop(const Statement& loop) {
    for (const Carry& each : loop.carries) define(each.value, dtype_of(each.first));
    require(loop.form != Statement::Form::conditional || (!loop.carries.empty() && loop.carries[0].dtype == boolean),
            "a loop has no condition");
    const size_t outer = defined_.size();
    enter(loop.axis);
    verify(loop.body);
    for (const Carry& each : loop.carries)
      require(dtype_of(each.first) == each.dtype && dtype_of(each.next) == each.dtype, "a carry changes its dtype");
    for (const Accumulator& each : loop.accumulators)
      require(dtype_of(each.input) == each.dtype, "an accumulator has another dtype than its input");
    for (; defined_.size() > outer; defined_.pop_back()) values_.erase(defined_.back());
    axes_.pop_back();
    is_across_lanes_ &= !loop.axis.across_lanes;
    for (const Accumulator& each : loop.accumulators) define(each.result, each.dtype);
  }

  void verify_tile(Tile tile, int result) {
    require(buffer(result).role == Role::scratch, "a tile is multiplied into scratch only");
    const size_t outer = axes_.size();
    for (const Axis& axis : {tile.row, tile.column}) enter(axis);
    for (const Axis& axis : tile.depth) enter(axis);
    const DType dtype = buffer(result).dtype;
    const DType right = buffer(tile.right.buffer).dtype;
    const DType left = buffer(tile.left.buffer).dtype;
    if (tile.codes) {
      require(left == i8 && (right == i8 || right == u8) && dtype == f32, "a tile with codes multiplies no bytes");
    } else if (tile.instruction == Tile::Instruction::tensor_cores) {
      require(is_half(right) && (left == right || left == f32) && dtype == f32 && buffer(result).registers > 0 &&
                  buffer(tile.left.buffer).registers > 0,
              "a tile does not suit the tensor cores");
    } else {
      require(tile.interleaving() == 2 ? left == bf16 && right == bf16 && dtype == f32
                                       : left == dtype && (right == dtype || (is_half(right) && dtype == f32)),
              "a factor has another dtype than its tile");
    }
    for (const Tile::Factor* factor : tile.factors()) {
      buffer(factor->buffer);
      verify(factor->across);
      verify(factor->deep);
    }
    verify(tile.result);
    for (const auto& [id, offset] : tile.prefetches) {
      buffer(id);
      verify(offset);
    }
    axes_.resize(outer);
  }

  void verify(const Block& block) {
    for (const Statement& s : block) {
      verify(s.offset);
      verify(s.extent);
      for (const Value operand : s.operands) dtype_of(operand);
      require(s.predicate == no_value || dtype_of(s.predicate) == boolean, "a predicate is no boolean");
      if (s.accesses_memory()) require(buffer(s.buffer).stored_dtype() == s.dtype, "an access has a wrong dtype");
      if (s.kind == Kind::store) {
        require(buffer(s.buffer).role != Role::input, "an input is stored to");
        require(s.operands.size() == 1 && dtype_of(s.operands[0]) == s.dtype, "a store has a wrong operand");
      }
      if (s.kind == Kind::apply)
        require(is_elementwise(s.op) && std::ssize(s.operands) == describe(s.op).operands, "a primitive is misapplied");
      if (s.kind == Kind::check) require(buffer(s.buffer).role == Role::report, "a check has no report");
      if (s.kind == Kind::loop) verify_loop(s);
      if (s.kind == Kind::multiply) verify_tile(*s.tile, s.buffer);
      if (s.result != no_value) define(s.result, s.dtype);
    }
  }

  const Kernel& kernel_;
  std::vector<int> axes_;
  bool is_across_lanes_ = false;
  std::unordered_map<Value, DType> values_;
  std::vector<Value> defined_;  // the keys of those, in order
};

}  // namespace

void verify(const Kernel& kernel, std::string_view maker) {
  try {
    Verifier(kernel).run();
  } catch (const Error& error) {
    support::internal_error(fmt::format("{} made a faulty kernel: {}", maker, error.what()));
  }
}

}  // namespace braze::ir
