// A function for one signature: the plan, and how to make the caller's results from what the plan computes.
#pragma once
#include "driver/cache/records.hpp"
#include "driver/tuned_plans.hpp"
#include "frontend/jit/recording/log.hpp"

namespace braze::frontend {

/// A tensor among the results. It aliases what it would alias outside `jit`.
struct ResultRecipe {
  enum class Kind : uint8_t { undefined, input, view_of_input, output, view_of_output };

  Kind kind = Kind::undefined;
  int source = 0;  // an input, or a result of the graph
  bool is_weak = false;
  ir::Shape sizes{}, strides{};
  ir::Expr offset{};
  bool is_read_only = false;
  DType dtype = f32;  // of a view, which may show the parts of complex numbers
  GradientMark gradient{};

  bool operator==(const ResultRecipe&) const = default;
};

using driver::ArgumentText;

struct Specialization {
  Signature signature;
  std::shared_ptr<const driver::TunedPlans> plans;
  std::vector<int> parameter_inputs;  // for each parameter of the graph, the input whose address it is
  std::vector<Draw> draws;
  std::vector<ir::Type> outputs;
  Device device;  // of the plans, and of all outputs
  std::vector<ResultRecipe> result_tensors;
  std::vector<ir::Expr> result_dims;
  std::shared_ptr<const void> outcome;       // the C++ result, with its leaves empty; only of a pure function
  std::shared_ptr<const Backward> backward;  // of a `vjp` outside `jit`
  std::vector<int> residuals;                // the results of the graph that it needs

  Log log;                          // empty for a pure function
  std::vector<size_t> input_steps;  // those that give an input

  mutable std::atomic<bool> lacks_general_twin = false;  // see `takes_shortcut_on`

  std::vector<ArgumentText> arguments;
  std::vector<std::string> symbol_names;  // of those that the arguments give
  std::vector<int64_t> traced_symbols;
  std::string cause, trace;

  /// Its steps take their guards over from the signature.
  void set_log(Log steps);
  /// Completes the binding of a call that has matched the whole log. False if its inputs overlap in another way.
  bool bind(const History& history, Binding& binding) const;
  /// The first time that it meets some constants, this does the work on them.
  void find_parameters(const Binding& binding, runtime::Addresses& addresses) const;
  void run(detail::Call& call, const Binding& binding) const;
  Explanation explain(std::span<const int64_t> symbols) const;
  std::string describe_arguments() const;
};

}  // namespace braze::frontend
