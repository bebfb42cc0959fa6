#include "ir/kernel/text.hpp"

#include "ir/expr/bounds.hpp"

namespace braze::ir {
namespace {

using Kind = Statement::Kind;

void syntax(Syntax& io, std::vector<Axis>& axes, std::string_view opening) {
  io.list(opening, ", ", axes, [&](Axis& axis, size_t) { syntax(io, axis); });
}

void tile_syntax(Syntax& io, Statement& multiply) {
  Tile tile = multiply.tile ? *multiply.tile : Tile();
  syntax(io, tile.row);
  io(", ");
  syntax(io, tile.column);
  syntax(io, tile.depth, " over ");
  auto factor = [&](std::string_view opening, Tile::Factor& each) {
    io(opening, each.buffer, "[", each.across, "; ", each.deep, "]");
  };
  io(": b", multiply.buffer, "[", tile.result, "]");
  factor(" += b", tile.left);
  factor(" @ b", tile.right);
  io(" from ", multiply.offset, " == 0");
  if (io.optional(" in words ", tile.codes.has_value())) {
    Tile::Codes& codes = tile.codes ? *tile.codes : tile.codes.emplace();
    io(codes.pitch, " apart");
    if (io.optional(" less", codes.excess.buffer >= 0)) factor(" b", codes.excess);
    factor(" scaled by b", codes.left_scales);
    factor(" and b", codes.right_scales);
  }
  io.choice(tile.instruction, {"", " by dot products", " by matrices", " on tensor cores", " by signed dot products"});
  if (io.optional(" holding ", tile.height != 0)) io(tile.height, " by ", tile.width);
  io.option(" in panels of ", tile.panel);
  io.option(" streaming ahead by ", tile.lookahead);
  io.flag(" once", tile.is_read_once);
  io.flag(" reading ahead", tile.prefetches_rows);
  io.list(" prefetching b", ", b", tile.prefetches,
          [&](Tile::Prefetch& each, size_t) { io(each.buffer, "[", each.offset, "]"); });
  if (io.is_parsing()) multiply.tile = std::make_shared<const Tile>(std::move(tile));
}

void syntax(Syntax& io, Statement& s) {
  auto operands = [&](std::string_view opening) {
    io.list(opening, ", v", s.operands, [&](Value& operand, size_t) { io(operand); });
  };
  if (io.optional("v", s.result != no_value)) io(s.result, " = ");
  io.choice(s.kind, {"constant ", "index ", "inside ", "", "running", "load ", "store", "check", "for ", "multiply ",
                     "prefetch ", "barrier"});
  io.option(".", s.combine, Combine::set);
  switch (s.kind) {
    case Kind::constant:
      io.scalar(s.value);
      if (io.is_parsing()) s.dtype = s.value.dtype();
      return io("\n");
    case Kind::index: io(s.offset); break;
    case Kind::inside: io(s.offset, " < ", s.extent); break;
    case Kind::apply: io(s.op), operands(" v"); break;
    case Kind::running: operands(" v"), io(" from ", s.offset, " == 0"); break;
    case Kind::load:
    case Kind::prefetch: io("b", s.buffer, "[", s.offset, "]"), io.option(" among ", s.extent); break;
    case Kind::store: io(" b", s.buffer, "[", s.offset, "]"), operands(", v"); break;
    case Kind::check: return operands(" v"), io(" in b", s.buffer, "\n");
    case Kind::barrier: return io("\n");
    case Kind::loop: syntax(io, s.axis); break;
    case Kind::multiply: tile_syntax(io, s); break;
  }
  io.option(" if v", s.predicate, no_value);
  io.choice(s.form, {"", " transposed", " packed", " in squares by rows", " in squares by columns",
                     " while the first holds", " mostly below", " mostly within", " mostly above"});
  if (s.kind != Kind::loop) return io(" : ", s.dtype, "\n");
  io.list(" carrying v", ", v", s.carries,
          [&](Carry& each, size_t) { io(each.value, " = v", each.first, " then v", each.next, " : ", each.dtype); });
  syntax(io, s.body);
  io.list(" v", ", v", s.accumulators, [&](Accumulator& each, size_t) {
    io(each.result, " = ", each.combine, " of v", each.input, " : ", each.dtype);
    io.flag(" joined", each.is_joined);
  });
  io("\n");
}

void syntax(Syntax& io, CpuSchedule& schedule) {
  io(schedule.width, " lanes, tiles ", schedule.tiles, ", tasks ", schedule.tasks, ", work ", schedule.work);
  io.option(", private points ", schedule.scratch_lanes, 1);
  io.option(", spare bytes ", schedule.spare_bytes);
}

void syntax(Syntax& io, GpuSchedule& schedule) {
  io.choice(schedule.form, {"threads", "teams", "tiles"});
  io.option(" of ", schedule.team, 1);
  io.option(" along ", schedule.tiled_axes);
  io(", block ", schedule.block, ", tasks ", schedule.tasks);
  io.option(", skewed by b", schedule.skewed_by, -1);
  if (io.optional(", packs of ", schedule.pack > 1))
    io(schedule.pack, " in ", schedule.packed_buffers, " that divide ", schedule.multiples, " for tasks ",
       schedule.packed_tasks);
  io.flag(", off chip", schedule.scratch_is_on_chip, false);
  io.flag(", takes a table", schedule.takes_table);
  io.flag(", stops on failure", schedule.stops_on_failure);
}

template <class Schedule>
void schedule_syntax(Syntax& io, Kernel& kernel, std::string_view opening) {
  if (!io.optional(opening, std::holds_alternative<Schedule>(kernel.schedule))) return;
  syntax(io, io.is_parsing() ? kernel.schedule.emplace<Schedule>() : std::get<Schedule>(kernel.schedule));
  io("\n");
}

}  // namespace

void syntax(Syntax& io, Axis& axis) {
  io("i", axis.id, " < ", axis.extent);
  io.flag(" across lanes", axis.across_lanes);
  io.option(" unrolled ", axis.unroll);
  io.option(" shared by ", axis.groups, 1);
  if (io.is_parsing()) io.declare(axis.variable());
}

void syntax(Syntax& io, Buffer& buffer) {
  io.choice(buffer.role, {"input", "output", "reduction", "scratch", "report"});
  if (buffer.role == Buffer::Role::report) return;
  io.option(".", buffer.combine, Combine::set);
  io(" ", buffer.dtype);
  if (io.optional("[", buffer.elements != 0)) io(buffer.elements, "]");
  io.flag(" in f64", buffer.sums_in_f64);
  io.flag(" streamed", buffer.is_streamed);
  io.option(" in registers ", buffer.registers);
  io.flag(" by value", buffer.is_by_value);
  if (io.optional(" from ", buffer.initial.has_value()))
    io.scalar(buffer.initial ? *buffer.initial : buffer.initial.emplace());
  if (!io.optional(" held to ", buffer.bounds.has_value())) return;
  auto& [first, count] = buffer.bounds ? *buffer.bounds : buffer.bounds.emplace();
  io(count, " at ", first);
}

void syntax(Syntax& io, Block& block) {
  io.block(block, [&](Statement& statement, size_t) { syntax(io, statement); });
}

void syntax(Syntax& io, Kernel& kernel) {
  io.start_scope();
  io("kernel(");
  io.list("s", ", s", kernel.scalars, [&](Expr& scalar, size_t id) {
    io.label("", id);
    const bool is_signed = io.optional(": integer", range_of(scalar).low < 0);
    if (!is_signed) io(": size");
    if (io.is_parsing()) io.declare(scalar = is_signed ? Expr::signed_symbol(id) : Expr::symbol(id));
  });
  io.optional("; ", !kernel.scalars.empty());
  io.list("b", ", b", kernel.buffers, [&](Buffer& buffer, size_t id) {
    io.label("", id);
    io(": ");
    syntax(io, buffer);
  });
  io(")");
  io.option(" reports to b", kernel.bounds_report, -1);
  syntax(io, kernel.grid, " over ");
  syntax(io, kernel.body);
  schedule_syntax<CpuSchedule>(io, kernel, " on the CPU: ");
  schedule_syntax<GpuSchedule>(io, kernel, " on a GPU: ");
  if (kernel.schedule.index() == 0) io("\n");
}

std::string print(const Kernel& kernel) {
  return Syntax::print(kernel, [](Syntax& io, Kernel& each) { syntax(io, each); });
}

Kernel parse_kernel(std::string_view text) { return Syntax::parse<Kernel>(text, syntax); }

}  // namespace braze::ir
