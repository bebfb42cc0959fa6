// The tensor.
#pragma once
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "braze/device.hpp"
#include "braze/dtype.hpp"
#include "braze/shape.hpp"

#pragma GCC visibility push(default)
namespace braze {

namespace detail {
struct TensorImpl;

template <class T>
concept Number = std::is_arithmetic_v<T>;
}  // namespace detail

struct AddOptions;
struct Indices;

/// Python's `start:end:step`. `Slice()` is all of a dimension, and `Slice(2)` is from 2 on.
struct Slice {
  explicit Slice(std::optional<Dim> first = {}, std::optional<Dim> past = {}, int64_t stride = 1)
      : start(std::move(first)), end(std::move(past)), step(stride) {}

  std::optional<Dim> start, end;
  int64_t step;
};

/// Python's `...` and `None`.
inline constexpr struct Ellipsis {
} ellipsis;
inline constexpr struct NewAxis {
} new_axis;

/// What stands in `x[{i, Slice(2, 5)}]`. For a tensor of positions, use `index` and `index_put_`.
struct Subscript {
  template <class T>
    requires std::convertible_to<T, std::variant<Dim, Slice, Ellipsis, NewAxis>>
  Subscript(T given) : kind(std::move(given)) {}

  std::variant<Dim, Slice, Ellipsis, NewAxis> kind;
};

class Subscripted;

struct IndexPutOptions {
  bool accumulate = false;
};

/// A handle to a strided view of shared storage, as in PyTorch. Copying the handle copies no elements. While a function
/// is traced, a tensor stands for a value that is not known yet.
class Tensor {
 public:
  /// An undefined tensor, which every operator rejects.
  Tensor() = default;
  /// A number is a weakly typed tensor with no dimensions: it takes on the dtype of what it is combined with.
  template <detail::Number T>
  Tensor(T number) : Tensor(weak(number)) {}
  Tensor(const Dim& number);
  template <std::floating_point T>
  Tensor(std::complex<T> number) : Tensor(weak_complex(number.real(), number.imag())) {}
  /// `Tensor t{3}` could mean a size, an element or a number. Use `zeros`, `tensor` or `Tensor t = 3`.
  template <detail::Number T>
  Tensor(std::initializer_list<T>) = delete;

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  /// Makes this variable a handle to `other`.
  Tensor& operator=(Tensor other) & noexcept;
  Tensor& operator=(Tensor) && = delete;  // it would change no elements: write select(x, 0, i).copy_(y)
  ~Tensor() = default;

  template <bool is_condition = false>
  explicit operator bool() const {
    static_assert(is_condition,
                  "A Tensor is not a C++ condition. Choose between values with braze::where, or between functions with "
                  "braze::cond. Outside jit, read it with item<bool>(). To see whether it is set, call defined().");
    return false;
  }

  bool defined() const { return impl_ != nullptr; }
  DType dtype() const;
  Device device() const;
  int64_t dim() const;
  Shape shape() const;
  Dim size(int64_t dim) const;
  Dim numel() const;
  /// In elements.
  std::vector<int64_t> strides() const;
  bool is_contiguous() const;

  /// Views, as in Python. `x[i] = y` writes elements, unless `x` is `const`.
  Subscripted operator[](const Subscript& subscript);
  Subscripted operator[](std::initializer_list<Subscript> subscripts);
  Tensor operator[](const Subscript& subscript) const;
  Tensor operator[](std::initializer_list<Subscript> subscripts) const;

  /// This very tensor if it has that dtype already.
  Tensor to(DType dtype) const;
  /// This very tensor if it is there already, and else a contiguous copy.
  Tensor to(Device device) const;

  /// These read values, which is an error while tracing. `item` and `to_vector` convert to `T`.
  template <Element T>
  T item() const {
    T value{};
    read("item", &value, dtype_of<T>, 1);
    return value;
  }
  template <Element T>
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;
    std::vector<Stored> values(count("to_vector"));
    read("to_vector", values.data(), dtype_of<T>, values.size());
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// The first element. On a GPU it is an address there. `T` is the element type or `void`, and must be `const` for a
  /// read-only tensor.
  template <class T = void>
  T* data_ptr() const {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::is_void_v<Plain>) {
      return address(nullptr, !std::is_const_v<T>);
    } else {
      return static_cast<T*>(address(&dtype_of<Plain>, !std::is_const_v<T>));
    }
  }

  /// These write elements, which every view of the same storage sees. `source` is broadcast and converted.
  Tensor& copy_(const Tensor& source);
  Tensor& fill_(const Tensor& value);
  Tensor& zero_();
  /// Each stores the result of the operator of its name. For any other, write `x.copy_(f(x))`.
  Tensor& add_(const Tensor& other);
  Tensor& add_(const Tensor& other, const AddOptions& options);
  Tensor& sub_(const Tensor& other);
  Tensor& sub_(const Tensor& other, const AddOptions& options);
  Tensor& mul_(const Tensor& other);
  Tensor& div_(const Tensor& other);
  Tensor& clamp_(const std::optional<Tensor>& min, const std::optional<Tensor>& max);
  Tensor& masked_fill_(const Tensor& mask, const Tensor& value);
  Tensor& scatter_(int64_t dim, const Tensor& index, const Tensor& source);
  Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& source);
  Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source);
  Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source);
  Tensor& index_put_(const Indices& indices, const Tensor& values, const IndexPutOptions& options = {});
  Tensor& operator+=(const Tensor& other) { return add_(other); }
  Tensor& operator-=(const Tensor& other) { return sub_(other); }
  Tensor& operator*=(const Tensor& other) { return mul_(other); }
  Tensor& operator/=(const Tensor& other) { return div_(other); }
  Tensor& operator%=(const Tensor& other);
  Tensor& operator&=(const Tensor& other);
  Tensor& operator|=(const Tensor& other);
  Tensor& operator^=(const Tensor& other);
  Tensor& operator<<=(const Tensor& other);
  Tensor& operator>>=(const Tensor& other);

  /// Keeps the first elements in row-major order; any further ones are zero. Unlike PyTorch, it changes this handle
  /// alone, as an assignment does, and a tensor that grows gets storage of its own.
  Tensor& resize_(const Shape& shape) &;

  /// Prints as PyTorch does, with only the edges of a large tensor. While tracing, it prints the shape and dtype.
  template <std::derived_from<Tensor> T>
  friend std::ostream& operator<<(std::ostream& out, const T& x) {
    return out << x.text();
  }

 private:
  friend struct detail::Access;

  template <class T>
  static Tensor weak(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      return weak_real(static_cast<double>(number));
    } else {
      return weak_integer(detail::to_int64(number), std::same_as<T, bool> ? boolean : i64);
    }
  }
  static Tensor weak_real(double number);
  static Tensor weak_complex(const Tensor& real, const Tensor& imag);
  static Tensor weak_integer(int64_t number, DType dtype);

  size_t count(const char* method) const;
  std::string text() const;
  void read(const char* method, void* destination, DType dtype, size_t elements) const;
  void* address(const DType* expected, bool writable) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// What `x[i]` gives. Once it is in a variable, an assignment changes that handle, as for any tensor.
class Subscripted : public Tensor {
 public:
  Subscripted() = default;
  explicit Subscripted(Tensor view) : Tensor(std::move(view)) {}
  Subscripted(const Subscripted&) = default;
  Subscripted(Subscripted&&) = default;
  ~Subscripted() = default;

  // NOLINTBEGIN(*-unconventional-assign-operator, *-c-copy-assignment-signature)
  void operator=(const Tensor& source) && { copy_(source); }
  void operator=(const Subscripted& source) && { copy_(source); }
  Tensor& operator=(const Tensor& other) & { return Tensor::operator=(other); }
  // NOLINTEND(*-unconventional-assign-operator, *-c-copy-assignment-signature)
  Subscripted& operator=(const Subscripted&) & = default;
};

/// For each leading dimension a tensor, a number, or `{}` for all of it.
struct Indices : std::vector<std::optional<Tensor>> {
  using vector::vector;
  Indices(vector indices) : vector(std::move(indices)) {}
  /// Python's `x[[0, 1]]` is `index(x, {tensor({0, 1})})`.
  Indices(std::initializer_list<std::initializer_list<int>>) = delete;
};

struct AddOptions {
  std::optional<Tensor> alpha{};  ///< a number that multiplies the second operand
};

}  // namespace braze
#pragma GCC visibility pop
