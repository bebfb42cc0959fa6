#include "frontend/jit/saving/replayer.hpp"

#include <algorithm>

#include "braze/saved_trace.hpp"
#include "frontend/files/file.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/overlap.hpp"
#include "frontend/tracing/random_state.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"

namespace braze::frontend {
namespace {

using ir::Expr;
using ir::Op;
using ir::quote_name;

bool holds(const Expr& value, ir::Guard::Relation relation) {
  Symbols& symbols = Trace::current()->symbols();
  if (symbols.is_read(value)) return symbols.assume({value, relation}), true;
  if (relation == ir::Guard::Relation::nonnegative) return symbols.is_nonnegative(value);
  return symbols.is_zero(value) == (relation == ir::Guard::Relation::zero);
}

/// The view of a parameter's tensor that a `write` goes to.
Tensor destination_of(const ir::Graph& graph, const ir::Node& write, const Tensors& parameters) {
  const std::vector<ir::Value> chain = ir::view_chain(graph, write.operands[0]);
  const Tensor& whole = parameters[graph.parameter_position(chain.back())];
  require_writable(whole);
  Tensor destination = conform(whole, to_dims(graph.type(chain.back()).shape));
  for (const ir::Value step : chain | std::views::reverse | std::views::drop(1)) {
    const ir::Node& node = graph[step];
    destination = view(destination, node.op, Layout::contiguous(to_dims(node.type.shape)), node.attributes);
  }
  return destination;
}

/// A trace makes its own writes at its end, so these become assignments.
Tensors add_to_trace(ir::Graph graph, const Tensors& parameters) {
  std::vector<Tensor> destinations;
  const size_t returned = graph.results.size();
  for (ir::Node& node : graph.nodes) {
    if (node.op != Op::write) continue;
    destinations.push_back(destination_of(graph, node, parameters));
    graph.results.push_back(node.operands[1]);
    node = {.op = Op::full, .attributes = {.value = ir::Scalar().to(f32)}};
  }
  const Tensors results = replay(std::make_shared<const ir::Graph>(std::move(graph)), parameters);
  for (size_t i = 0; i < destinations.size(); ++i) assign(destinations[i], results[returned + i]);
  return items(results, 0, returned);
}

}  // namespace

Replayer::Replayer(SavedTrace saved, std::optional<Device> device)
    : path_(std::move(saved.path)),
      graph_(ir::remove_composites(saved.graph)),
      device_(device.value_or(ir::device_of(graph_))),
      kept_(std::move(saved.kept)),
      assignments_(std::move(saved.assignments)),
      sources_(graph_),
      conditions_(ir::conditions_of(graph_)) {
  ir::place(graph_, cpu);  // as in any trace, until it ends
  for (const ir::Node& node : graph_.nodes) {
    if (node.op == Op::write) written_.insert(written_parameter(graph_, node));
    any_within(node, [](const ir::Node& each) {
      if (each.op == Op::custom) ir::fail_for_lack_of_callback(each.attributes.message);
      return false;
    });
  }
  for (size_t i = 0; i < graph_.parameters.size(); ++i) {
    if (!kept_.contains(graph_.parameters[i].name)) passed_.push_back(i);
  }

  std::set<std::string> states;  // which stay on the CPU
  for (const auto& [name, kept] : kept_) states.insert(kept.state);
  for (auto& [name, kept] : kept_) {
    if (kept.tensor.defined()) kept.tensor = kept.tensor.to(states.contains(name) ? cpu : device_);
  }

  for (const ir::Symbol& symbol : graph_.symbols) symbol_names_.push_back(quote_name(symbol.name));
  std::vector<ir::Condition> promised;
  auto promise = [&](const ir::Guard& guard, const std::string& otherwise) { promised.push_back({guard, otherwise}); };
  for (int id = 0; id < std::ssize(graph_.symbols); ++id) {
    if (!graph_.symbols[id].is_signed)
      promise({Expr::symbol(id), ir::Guard::Relation::nonnegative}, symbol_names_[id] + " is negative");
  }
  for (const ir::Guard& guard : std::exchange(graph_.guards, {}))
    promise(guard, fmt::format("its guard {} does not hold", to_string(guard, symbol_names_)));
  conditions_ = joined(std::move(promised), conditions_);
}

std::map<std::string, Tensor> Replayer::written(const Tensors& arguments) const {
  std::map<std::string, Tensor> tensors;
  for (const size_t position : written_) {
    const std::string& name = graph_.parameters[position].name;
    const auto kept = kept_.find(name);
    tensors[name] = kept != kept_.end() ? kept->second.tensor
                                        : arguments[std::ranges::lower_bound(passed_, position) - passed_.begin()];
  }
  return tensors;
}

Tensor Replayer::accept(const Tensor& given, const ir::Parameter& parameter) const {
  const ir::Type& type = graph_.type(parameter.value);
  const bool is_fitting_number = is_weak(given) && ir::keeps_kind(given.dtype(), type.dtype);
  if ((given.dtype() != type.dtype && !is_fitting_number) || given.dim() != type.rank()) {
    reject("{} must be {}, and is {}{}", quote_name(parameter.name), to_string(type, symbol_names_),
           to_string(given.dtype()), show(given.shape()));
  }
  return given.dtype() == type.dtype ? given : cast(given, type.dtype);
}

Tensors Replayer::fill_parameters(const Tensors& arguments) const {
  if (arguments.size() != passed_.size()) {
    auto name_of = [&](size_t position) { return quote_name(graph_.parameters[position].name); };
    auto is_captured = [&](size_t position) { return name_of(position).starts_with("capture"); };
    reject("the trace takes {} tensors ({}), and is given {}{}", passed_.size(), support::join_some(passed_, name_of),
           arguments.size(),
           std::ranges::any_of(passed_, is_captured)
               ? fmt::format(". What it captured belongs in {}", captures_beside(path_).string())
               : "");
  }
  Tensors filled;
  std::map<std::string, Tensor> by_name;
  auto next = arguments.begin();
  for (const ir::Parameter& parameter : graph_.parameters) {
    const auto kept = kept_.find(parameter.name);
    Tensor given = kept == kept_.end() ? *next++ : kept->second.tensor;
    if (!given.defined()) {
      const Tensor& state = by_name.at(kept->second.state);
      if (state.dtype() != i64 || show(state.shape()) != "[2]") reject("{} is no generator", kept->second.state);
      given = reserve_streams(state, kept->second.streams);
    }
    filled.push_back(by_name[parameter.name] = accept(given, parameter));
  }
  return filled;
}

std::vector<Expr> Replayer::bind_symbols(const Tensors& parameters, std::span<const Expr> passed) const {
  if (passed.size() != passed_symbols().size()) {
    reject("the trace takes {} Dim arguments ({}), and is given {}", passed_symbols().size(),
           support::join_some(passed_symbols(), [&](int id) { return symbol_names_[id]; }), passed.size());
  }
  std::vector<ir::Shape> sizes;
  std::vector<ir::Shape> strides;
  for (const Tensor& each : parameters) {
    sizes.push_back(to_exprs(each.shape()));
    strides.push_back(to_exprs(layout_of(each).strides));
  }
  std::vector<Expr> values = sources_.solve(sizes, strides, passed);
  for (size_t id = 0; id < values.size(); ++id) {
    if (graph_.symbols[id].is_read) values[id] = Trace::current()->symbols().add_read(usual_guess);
  }
  auto value_of = [&](const Expr& expr) {
    return substitute(expr, [&](const ir::Atom& each) { return values[each.id]; });
  };
  auto where = [&](std::span<const Expr> exprs) {
    std::set<int> ids;
    for (const Expr& expr : exprs) {
      for_each_atom(expr, [&](const ir::Atom& atom) {
        if (atom.is_leaf()) ids.insert(atom.id);
      });
    }
    auto equation = [&](int id) { return fmt::format("{} = {}", symbol_names_[id], show(to_dim(values[id]))); };
    return ids.empty() ? "" : " with " + support::join(ids, equation);
  };

  for (size_t i = 0; i < parameters.size(); ++i) {
    const ir::Type& type = graph_.type(graph_.parameters[i].value);
    auto fits = [&](const Expr& wanted, const Expr& size) {
      return holds(value_of(wanted) - size, ir::Guard::Relation::zero);
    };
    if (std::ranges::equal(type.shape, sizes[i], fits)) continue;
    reject("{} must be {}{}, and has the shape {}", quote_name(graph_.parameters[i].name),
           to_string(type, symbol_names_), where(type.shape), show(parameters[i].shape()));
  }
  for (const auto& [guard, otherwise] : conditions_) {
    if (!holds(value_of(guard.expr), guard.relation))
      reject("the trace does not serve a call{}: {}", where({&guard.expr, 1}), otherwise);
  }
  return values;
}

// The graph has been traced on the understanding that a write shows in no other parameter.
void Replayer::require_separate(const Tensors& parameters) const {
  std::map<const TracedStorage*, std::vector<size_t>> sharers;
  for (size_t i = 0; i < parameters.size(); ++i) sharers[resolve(parameters[i]).traced->storage.get()].push_back(i);
  for (const size_t position : written_) {
    for (const size_t other : sharers[resolve(parameters[position]).traced->storage.get()]) {
      if (other == position || !views_overlap(parameters[position], parameters[other])) continue;
      reject("the trace writes to {}, which overlaps {}", quote_name(graph_.parameters[position].name),
             quote_name(graph_.parameters[other].name));
    }
  }
}

Tensors Replayer::call(const detail::LoadedCall& call) const {
  const Tensors results = replay(call.arguments);
  std::vector<ir::Type> types;
  types.reserve(graph_.results.size());
  for (const ir::Value result : graph_.results) types.push_back(graph_.type(result));
  auto is_written = [&](size_t i) { return written_.contains(passed_[i]); };
  return ResultPlaces(graph_.name, assignments_, types, call, is_written).deliver(results);
}

Tensors Replayer::replay(const detail::Flattened& arguments) const {
  Tensors given;
  for (const Tensor* tensor : arguments.tensors) {
    if (tensor->defined()) given.push_back(*tensor);
  }
  Shape dims;
  for (const Dim* dim : arguments.dims) dims.push_back(*dim);
  auto define = [](const auto& self, const auto&... args) { return self->add_nodes(args...); };
  return enter(graph_.name.c_str(), define, shared_from_this(), given, dims);
}

Tensors Replayer::add_nodes(const Tensors& given, const Shape& dims) const {
  Trace::current()->work_on(device_);
  const Tensors parameters = fill_parameters(given);
  const std::vector<Expr> values = bind_symbols(parameters, to_exprs(dims));
  require_separate(parameters);
  ir::Graph graph = graph_;
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) { return values[symbol.id]; });
  return add_to_trace(std::move(graph), parameters);
}

}  // namespace braze::frontend

braze::detail::LoadedTrace braze::detail::load_trace(const std::filesystem::path& path,
                                                     const LoadTraceOptions& options) {
  const frontend::OperatorScope scope("load_trace");
  frontend::reject_in_trace();
  const auto replayer = std::make_shared<const frontend::Replayer>(frontend::read_trace(path), options.device);
  return {replayer->graph().name, std::bind_front(&frontend::Replayer::call, replayer)};
}
