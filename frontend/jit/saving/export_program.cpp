// Traces as a program's file.
#include <set>

#include "braze/export.hpp"
#include "braze/ops/creation.hpp"
#include "driver/programs/program_builder.hpp"
#include "driver/size_classes.hpp"
#include "frontend/files/formats.hpp"
#include "frontend/jit/recording/assignments.hpp"
#include "frontend/tracing/symbols.hpp"
#include "ir/graph/symbol_sources.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "runtime/program/file.hpp"

namespace braze::frontend {
namespace {

using ir::Expr;
using ir::Manifest;
using Role = Manifest::Parameter::Role;

void rename_all(std::span<std::string* const> places, const std::vector<std::string>& names, std::string_view what) {
  if (names.empty()) return;
  if (names.size() != places.size() || std::set(names.begin(), names.end()).size() != names.size())
    reject("the function has {} {}, and needs a different name for each, not ({})", places.size(), what,
           support::join(names));
  for (size_t i = 0; i < names.size(); ++i) *places[i] = names[i];
}

class ProgramExporter {
 public:
  ProgramExporter(const ProgramOptions& options, const std::vector<detail::Snapshot>& snapshots) {
    const detail::Snapshot& general = snapshots.back();
    const ir::Graph graph = ir::parse(general.trace);
    manifest_.name = graph.name;
    if (const auto assignments = read_assignments(general.trace, graph.results.size()))
      manifest_.assignments = to_comment(*assignments);
    add_parameters(graph, general.kept);
    for (const detail::Snapshot& snapshot : snapshots)
      add_signature(ir::remove_composites(ir::parse(snapshot.trace)), snapshot);
    add_names(options, graph.results.size());
    in_operator_name([&] { builder_.add_variants(options.targets, device_of(graph), options.cores, graphs_); });
  }

  void write(NewFile& file) const {
    file.write(runtime::program_head(manifest_));
    for (const std::string_view section : builder_.sections) file.write(section);
  }

 private:
  void add_parameters(const ir::Graph& graph, const std::map<std::string, detail::Kept>& kept) {
    std::map<std::string, int> positions;
    for (const ir::Parameter& each : graph.parameters) {
      positions[each.name] = static_cast<int>(manifest_.parameters.size());
      Manifest::Parameter& parameter = manifest_.parameters.emplace_back(each.name);
      Tensor& captured = captured_.emplace_back();
      const auto found = kept.find(each.name);
      if (found == kept.end()) continue;
      if (!found->second.tensor.defined()) {
        parameter.role = Role::reservation;
        parameter.generator = positions.at(found->second.state);
        parameter.streams = found->second.streams;
        manifest_.parameters[parameter.generator].is_generator = true;
        continue;
      }
      captured = contiguous(found->second.tensor).to(cpu);
      const auto bytes = static_cast<size_t>(captured.numel() * itemsize(captured.dtype()));
      parameter.role = Role::captured;
      parameter.section = builder_.add_section({static_cast<const char*>(captured.data_ptr<const void>()), bytes});
    }
    for (const ir::Node& node : graph.nodes) {
      if (node.op == ir::Op::write) manifest_.parameters[written_parameter(graph, node)].is_written = true;
      any_within(node, [](const ir::Node& each) {
        if (each.op != ir::Op::custom) return false;
        reject("it calls {}, and a program can hold no custom operator or collective", each.attributes.message);
      });
    }
  }

  /// The sizes of all parameters, with a symbol for each that a caller gives.
  std::vector<ir::Shape> given_shapes(const ir::Graph& graph, int& count) const {
    std::vector<ir::Shape> shapes;
    for (size_t i = 0; i < graph.parameters.size(); ++i) {
      const ir::Type& type = graph.type(graph.parameters[i].value);
      ir::Shape& shape = shapes.emplace_back(captured_[i].defined() ? to_exprs(captured_[i].shape()) : type.shape);
      auto fits = [](const Expr& size, const Expr& wanted) { return !wanted.is_constant() || size == wanted; };
      if (captured_[i].defined() &&
          (captured_[i].dtype() != type.dtype || !std::ranges::equal(shape, type.shape, fits)))
        reject("the captured {} is not {}, so it belongs to another trace", graph.parameters[i].name, to_string(type));
      if (manifest_.parameters[i].role != Role::argument) continue;
      for (Expr& size : shape) size = Expr::symbol(count++);
    }
    return shapes;
  }

  /// A program is given contiguous copies, so a symbol for a stride is of no matter, unless the function has asked for
  /// it.
  static std::set<int> drop_strides(ir::Graph& graph) {
    for (ir::Parameter& parameter : graph.parameters)
      parameter.strides = contiguous_strides(graph.type(parameter.value).shape);
    std::set<int> used;
    substitute_symbols(graph, [&](const ir::Atom& symbol) { return used.insert(symbol.id), std::nullopt; });
    return used;
  }

  void add_signature(ir::Graph graph, const detail::Snapshot& snapshot) {
    ir::place(graph, cpu);
    const std::set<int> used = drop_strides(graph);
    const ir::SymbolSources sources(graph);
    int count = 0;
    const std::vector<ir::Shape> shapes = given_shapes(graph, count);
    Manifest::Signature& signature = manifest_.signatures.emplace_back();
    std::ranges::transform(graph.symbols, std::back_inserter(signature.names), &ir::Symbol::name);
    manifest_.integers.clear();
    std::vector<Expr> passed;
    for (const int id : sources.passed()) {
      const bool is_given = graph.symbols[id].is_signed || used.contains(id);
      passed.push_back(is_given ? Expr::signed_symbol(count++) : 0);
      if (is_given) manifest_.integers.push_back(graph.symbols[id].name);
      if (is_given && !graph.symbols[id].is_signed)
        graph.guards.push_back({Expr::symbol(id), ir::Guard::Relation::nonnegative});
      if (!is_given)
        std::erase_if(graph.guards,
                      [&](const ir::Guard& each) { return each.expr.contains(ir::AtomKind::symbol, id); });
    }
    signature.symbols = sources.solve(shapes, shapes, passed);

    // Only the sizes of captured tensors come out as constants. Work on those is then done once.
    substitute_symbols(graph, [&](const ir::Atom& symbol) {
      const Expr& value = signature.symbols[symbol.id];
      return value.is_constant() && !graph.symbols[symbol.id].is_read ? std::optional(value) : std::nullopt;
    });
    for (size_t i = 0; i < graph.parameters.size(); ++i) {
      const Manifest::Parameter& parameter = manifest_.parameters.at(i);
      support::ensure(parameter.name == graph.parameters[i].name, "two traces of one call have other parameters");
      const bool is_constant = parameter.role == Role::captured && !parameter.is_written && !parameter.is_generator;
      graph.parameters[i].kind = is_constant ? ir::Parameter::Kind::constant : ir::Parameter::Kind::variable;
      if (parameter.role == Role::argument) signature.arguments.push_back(graph.type(graph.parameters[i].value));
    }
    // No tracer has vouched for a trace from a file.
    if (snapshot.symbols.empty())
      std::ranges::transform(conditions_of(graph), std::back_inserter(graph.guards), &ir::Condition::guard);
    for (const ir::Guard& guard : graph.guards) {
      if (!has_read_size(graph, guard.expr)) signature.conditions.push_back({guard, to_string(guard, signature.names)});
    }
    std::vector<std::vector<int64_t>> tuned_to = sizes_to_tune_to(signature, snapshot);
    graphs_.push_back({std::move(graph), std::move(tuned_to), snapshot.usual});
  }

  /// Those of the call that was traced, and each class of its first symbolic size, which is most often the batch.
  static std::vector<std::vector<int64_t>> sizes_to_tune_to(const Manifest::Signature& signature,
                                                            const detail::Snapshot& snapshot) {
    std::vector<int64_t> symbols = snapshot.symbols;
    symbols.resize(signature.symbols.size(), usual_guess);
    std::vector<std::vector<int64_t>> all{symbols};
    if (symbols.empty()) return all;
    for (const int64_t size : driver::SizeClasses::samples) {
      symbols.front() = size;
      if (std::ranges::all_of(signature.conditions,
                              [&](const ir::Condition& each) { return each.guard.holds(symbols); }))
        all.push_back(symbols);
    }
    return all;
  }

  void add_names(const ProgramOptions& options, size_t result_count) {
    std::vector<std::string*> arguments;
    for (Manifest::Parameter& parameter : manifest_.parameters) {
      if (parameter.role == Role::argument) arguments.push_back(&parameter.name);
    }
    for (std::string& name : manifest_.integers) arguments.push_back(&name);
    rename_all(arguments, options.argument_names, "arguments");
    std::vector<std::string*> results;
    results.reserve(result_count);
    manifest_.results.resize(result_count);
    for (std::string& name : manifest_.results) results.push_back(&(name = fmt::format("result{}", results.size())));
    rename_all(results, options.result_names, "results");
  }

  driver::ProgramBuilder builder_;
  Manifest& manifest_ = builder_.manifest;
  std::vector<Tensor> captured_;  // for each parameter
  std::vector<driver::ExportedGraph> graphs_;
};

}  // namespace
}  // namespace braze::frontend

void braze::detail::write_program(const std::filesystem::path& path, const ProgramOptions& options,
                                  const std::vector<Snapshot>& snapshots) {
  using namespace frontend;
  const OperatorScope scope("export_program");
  require_fitting_name(path, "a program", {".braze"});
  if (options.cores < 1) reject("the number of cores must be positive, and is {}", options.cores);
  NewFile file(path);  // first, so that a wrong path costs no time
  ProgramExporter(options, snapshots).write(file);
  file.publish();
}
