// A stage computes one array from other arrays. Everything between them, views and constants included, is inlined.
#pragma once
#include <set>
#include "fusion/target.hpp"
#include "ir/plan/plan.hpp"

namespace braze::fusion {

// In ir::cost_of units. LLVM's time grows faster than a function's length, so longer work is cut into several kernels.
inline constexpr int largest_kernel_cost = 2000;

/// A dimension of the stage's domain, or a digit of one. Its position in the stage is its id.
struct StageAxis {
  ir::Expr extent;
  int dim = -1;            // of the result; -1 if the stage combines along it
  ir::Expr stride = 1;     // within that dimension
  bool is_serial = false;  // it has to run in order, as the innermost loop

  bool is_reduced() const { return dim < 0; }
};

struct Read {
  int array = -1;
  ir::Index index;
  int producer = -1;  // the stage that wrote the array last before this, if any did
};

// The kinds of stage. The first five give `array[destination]` a value at each point of their axes.

struct Map {
  /// The value is meant for this place in a parameter. It waits in the stage's array unless it can go there at once.
  std::optional<Read> write{};
};

struct Reduce {
  ir::Combine combine;
};

/// A sum of products that is worth register tiles.
struct Matmul {
  bool has_packed_weights = false;
};

/// An `attention`, or a `mix`, which is one with no softmax. The stage's value is the logit or the weight. Its axes are
/// those of the batch, then these three, and then the depth of each score.
struct Attention {
  /// An element of a `scores` node. The statement multiplies its factors, and stands for the sum along the axis.
  struct Score {
    ir::Value product;
    int depth_axis;
  };

  int row_axis = 0, feature_axis = 0, column_axis = 0;
  int triangle = 0, block = 0;
  bool may_mask = false, has_statistics = false;
  ir::Value weighted = ir::no_value;  // what the weights multiply
  ir::Value gate = ir::no_value;      // of an `attention` alone
  ir::Value state = ir::no_value;     // the ir::BlockState, if there is a block
  std::vector<Score> scores{};
  int output = -1;  // in a kernel: the buffer of its array, unless the epilogue is all that needs it
};

/// Changes some elements of its array, which holds the others already.
struct Scatter {
  ir::Combine combine = ir::Combine::set;
  ir::Value predicate = ir::no_value;   // of an index, which may be out of bounds
  std::optional<ir::Scalar> initial{};  // what the array is to be filled with first
};

struct Check {};

// These two run between kernels, and have neither axes nor a body.

using Routine = ir::RoutineCall;

struct Control {
  std::vector<int> results;  // arrays; a carried operand is in its result's, and not among the reads
};

struct Stage {
  std::variant<Map, Reduce, Matmul, Attention, Scatter, Check, Routine, Control> kind{};
  ir::Value node = ir::no_value;
  std::vector<Read> reads{};
  std::vector<int> after{};  // stages that must have finished, though it does not read them
  int fences_before = 0;

  std::vector<StageAxis> axes{};
  ir::Block body{};  // straight-line; a load's `buffer` is its position in `reads`
  int array = -1;
  ir::Index destination{};
  ir::Value value = ir::no_value;
  std::vector<ir::Value> inlined{};  // the nodes in its body
  int cost = 0;

  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(kind) || ...);
  }
  template <class Kind>
  const Kind& as() const {
    return std::get<Kind>(kind);
  }
  template <class Kind>
  Kind& as() {
    return std::get<Kind>(kind);
  }

  ir::Expr domain() const;
  /// How values at the same destination are joined.
  ir::Combine combine() const;
  /// The arrays that it stores to.
  std::vector<int> outputs() const;
  /// The array of the parameter that its value is meant for, or -1.
  int written_parameter() const { return is<Map>() && as<Map>().write ? as<Map>().write->array : -1; }
  bool can_fail() const { return is<Check, Control>(); }
  /// Whether its axes, if it has any, have roles that splitting them would blur.
  bool has_fixed_axes() const { return is<Attention, Routine, Control>(); }
};

/// Stages stand after those that they depend on.
struct Stages {
  Target target;
  std::vector<ir::Array> arrays;
  std::set<int> packed;  // the arrays of packed weights
  std::vector<Stage> stages;
  std::vector<Stage> deferred;  // these take writes from temporaries to parameters, after everything else

  const Stage& operator[](int stage) const { return stages[stage]; }
  int size() const { return static_cast<int>(stages.size()); }
  ir::Expr offset(int array, const ir::Index& index) const { return ir::offset_of(index, arrays[array].strides); }
};

/// Decides which values are stored and which recomputed.
Stages make_stages(const ir::Graph& graph, const Target& target);
/// Makes temporaries channels-last where packed weights meet them, and those that they are made from or used for.
void choose_layouts(Stages& stages);
/// Splits axes into digits until reshapes no longer hide which axes of neighbouring stages are the same.
void refine_axes(Stages& stages);

std::string print(const Stages& stages);
std::string print(const Stage& stage);

/// Throws, in the name of `maker`, unless each stage reads what is there by then, in terms of its own axes.
void verify(const Stages& stages, std::string_view maker);

/// The position along one of its producer's axes of the element at `index`.
ir::Expr coordinate(const Stage& producer, int axis, const ir::Index& index);

}  // namespace braze::fusion
