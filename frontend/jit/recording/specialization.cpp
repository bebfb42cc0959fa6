#include "frontend/jit/recording/specialization.hpp"

#include "frontend/autodiff/saved_pullback.hpp"
#include "frontend/tracing/random_state.hpp"
#include "support/diagnostics.hpp"

namespace braze::frontend {
namespace {

Sizes evaluate_all(const ir::Shape& exprs, std::span<const int64_t> symbols) {
  Sizes values;
  for (const ir::Expr& expr : exprs) values.push_back(evaluate(expr, symbols));
  return values;
}

}  // namespace

void Specialization::set_log(Log steps) {
  log = std::move(steps);
  for (size_t i = 0; i < log.size(); ++i) {
    signature.guards.resize(signature.guards.size() - log[i].guards.size());
    if (log[i].input >= 0) input_steps.push_back(i);
  }
}

bool Specialization::bind(const History& history, Binding& binding) const {
  while (binding.captures.size() < signature.captures.size()) binding.captures.push_back(nullptr);
  for (const size_t i : input_steps)
    binding.captures[log[i].input - signature.tensors.size()] = history.input_of(log[i]);
  return signature.match_captures(binding) == Mismatch::none;
}

void Specialization::find_parameters(const Binding& binding, runtime::Addresses& addresses) const {
  const driver::Derivations* derivations = plans->derivations();
  if (derivations == nullptr) {
    for (const int input : parameter_inputs) addresses.push_back(binding.inputs[input]->memory.data());
    return;
  }
  detail::SmallVector<const driver::Constant*, 32> constants;
  for (const int input : parameter_inputs) {
    addresses.push_back(binding.inputs[input]->memory.address);
    constants.push_back(binding.inputs[input]->memory.constant);
  }
  derivations->bind(constants, addresses);
}

void Specialization::run(detail::Call& call, const Binding& binding) const {
  runtime::Addresses parameters;
  find_parameters(binding, parameters);
  detail::Slots slots;
  call.receive(outcome.get(), slots);  // it can refuse the call, so it comes before any write
  detail::SmallVector<runtime::PhiloxState, 2> reservations;
  for (const Draw& each : draws) reservations.push_back(generator_in(*binding.inputs[each.input]).reserve(each.count));
  for (size_t i = 0; i < draws.size(); ++i) parameters[draws[i].parameter] = &reservations[i];

  std::span<const int64_t> symbols = binding.symbols;
  std::unique_ptr<runtime::PhasedCall> phased;
  detail::SmallVector<std::shared_ptr<TensorImpl>, 4> made;
  try {
    if (plans->has_phases()) {
      phased = std::make_unique<runtime::PhasedCall>(parameters, symbols);
      parameters = plans->read_sizes(*phased);
      symbols = phased->symbols;
    }
    detail::SmallVector<void*, 4> addresses;
    for (const ir::Type& type : outputs) {
      made.push_back(allocate(type.dtype, evaluate_all(type.shape, symbols), device));
      addresses.push_back(made.back()->memory.address);
    }
    plans->run({parameters, addresses, symbols});
  } catch (...) {
    for (size_t i = draws.size(); i-- > 0;)
      generator_in(*binding.inputs[draws[i].input]).rewind(reservations[i], draws[i].count);
    throw;
  }

  if (backward) {
    Tensors kept;
    for (const int residual : residuals) kept.push_back(Access::tensor(made[residual]));
    call.pullback = make_pullback(backward, std::move(kept), Shape(symbols));
  }
  for (size_t i = 0; i < result_dims.size(); ++i) *slots.dims[i] = evaluate(result_dims[i], symbols);
  for (size_t i = 0; i < result_tensors.size(); ++i) {
    using Kind = ResultRecipe::Kind;
    const auto& [kind, source, is_weak, sizes, strides, offset, is_read_only, dtype, gradient] = result_tensors[i];
    if (kind == Kind::undefined) continue;
    if (kind == Kind::input) {
      const auto capture = source - std::ssize(call.arguments.tensors);
      *slots.tensors[i] = capture < 0 ? *call.arguments.tensors[source] : Access::tensor(binding.captures[capture]);
      continue;
    }
    std::shared_ptr<TensorImpl> impl =
        kind == Kind::output
            ? std::move(made[source])
            : view_of(kind == Kind::view_of_input ? *binding.inputs[source] : *made[source],
                      evaluate_all(sizes, symbols), evaluate_all(strides, symbols), evaluate(offset, symbols), dtype);
    impl->is_weak = is_weak;
    impl->gradient = gradient;
    impl->memory.is_read_only = is_read_only;
    *slots.tensors[i] = Access::tensor(std::move(impl));
  }
}

std::string Specialization::describe_arguments() const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < arguments.size(); ++i) {
    // An optional that holds something has the name of what it holds.
    const bool is_implied =
        arguments[i].pattern == "1 item" && i + 1 < arguments.size() && arguments[i + 1].name == arguments[i].name;
    if (!is_implied) parts.push_back(arguments[i].name + ": " + arguments[i].pattern);
  }
  return fmt::format("({})", support::join(parts));
}

Explanation Specialization::explain(std::span<const int64_t> symbols) const {
  Explanation explanation;
  explanation.signature = describe_arguments();
  explanation.cause = cause;
  explanation.trace = trace;
  plans->explain(symbols, explanation);
  return explanation;
}

}  // namespace braze::frontend
