// Values of a kernel as LLVM values, with operators, so that emitting a formula reads like the formula.
#pragma once
#include <functional>
#include <initializer_list>
#include <vector>

#include "codegen/cpu/llvm_handles.hpp"
#include "codegen/cpu/target.hpp"
#include "ir/graph/scalar.hpp"

namespace braze::codegen::cpu {

class Builder;

/// A value for every lane of every vector in flight. Each vector is a part. A part is a scalar if its lanes are all the
/// same, and there is a single part if the parts are. Operations widen their operands as far as they must, and emit
/// the parts side by side, which interleaves their dependency chains.
struct Lanes {
  Builder* builder = nullptr;
  DType dtype = f32;  // f16 and bf16 are held as their bits
  std::vector<LLVMValueRef> parts{};

  bool is_vector() const;
  LLVMValueRef part(size_t index) const { return parts[parts.size() == 1 ? 0 : index]; }
  Lanes only(size_t index) const { return {builder, dtype, {part(index)}}; }
  /// A constant of the same dtype.
  Lanes constant(double value) const;
};

using Operands = std::vector<LLVMValueRef>;

/// Appends to one function.
class Builder {
 public:
  Builder(LLVMValueRef function, const Target& target, int width);

  LLVMBuilderRef get() const { return builder_.get(); }
  LLVMContextRef context() const { return LLVMGetModuleContext(module_); }
  const Target& target() const { return target_; }
  int width() const { return width_; }

  LLVMTypeRef type(DType dtype, bool vector = false) const;
  LLVMValueRef word(int64_t value) const;
  Lanes constant(ir::Scalar value);
  Lanes index(int64_t value) { return constant(ir::Scalar::from_integer(value, i64)); }
  /// 0, 1, 2, ... across the lanes.
  Lanes iota(DType dtype);

  /// Emits `each` once per part, on operands that are all scalars or all vectors.
  Lanes map(DType dtype, std::initializer_list<Lanes> operands,
            const std::function<LLVMValueRef(const Operands&, LLVMTypeRef result)>& each);
  LLVMValueRef splat(LLVMValueRef value) const;
  /// Lane i of the result is lane `pick(i)` of `a` followed by `b`.
  LLVMValueRef shuffle(LLVMValueRef a, LLVMValueRef b, int lanes, const std::function<int(int)>& pick) const;
  LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads, Operands operands) const;
  /// Calls a function from a library that has no effects.
  LLVMValueRef call(const std::string& name, LLVMTypeRef result, Operands operands) const;

  /// `offset` counts elements. If it is a vector, so is the result.
  LLVMValueRef address(LLVMValueRef base, DType dtype, LLVMValueRef offset) const;
  /// These take any address, as a caller's tensor may start anywhere.
  LLVMValueRef load(LLVMValueRef pointer, LLVMTypeRef type) const;
  void store(LLVMValueRef pointer, LLVMValueRef value) const;
  /// Past the caches. Another thread may see it late, unless a fence follows.
  void stream(LLVMValueRef pointer, LLVMValueRef value, int alignment) const;
  /// It never faults, so it may reach past the end of a buffer.
  enum class Purpose : uint8_t { reading, reading_once, writing };
  void prefetch(LLVMValueRef pointer, Purpose purpose = Purpose::reading) const;
  /// Idle lanes touch no memory, and are loaded as zeros.
  LLVMValueRef masked_load(LLVMValueRef pointer, DType dtype, LLVMValueRef mask) const;
  void masked_store(LLVMValueRef pointer, LLVMValueRef value, LLVMValueRef mask) const;

  /// Gives the pointer that an access is to use in place of its own. The mask is null unless it has one.
  using AccessFilter = std::function<LLVMValueRef(LLVMValueRef pointer, LLVMTypeRef type, LLVMValueRef mask)>;
  /// For the loads and stores above.
  void filter_accesses(AccessFilter filter) { filter_ = std::move(filter); }

  /// No vector stays in a register across this point.
  void clobber_vectors() const;

  /// Stack memory, which LLVM turns into registers where it can.
  LLVMValueRef allocate(LLVMTypeRef type) const;
  /// Zeroed memory of one vector, for the accesses of idle lanes.
  LLVMValueRef sink();

  /// Calls `body` with begin, begin + step, ... while that is below `end`.
  void loop(const Lanes& begin, const Lanes& end, int64_t step, const std::function<void(const Lanes&)>& body);
  void repeat(const std::function<Lanes()>& condition, const std::function<void()>& body);
  /// Returns the branch.
  LLVMValueRef when(const Lanes& condition, const std::function<void()>& body);
  void either(const Lanes& condition, const std::function<void()>& body, const std::function<void()>& otherwise);
  /// Out of line, as `condition` is rarely true.
  void rarely(const Lanes& condition, const std::function<void()>& body);

 private:
  LLVMBasicBlockRef add_block() const;
  LLVMValueRef filtered(LLVMValueRef pointer, LLVMTypeRef type, LLVMValueRef mask = nullptr) const;
  void annotate(LLVMValueRef instruction, std::string_view kind, std::vector<LLVMMetadataRef> operands) const;
  LLVMValueRef masked(std::string_view name, LLVMTypeRef vector, LLVMValueRef pointer, Operands operands) const;

  LLVMValueRef function_;
  LLVMModuleRef module_;
  const Target& target_;
  int width_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_, prologue_;
  LLVMValueRef sink_ = nullptr;
  AccessFilter filter_;
};

/// Lanes that can be assigned to inside a loop or a branch.
class Variable {
 public:
  /// Takes its number of parts, and whether they are vectors, from `initial`.
  explicit Variable(const Lanes& initial);
  /// The same, but it starts with no value.
  static Variable like(const Lanes& model);

  Lanes get() const;
  /// Sets the first `value.parts.size()` parts.
  void set(const Lanes& value) const;

 private:
  Variable(const Lanes& model, bool is_vector);

  Lanes slots_;
  bool is_vector_;
};

void add_attribute(LLVMValueRef function, LLVMAttributeIndex where, std::string_view name);

// Integers wrap. Comparisons of floats are false for NaN, but for `!=`.
Lanes operator+(const Lanes& a, const Lanes& b);
Lanes operator-(const Lanes& a, const Lanes& b);
Lanes operator*(const Lanes& a, const Lanes& b);
Lanes operator/(const Lanes& a, const Lanes& b);
Lanes operator%(const Lanes& a, const Lanes& b);
Lanes operator&(const Lanes& a, const Lanes& b);
Lanes operator|(const Lanes& a, const Lanes& b);
Lanes operator^(const Lanes& a, const Lanes& b);
Lanes operator<<(const Lanes& a, const Lanes& b);
Lanes operator>>(const Lanes& a, const Lanes& b);
Lanes operator-(const Lanes& a);
Lanes operator!(const Lanes& a);
Lanes equal(const Lanes& a, const Lanes& b);
Lanes not_equal(const Lanes& a, const Lanes& b);
Lanes operator<(const Lanes& a, const Lanes& b);
Lanes operator<=(const Lanes& a, const Lanes& b);

inline Lanes operator+(const Lanes& a, double b) { return a + a.constant(b); }
inline Lanes operator-(const Lanes& a, double b) { return a - a.constant(b); }
inline Lanes operator*(const Lanes& a, double b) { return a * a.constant(b); }
inline Lanes operator&(const Lanes& a, double b) { return a & a.constant(b); }
inline Lanes operator<<(const Lanes& a, double b) { return a << a.constant(b); }
inline Lanes operator>>(const Lanes& a, double b) { return a >> a.constant(b); }
inline Lanes operator<(const Lanes& a, double b) { return a < a.constant(b); }
inline Lanes operator>(const Lanes& a, double b) { return a.constant(b) < a; }

/// One LLVM instruction, for what the operators do not choose.
Lanes binary(LLVMOpcode opcode, const Lanes& a, const Lanes& b);
Lanes convert(LLVMOpcode opcode, const Lanes& a, DType dtype);
Lanes unsigned_less(const Lanes& a, const Lanes& b);
/// An intrinsic such as "llvm.sqrt" whose operands and result have one type.
Lanes intrinsic(std::string_view name, std::initializer_list<Lanes> operands);

Lanes select(const Lanes& condition, const Lanes& a, const Lanes& b);
inline Lanes fma(const Lanes& a, const Lanes& b, const Lanes& c) { return intrinsic("llvm.fma", {a, b, c}); }
inline Lanes is_nan(const Lanes& a) { return not_equal(a, a); }
inline Lanes bitcast(const Lanes& a, DType dtype) { return convert(LLVMBitCast, a, dtype); }
/// From one integer or boolean type to another integer type.
Lanes resize(const Lanes& a, DType dtype);
/// Vectors in every one of `parts` parts.
Lanes widen(const Lanes& a, size_t parts);
/// Per part: whether any lane is true.
Lanes any_lane(const Lanes& mask);
/// The same for all parts together.
Lanes anywhere(const Lanes& mask);
/// One scalar from all lanes of all parts, combined as a balanced tree.
Lanes fold(const Lanes& a, const std::function<Lanes(const Lanes&, const Lanes&)>& join);

}  // namespace braze::codegen::cpu
