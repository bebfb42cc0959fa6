// The plan: arrays, formulas for their sizes, and steps. It is plain data, the same for every device, so it can be
// printed, stored, and run with no compiler. Expressions are in the graph's symbols.
#pragma once
#include "ir/kernel/kernel.hpp"

namespace braze::ir {

/// A value that exists in memory.
struct Array {
  enum class Role : uint8_t { parameter, result, temporary };

  Role role = Role::temporary;
  int position = -1;  // among the parameters, the results or the slots; a temporary that no step touches has none
  Type type;
  std::vector<Expr> strides;

  Expr bytes() const { return type.elements() * itemsize(type.dtype); }
};

struct Launch {
  /// An array, or a check for a report, or nothing for scratch.
  struct Binding {
    int index = -1;
    int64_t offset = 0;  // in elements
  };

  int kernel = 0;
  std::vector<Binding> bindings{};  // for each buffer
  std::vector<Expr> scalars{};
};

/// Throws for the first of the function's first `checks` checks that has failed.
struct TestChecks {
  int checks = 0;
};

/// Some elements of an array.
struct View {
  int array = -1;  // none for a result that nothing needs, which the first never is
  Expr offset{};
  Shape sizes{};
  std::vector<Expr> strides{};
};

/// Of images `[batch, channels, ...]` with filters `[outputs, channels of a group, ...]`.
struct Convolution {
  int64_t groups = 1;
  std::vector<int64_t> strides{}, dilations{}, paddings{};
  bool gives_filters = false;  // their gradient. The second operand is then that of the output.
};

/// One of the runtime's table. Results are contiguous. A contraction rounds to the dtype of its result, and may have a
/// third operand, which is a bias for each column or output.
struct RoutineCall {
  Op op = Op::full;
  Attributes attributes{};
  std::vector<View> operands{}, results{};
  std::optional<Convolution> convolution{};  // if the contraction is one, and no batch of matmuls
};

/// A loop that runs as `parts` loops side by side, each on its share of the first dimension. That is a multiple of
/// `rows` in every result, and in the `operands` at these positions.
struct RowSplit {
  int64_t rows = 1, parts = 1;
  std::vector<int> operands{};
};

/// A branch, a loop or a call. A carried operand is already in the array of its result.
struct Control {
  Op op = Op::cond;
  Attributes attributes{};
  std::vector<int> operands{}, results{};  // arrays
  std::vector<int> regions{};              // functions
  std::vector<int> moving{};               // the carries that the body has a result for; it updates the others in place
  RowSplit split{};                        // if its shares differ in length, the second region is for the shorter
};

/// A user's function.
struct Custom {
  int effect = -1;
  std::vector<int> operands{}, results{};  // arrays; the results that are not operands too
};

/// What a step does, for people.
struct Work {
  std::vector<std::string> operators{};  // the user's
  Expr bytes{};                          // that it reads and writes, each element counted once
  Expr flops{};                          // a multiply-add is two, and any other arithmetic on floats one
};

struct Step {
  std::variant<Launch, TestChecks, RoutineCall, Control, Custom> action;
  Work work{};

  template <class Action>
  const Action* as() const {
    return std::get_if<Action>(&action);
  }
  /// Whether a profile has a line for it.
  bool does_work() const { return as<TestChecks>() == nullptr && as<Control>() == nullptr; }
};

struct Check {
  int effect = -1;
  std::string origin{}, message{};
  std::optional<Expr> size{};  // of the dimension, if it checks an index
};

Check check_of(const Node& node);
std::string describe_failure(const Check& check, int64_t offender, std::span<const int64_t> symbols);

/// Why a value passes through memory from one step to another.
struct Refusal {
  std::string producer, consumer, reason;
  int from = 0, to = 0;
};

/// From this many steps on, a GPU replays a function as a graph, whose launch costs about as much as theirs.
inline constexpr size_t fewest_replayed_steps = 4;

/// What a graph or one of its regions becomes.
struct Function {
  std::vector<Array> arrays;
  /// Their bytes. Temporaries that are never in use at the same time share one. They lie in order, and an array may
  /// reach into those after its own.
  std::vector<Expr> slots;
  std::vector<Check> checks;  // in the graph's order
  std::vector<Step> steps;
  std::vector<Refusal> refusals;
};

struct Plan {
  std::vector<Kernel> kernels;
  std::vector<Function> functions;  // a call runs the first, and a step only later ones than its own
  std::vector<int> uploads;         // of a plan for a GPU: the positions of the parameters that are on the CPU

  /// The arrays that a step touches. It may read those that it writes, too.
  struct Accesses {
    std::vector<int> read, written;
  };
  Accesses accesses_of(const Step& step) const;

  /// Calls `visit(launch, function, step)`.
  template <class Visit>
  void for_each_launch(const Visit& visit) {
    for (Function& function : functions) {
      for (Step& step : function.steps) {
        if (auto* launch = std::get_if<Launch>(&step.action)) visit(*launch, function, step);
      }
    }
  }
};

std::string print(const Plan& plan);
Plan parse_plan(std::string_view text);

/// Throws, in the name of `maker`, unless each step gets what it takes, and reads only what has been written.
void verify(const Plan& plan, std::string_view maker);

}  // namespace braze::ir
