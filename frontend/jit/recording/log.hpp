// What a function asked of the door when it was traced, and what it was answered.
//
// Each result of a step gets a slot, and later steps name their operands by those. Neither the questions nor the slots
// depend on which sizes are symbolic or which numbers are run-time values, so a call can change from one plan's log to
// another's as far as they agree.
#pragma once
#include "frontend/jit/recording/signature.hpp"
#include "frontend/tensor/door/operation.hpp"

namespace braze::frontend {

/// An undefined tensor, or a Dim that is a plain value.
inline constexpr int no_slot = -1;

/// A number, a plain Dim or a size of a captured tensor. It is a constant of the plan, until it has changed too often.
struct Variable {
  int64_t value = 0;  // in the call that was traced; of a real, its bits
  int changes = 0;
  bool is_live = false;
  bool is_pinned = false;  // an operator needs its value
};

struct Step {
  enum class Kind : uint8_t {
    capture,  // the first use of a real tensor
    literal,  // elements that the function has given, and from which each run starts
    blob,     // memory that it has wrapped
    number,
    apply,   // an operator
    open,    // an operator that takes functions
    leave,   // one of those returns
    finish,  // the traced function returns
  };

  Kind kind = Kind::apply;
  std::vector<uint64_t> structure{};
  std::vector<int> tensors{}, dims{};  // the operands' slots
  std::vector<Variable> variables{};

  // Where it stands in the call's slots, values, real tensors and functions.
  int first_slot = 0, first_value = 0, passed = -1, first_function = 0;

  // To trace it again, and for messages.
  std::string name{};
  ir::CallSite site{};
  std::shared_ptr<const Operation> operation{};
  int functions = 0;
  bool is_inlined = false;  // of a region

  /// If `callee` is one of the call's functions, that is to run next, and the results are its arguments.
  struct Answer {
    std::exception_ptr error{};  // which the function may have caught
    int callee = -1;
    std::vector<bool> is_defined{};  // for each tensor
    ir::Shape dims{};
    bool has_read_size = false;            // among those
    std::shared_ptr<const void> result{};  // with its leaves empty

    int slots() const { return static_cast<int>(is_defined.size() + dims.size()); }
    bool has_form_of(const Answer& other) const {
      return !error == !other.error && callee == other.callee && slots() == other.slots();
    }
  } answer{};

  // When that answer holds.
  std::vector<Signature::Source> symbols{};
  std::optional<Signature::Pattern> pattern{};
  std::vector<ir::Guard> guards{};

  int input = -1;  // the plan's input that it gives

  /// Whether they differ at most in their variables.
  bool asks_the_same(const Step& other) const {
    return kind == other.kind && structure == other.structure && tensors == other.tensors && dims == other.dims;
  }
  /// Whether the answer holds for these values and this real tensor. Adds the values of the step's symbols.
  bool admits(const int64_t* values, const TensorImpl* real, Binding& binding) const;
};

using Log = std::vector<Step>;

/// What is particular to one call, in the order of its steps.
struct History {
  /// The function has made a plain number of a Dim, before that step.
  struct Conversion {
    size_t position;
    int slot;
  };

  std::vector<Conversion> conversions;
  std::vector<int64_t> values;
  std::vector<std::shared_ptr<TensorImpl>> reals;

  const int64_t* values_of(const Step& step) const { return values.data() + step.first_value; }
  const TensorImpl* real_of(const Step& step) const { return step.passed < 0 ? nullptr : reals[step.passed].get(); }
  /// What a step gives the plan as an input.
  std::shared_ptr<TensorImpl> input_of(const Step& step) const;
};

/// The value of a `number` step, whose structure is its dtype.
ir::Scalar to_scalar(const Step& number, int64_t bits);

}  // namespace braze::frontend
