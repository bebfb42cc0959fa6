// A stage computes one array from other arrays. Everything between them, views and constants included, is inlined.
#pragma once
#include "fusion/program.hpp"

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
};

/// What a `mix` or an `attention` has beyond a stage's `value`, which is its weight. Its axes are those of the batch,
/// then these three, and then the depth of each score.
struct Mixing {
  /// An element of a `scores` node. The statement multiplies its factors, and stands for the sum along the axis.
  struct Score {
    ir::Value product;
    int depth_axis;
  };

  int row_axis = 0, feature_axis = 0, column_axis = 0;
  int triangle = 0, block = 0;
  bool may_mask = false;
  ir::Value mixed = ir::no_value;
  ir::Value gate = ir::no_value;   // of an `attention` alone
  ir::Value state = ir::no_value;  // the ir::BlockState, if there is a block
  std::vector<Score> scores{};
};

struct Stage {
  enum class Kind : uint8_t { map, reduce, scatter, check, mix, sort, product, control };

  Kind kind = Kind::map;
  ir::Value node = ir::no_value;
  std::vector<StageAxis> axes{};
  std::vector<Read> reads{};
  ir::Block body{};  // straight-line; a load's `buffer` is its position in `reads`

  // array[target] = combine(array[target], value), if the predicate holds. A check or a control stage has no array.
  int array = -1;
  ir::Index target{};
  ir::Value value = ir::no_value;
  ir::Value predicate = ir::no_value;
  ir::Combine combine = ir::Combine::set;
  std::optional<ir::Scalar> initial{};  // of a scatter into a constant
  bool is_tiled = false;                // a sum of products that is worth register tiles

  int written_parameter = -1;  // the value is meant for written_parameter[written_index], and waits in `array`
  ir::Index written_index{};
  std::shared_ptr<const Product> product{};
  Mixing mixing{};
  std::vector<int> control_results{};  // arrays; a carried operand is in its result's, and not among the reads
  std::vector<int> after{};            // stages that must have finished, though it does not read them
  std::vector<ir::Value> inlined{};    // the nodes in its body
  int cost = 0;
  int fences_before = 0;

  ir::Expr domain() const;
  /// Whether it runs alone, so that its axes are nobody's concern. But for a `mix`, it then has none, and no body.
  bool is_opaque() const { return kind >= Kind::mix; }
};

/// Stages stand after those that they depend on.
struct Stages {
  Machine machine;
  std::vector<Array> arrays;
  std::vector<Stage> stages;
  std::vector<int> producers;        // for each array, the stage that finishes it, or -1
  std::vector<Stage> late_scatters;  // straight into parameters, after everything else; they read only temporaries

  const Stage& operator[](int stage) const { return stages[stage]; }
  int size() const { return static_cast<int>(stages.size()); }
  ir::Expr offset(int array, const ir::Index& index) const { return ir::offset_of(index, arrays[array].strides); }
};

/// Decides which values are stored and which recomputed.
Stages make_stages(const ir::Graph& graph, const Machine& machine);
/// Splits axes into digits until reshapes no longer hide which axes of neighbouring stages are the same.
void refine_axes(Stages& stages);

/// The stage that takes a write's value from its array to its parameter.
Stage make_copy_back(const Stage& write, DType dtype);
/// The position along one of its producer's axes of the element at `index`.
ir::Expr coordinate(const Stage& producer, int axis, const ir::Index& index);

}  // namespace braze::fusion
