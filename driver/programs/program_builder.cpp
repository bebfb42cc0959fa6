#include "driver/programs/program_builder.hpp"

#include <set>

#include "codegen/cpu/link.hpp"
#include "codegen/cuda/emit.hpp"
#include "driver/cache/kernel_cache.hpp"
#include "driver/constants/derivations.hpp"
#include "driver/executable.hpp"
#include "driver/programs/targets.hpp"
#include "driver/size_classes.hpp"
#include "fusion/constants/constants.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/split_phases.hpp"
#include "ir/text/text.hpp"
#include "runtime/cuda/executable.hpp"
#include "runtime/host/parallel.hpp"
#include "support/diagnostics.hpp"
#include "support/hash.hpp"

namespace braze::driver {
namespace {

using ir::Manifest;

/// The runtime reads neither the loops nor the reasons, so their text stays free to change.
std::string stored_text(ir::Plan plan) {
  for (ir::Kernel& kernel : plan.kernels) {
    kernel.grid.clear();
    kernel.body.clear();
  }
  for (ir::Function& function : plan.functions) function.refusals.clear();
  return print(plan);
}

class VariantBuilder {
 public:
  VariantBuilder(ProgramBuilder& program, ProgramTarget target) : program_(program), target_(std::move(target)) {}

  Manifest::Variant build(std::span<const ExportedGraph> graphs) {
    Manifest::Variant& variant = target_.variant;
    for (const ExportedGraph& each : graphs) variant.bodies.push_back(make_body(each));
    if (is_for_cpu()) {
      variant.image = program_.add_code(std::move(linker_.image));
      imports_ = linker_.imports;
    }
    for (const auto& [name, place] : imports_) variant.imports.push_back({name, place});
    if (!uses_matrices_)
      std::erase_if(variant.features, [](const std::string& each) { return each.starts_with("amx"); });
    return std::move(variant);
  }

 private:
  bool is_for_cpu() const { return target_.device() == cpu; }

  ir::Graph placed(ir::Graph graph) const {
    place(graph, target_.device());
    for (size_t i = 0; i < graph.parameters.size(); ++i) {
      const Manifest::Parameter& parameter = program_.manifest.parameters[i];
      if (!parameter.is_generator && parameter.role != Manifest::Parameter::Role::reservation) continue;
      if (parameter.is_written && !is_for_cpu()) support::fail("a program for a GPU cannot set a generator's state");
      graph.nodes[graph.parameters[i].value].type.device = cpu;
    }
    return graph;
  }

  std::string compile(const ir::Kernel& kernel) const {
    return is_for_cpu() ? obtain_object(kernel, target_.host.processor)
                        : obtain_image(codegen::cuda::emit(kernel), print(kernel), target_.gpu);
  }

  Manifest::Choice make_choice(ir::Graph graph, std::vector<ir::Guard> guards = {}) {
    fusion::Target target = target_for(graph, target_.device(), target_.host);
    target.checks_bounds = false;
    uses_matrices_ |= target.cores.bf16_products == ir::Tile::Instruction::matrix ||
                      target.cores.byte_products == ir::Tile::Instruction::matrix;
    const std::shared_ptr<const ir::Plan> plan = make_plan(std::move(graph), target);
    std::vector<std::string> code(plan->kernels.size());
    runtime::parallel_each(code.size(), [&](size_t i) { code[i] = compile(plan->kernels[i]); });

    Manifest::Choice choice{std::move(guards), program_.add_code(stored_text(*plan))};
    for (std::string& bytes : code) {
      const auto [known, is_new] = kernels_.try_emplace(support::digest(bytes));
      if (is_new) known->second = is_for_cpu() ? linker_.add(bytes) : program_.add_code(std::move(bytes));
      choice.kernels.push_back(known->second);
    }
    if (is_for_cpu()) return choice;
    for (const runtime::cuda::Source& source : runtime::cuda::sources_of(*plan)) {
      if (imports_.contains(source.title())) continue;
      imports_[source.title()] = program_.add_code(
          obtain_image(codegen::cuda::specialize(source.text, source.element), source.title() + '\n', target_.gpu));
    }
    return choice;
  }

  /// As `TunedPlans` would choose: an exact size before its class, and then the usual sizes.
  std::vector<Manifest::Choice> make_choices(const ir::Graph& graph, const ExportedGraph& exported) {
    const SizeClasses classes(graph, exported.usual);
    std::set<Assumptions> distinct;
    for (const std::vector<int64_t>& symbols : exported.tuned_to) {
      if (std::optional<Assumptions> assumptions = classes.assume(symbols)) distinct.insert(*std::move(assumptions));
    }
    std::vector ordered(distinct.begin(), distinct.end());
    std::ranges::stable_sort(ordered, std::greater(), [](const Assumptions& each) {
      return std::ranges::count(each, true, &Assumption::is_exact);
    });
    std::vector<Manifest::Choice> choices;
    choices.reserve(ordered.size() + 2);
    for (const Assumptions& each : ordered)
      choices.push_back(make_choice(with_assumptions(graph, each), classes.guards_of(each, true)));
    if (const std::optional<Assumptions> usual = classes.usual())
      choices.push_back(make_choice(with_assumptions(graph, *usual), classes.guards_of(*usual, false)));
    choices.push_back(make_choice(graph));
    return choices;
  }

  Manifest::Body make_body(const ExportedGraph& exported) {
    Manifest::Body body;
    ir::Graph graph = split_complex(placed(exported.graph));
    std::vector<std::string> keys;
    keys.reserve(graph.parameters.size());
    for (size_t i = 0; i < graph.parameters.size(); ++i) keys.push_back(std::to_string(i));
    for (auto& [part, inputs, inverses] : take_derivations(graph, target_.host)) {
      const std::string text = print(part);
      keys.push_back(support::digest(text + support::join(inputs, [&, &of = keys](int input) { return of[input]; })));
      const auto [known, is_new] = derivations_.try_emplace(text);
      if (is_new) known->second = make_choice(part);
      body.derivations.push_back({{inputs, {part.type(part.results.front())}}, {known->second}, keys.back()});
    }
    for (auto& [phase, part] : split_phases(graph))
      body.phases.push_back({std::move(phase), make_choices(part, exported)});
    return body;
  }

  ProgramBuilder& program_;
  ProgramTarget target_;
  codegen::cpu::ImageLinker linker_;
  std::map<std::string, int64_t> kernels_, imports_;
  std::map<std::string, Manifest::Choice> derivations_;  // by their text
  bool uses_matrices_ = false;
};

}  // namespace

int ProgramBuilder::add_section(std::string_view bytes) {
  manifest.sections.push_back({std::ssize(bytes), support::digest(bytes)});
  sections.push_back(bytes);
  return static_cast<int>(sections.size()) - 1;
}

int ProgramBuilder::add_code(std::string bytes) {
  const auto [entry, is_new] = code_.try_emplace(std::move(bytes));
  if (is_new) entry->second = add_section(entry->first);
  return entry->second;
}

void ProgramBuilder::add_variants(std::vector<std::string> targets, Device device, int64_t cores,
                                  std::span<const ExportedGraph> graphs) {
  if (targets.empty()) targets = usual_program_targets(device);
  std::vector<ProgramTarget> found;  // so that a misspelt one costs no time
  found.reserve(targets.size());
  for (const std::string& name : targets) found.push_back(find_program_target(name, cores));
  for (ProgramTarget& target : found)
    manifest.variants.push_back(VariantBuilder(*this, std::move(target)).build(graphs));
}

}  // namespace braze::driver
