#include "driver/passes.hpp"

#include <algorithm>
#include <ranges>

#include "fusion/attention/tile_attention.hpp"
#include "fusion/constants/narrowing.hpp"
#include "fusion/matmul/contraction.hpp"
#include "fusion/steps/steps.hpp"
#include "ir/graph/verify.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

using namespace fusion;

/// What a pass leaves, which says how to verify and print it.
enum class Level : uint8_t { graph, outlines, stages, groups, loops, plan };

struct Pass {
  std::string_view name;
  Level level;
  void (*run)(Program&);
  bool (*applies)(const Program&) = [](const Program&) { return true; };
};

void replace_graph(Program& program, ir::Graph made) {
  verify_interface(made, program.graph, "a pass");
  program.graph = std::move(made);
}

template <ir::Graph (*pass)(const ir::Graph&)>
void on_graph(Program& program) {
  replace_graph(program, pass(program.graph));
}

template <ir::Graph (*pass)(const ir::Graph&, const Target&)>
void for_target(Program& program) {
  replace_graph(program, pass(program.graph, program.target));
}

template <void (*pass)(Unit&)>
void on_units(Program& program) {
  for (Unit& unit : program.units) {
    if (!unit.problems) pass(unit);
  }
}

template <void (*pass)(LoopNests&)>
void on_nests(Program& program) {
  for (LoopNests& kernel : program.nests) {
    if (!kernel.nests.empty()) pass(kernel);
  }
}

bool has_regions(const Program& program) {
  return std::ranges::any_of(program.graph.nodes, [](const ir::Node& node) { return !node.regions.empty(); });
}
bool has_constants(const Program& program) {
  return std::ranges::count(program.graph.parameters, ir::Parameter::Kind::constant, &ir::Parameter::kind) > 0;
}
bool has_complex_values(const Program& program) { return has_complex_values(program.graph); }
bool tiles_matmuls(const Program& program) { return !program.target.has_matmul_routine; }
bool stores_out_of_order(const Program& program) { return program.target.depends_on_order(ir::Combine::set, f32); }
bool shuffles_vectors(const Program& program) { return program.target.shuffles_vectors; }
bool checks_bounds(const Program& program) { return program.target.checks_bounds; }

void split_numbers(Program& program) { program.graph = split_complex(std::move(program.graph)); }
void derive(Program& program) { program.derivations = hoist_constants(program.graph, program.target); }

bool packs_in_loops(const Program& program) { return has_regions(program) && tiles_matmuls(program); }
void pack_for_loops(Program& program) { program.graph = pack_invariants(program.graph, program.target); }
bool calls_matmuls(const Program& program) { return program.target.has_matmul_routine; }
bool multiplies_halves(const Program& program) {
  return calls_matmuls(program) || program.target.cores.bf16_products != ir::Tile::Instruction::multiply_add;
}

void expand_attention(Program& program) {
  (program.target.shuffles_vectors ? on_graph<ir::expand_small_attention>
                                   : on_graph<ir::expand_thin_attention>)(program);
}

ir::Graph hoist_and_tidy(const ir::Graph& graph) { return remove_dead_code(hoist_invariants(graph)); }

ir::Graph widen_and_tidy(const ir::Graph& graph, const Target& target) {
  return remove_dead_code(eliminate_common_subexpressions(widen_factors_last(graph, target)));
}

ir::Graph round_and_tidy(const ir::Graph& graph) { return remove_dead_code(round_products_first(graph)); }

void outline(Program& program) {
  for (Outline& each : outline_regions(std::move(program.graph), program.target))
    program.units.push_back({std::move(each)});
}

void stage(Unit& unit) { unit.stages = make_stages(unit.graph, unit.target); }
void lay_out(Unit& unit) { choose_layouts(unit.stages); }
void refine(Unit& unit) { refine_axes(unit.stages); }
void group(Unit& unit) { unit.grouping = group_stages(unit.stages); }

const std::array passes{
    Pass{"split_complex", Level::graph, split_numbers, has_complex_values},
    Pass{"hoist_constants", Level::graph, derive, has_constants},
    Pass{"pack_invariants", Level::graph, pack_for_loops, packs_in_loops},
    Pass{"write_carries_in_place", Level::graph, on_graph<ir::write_carries_in_place>, has_regions},
    Pass{"expand_thin_attention", Level::graph, expand_attention},
    Pass{"densify_scatters", Level::graph, on_graph<ir::densify_scatters>},
    Pass{"fold_constants", Level::graph, on_graph<ir::fold_constants>},
    Pass{"eliminate_common_subexpressions", Level::graph, on_graph<ir::eliminate_common_subexpressions>},
    Pass{"remove_proven_checks", Level::graph, on_graph<ir::remove_proven_checks>},
    Pass{"remove_dead_code", Level::graph, on_graph<ir::remove_dead_code>},
    Pass{"hoist_invariants", Level::graph, on_graph<hoist_and_tidy>, has_regions},
    Pass{"consume_early", Level::graph, on_graph<ir::consume_early>, has_regions},
    Pass{"split_k", Level::graph, on_graph<split_k>, tiles_matmuls},
    Pass{"widen_factors_last", Level::graph, for_target<widen_and_tidy>, multiplies_halves},
    Pass{"round_products_first", Level::graph, on_graph<round_and_tidy>, calls_matmuls},
    Pass{"split_scans", Level::graph, for_target<split_scans>},
    Pass{"resolve_long_scatters", Level::graph, on_graph<resolve_long_scatters>, stores_out_of_order},
    Pass{"outline_regions", Level::outlines, outline},
    Pass{"make_stages", Level::stages, on_units<stage>},
    Pass{"choose_layouts", Level::stages, on_units<lay_out>},
    Pass{"refine_axes", Level::stages, on_units<refine>},
    Pass{"group_stages", Level::groups, on_units<group>},
    Pass{"make_steps", Level::loops, make_steps},
    Pass{"tile_attention", Level::loops, on_nests<tile_attention>},
    Pass{"arrange_loops", Level::loops, on_nests<arrange_loops>},
    Pass{"tile_matmul", Level::loops, on_nests<tile_matmul>},
    Pass{"unroll_short_axes", Level::loops, on_nests<unroll_short_axes>, shuffles_vectors},
    Pass{"vectorize", Level::loops, on_nests<vectorize>},
    Pass{"stage_transposes", Level::loops, on_nests<stage_transposes>, shuffles_vectors},
    Pass{"build_loops", Level::loops, on_nests<build_loops>},
    Pass{"make_kernels", Level::plan, make_kernels},
    Pass{"hoist_offsets", Level::plan, hoist_offsets},
    Pass{"check_bounds", Level::plan, check_bounds, checks_bounds},
    Pass{"schedule_kernels", Level::plan, schedule_kernels},
    Pass{"share_kernels", Level::plan, share_kernels},
    Pass{"assign_slots", Level::plan, assign_slots},
};

const Pass& find_pass(std::string_view name) {
  const auto* found = name.empty() ? &passes.back() : std::ranges::find(passes, name, &Pass::name);
  if (found == passes.end())
    support::fail("there is no pass {}. The passes are {}.", ir::quote_name(name), support::join(pass_names()));
  return *found;
}

void verify(const Program& program, const Pass& pass, bool is_last) {
  if (pass.level == Level::graph) verify(program.graph, pass.name);
  for (const Unit& unit : program.units) {
    if (pass.level == Level::stages) verify(unit.stages, pass.name);
  }
  if (pass.level != Level::plan) return;
  verify(program.plan, pass.name);
  // Until they are shared, there is a kernel for each launch.
  for (size_t i = 0; is_last && i < program.plan.kernels.size(); ++i) verify(program.plan.kernels[i], pass.name);
}

std::string print(const Unit& unit, Level level, const ir::Graph& whole) {
  if (level != Level::outlines) return level == Level::stages ? print(unit.stages) : print(unit.stages, unit.grouping);
  ir::Graph graph = unit.graph;
  graph.symbols = whole.symbols;
  return ir::print(graph);
}

}  // namespace

std::vector<std::string_view> pass_names() {
  const auto names = passes | std::views::transform(&Pass::name);
  return {names.begin(), names.end()};
}

Program lower(ir::Graph graph, const Target& target, std::string_view last) {
  Program program{target, std::move(graph)};
  const bool is_on_gpu = device_of(program.graph) != cpu;
  for (int position = 0; is_on_gpu && position < std::ssize(program.graph.parameters); ++position) {
    if (program.graph.type(program.graph.parameters[position].value).device == cpu)
      program.plan.uploads.push_back(position);
  }
  if (is_on_gpu) place(program.graph, cpu);  // the passes know of no devices
  const Pass& final_pass = find_pass(last);
  for (const Pass& pass : std::span(passes.data(), &final_pass + 1)) {
    if (!pass.applies(program)) continue;
    pass.run(program);
    verify(program, pass, &pass == &final_pass);
  }
  return program;
}

std::string print(const Program& program, std::string_view last) {
  const Level level = find_pass(last).level;
  if (level == Level::graph) return print(program.graph);
  if (level == Level::plan) return print(program.plan);
  std::string text;
  for (size_t i = 0; level == Level::loops && i < program.nests.size(); ++i)
    text += fmt::format("k{}: {}\n", i, print(program.nests[i]));
  for (size_t i = 0; level != Level::loops && i < program.units.size(); ++i)
    text += fmt::format("function f{}:\n{}\n", i, print(program.units[i], level, program.units[0].graph));
  return text;
}

}  // namespace braze::driver
