// What a Tensor and a Dim point to.
#pragma once
#include <atomic>

#include "braze/detail/small_vector.hpp"
#include "braze/tensor.hpp"
#include "driver/constants/constant.hpp"
#include "ir/graph/graph.hpp"

namespace braze::frontend {

class Trace;
struct TracedView;

// Most tensors have no more dimensions than this.
using Sizes = detail::SmallVector<int64_t, 6>;

/// A bit for each dimension.
using DimSet = uint64_t;
constexpr DimSet bit_of(size_t dim) { return DimSet{1} << dim; }

/// What `grad` knows of a gradient beyond its elements. Those may have changed since, so nothing has to clear it.
struct GradientMark {
  bool is_unused = false;  // it stems from the zeros for a weight that the function did not use
  int tie = 0;             // if its weight has several places in the tree, the first of them, counted from 1
  int distance = 0;        // in leaves, from there

  bool operator==(const GradientMark&) const = default;
};

/// A strided view of real memory.
struct Memory {
  std::byte* address = nullptr;  // of the first element
  Sizes sizes, strides;
  std::shared_ptr<const void> owner;
  bool is_read_only = false;
  Device device{};
  const driver::Constant* constant = nullptr;  // if that is its owner

  /// The address, once the elements are there.
  std::byte* data() const {
    if (constant != nullptr) constant->pin();
    return address;
  }
  int64_t elements() const;
  bool is_contiguous() const;
  /// Where its bytes begin and end. They are equal if it is empty.
  std::pair<uintptr_t, uintptr_t> extent(DType dtype) const;
};

}  // namespace braze::frontend

#pragma GCC visibility push(default)
namespace braze::detail {

struct SymbolicDim {
  ir::Expr expr;
  uint64_t trace;  // its id
};

/// All copies of a handle share one of these. A view has its own.
struct TensorImpl {
  explicit TensorImpl(DType element) : dtype(element) {}

  /// A part of a constant is only read-only, or what is kept for each of its parts would have no bound.
  bool is_constant() const {
    return memory.constant != nullptr && memory.address == memory.constant->address() &&
           memory.elements() * itemsize(dtype) == memory.constant->bytes();
  }

  DType dtype;
  bool is_weak = false;
  bool is_proxy = false;  // see jit/checking/proxies.hpp
  frontend::GradientMark gradient;
  frontend::Memory memory;                       // unless it is traced
  std::shared_ptr<frontend::TracedView> traced;  // if it is

  // Once the plan of a pure function has captured it, assigning to a variable that holds it makes that plan stale.
  std::atomic<bool> is_captured = false;
  std::atomic<uint64_t> reassignments = 0;
  std::atomic<frontend::DimSet> dynamic_dims = 0;  // as `dynamic` has marked them
};

/// The way past `private` for the library itself.
struct Access {
  static const std::shared_ptr<TensorImpl>& impl(const Tensor& tensor) { return tensor.impl_; }
  static Tensor tensor(std::shared_ptr<TensorImpl> impl) {
    Tensor made;
    made.impl_ = std::move(impl);
    return made;
  }

  /// An assignment that plans do not hear of.
  static void rebind(Tensor& tensor, std::shared_ptr<TensorImpl> to) { tensor.impl_ = std::move(to); }

  /// Its value in the present call.
  static int64_t value(const Dim& dim) { return dim.value_; }
  static const SymbolicDim* symbolic(const Dim& dim) { return dim.symbolic_.get(); }
  static Dim dim(int64_t value, std::shared_ptr<const SymbolicDim> symbolic) {
    Dim made(value);
    made.symbolic_ = std::move(symbolic);
    return made;
  }
  /// -1 unless that checked call has given it.
  static int slot(const Dim& dim, uint64_t call) { return dim.call_ == call ? dim.slot_ : -1; }
  static Dim dim(int64_t value, uint64_t call, int slot) {
    Dim made(value);
    made.call_ = call;
    made.slot_ = slot;
    return made;
  }
};

}  // namespace braze::detail
#pragma GCC visibility pop

namespace braze::frontend {

using detail::Access;
using detail::TensorImpl;

inline GradientMark mark_of(const Tensor& x) { return x.defined() ? Access::impl(x)->gradient : GradientMark(); }

void require_rank(size_t rank);
/// A contiguous tensor in that block, or in a new one if it is null.
std::shared_ptr<TensorImpl> adopt(std::shared_ptr<std::byte> block, DType dtype, std::span<const int64_t> sizes,
                                  Device device);
/// Its elements are not initialized.
inline std::shared_ptr<TensorImpl> allocate(DType dtype, std::span<const int64_t> sizes, Device device = cpu) {
  return adopt(nullptr, dtype, sizes, device);
}
std::shared_ptr<TensorImpl> allocate_number(ir::Scalar value);
/// Another view of the same storage, `offset` of its own elements on from the first of `base`.
std::shared_ptr<TensorImpl> view_of(const TensorImpl& base, std::span<const int64_t> sizes,
                                    std::span<const int64_t> strides, int64_t offset, std::optional<DType> dtype = {});
/// What stands before the dtype in a description, if anything.
std::string_view kind_of(const TensorImpl& impl);
/// Such as "f32[2, 3]", with the strides if they are not the usual ones.
std::string describe(const TensorImpl& concrete);

}  // namespace braze::frontend
