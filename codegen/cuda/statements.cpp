#include "codegen/cuda/statements.hpp"

#include "codegen/cuda/spelling.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::codegen::cuda {
namespace {

using Form = ir::GpuSchedule::Form;
using Kind = ir::Statement::Kind;

bool is_packed(const ir::Statement& each) { return each.form == ir::Statement::Form::packed; }

/// An axis of extent 1 shows none.
ir::Expr step_of(const ir::Expr& offset, const ir::Axis& axis) { return ir::stride_along(offset, axis.id).value(); }

}  // namespace

void StatementWriter::write_point() {
  for (size_t id = 0; id < kernel_.buffers.size(); ++id) {
    const ir::Buffer& buffer = kernel_.buffers[id];
    if (buffer.registers > 0) code_.line("{} b{}[{}] = {{}};", stored_type(buffer.dtype), id, buffer.registers);
  }
  ir::for_each_statement(kernel_.body, [&](const ir::Statement& statement) {
    if (statement.kind == Kind::running) code_.line("{} carry{}{{}};", value_type(statement.dtype), statement.result);
  });
  write(kernel_.body);
}

void StatementWriter::write(const ir::Block& block) {
  for (const ir::Statement& statement : block) write(statement);
}

void StatementWriter::write(const ir::Statement& statement) {
  switch (statement.kind) {
    case Kind::loop: return write_loop(statement);
    case Kind::store: return write_store(statement);
    case Kind::multiply: return write_multiply(statement);
    case Kind::barrier: return code_.line("meet<{}>();", threads_);
    case Kind::check:
      return code_.line("if (!{}) report(b{}, cast<i64>({}));", value_name(statement.operands[0]), statement.buffer,
                        value_name(statement.operands[1]));
    default: return define(statement, expression(statement));
  }
}

void StatementWriter::write_multiply(const ir::Statement& multiply) {
  const ir::Tile& tile = *multiply.tile;
  const ir::Axis& depth = tile.depth.front();
  const ir::Expr deep = step_of(tile.right.deep, depth);
  if (tile.instruction == ir::Tile::Instruction::tensor_cores) {
    return code_.line("multiply_fragments<{}, {}>(b{}, b{}, b{}, {}, {} != 0);",
                      spell(step_of(tile.right.across, tile.column)), spell(deep), multiply.buffer, tile.left.buffer,
                      tile.right.buffer, spell(depth.extent), spell(multiply.offset));
  }
  // Both factors are packed, and the second has the result's pitch.
  code_.line("multiply_tile<team>(b{}, b{}, b{}, {}, {}, {}, {}, {}, {}, {} != 0);", multiply.buffer, tile.left.buffer,
             tile.right.buffer, spell(tile.row.extent), spell(tile.column.extent), spell(depth.extent),
             spell(step_of(tile.left.across, tile.row)), spell(step_of(tile.left.deep, depth)),
             spell(deep == 0 ? step_of(tile.result, tile.row) : deep), spell(multiply.offset));
}

void StatementWriter::define(const ir::Statement& statement, const std::string& value) {
  code_.line("const {} {} = {};", value_type(statement.dtype), value_name(statement.result), value);
}

std::string StatementWriter::bounded(int buffer, const std::string& offset, std::string_view length) const {
  const std::optional<ir::Buffer::Bounds>& bounds = kernel_.buffers[buffer].bounds;
  if (!bounds) return offset;
  return fmt::format("bounded({}, {}, {}, {}, b{})", offset, length, spell(bounds->first), spell(bounds->count),
                     kernel_.bounds_report);
}

/// A thread has one for each step that it takes. In a fragment, those of its two rows take turns.
std::string StatementWriter::register_of(const ir::Statement& access) const {
  std::string index = "0";
  bool is_in_row = false;
  for (const ir::Axis* axis : shared_) {
    if (!access.offset.contains(ir::AtomKind::axis, axis->id)) continue;
    const std::string step =
        axis->unroll > 1 ? fmt::format("round{} * {} + k", axis->id, axis->unroll) : fmt::format("round{}", axis->id);
    index = std::exchange(is_in_row, true) ? fmt::format("({}) * {} + {}", step, ir::Fragments::rows_in_thread, index)
                                           : step;
  }
  return index;
}

std::string StatementWriter::element(const ir::Statement& access) const {
  if (kernel_.buffers[access.buffer].is_by_value) return fmt::format("b{}", access.buffer);
  if (is_in_registers(access)) return fmt::format("b{}[{}]", access.buffer, register_of(access));
  const std::string offset = bounded(access.buffer, spell(access.offset));
  // The scratch of single threads is interleaved, so that neighbours touch neighbouring elements.
  if (is_scratch(access.buffer) && !schedule_.scratch_is_on_chip && schedule_.form == Form::threads)
    return fmt::format("b{}[({}) * i64(step)]", access.buffer, offset);
  return fmt::format("b{}[{}]", access.buffer, offset);
}

std::string StatementWriter::expression(const ir::Statement& statement) const {
  std::vector<std::string> operands;
  std::ranges::transform(statement.operands, std::back_inserter(operands), value_name);
  switch (statement.kind) {
    case Kind::constant: return spell(statement.value);
    case Kind::index: return fmt::format("{}({})", value_type(statement.dtype), spell(statement.offset));
    case Kind::inside: return fmt::format("0 <= {0} && {0} < {1}", spell(statement.offset), spell(statement.extent));
    case Kind::apply: return spell(statement.op, operands, statement.dtype);
    case Kind::running:
      if (scanned_ != nullptr && statement.offset.contains(ir::AtomKind::axis, scanned_->id)) {
        return fmt::format("scan_team<{}, {}>({}, carry{}, {} == 0, turn)", scanned_->groups, spell(statement.combine),
                           operands[0], statement.result, spell(statement.offset, scanned_->id));
      }
      return fmt::format("carry{0} = {1} == 0 ? {2} : combine<{3}>(carry{0}, {2})", statement.result,
                         spell(statement.offset), operands[0], spell(statement.combine));
    case Kind::load:
      if (statement.form == ir::Statement::Form::transposed) return fmt::format("tile{}[lane][row]", statement.result);
      if (statement.predicate == ir::no_value) return element(statement);
      return fmt::format("{} ? {} : {}{{}}", value_name(statement.predicate), element(statement),
                         stored_type(statement.dtype));
    default: support::internal_error("a statement has no value");
  }
}

void StatementWriter::write_store(const ir::Statement& store) {
  std::vector<std::string> conditions;
  if (store.predicate != ir::no_value) conditions.push_back(value_name(store.predicate));
  if (scanned_ != nullptr) conditions.emplace_back("live");
  if (threads_ > 1 && !is_in_registers(store)) {
    conditions.push_back(fmt::format("lane % {} == 0", threads_));
    auto reads_it = [&](const ir::Statement& each) { return each.kind == Kind::load && each.buffer == store.buffer; };
    if (!is_scratch(store.buffer) && ir::any_statement(kernel_.body, reads_it)) code_.line("meet<{}>();", threads_);
  }
  const std::string guard =
      conditions.empty() ? "" : fmt::format("if ({}) ", support::join(conditions, std::identity(), " && "));
  const std::string value = value_name(store.operands[0]);
  const bool has_rivals = kernel_.buffers[store.buffer].role == ir::Buffer::Role::reduction || !shared_.empty();
  if (store.combine == ir::Combine::set) return code_.line("{}{} = {};", guard, element(store), value);
  if (has_rivals) {
    return code_.line("{}combine_atomically<{}, {}>(&{}, {});", guard, spell(store.combine), stored_type(store.dtype),
                      element(store), value);
  }
  code_.line("{0}{1} = combine<{2}, {3}>({1}, {4});", guard, element(store), spell(store.combine),
             value_type(store.dtype), value);
}

void StatementWriter::accumulate(std::span<const ir::Accumulator> accumulators, std::string_view guard) {
  for (const ir::Accumulator& each : accumulators) {
    code_.line("{0}{1} = combine<{2}>({1}, {3});", guard, value_name(each.result), spell(each.combine),
               value_name(each.input));
  }
}

void StatementWriter::write_loop(const ir::Statement& loop) {
  const ir::Axis& axis = loop.axis;
  for (const ir::Accumulator& each : loop.accumulators)
    code_.line("{} {} = {};", value_type(each.dtype), value_name(each.result),
               spell(identity(each.combine, each.dtype)));
  if (axis.across_lanes || axis.groups > 1) {
    const bool scans = std::ranges::any_of(loop.body, [&](const ir::Statement& each) {
      return each.kind == Kind::running && each.offset.contains(ir::AtomKind::axis, axis.id);
    });
    shared_.push_back(&axis);
    threads_ /= axis.groups;
    scans ? write_scanning_loop(loop) : write_shared_loop(loop);
    threads_ *= axis.groups;
    shared_.pop_back();
  } else {
    write_serial_loop(loop);
  }
  for (const ir::Accumulator& each : loop.accumulators) {
    if (each.is_joined)
      code_.line("{0} = reduce_team<{1}, {2}>({0}, turn);", value_name(each.result), threads_, spell(each.combine));
  }
}

void StatementWriter::write_serial_loop(const ir::Statement& loop) {
  for (const ir::Carry& each : loop.carries)
    code_.line("{} {} = {};", value_type(each.dtype), value_name(each.value), value_name(each.first));
  if (loop.form == ir::Statement::Form::conditional) {
    code_.open("while ({})", value_name(loop.carries.front().value));
  } else {
    code_.open("for ({0} axis{1} = 0; {2}axis{1} < {3}; ++axis{1})", counter_type(loop.axis.extent), loop.axis.id,
               loop.predicate == ir::no_value ? "" : value_name(loop.predicate) + " && ", spell(loop.axis.extent));
  }
  write(loop.body);
  accumulate(loop.accumulators);
  // One carry may be the next value of another.
  for (const ir::Carry& each : loop.carries) code_.line("const auto next{} = {};", each.value, value_name(each.next));
  for (const ir::Carry& each : loop.carries) code_.line("{} = next{};", value_name(each.value), each.value);
  code_.close();
}

void StatementWriter::write_shared_loop(const ir::Statement& loop) {
  const ir::Axis& axis = loop.axis;
  const int pack = std::max(axis.unroll, 1);
  const std::string_view type = counter_type(axis.extent);
  const std::string counter = pack > 1 ? "first" : fmt::format("axis{}", axis.id);
  const std::string start =
      fmt::format("lane / {} % {} * {}{}", threads_, axis.groups, pack, pack > 1 && is_skewed() ? " - skew" : "");
  auto names_a_register = [&](const ir::Statement& each) {
    return is_in_registers(each) && each.offset.contains(ir::AtomKind::axis, axis.id);
  };
  if (ir::any_statement(loop.body, names_a_register)) {
    code_.line("#pragma unroll");
    code_.open("for (int round{0} = 0; round{0} < {1}; ++round{0})", axis.id, ir::rounds_of(axis, is_skewed()));
    code_.line("const {} {} = {} + round{} * {};", type, counter, start, axis.id, axis.groups * pack);
    code_.line("if ({} >= {}) continue;", counter, spell(axis.extent));
  } else {
    code_.open("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", type, counter, start, spell(axis.extent),
               axis.groups * pack);
  }
  if (pack > 1) {
    write_packed(axis, loop.body, loop.accumulators);
  } else {
    write(loop.body);
    accumulate(loop.accumulators);
  }
  code_.close();
}

/// Threads past the end repeat the last step, since a scan needs all of them.
void StatementWriter::write_scanning_loop(const ir::Statement& loop) {
  const ir::Axis& axis = loop.axis;
  const std::string_view type = counter_type(axis.extent);
  const std::string extent = spell(axis.extent);
  code_.open("for ({} first = 0; first < {}; first += {})", type, extent, axis.groups);
  code_.line("const bool live = first + lane % {} < {};", axis.groups, extent);
  code_.line("const {} axis{} = live ? first + lane % {} : {} - 1;", type, axis.id, axis.groups, extent);
  scanned_ = &axis;
  write(loop.body);
  scanned_ = nullptr;
  accumulate(loop.accumulators, "if (live) ");
  code_.close();
}

void StatementWriter::write_packed(const ir::Axis& axis, const ir::Block& body,
                                   std::span<const ir::Accumulator> accumulators) {
  const int pack = axis.unroll;
  const bool is_whole =
      std::ranges::any_of(body, is_packed) ? is_aligned_ : !is_skewed() && ir::mod(axis.extent, pack) == 0;
  auto place_of = [&](const ir::Statement& access) {
    const std::string offset = spell(access.offset, axis.id);
    if (is_whole) return fmt::format("&b{}[{}]", access.buffer, bounded(access.buffer, offset, std::to_string(pack)));
    if (!kernel_.buffers[access.buffer].bounds) return fmt::format("&b{}[{}], part", access.buffer, offset);
    return fmt::format("&b{}[{} - part.from], part", access.buffer,
                       bounded(access.buffer, offset + " + part.from", "part.to - part.from"));
  };
  auto for_each_pack = [&](Kind kind, const std::function<void(size_t, const ir::Statement&)>& visit) {
    for (size_t i = 0; i < body.size(); ++i) {
      if (body[i].kind == kind && is_packed(body[i])) visit(i, body[i]);
    }
  };
  if (!is_whole)
    code_.line("const Part part = part_within<{}, {}>(first, {});", pack, counter_type(axis.extent),
               spell(axis.extent));
  for_each_pack(Kind::load, [&](size_t i, const ir::Statement& load) {
    code_.line("const auto p{} = load_pack<{}>({});", i, pack, place_of(load));
  });
  for_each_pack(Kind::store, [&](size_t i, const ir::Statement& store) {
    code_.line("Pack<{}, {}> p{}{{}};", stored_type(store.dtype), pack, i);
  });
  code_.line("#pragma unroll");
  code_.open("for (int k = 0; k < {}; ++k)", pack);
  if (!is_whole) code_.line("if (!part.has(k)) continue;");
  code_.line("const auto axis{} = first + k;", axis.id);
  for (size_t i = 0; i < body.size(); ++i) {
    if (!is_packed(body[i])) {
      write(body[i]);
    } else if (body[i].kind == Kind::load) {
      define(body[i], fmt::format("p{}.at[k]", i));
    } else {
      code_.line("p{}.at[k] = {};", i, value_name(body[i].operands[0]));
    }
  }
  accumulate(accumulators);
  code_.close();
  for_each_pack(Kind::store,
                [&](size_t i, const ir::Statement& store) { code_.line("store_pack(p{}, {});", i, place_of(store)); });
}

}  // namespace braze::codegen::cuda
