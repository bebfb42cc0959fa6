#include "frontend/jit/recording/record.hpp"

#include <algorithm>

#include "frontend/tensor/door/autocast.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/doubtful_copies.hpp"
#include "frontend/tracing/traced_views.hpp"
#include "ir/graph/verify.hpp"
#include "ir/passes/passes.hpp"
#include "ir/text/text.hpp"
#include "runtime/host/settings.hpp"

namespace braze::frontend {
namespace {

using Kind = ResultRecipe::Kind;

Override<Mode> enter(Trace& trace) { return {mode(), {.trace = &trace, .site = mode().site}}; }

DimSet no_symbols(int /*argument*/, const TensorImpl& /*impl*/) { return 0; }

}  // namespace

Recorder::Recorder(const TraceOptions& options, detail::Call& call, const Footprint* known)
    : trace_(options.name),
      call_(call),
      purpose_(options.purpose),
      known_(known),
      binder_(trace_, known != nullptr && known->needs_exact_sizes ? no_symbols : options.sizes) {
  const auto tracing = enter(trace_);
  trace_.holds_guards_back = options.holds_guards_back;
  trace_.marks_constants = options.marks_constants && purpose_ == RecordFor::running;
  trace_.marks_composites = purpose_ == RecordFor::saving;
  trace_.symbols().allows_shortcuts = options.allows_shortcuts;
  call.describe(binder_);
  if (known == nullptr) return;
  for (const auto& [impl, passed_as, is_literal] : known->captures) {
    if (passed_as) {
      pass(impl, *passed_as, is_literal, 0);
    } else {
      trace_.lift(impl);
    }
  }
  shared_ = find_overlaps(input_impls(), known->written);
  share_storage(trace_, shared_);
}

bool Recorder::run_function() try {
  const auto tracing = enter(trace_);
  mode().entry = __builtin_frame_address(0);
  detail::Slots slots;
  call_.invoke(
      [&](const detail::Slots& leaves) {
        require_same_order(trace_.graph().name, call_.arguments, leaves);
        for (size_t i = 0; i < leaves.tensors.size(); ++i)
          Access::rebind(*leaves.tensors[i], Access::impl(binder_.tensors[i]));
        for (size_t i = 0; i < leaves.dims.size(); ++i) *leaves.dims[i] = binder_.dims[i];
        trace_.start_function();
      },
      slots);
  collect(slots);
  add_guesses(trace_, 0, binder_.sources);
  made_->outcome = call_.share_outcome();
  binder_.tensors.clear();
  if (trace_.has_leaked()) reject_leak(trace_.graph().name, nullptr);
  return !trace_.has_copied_a_view;
} catch (...) {
  if (!trace_.has_copied_a_view) throw;
  return false;
}

int Recorder::pass(const std::shared_ptr<TensorImpl>& impl, int id, bool is_literal, DimSet symbolic) {
  if (const auto added = inputs_by_id_.find(id); added != inputs_by_id_.end()) return added->second;
  const auto input = static_cast<int>(trace_.inputs().size());
  trace_.add_input(impl, is_literal ? trace_.name_constant() : trace_.name_capture(), symbolic);
  passed_[input] = {id, is_literal};
  return inputs_by_id_[id] = input;
}

void Recorder::collect(const detail::Slots& slots) {
  {
    const OperatorScope scope("return");
    for (int i = 0; i < std::ssize(trace_.inputs()); ++i)
      inputs_by_placeholder_[Access::impl(trace_.inputs()[i].traced).get()] = i;
    purpose_ == RecordFor::saving ? output_everything(slots) : make_recipes(slots);
    for (Tensor* tensor : slots.tensors) *tensor = {};
    for (Dim* dim : slots.dims) made_->result_dims.push_back(to_expr(std::exchange(*dim, 0)));
    if (const auto& saved = trace_.tape().saved_pullback) {
      made_->backward = saved->backward;
      for (const ir::Value residual : saved->residuals) made_->residuals.push_back(add_output(residual));
    }
  }
  add_writes();
}

std::vector<const TensorImpl*> Recorder::input_impls() {
  std::vector<const TensorImpl*> impls;
  for (const Input& input : trace_.inputs()) impls.push_back(input.impl.get());
  return impls;
}

std::optional<Footprint> Recorder::find_new_overlaps() {
  const std::vector<Overlap> overlaps = find_overlaps(input_impls(), written_);
  if (overlaps == shared_) return std::nullopt;
  Footprint found;
  found.needs_exact_sizes = !are_identical(overlaps, [&](int input) { return trace_.inputs()[input].impl.get(); });
  for (int i = 0; i < std::ssize(written_); ++i) {
    const Input& input = trace_.inputs()[i];
    if (input.is_orphan()) continue;
    found.written.push_back(written_[i]);
    if (const auto passed = passed_.find(i); passed != passed_.end()) {
      found.captures.push_back({input.impl, passed->second.id, passed->second.is_literal});
    } else if (i >= std::ssize(binder_.patterns)) {
      found.captures.push_back({input.impl, std::nullopt, false});
    }
  }
  return found;
}

void Recorder::add_writes() {
  const OperatorScope scope("copy_");
  if (known_ != nullptr) written_ = known_->written;
  written_.resize(trace_.inputs().size());
  for (int i = 0; i < std::ssize(written_); ++i) {
    const Input& input = trace_.inputs()[i];
    if (!input.impl) continue;
    const TracedStorage& storage = *input.view().storage;
    if (storage.written.empty() || storage.input != i) continue;
    write_back(trace_, storage, input.parameter);
    if (std::ranges::count(shared_, i, &Overlap::leader) == 0) written_[i] = true;
  }
}

int Recorder::add_output(ir::Value value) {
  trace_.graph().results.push_back(value);
  return static_cast<int>(trace_.graph().results.size()) - 1;
}

// `is_alone`: no other result shares its storage.
ResultRecipe Recorder::recipe_for(const TensorImpl& impl, bool is_alone) {
  TracedView& view = *impl.traced;
  ResultRecipe recipe{
      Kind::view_of_input,           view.storage->input,         impl.is_weak,      to_exprs(view.layout.sizes),
      to_exprs(view.layout.strides), to_expr(view.layout.offset), view.is_read_only, impl.dtype};
  if (view.storage->input >= 0) {
    const auto same = inputs_by_placeholder_.find(&impl);
    return same == inputs_by_placeholder_.end() ? recipe : ResultRecipe{Kind::input, same->second};
  }
  // A slice that is all the caller gets of its storage is computed alone, and the rest never is.
  if (is_alone && (view.steps.empty() || (has_slice(view.steps) && is_invertible(view.steps)))) {
    return {Kind::output, add_output(read(trace_, view)), impl.is_weak};
  }
  const auto [output, is_new] = outputs_.emplace(view.storage.get(), 0);
  if (is_new) output->second = add_output(view.storage->value);
  recipe.kind = Kind::view_of_output;
  recipe.source = output->second;
  return recipe;
}

// Of reference parameters, only the tensors that the function has assigned.
void Recorder::output_everything(const detail::Slots& slots) {
  const std::optional<std::vector<size_t>> positions = call_.reference_positions();
  assignments_.changes_more = !positions;
  std::vector<size_t> places;  // of the arguments' tensors: among the defined ones, or the undefined ones
  std::array<size_t, 2> counts{};
  for (const Tensor* tensor : call_.arguments.tensors) places.push_back(counts[tensor->defined() ? 1 : 0]++);
  for (size_t i = 0; i < slots.tensors.size(); ++i) {
    const TensorImpl* impl = slots.tensors[i]->defined() ? &resolve(*slots.tensors[i]) : nullptr;
    if (i >= slots.returned_tensors && positions) {
      const size_t position = (*positions)[i - slots.returned_tensors];
      const TensorImpl* before = Access::impl(trace_.inputs()[position].traced).get();
      if (impl == before) continue;
      assignments_.changes_more |= impl == nullptr;
      assignments_.tensors.push_back({before == nullptr, places[position], trace_.graph().results.size()});
    } else if (i >= slots.returned_tensors && inputs_by_placeholder_.contains(impl)) {
      continue;
    }
    if (impl != nullptr) add_output(read(trace_, *impl->traced));
  }
  for (size_t i = 0; i < slots.returned_dims; ++i)
    add_output(trace_.add({.op = ir::Op::size, .type = {i64}, .attributes = {.size = to_expr(*slots.dims[i])}}));
}

void Recorder::make_recipes(const detail::Slots& slots) {
  std::map<const TracedStorage*, int> sharers;
  std::vector<const TracedStorage*> storages;
  for (const Tensor* tensor : slots.tensors) {
    if (tensor->defined()) ++sharers[storages.emplace_back(resolve(*tensor).traced->storage.get())];
  }
  before_returning(storages);
  for (const Tensor* tensor : slots.tensors) {
    const TensorImpl* impl = tensor->defined() ? &resolve(*tensor) : nullptr;
    made_->result_tensors.push_back(impl != nullptr ? recipe_for(*impl, sharers[impl->traced->storage.get()] == 1)
                                                    : ResultRecipe());
    made_->result_tensors.back().gradient = mark_of(*tensor);
  }
}

void Recorder::describe_signature() {
  Signature& signature = made_->signature;
  signature.is_interpreted = runtime::Settings::get().interpret;
  signature.is_deterministic = runtime::Settings::get().is_deterministic;
  signature.detects_nan = runtime::Settings::get().detects_nan;
  signature.structure = call_.arguments.structure;
  signature.tensors = std::move(binder_.patterns);
  signature.symbols = std::move(binder_.sources);
  signature.guards = trace_.graph().guards;
  signature.overlaps = shared_;
  if (std::ranges::count(written_, true) > 0) signature.written = written_;
  for (auto i = static_cast<int>(signature.tensors.size()); i < std::ssize(trace_.inputs()); ++i) {
    const Input& input = trace_.inputs()[i];
    if (passed_.contains(i) && purpose_ == RecordFor::running) {
      signature.captures.push_back({.is_passed = true});
      continue;
    }
    input.impl->is_captured = true;
    const bool is_owned = input.is_orphan() || passed_.contains(i);
    signature.captures.push_back({input.impl, is_owned ? input.impl : nullptr, input.impl->reassignments});
  }
}

Recording Recorder::finish() {
  const auto tracing = enter(trace_);
  if (known_ != nullptr && find_new_overlaps()) {
    fail(
        "{}: a tensor that the function makes with from_blob overlaps another, and one is written to. "
        "Make it outside the function.",
        trace_.graph().name);
  }
  describe_signature();
  ir::Graph graph = std::move(trace_.graph());
  std::ranges::copy(trace_.symbols().deferred_guards(), std::back_inserter(graph.guards));
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) { return trace_.symbols().replacement(symbol); });
  trace_.nesting().limiter.admit(graph);
  ir::verify(graph, "tracing");
  graph = ir::remove_dead_code(ir::fold_constants(graph));  // every number starts as a chain of casts and views
  trace_.place(graph);
  made_->device = ir::device_of(graph);
  made_->parameter_inputs = trace_.parameter_inputs();
  made_->draws = trace_.draws();
  made_->lacks_general_twin = trace_.symbols().has_taken_shortcut;
  for (const ir::Value result : graph.results) made_->outputs.push_back(graph.type(result));
  made_->arguments = std::move(binder_.texts);
  made_->symbol_names = std::move(binder_.symbol_names);
  made_->trace = print(graph) + (purpose_ == RecordFor::saving ? to_comment(assignments_) : "");
  made_->traced_symbols = trace_.symbols().values();
  return {std::move(graph), std::move(made_)};
}

Recording record(TraceOptions options, detail::Call& call) {
  std::optional<Footprint> known;
  while (true) {
    Recorder recorder(options, call, known ? &*known : nullptr);
    if (!recorder.run_function()) {
      options.holds_guards_back = false;
      continue;
    }
    if (!known) {
      known = recorder.find_new_overlaps();
      if (known) continue;
    }
    Recording recording = recorder.finish();
    recording.specialization->signature.autocast = autocast_type();
    return recording;
  }
}

void reject_leak(const std::string& name, const ir::CallSite& site) {
  throw driver::LocatedError(
      fmt::format("{}: a traced tensor was left in a variable outside the function, where it would have no elements. "
                  "Return it, write it to an outside tensor with copy_, or take the variable as a reference parameter.",
                  name),
      site ? site : current_site());
}

}  // namespace braze::frontend
