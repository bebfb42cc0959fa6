#include "codegen/cuda/statements.hpp"

#include "codegen/cuda/spelling.hpp"

namespace braze::codegen::cuda {
namespace {

using Form = ir::GpuSchedule::Form;
using Kind = ir::Statement::Kind;

bool any_statement(const ir::Block& block, const std::function<bool(const ir::Statement&)>& holds) {
  bool found = false;
  ir::for_each_statement(block, [&](const ir::Statement& statement) { found = found || holds(statement); });
  return found;
}

}  // namespace

void StatementWriter::write_point() {
  ir::for_each_statement(kernel_.body, [&](const ir::Statement& statement) {
    if (statement.kind == Kind::running) code_.line("{} carry{}{{}};", value_type(statement.dtype), statement.result);
  });
  if (schedule_.form != Form::teams) return write(kernel_.body, Runner::one);
  if (write_in_step(kernel_.body)) code_.line("meet<team>();");  // before the next point writes the scratch again
}

bool StatementWriter::write_in_step(const ir::Block& block) {
  auto fills_scratch = [&](const ir::Statement& each) {
    return each.kind == Kind::multiply || (each.kind == Kind::store && is_scratch(each.buffer));
  };
  for (const ir::Statement& statement : block) {
    write(statement, Runner::whole_team);
    if (fills_scratch(statement) || any_statement(statement.body, fills_scratch)) code_.line("meet<team>();");
  }
  return any_statement(block, fills_scratch);
}

void StatementWriter::write(const ir::Block& block, Runner runner) {
  for (const ir::Statement& statement : block) write(statement, runner);
}

void StatementWriter::write(const ir::Statement& statement, Runner runner) {
  if (statement.kind == Kind::loop) return write_loop(statement, runner);
  if (statement.kind == Kind::store) return write_store(statement, runner);
  if (const auto& tile = statement.tile) {
    // On a GPU both factors are packed, and the second has the result's pitch. An axis of extent 1 shows no step.
    auto step = [](const ir::Expr& offset, const ir::Axis& axis) { return ir::stride_along(offset, axis.id).value(); };
    const ir::Axis& depth = tile->depth.front();
    const ir::Expr pitch =
        step(tile->right.deep, depth) == 0 ? step(tile->result, tile->row) : step(tile->right.deep, depth);
    return code_.line("multiply_tile<team>(b{}, b{}, b{}, {}, {}, {}, {}, {}, {}, {} != 0);", statement.buffer,
                      tile->left.buffer, tile->right.buffer, spell(tile->row.extent), spell(tile->column.extent),
                      spell(depth.extent), spell(step(tile->left.across, tile->row)),
                      spell(step(tile->left.deep, depth)), spell(pitch), spell(statement.offset));
  }
  if (statement.kind != Kind::check) return define(statement, expression(statement, runner));
  code_.line("if (!{}) report(b{}, cast<i64>({}));", value_name(statement.operands[0]), statement.buffer,
             value_name(statement.operands[1]));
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

std::string StatementWriter::element(const ir::Statement& access) const {
  const std::string offset = bounded(access.buffer, spell(access.offset));
  // The scratch of single threads is interleaved, so that neighbours touch neighbouring elements.
  if (is_scratch(access.buffer) && !schedule_.scratch_is_on_chip && schedule_.form == Form::threads)
    return fmt::format("b{}[({}) * i64(step)]", access.buffer, offset);
  return fmt::format("b{}[{}]", access.buffer, offset);
}

std::string StatementWriter::expression(const ir::Statement& statement, Runner runner) const {
  std::vector<std::string> operands;
  std::ranges::transform(statement.operands, std::back_inserter(operands), value_name);
  switch (statement.kind) {
    case Kind::constant: return spell(statement.value);
    case Kind::index: return fmt::format("{}({})", value_type(statement.dtype), spell(statement.offset));
    case Kind::inside: return fmt::format("0 <= {0} && {0} < {1}", spell(statement.offset), spell(statement.extent));
    case Kind::apply: return spell(statement.op, operands, statement.dtype);
    case Kind::running:
      if (runner == Runner::live_lane && statement.offset.contains(ir::AtomKind::axis, scanned_axis_)) {
        return fmt::format("scan_team<team, {}>({}, carry{}, {} == 0)", spell(statement.combine), operands[0],
                           statement.result, spell(statement.offset, scanned_axis_));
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

void StatementWriter::write_store(const ir::Statement& store, Runner runner) {
  std::vector<std::string> conditions;
  if (store.predicate != ir::no_value) conditions.push_back(value_name(store.predicate));
  if (runner == Runner::live_lane) conditions.emplace_back("live");
  if (runner == Runner::whole_team) {
    conditions.emplace_back("lane == 0");
    auto reads_it = [&](const ir::Statement& each) { return each.kind == Kind::load && each.buffer == store.buffer; };
    if (!is_scratch(store.buffer) && any_statement(kernel_.body, reads_it)) code_.line("meet<team>();");
  }
  const std::string guard =
      conditions.empty() ? "" : fmt::format("if ({}) ", support::join(conditions, std::identity(), " && "));
  const std::string value = value_name(store.operands[0]);
  const bool has_rivals = kernel_.buffers[store.buffer].role == ir::Buffer::Role::reduction || runner == Runner::lane ||
                          runner == Runner::live_lane;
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

void StatementWriter::write_loop(const ir::Statement& loop, Runner runner) {
  const ir::Axis& axis = loop.axis;
  const std::string_view type = counter_type(axis.extent);
  for (const ir::Accumulator& each : loop.accumulators)
    code_.line("{} {} = {};", value_type(each.dtype), value_name(each.result),
               spell(identity(each.combine, each.dtype)));

  const bool scans = axis.across_lanes && std::ranges::any_of(loop.body, [&](const ir::Statement& each) {
                       return each.kind == Kind::running && each.offset.contains(ir::AtomKind::axis, axis.id);
                     });
  if (scans) {
    write_scanning_loop(loop);
  } else if (axis.unroll > 0) {
    code_.open("for ({} first = lane * pack; first < {}; first += team * pack)", type, spell(axis.extent));
    write_packed(axis, loop.body, loop.accumulators);
    code_.close();
  } else {
    const std::string guard = loop.predicate == ir::no_value ? "" : value_name(loop.predicate) + " && ";
    code_.open("for ({0} axis{1} = {2}; {5}axis{1} < {3}; axis{1} += {4})", type, axis.id,
               axis.across_lanes ? "lane" : "0", spell(axis.extent), axis.across_lanes ? "team" : "1", guard);
    if (multiplies_tiles(loop.body)) {
      write_in_step(loop.body);
    } else {
      write(loop.body, axis.across_lanes ? Runner::lane : runner);
    }
    accumulate(loop.accumulators);
    code_.close();
  }
  if (!axis.across_lanes) return;
  for (const ir::Accumulator& each : loop.accumulators)
    code_.line("{0} = reduce_team<team, {1}>({0});", value_name(each.result), spell(each.combine));
}

/// Threads past the end repeat the last step, since a scan needs all of them.
void StatementWriter::write_scanning_loop(const ir::Statement& loop) {
  const std::string_view type = counter_type(loop.axis.extent);
  const std::string extent = spell(loop.axis.extent);
  code_.open("for ({} first = 0; first < {}; first += team)", type, extent);
  code_.line("const bool live = first + lane < {};", extent);
  code_.line("const {} axis{} = live ? first + lane : {} - 1;", type, loop.axis.id, extent);
  scanned_axis_ = loop.axis.id;
  write(loop.body, Runner::live_lane);
  accumulate(loop.accumulators, "if (live) ");
  code_.close();
}

void StatementWriter::write_packed(const ir::Axis& axis, const ir::Block& body,
                                   std::span<const ir::Accumulator> accumulators) {
  auto for_each_pack = [&](Kind kind, const std::function<void(size_t, const ir::Statement&)>& visit) {
    for (size_t i = 0; i < body.size(); ++i) {
      if (body[i].kind == kind && body[i].form == ir::Statement::Form::packed) visit(i, body[i]);
    }
  };
  for_each_pack(Kind::load, [&](size_t i, const ir::Statement& load) {
    code_.line("const auto p{} = load_pack<pack>(&b{}[{}]);", i, load.buffer,
               bounded(load.buffer, spell(load.offset, axis.id), "pack"));
  });
  for_each_pack(Kind::store, [&](size_t i, const ir::Statement& store) {
    code_.line("Pack<{}, pack> p{};", stored_type(store.dtype), i);
  });
  code_.line("#pragma unroll");
  code_.open("for (int k = 0; k < pack; ++k)");
  code_.line("const auto axis{} = first + k;", axis.id);
  for (size_t i = 0; i < body.size(); ++i) {
    if (body[i].form != ir::Statement::Form::packed) {
      write(body[i], schedule_.form == Form::teams ? Runner::lane : Runner::one);
    } else if (body[i].kind == Kind::load) {
      define(body[i], fmt::format("p{}.at[k]", i));
    } else {
      code_.line("p{}.at[k] = {};", i, value_name(body[i].operands[0]));
    }
  }
  accumulate(accumulators);
  code_.close();
  for_each_pack(Kind::store, [&](size_t i, const ir::Statement& store) {
    code_.line("store_pack(&b{}[{}], p{});", store.buffer, bounded(store.buffer, spell(store.offset, axis.id), "pack"),
               i);
  });
}

}  // namespace braze::codegen::cuda
