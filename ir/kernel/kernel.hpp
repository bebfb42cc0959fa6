// The kernel: one fused loop nest over scalars, the same for every target.
//
// The body runs once for each point of the grid, in any order. Scheduling marks its axes, statements and buffers with
// how they run on a target, which leaves an emitter only the instructions to choose.
#pragma once
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/graph.hpp"
#include "ir/kernel/schedule.hpp"

namespace braze::ir {

struct Axis {
  int id = 0;
  Expr extent;  // of a loop: may depend on the axes around it
  bool across_lanes = false;
  int unroll = 0;  // the copies of its body: one for each step, or across lanes for each vector or element in flight
  /// On a GPU, the threads that reach its loop split into this many groups, which take its steps in turn.
  int groups = 1;

  Expr variable() const { return Expr::axis(id, extent); }
};

/// Combines `input` over the iterations of its loop, and defines `result` after it.
struct Accumulator {
  Value result = no_value;
  Value input = no_value;
  Combine combine = Combine::add;
  DType dtype = f32;
  bool is_joined = false;  // on a GPU: over the threads that have reached the loop
};

/// Passes from each step of its loop to the next, and is there after the last.
struct Carry {
  Value value = no_value;
  DType dtype = f32;
  Value first = no_value, next = no_value;
};

/// A product of two matrices, into a third in scratch. That one's rows are padded to whole cache lines, and it has one
/// spare row. Both are the emitter's to use.
struct Tile {
  /// Its elements lie at `across + deep`. The first moves with the row or the column, and the second with the depth.
  struct Factor {
    int buffer = -1;
    Expr across{}, deep{};
  };

  /// Both factors are bytes, and a step of the depth is a group of them, which has a scale on each side. The first
  /// factor has no -128. The second lies in words of four along the depth. If it is `u8`, a word holds four elements of
  /// the group's first half in its low bits, and four of the second in its high ones.
  struct Codes {
    static constexpr int group = 32, nibble_zero = 8;
    static int words(DType right) { return group / (right == u8 ? 8 : 4); }

    Factor left_scales, right_scales;
    Factor excess{};  // if weights are multiplied unsigned: their zero times the sum of the row's group
    int pitch = 0;    // in bytes, from one word of a column to the next
  };

  /// With no codes, a CPU's but the first take two bf16 factors, and a step of the depth is a pair of neighbours in
  /// each.
  enum class Instruction : uint8_t {
    multiply_add,
    dot_product,
    matrix,              // of AMX: all sides are padded to `matrix_side`, but for the depth, which is a multiple of it
    tensor_cores,        // the result and the first factor are fragments, and the second has 16-bit floats
    signed_dot_product,  // of codes alone
  };
  static constexpr int matrix_side = 16;

  /// Where the work that follows will access memory for a row and a column.
  struct Prefetch {
    int buffer = -1;
    Expr offset{};
  };

  /// The rows that a CPU holds in registers at once: with as many columns as it can, and with fewer.
  static constexpr int wide_height = 6, narrow_height = 8;

  Axis row, column;
  std::vector<Axis> depth;
  /// The columns of the second are contiguous within each cache line's worth. It may hold 16-bit floats.
  Factor left, right;
  Expr result;                // where the row starts
  int height = 0, width = 0;  // of the part that a CPU holds in registers
  /// If the second factor lies in panels of this many columns, each meets all rows while the next is prefetched.
  int panel = 0;
  /// If so many bytes ahead are prefetched instead: the whole tile is in registers, and reads its panels side by side.
  int lookahead = 0;
  bool is_read_once = false;     // those panels, which then need not displace anything in the caches
  bool prefetches_rows = false;  // those of the next strip, which follow in memory
  std::vector<Prefetch> prefetches{};
  Instruction instruction = Instruction::multiply_add;
  std::optional<Codes> codes{};

  /// How many elements along the depth lie together in the second factor.
  int interleaving() const { return codes ? 4 : (instruction == Instruction::multiply_add ? 1 : 2); }
  std::vector<Factor*> factors();
  Expr multiplications() const;
};

struct Statement {
  enum class Kind : uint8_t {
    constant,  // result = value
    index,     // result = offset
    inside,    // result = 0 <= offset < extent
    apply,     // result = op(operands...)
    running,   // result = combine(its result in the step before, operands[0]); it starts afresh where offset is 0
    load,      // result = buffer[offset], or anything at all unless the predicate holds
    store,     // buffer[offset] = combine(buffer[offset], operands[0]), if the predicate holds
    check,     // unless operands[0] holds, report operands[1] in buffer
    loop,      // run body along axis, if the predicate holds, which is the same in all lanes
    multiply,  // buffer = the product of the tile, which is added to what it holds unless offset is 0
    prefetch,  // buffer[offset] will soon be needed
    barrier,   // the threads of a GPU that reach it wait for each other, and then see each other's stores
  };
  enum class Form : uint8_t {
    plain,
    transposed,          // a load of a square along its contiguous side
    packed,              // a GPU thread's access to several neighbours at once
    squares_by_rows,     // a loop that runs in squares with the loop across lanes that is its body
    squares_by_columns,  // the same, with that one outermost
    conditional,         // a loop that runs while its first carry holds in any lane; its extent is only a guess
    // A test of `inside`, by where its offset lies in the interior of the loop across lanes that it stands in.
    mostly_below,
    mostly_within,
    mostly_above,
  };

  Kind kind = Kind::constant;
  Value result = no_value;
  DType dtype = f32;  // of the result, or of what is stored
  Op op = Op::full;
  std::vector<Value> operands{};
  Scalar value{};
  int buffer = -1;
  Expr offset{};
  Expr extent{};  // a load has one if its offset picks, by a loaded value, among so many neighbours that all exist
  Value predicate = no_value;
  Combine combine = Combine::set;

  Axis axis{};
  std::vector<Statement> body{};
  std::vector<Accumulator> accumulators{};
  std::vector<Carry> carries{};
  std::shared_ptr<const Tile> tile{};
  Form form = Form::plain;

  bool accesses_memory() const { return kind == Kind::load || kind == Kind::store; }
};

using Block = std::vector<Statement>;

struct Buffer {
  enum class Role : uint8_t {
    input,
    output,     // may be read too; no two grid points store to one element
    reduction,  // as in OpenMP: points of the grid combine into the same elements
    scratch,    // private to a grid point
    report,     // a CheckReport
  };
  /// The offsets that lie within its tensor.
  struct Bounds {
    Expr first, count;
  };

  Role role = Role::input;
  DType dtype = f32;
  Expr elements{};                  // of scratch, and of a buffer that is a reduction or has an initial value
  Combine combine = Combine::set;   // of a reduction buffer
  std::optional<Scalar> initial{};  // what the launch fills it with first
  bool sums_in_f64 = false;         // a reduction f32 buffer whose stores are f64, rounded once at the end
  std::optional<Bounds> bounds{};   // in a checking build
  bool is_streamed = false;         // stores pass the caches by, in a launch that leaves them no spare bytes
  int registers = 0;                // of scratch on a GPU, if each thread has so many of its elements to itself
  bool is_by_value = false;         // an input of one element on the host, which a GPU gets as an argument

  DType stored_dtype() const { return sums_in_f64 ? f64 : dtype; }
};

/// Where a kernel leaves word of a failed check. The largest offender is kept, so the order of threads cannot show.
struct CheckReport {
  int64_t failed = 0;
  int64_t offender = std::numeric_limits<int64_t>::min();
};

/// Its symbols are its run-time scalars. Buffers that it stores to overlap no others.
struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<Expr> scalars;  // the symbols, in order
  std::vector<Axis> grid;     // only the last may be across lanes, and then no loop is
  Block body;
  int bounds_report = -1;  // in a checking build: the buffer that hears of an access out of bounds
  std::variant<std::monostate, CpuSchedule, GpuSchedule> schedule{};

  const CpuSchedule& on_cpu() const { return std::get<CpuSchedule>(schedule); }
  const GpuSchedule& on_gpu() const { return std::get<GpuSchedule>(schedule); }
};

/// The packs that cover an axis on a GPU. If it is skewed, the first may start before it.
Expr packs_along(const Axis& axis, bool is_skewed);
/// The most of those that one group takes. The extent must be bounded.
int64_t rounds_of(const Axis& axis, bool is_skewed);

/// Visits the statements of nested loops too, each loop before its body.
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit);
void for_each_statement(Block& block, const std::function<void(Statement&)>& visit);
bool any_statement(const Block& block, const std::function<bool(const Statement&)>& holds);
/// Visits the values that the statement itself reads, those in its index expressions included.
void for_each_input(const Statement& statement, const std::function<void(Value)>& visit);
/// The statements of a straight-line block that `value` needs.
Block needed_for(const Block& block, Value value);
/// Replaces atoms in the statement's own index expressions.
void substitute(Statement& statement, const Substitution& replace);
/// Roughly the simple instructions that one execution takes, not counting a loop's body.
int cost_of(const Statement& statement);
/// The length of the code, with each loop's body counted once.
int static_cost(const Block& body);

/// A table this short is held in registers, and looked up with shuffles.
inline constexpr int64_t longest_table = 32;

/// The steps [first, end) of an axis across lanes at which each test of its body has the outcome that it mostly has.
struct Interior {
  Expr first, end;
};
std::optional<Interior> find_interior(const Axis& axis, const Block& body);

bool multiplies_tiles(const Block& block);
bool uses_tensor_cores(const Block& body);
/// Whether it has neither loops nor scans.
bool is_straight(const Block& block);
/// Whether the load is contiguous along `row_axis`, and not along `lane_axis`.
bool is_transposed(const Statement& load, int row_axis, int lane_axis);
/// Whether lanes this far apart are better loaded as whole vectors and picked out than one by one.
inline bool is_short_stride(const Expr& stride) {
  return stride.is_constant() && stride.constant() >= 2 && stride.constant() <= 4;
}
/// If `store` is one of the block's stores that together fill the gaps between its lanes: those, in the order of
/// memory.
std::vector<const Statement*> find_interleaved(const Block& block, const Statement& store, const Expr& lane_stride);

/// Equal for equal kernels and for no others, so it is what the cache hashes.
std::string print(const Kernel& kernel);
Kernel parse_kernel(std::string_view text);

/// Throws, in the name of `maker`, unless all that a statement uses is in scope and suits it, and the schedule fits.
void verify(const Kernel& kernel, std::string_view maker);

}  // namespace braze::ir
