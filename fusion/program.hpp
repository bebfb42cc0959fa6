// What fusion makes of a graph: kernels in the order to run them, and the arrays between them.
#pragma once
#include <variant>

#include "fusion/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::fusion {

/// A value that exists in memory.
struct Array {
  enum class Role : uint8_t { parameter, result, temporary };

  Role role = Role::temporary;
  int position = 0;  // among the parameters or the results
  ir::Type type;
  std::vector<ir::Expr> strides;

  ir::Expr bytes() const { return type.elements() * itemsize(type.dtype); }
};

/// What a step does, for people.
struct Work {
  std::vector<std::string> operators{};  // the user's
  ir::Expr bytes{};                      // that it reads and writes, each element counted once
  ir::Expr flops{};                      // a multiply-add is two, and any other arithmetic on floats one
  std::vector<ir::Value> nodes{};        // of the adapted graph, in order
};

struct Launch {
  ir::Kernel kernel;
  std::vector<int> bindings;      // for each buffer: an array, or a check for a report, or nothing for scratch
  std::vector<ir::Expr> scalars;  // in the graph's symbols
  Work work;
};

/// Throws for the first of the first `checks` checks that has failed.
struct Verdict {
  int checks = 0;
};

/// An `argsort`, from one contiguous array to another.
struct Sort {
  int keys = -1, positions = -1;
  bool descending = false;
  Work work{};
};

/// A batch of matrices in an array. All of this counts elements.
struct Matrices {
  int array = -1;
  ir::Expr offset{}, batch_stride{}, row_stride{}, column_stride{};
};

/// A `contract` into a contiguous array, on a machine with a matrix library. 16-bit floats give `f32`.
struct Product {
  Matrices left, right;
  int result = -1;
  ir::Expr batch{}, rows{}, columns{}, depth{};
  Work work{};
};

struct Program;

/// A loop that runs as `parts` loops side by side, each on its share of the first dimension. That is a multiple of
/// `rows` in every result, and in the operands that are marked.
struct RowSplit {
  int64_t rows = 1, parts = 1;
  std::vector<bool> operands{};
};

/// A carried operand is already in the array of its result.
struct Control {
  ir::Op op = ir::Op::cond;
  ir::Attributes attributes;
  std::vector<int> operands, results;  // arrays
  std::vector<std::shared_ptr<const Program>> regions;
  ir::Value node = ir::no_value;
  std::vector<bool> stays;  // for each carry: whether the body leaves it where it is, and so has no result for it
  RowSplit split{};         // if its shares differ in length, the second region is for the shorter
};

/// A user's function.
struct Custom {
  std::shared_ptr<const ir::Callback> callback;
  std::vector<int> operands, results;  // arrays; the results that are not operands too
  Work work;
};

using Step = std::variant<Launch, Verdict, Sort, Product, Control, Custom>;

/// Why a value passes through memory from one kernel to another.
struct Refusal {
  std::string producer, consumer;
  std::string_view reason;
  size_t from = 0, to = 0;  // steps
};

struct Program {
  std::vector<Array> arrays;
  std::vector<ir::Node> checks;  // in the graph's order
  std::vector<Step> steps;
  std::vector<Refusal> refusals;
};

/// The arrays that a step touches. It may read those that it writes, too.
struct Accesses {
  std::vector<int> read, written;
};
Accesses accesses_of(const Step& step);
/// Null for a step that does none itself.
const Work* work_of(const Step& step);

/// The graph as the machine wants it, which is the first thing that `fuse` makes.
ir::Graph adapt(const ir::Graph& graph, const Machine& machine);
/// Takes a graph that ir::simplify has made.
Program fuse(const ir::Graph& graph, const Machine& machine = {});

}  // namespace braze::fusion
