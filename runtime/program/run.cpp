// A call of a program.
#include <mutex>

#include "runtime/device/devices.hpp"
#include "runtime/host/generator.hpp"
#include "runtime/program/program.hpp"
#include "runtime/steps/phases.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

void Program::Task::operator()(const Bindings& bindings) const {
  auto holds = [&](const ir::Guard& guard) { return guard.holds(bindings.symbols); };
  size_t choice = 0;
  while (!std::ranges::all_of(stored->choices[choice].guards, holds)) ++choice;
  plans[choice]->run(bindings);
}

void Program::run_body(const Body& body, std::span<void* const> parameters, std::span<const int64_t> symbols,
                       Results& results) const {
  PhasedCall call(parameters, symbols);
  for (const Task& task : std::span(body.phases).first(body.phases.size() - 1))
    call.run(task.stored->phase, device_, std::cref(task));
  const Task& last = body.phases.back();
  Addresses addresses;
  for (const ir::Type& type : last.stored->phase.outputs) {
    Result result{nullptr, type.dtype, {}};
    for (const ir::Expr& size : type.shape) result.sizes.push_back(evaluate(size, call.symbols));
    result.memory = allocate_on(device_, Argument{.dtype = type.dtype, .sizes = result.sizes}.bytes());
    addresses.push_back(result.memory.get());
    results.push_back(std::move(result));
  }
  last({call.inputs_of(last.stored->phase), addresses, call.symbols});
  synchronize(device_);  // which throws for a check that has failed
}

void Program::run(std::span<const Argument> arguments, Results& results) const try {
  using Role = ir::Manifest::Parameter::Role;
  ir::Formulas::Values symbols;
  const Body& body = bodies_[matcher_->match(arguments, symbols)];
  std::unique_lock turn(state_mutex_, std::defer_lock);
  if (has_state_) turn.lock();

  struct Copy {
    const Argument* strided;
    Memory dense;
    bool is_written;
  };
  std::vector<Copy> copies;
  Addresses parameters;
  detail::SmallVector<size_t, 4> draws;
  const Argument* next = arguments.data();
  for (size_t i = 0; i < body.parameters.size(); ++i) {
    parameters.push_back(body.parameters[i].get());
    const Role role = i < manifest_.parameters.size() ? manifest_.parameters[i].role : Role::captured;
    if (role == Role::reservation) draws.push_back(i);
    if (role != Role::argument) continue;
    const Argument& given = *next++;
    parameters[i] = given.data;
    if (given.is_contiguous()) continue;
    copies.push_back({&given, allocate_on(cpu, given.bytes()), manifest_.parameters[i].is_written});
    gather(given, copies.back().dense.get());
    parameters[i] = copies.back().dense.get();
  }

  auto generator_of = [&](size_t draw) { return GeneratorRef(parameters[manifest_.parameters[draw].generator]); };
  detail::SmallVector<PhiloxState, 4> reservations(draws.size());
  for (size_t i = 0; i < draws.size(); ++i) {
    reservations[i] = generator_of(draws[i]).reserve(manifest_.parameters[draws[i]].streams);
    parameters[draws[i]] = &reservations[i];
  }
  try {
    run_body(body, parameters, symbols, results);
  } catch (...) {
    for (size_t i = draws.size(); i-- > 0;)
      generator_of(draws[i]).rewind(reservations[i], manifest_.parameters[draws[i]].streams);
    throw;
  }
  for (const Copy& copy : copies) {
    if (copy.is_written) scatter(*copy.strided, copy.dense.get());
  }
} catch (const Error& error) {
  support::fail("{}: {}", manifest_.name, error.what());
}

// Two generators must not draw the same numbers, so each further one takes the next seed.
void Program::seed(uint64_t seed) const {
  for (size_t i = 0; i < manifest_.parameters.size(); ++i) {
    if (manifest_.parameters[i].is_generator && manifest_.parameters[i].section >= 0)
      GeneratorRef(bodies_.front().parameters[i].get()).set({static_cast<int64_t>(seed++), 0});
  }
}

}  // namespace braze::runtime
