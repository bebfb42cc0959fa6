#include "braze/custom_op.hpp"

#include <algorithm>
#include <mutex>

#include "braze/detail/differentiation.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/agreement.hpp"
#include "frontend/tracing/devices.hpp"
#include "frontend/tracing/overlap.hpp"
#include "runtime/device/devices.hpp"
#include "support/fork.hpp"

namespace braze {

using namespace frontend;

namespace {

constexpr int no_operand = -1;

/// Which operand of the node each input is. The first `mutated` operands are carried.
struct Wiring {
  std::vector<int> operands;
  int mutated = 0;
  std::vector<DType> given{},
      made{};  // of the operands and the other results, since a plan has pairs for complex numbers

  auto operator<=>(const Wiring&) const = default;
};

Tensor borrow(const ir::Argument& argument, DType dtype, Device device) {
  auto impl = std::make_shared<TensorImpl>(dtype);
  const Sizes sizes(argument.sizes.begin(), argument.sizes.end() - (is_complex(dtype) ? 1 : 0));
  impl->memory = {static_cast<std::byte*>(argument.data), sizes, sizes, nullptr, false, device};
  int64_t count = 1;
  for (size_t d = sizes.size(); d-- > 0;) impl->memory.strides[d] = std::exchange(count, count * sizes[d]);
  return Access::tensor(std::move(impl));
}

void run_kernel(const CustomOpDefinition& definition, const Wiring& wiring, std::span<const ir::Argument> operands,
                std::span<const ir::Argument> results, Device device) {
  Device place = device;
  if (device == cpu ? !definition.cpu : !definition.cuda) place = device == cpu ? cuda(0) : cpu;
  if (device == cpu && place != cpu && runtime::count_gpus() == 0)
    frontend::fail("{}: it has no `cpu` kernel, and there is no GPU", definition.name);
  std::vector<std::pair<Tensor, Tensor>> staged;  // what the kernel writes on another device, and where that belongs
  auto lend = [&](const ir::Argument& argument, DType dtype, bool is_written) {
    const Tensor own = borrow(argument, dtype, device);
    Tensor lent = place == device ? own : Access::tensor(copy_to(own, place));
    Access::impl(lent)->memory.is_read_only = !is_written;
    if (is_written && place != device) staged.emplace_back(lent, own);
    return lent;
  };
  Tensors lent;
  for (const ir::Argument& operand : operands)
    lent.push_back(lend(operand, wiring.given[lent.size()], std::ssize(lent) < wiring.mutated));
  KernelCall call{{}, {}, runtime::current_stream()};
  for (const int operand : wiring.operands) call.inputs.push_back(operand == no_operand ? Tensor() : lent[operand]);
  for (const ir::Argument& result : results)
    call.outputs.push_back(lend(result, wiring.made[call.outputs.size()], true));

  const KernelCall before = call;
  (place == cpu ? definition.cpu : definition.cuda)(call);
  if (!detail::holds_the_same(std::tie(before.inputs, before.outputs),
                              std::tie(std::as_const(call).inputs, std::as_const(call).outputs)))
    frontend::fail("{}: the kernel assigns to a tensor of its call. Write to its elements, as with `copy_`.",
                   definition.name);
  for (auto& [from, to] : staged) to.copy_(from);
}

/// Whether they show the same elements in the same way.
bool are_the_same_view(const Tensor& a, const Tensor& b) {
  const TracedView& first = *resolve(a).traced;
  const TracedView& second = *resolve(b).traced;
  return first.storage == second.storage && known_equal(first.layout.offset, second.layout.offset) &&
         std::ranges::equal(first.layout.sizes, second.layout.sizes, known_equal) &&
         std::ranges::equal(first.layout.strides, second.layout.strides, known_equal);
}

class Operator {
 public:
  explicit Operator(CustomOpDefinition definition)
      : definition_(std::make_shared<const CustomOpDefinition>(std::move(definition))) {}

  static Tensors call(const std::shared_ptr<Operator>& self, const Tensors& inputs) {
    const CustomOpDefinition& definition = *self->definition_;
    auto outputs = [&](const Tensors& given) { return definition.outputs ? definition.outputs(given) : Tensors(); };
    auto backward = [kept = self->definition_](const Tensors& cotangents, const Tensors& in, const Tensors& out) {
      Tensors gradients = kept->backward(cotangents, in, out);
      if (gradients.size() != in.size())
        fail("{}: its `backward` gives {} gradients for {} inputs", kept->name, gradients.size(), in.size());
      return gradients;
    };
    if (!is_checking()) return self->trace(outputs, backward, inputs);
    auto define = [](const Functions& f, const std::shared_ptr<Operator>& op, const Tensors& given) {
      return op->trace(f[0], as_rule(f[1]), given);
    };
    return enter_with(definition.name.c_str(), {outputs, as_function(backward, inputs.size())}, Runs::once, define,
                      self, inputs);
  }

 private:
  Tensors trace(const detail::LeafFunction& outputs, const Rule& backward, const Tensors& inputs) {
    auto forward = [&](const Tensors& given) { return add_node(outputs, given); };
    if (!definition_->backward || !is_differentiating()) return forward(inputs);
    return detail::call_with_rule(inputs, forward, backward);
  }

  /// An input that is given twice is one operand, so the kernel sees its own writes through both.
  Wiring wire(const Tensors& inputs, Tensors& operands) const {
    Wiring wiring{std::vector(inputs.size(), no_operand)};
    auto add = [&](size_t position) {
      const auto mutated = std::span(operands).first(wiring.mutated);
      const auto same = std::ranges::find_if(mutated, std::bind_front(are_the_same_view, inputs[position]));
      wiring.operands[position] =
          static_cast<int>(same != mutated.end() ? same - mutated.begin() : std::ssize(operands));
      if (same == mutated.end()) operands.push_back(inputs[position]);
    };
    for (const int position : definition_->mutates) {
      if (position < 0 || position >= std::ssize(inputs) || !inputs[position].defined())
        reject("it mutates input {}, which is not among the {} that it got", position, inputs.size());
      add(position);
      const auto earlier = std::span(operands).first(wiring.mutated);
      if (operands.size() > earlier.size() &&
          std::ranges::any_of(earlier, std::bind_front(views_overlap, operands.back())))
        reject("input {} overlaps another that it mutates, so one of the writes would be lost", position);
      wiring.mutated = static_cast<int>(operands.size());
    }
    for (size_t position = 0; position < inputs.size(); ++position) {
      if (inputs[position].defined()) add(position);
    }
    return wiring;
  }

  /// Equal nodes get the same one, so that they compare equal.
  std::shared_ptr<const ir::Callback> callback_for(const Wiring& wiring) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const ir::Callback>& callback = callbacks_[wiring];
    if (!callback) {
      callback = std::make_shared<const ir::Callback>(
          [definition = definition_, wiring](auto operands, auto results, Device device) {
            run_kernel(*definition, wiring, operands, results, device);
          });
    }
    return callback;
  }

  Tensors add_node(const detail::LeafFunction& shape_rule, const Tensors& given) {
    const OperatorScope scope(definition_->name.c_str());
    Tensors inputs;
    for (const Tensor& each : given) inputs.push_back(each.defined() && is_weak(each) ? as_tensors({each})[0] : each);
    const LeafTypes outputs = types_of(as_tensors(shape_rule(as_tensors(inputs))));
    Tensors operands;
    Wiring wiring = wire(inputs, operands);
    std::ranges::transform(operands, std::back_inserter(wiring.given), &Tensor::dtype);

    ir::Graph signature;
    for (const Tensor& operand : operands)
      signature.add_parameter(fmt::format("x{}", signature.size()), type_of(operand));
    for (int i = 0; i < wiring.mutated; ++i) signature.results.push_back(i);
    for (const std::optional<LeafType>& type : outputs) {
      if (!type) reject("the shape rule returns an undefined tensor");
      wiring.made.push_back(type->dtype);
      const ir::Attributes zero{.value = ir::Scalar().to(type->dtype)};
      signature.results.push_back(signature.add({.op = ir::Op::full, .type = *type, .attributes = zero}));
    }
    const Tensors results = add_control({.op = ir::Op::custom,
                                         .operands = values_of(operands),
                                         .attributes = {.carried = wiring.mutated, .message = definition_->name},
                                         .regions = {keep_region(std::move(signature), {})},
                                         .origin = definition_->name,
                                         .callback = callback_for(wiring)});
    for (int i = 0; i < wiring.mutated; ++i) assign(operands[i], results[i]);
    return items(results, wiring.mutated);
  }

  std::shared_ptr<const CustomOpDefinition> definition_;
  support::Mutex mutex_;
  std::map<Wiring, std::shared_ptr<const ir::Callback>> callbacks_;
};

}  // namespace

CustomOp custom_op(CustomOpDefinition definition) {
  const JitOptions options{.name = definition.name};
  if (definition.name.empty()) frontend::fail("custom_op: it needs a name");
  if (!definition.cpu && !definition.cuda)
    frontend::fail("custom_op: {} needs a `cpu` or a `cuda` kernel", definition.name);
  if (definition.backward && !definition.mutates.empty())
    frontend::fail("custom_op: {} mutates its inputs, and so cannot have a `backward`", definition.name);
  return CustomOp(std::bind_front(&Operator::call, std::make_shared<Operator>(std::move(definition))), options);
}

}  // namespace braze
