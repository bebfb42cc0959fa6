#include "frontend/jit/record.hpp"

#include <algorithm>
#include <map>
#include <variant>

#include "frontend/files/assignments.hpp"
#include "frontend/operator_scope.hpp"
#include "frontend/traced_views.hpp"
#include "ir/passes.hpp"
#include "ir/text.hpp"
#include "ir/verify.hpp"
#include "runtime/settings.hpp"

namespace braze::frontend {
namespace {

using Kind = ResultRecipe::Kind;

/// What a trace found out about its inputs. If they overlap where it wrote, it has to be made again knowing that.
struct Footprint {
  std::vector<std::shared_ptr<TensorImpl>> captures;
  std::vector<bool> written;  // for the arguments, then those captures
  bool needs_exact_sizes = false;
};

class Recorder {
 public:
  Recorder(const std::string& name, detail::Call& call, const SizeChoice& sizes, RecordFor purpose,
           const Footprint* known)
      : trace_(name), call_(call), purpose_(purpose), known_(known), binder_(trace_, call.arguments, sizes, [this] {
          start();
        }) {}

  std::variant<Recording, Footprint> run() {
    detail::Slots slots;
    made_->outcome = call_.trace(binder_, slots);
    collect_results(slots);
    const std::vector<bool> written = add_writes();
    if (trace_.has_leaked()) {
      ir::fail(
          "{}: a traced tensor was left in a variable outside the function, where it would have no elements. "
          "Return it, write it to an outside tensor with copy_, or take the variable as a reference parameter.",
          trace_.graph().name);
    }
    const std::vector<Overlap> overlaps = find_overlaps(input_impls(), written);
    if (overlaps != shared_) return footprint(written, overlaps);
    describe_signature(written);
    return finish();
  }

 private:
  std::vector<const TensorImpl*> input_impls() {
    std::vector<const TensorImpl*> impls;
    for (const Input& input : trace_.inputs()) impls.push_back(input.impl.get());
    return impls;
  }

  void start() {
    trace_.start_function();
    if (known_ == nullptr) return;
    for (const auto& capture : known_->captures) trace_.lift(capture);
    shared_ = find_overlaps(input_impls(), known_->written);
    share_storage(trace_, shared_);
  }

  Footprint footprint(const std::vector<bool>& written, std::span<const Overlap> overlaps) {
    Footprint found;
    found.needs_exact_sizes = !are_identical(overlaps, [&](int input) { return trace_.inputs()[input].impl.get(); });
    for (size_t i = 0; i < written.size(); ++i) {
      const Input& input = trace_.inputs()[i];
      if (input.is_orphan()) continue;
      found.written.push_back(written[i]);
      if (i >= binder_.patterns.size()) found.captures.push_back(input.impl);
    }
    return found;
  }

  std::vector<bool> add_writes() {
    const OperatorScope scope("copy_");
    std::vector<bool> written = known_ != nullptr ? known_->written : std::vector<bool>();
    written.resize(trace_.inputs().size());
    for (int i = 0; i < std::ssize(written); ++i) {
      const Input& input = trace_.inputs()[i];
      if (!input.impl) continue;
      const TracedStorage& storage = *input.view().storage;
      if (storage.written.empty() || storage.input != i) continue;
      write_back(trace_, storage, input.parameter);
      if (std::ranges::count(shared_, i, &Overlap::leader) == 0) written[i] = true;
    }
    return written;
  }

  int add_output(ir::Value value) {
    trace_.graph().results.push_back(value);
    return static_cast<int>(trace_.graph().results.size()) - 1;
  }

  /// `is_alone`: no other result shares its storage.
  ResultRecipe recipe_for(const TensorImpl& impl, bool is_alone) {
    TracedView& view = *impl.traced;
    ResultRecipe recipe{
        Kind::view_of_input,           view.storage->input,         impl.is_weak,     to_exprs(view.layout.sizes),
        to_exprs(view.layout.strides), to_expr(view.layout.offset), view.is_read_only};
    if (view.storage->input >= 0) {
      const auto same = inputs_by_stand_in_.find(&impl);
      return same == inputs_by_stand_in_.end() ? recipe : ResultRecipe{Kind::input, same->second};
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

  void collect_results(const detail::Slots& slots) {
    const OperatorScope scope("return");
    for (int i = 0; i < std::ssize(trace_.inputs()); ++i)
      inputs_by_stand_in_[Access::impl(trace_.inputs()[i].traced).get()] = i;
    purpose_ == RecordFor::saving ? output_everything(slots) : make_recipes(slots);
    for (Tensor* tensor : slots.tensors) *tensor = {};
    for (Dim* dim : slots.dims) made_->result_dims.push_back(to_expr(std::exchange(*dim, 0)));
  }

  /// Of reference parameters, only the tensors that the function has assigned.
  void output_everything(const detail::Slots& slots) {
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
      } else if (i >= slots.returned_tensors && inputs_by_stand_in_.contains(impl)) {
        continue;
      }
      if (impl != nullptr) add_output(read(trace_, *impl->traced));
    }
    for (size_t i = 0; i < slots.returned_dims; ++i)
      add_output(trace_.add({.op = ir::Op::size, .type = {i64}, .attributes = {.size = to_expr(*slots.dims[i])}}));
  }

  void make_recipes(const detail::Slots& slots) {
    std::map<const TracedStorage*, int> sharers;
    for (const Tensor* tensor : slots.tensors) {
      if (tensor->defined()) ++sharers[resolve(*tensor).traced->storage.get()];
    }
    for (const Tensor* tensor : slots.tensors) {
      const TensorImpl* impl = tensor->defined() ? &resolve(*tensor) : nullptr;
      made_->result_tensors.push_back(impl != nullptr ? recipe_for(*impl, sharers[impl->traced->storage.get()] == 1)
                                                      : ResultRecipe());
      made_->result_tensors.back().is_unused_gradient = is_marked_unused(*tensor);
    }
  }

  void describe_signature(const std::vector<bool>& written) {
    Signature& signature = made_->signature;
    signature.is_interpreted = runtime::Settings::get().interpret;
    signature.is_deterministic = runtime::Settings::get().is_deterministic;
    signature.structure = call_.arguments.structure;
    signature.tensors = std::move(binder_.patterns);
    signature.symbols = std::move(binder_.sources);
    signature.guards = trace_.graph().guards;
    signature.overlaps = shared_;
    if (std::ranges::count(written, true) > 0) signature.written = written;
    for (const Input& input : std::span(trace_.inputs()).subspan(signature.tensors.size())) {
      input.impl->is_captured = true;
      signature.captures.push_back({input.impl, input.is_orphan() ? input.impl : nullptr, input.impl->reassignments});
    }
  }

  Recording finish() {
    ir::Graph graph = std::move(trace_.graph());
    ir::substitute_symbols(graph, [&](const ir::Atom& symbol) { return trace_.symbols().replacement(symbol); });
    trace_.nesting().limiter.admit(graph);
    ir::verify(graph, "tracing");
    graph = ir::remove_dead_code(ir::fold_constants(graph));  // every number starts as a chain of casts and views
    trace_.place(graph);
    made_->device = ir::device_of(graph);
    made_->parameter_inputs = trace_.parameter_inputs();
    made_->draws = trace_.draws();
    for (const ir::Value result : graph.results) made_->outputs.push_back(graph.type(result));
    made_->arguments = std::move(binder_.texts);
    made_->trace = print(graph) + (purpose_ == RecordFor::saving ? to_comment(assignments_) : "");
    made_->traced_symbols = trace_.symbols().values();
    return {std::move(graph), std::move(made_)};
  }

  Trace trace_;
  detail::Call& call_;
  RecordFor purpose_;
  const Footprint* known_;
  ArgumentBinder binder_;
  std::vector<Overlap> shared_;  // the overlaps that this trace has allowed for
  std::map<const TensorImpl*, int> inputs_by_stand_in_;
  std::map<const TracedStorage*, int> outputs_;
  Assignments assignments_;
  std::unique_ptr<Specialization> made_ = std::make_unique<Specialization>();
};

}  // namespace

Recording record(const std::string& name, detail::Call& call, const SizeChoice& sizes, RecordFor purpose) {
  auto first = Recorder(name, call, sizes, purpose, nullptr).run();
  if (auto* recording = std::get_if<Recording>(&first)) return std::move(*recording);
  const SizeChoice exact = [](int, const TensorImpl&) { return DimSet{0}; };
  const Footprint& known = std::get<Footprint>(first);
  auto second = Recorder(name, call, known.needs_exact_sizes ? exact : sizes, purpose, &known).run();
  if (auto* recording = std::get_if<Recording>(&second)) return std::move(*recording);
  ir::fail(
      "{}: a tensor that the function makes with from_blob overlaps another, and one is written to. "
      "Make it outside the function.",
      name);
}

}  // namespace braze::frontend
