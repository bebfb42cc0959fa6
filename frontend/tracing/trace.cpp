#include "frontend/tracing/trace.hpp"

#include <algorithm>

#include "braze/detail/call.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tensor/stride_pattern.hpp"
#include "frontend/tracing/body.hpp"
#include "frontend/tracing/unusable_tensor.hpp"

namespace braze::frontend {
namespace {

uint64_t next_id() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

}  // namespace

Layout Layout::contiguous(const Shape& sizes) { return {sizes, to_dims(ir::contiguous_strides(to_exprs(sizes)))}; }

int Nesting::innermost() const { return open.empty() ? 0 : open.back()->id(); }

bool Nesting::is_open(int body) const { return body == 0 || std::ranges::count(open, body, &Body::id) > 0; }

Trace::Trace(std::string name) : id_(std::make_shared<const uint64_t>(next_id())), symbols_(graph_) {
  graph_.name = std::move(name);
}

std::vector<Draw> Trace::take_draws(size_t first) {
  std::vector<Draw> taken;
  for (Draw& draw : std::span(draws_).subspan(first))
    taken.push_back({draw.input, draw.parameter, std::exchange(draw.count, 0)});
  return taken;
}

void Trace::work_on(Device device) {
  if (device_.value_or(device) != device) {
    fail("{}: a jitted function works on one device, and this one uses {} and {}. Move tensors outside it, with `to`.",
         graph_.name, ir::to_string(*device_), ir::to_string(device));
  }
  device_ = device;
}

void Trace::place(ir::Graph& graph) const {
  if (device() == cpu) return;
  ir::place(graph, device());
  const std::vector<int> uses = ir::count_uses(graph);
  for (size_t position = 0; position < graph.parameters.size(); ++position) {
    const Input& input = inputs_[parameter_inputs_[position]];
    const auto& [value, name, strides, kind] = graph.parameters[position];
    if (input.impl->memory.device != cpu) continue;
    graph.nodes[value].type.device = cpu;
    graph.parameters[position].kind = ir::Parameter::Kind::variable;
    const bool is_written = std::ranges::any_of(graph.nodes, [&, parameter = value](const ir::Node& node) {
      return node.op == ir::Op::write && ir::view_chain(graph, node.operands[0]).back() == parameter;
    });
    const bool is_drawn = std::ranges::count(draws_, position, &Draw::parameter) > 0;
    if (is_written || (uses[value] > 0 && !is_drawn && !input.may_be_uploaded && !input.sizes.empty())) {
      fail("{}: {} is on the CPU, and the function {} on {}. Move it with `to`.", graph.name, name,
           is_written ? "cannot write to it while it works" : "works", ir::to_string(device()));
    }
  }
}

ir::Value Trace::add(ir::Node node) {
  require_rank(node.type.shape.size());
  node.origin = OperatorScope::current();
  if (mode().site != nullptr) node.site = *mode().site;
  return graph_.add(std::move(node));
}

Tensor Trace::make_tensor(DType dtype, bool is_weak, TracedView view) const {
  auto impl = std::make_shared<TensorImpl>(dtype);
  impl->is_weak = is_weak;
  view.trace = id_;
  view.body = nesting_.innermost();
  impl->traced = std::make_shared<TracedView>(std::move(view));
  return Access::tensor(std::move(impl));
}

Tensor Trace::wrap(ir::Value value, bool is_weak) const {
  const ir::Type& type = graph_.type(value);
  TracedView view;
  view.storage = std::make_shared<TracedStorage>(TracedStorage{value, nesting_.innermost()});
  view.layout = Layout::contiguous(to_dims(type.shape));
  return make_tensor(type.dtype, is_weak, std::move(view));
}

Tensor Trace::add_input(const std::shared_ptr<TensorImpl>& impl, std::string name, DimSet symbolic) {
  const Memory& memory = impl->memory;
  const int position = static_cast<int>(inputs_.size());
  if (memory.device != cpu) work_on(memory.device);
  Input input{impl, {}};
  if (marks_constants) input.is_constant = impl->is_constant();
  if (input.is_constant == true) symbolic = impl->dynamic_dims;
  for (size_t d = 0; d < memory.sizes.size(); ++d) {
    input.sizes.push_back((symbolic & bit_of(d)) != 0 ? symbols_.add(memory.sizes[d]) : memory.sizes[d]);
  }
  const bool is_exact = std::ranges::all_of(input.sizes, &ir::Expr::is_constant);
  input.strides = symbolic_strides(stride_pattern(memory), input.sizes, [&](size_t d) {
    return is_exact || memory.sizes[d] == 1 ? memory.strides[d] : symbols_.add(memory.strides[d]);
  });

  input.parameter = add_parameter(position, std::move(name), {impl->dtype, input.sizes}, input.strides);
  if (input.is_constant == true) graph_.parameters.back().kind = ir::Parameter::Kind::constant;
  input.traced = wrap(input.parameter, impl->is_weak);
  Access::impl(input.traced)->gradient = impl->gradient;
  TracedView& view = input.view();
  view.body = view.storage->body = 0;
  view.storage->input = position;
  view.layout.strides = to_dims(input.strides);
  view.is_read_only = memory.is_read_only;
  return inputs_.emplace_back(std::move(input)).traced;
}

Tensor Trace::add_constant(const std::shared_ptr<TensorImpl>& impl) {
  add_input(impl, name_constant());
  return as_constant(static_cast<int>(inputs_.size()) - 1);
}

Tensor Trace::as_constant(int input) {
  inputs_[input].may_be_uploaded = true;
  return wrap(inputs_[input].parameter, inputs_[input].impl->is_weak);
}

ir::Value Trace::add_parameter(int input, std::string name, ir::Type type, std::vector<ir::Expr> strides) {
  parameter_inputs_.push_back(input);
  return graph_.add_parameter(std::move(name), std::move(type), std::move(strides));
}

std::shared_ptr<TensorImpl> Trace::lift(const std::shared_ptr<TensorImpl>& impl) {
  if (impl->traced) return impl;
  if (unlisted_.contains(impl.get())) {
    reject(
        "a tensor of {} is a member of an argument that BRAZE_FIELDS does not list, so every call of a pure function "
        "would use this "
        "one. List it, as an nn::Buffer if it is not to be trained.",
        describe(*impl));
  }
  const auto [capture, is_new] = captures_.emplace(impl.get(), inputs_.size());
  if (is_new) add_input(impl, name_capture());
  return Access::impl(inputs_[capture->second].traced);
}

std::shared_ptr<TensorImpl> Trace::copy_handle(const std::shared_ptr<TensorImpl>& impl) {
  if (!impl || impl->traced) return impl;
  if (!has_started_) unlisted_.insert(impl.get());
  return unlisted_.contains(impl.get()) ? impl : lift(impl);
}

bool Trace::allows_assignment_over(const TensorImpl& held) {
  const bool is_outside = has_started_ && !held.traced && !unlisted_.contains(&held);
  has_refused_assignment_ |= is_outside;
  return !is_outside;
}

void Trace::start_function() {
  for (const Input& argument : inputs_) unlisted_.erase(argument.impl.get());
  has_started_ = true;
}

bool Trace::has_leaked() {
  tape_ = {};
  nesting_.regions.clear();
  for (Input& input : inputs_) input.traced = {};
  return has_refused_assignment_ || id_.use_count() > 1;
}

void reject_foreign(const TensorImpl& impl) {
  if (*impl.traced->trace == UnusableView::no_trace) fail("{}", static_cast<UnusableView&>(*impl.traced).error);
  reject(
      "a traced tensor is used after its trace has ended, or on another thread. It has no elements. "
      "Return it from the jitted function, or write it to an outside tensor with copy_.");
}

void reject_lack_of_memory() {
  reject("a tensor has no memory while tracing. Return it, and use it outside the jitted function.");
}

TensorImpl& resolve(const Tensor& tensor) {
  const std::shared_ptr<TensorImpl>& impl = Access::impl(tensor);
  if (!impl) reject("a tensor is undefined: it was never assigned, or has been moved from");
  Trace* trace = Trace::current();
  if (mode().call != nullptr) reject_lack_of_memory();
  if (impl->traced && (trace == nullptr || trace->id() != *impl->traced->trace)) reject_foreign(*impl);
  if (impl->memory.device != cpu) OperatorScope::choose_device(impl->memory.device);
  if (trace == nullptr) return *impl;
  if (impl->traced && !trace->nesting().is_open(impl->traced->body)) {
    reject(
        "a tensor that was made in a branch, a loop, a region or vmap is used outside it. Return it or carry it, or "
        "write it to an outside tensor with copy_.");
  }
  for (Body* body : trace->nesting().open) {
    if (body->handles && impl->traced && impl->traced->body < body->id()) body->handles->insert(impl);
  }
  return *trace->lift(impl);
}

Sizes to_sizes(const Shape& shape) {
  Sizes sizes;
  for (const Dim& size : shape) sizes.push_back(static_cast<int64_t>(size));
  return sizes;
}

Layout layout_of(const Tensor& tensor) {
  const TensorImpl& impl = resolve(tensor);
  return impl.traced ? impl.traced->layout : Layout{impl.memory.sizes, impl.memory.strides};
}

}  // namespace braze::frontend

bool braze::detail::is_tracing() {
  const frontend::Mode& present = frontend::mode();
  return present.trace != nullptr || present.call != nullptr;
}
