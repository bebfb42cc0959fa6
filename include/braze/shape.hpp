#pragma once
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "braze/error.hpp"

#pragma GCC visibility push(default)
namespace braze {

namespace detail {
struct Access;
struct SymbolicDim;

/// `bool` is left out, so that a flag cannot be taken for a size or a dimension.
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <std::integral T>
int64_t to_int64(T value) {
  if (value > 0 && static_cast<int64_t>(value) < 0)
    fail("the number " + std::to_string(value) + " does not fit in i64");
  return static_cast<int64_t>(value);
}

template <class R>
concept IntegerRange = std::ranges::input_range<const R> && Integer<std::ranges::range_value_t<const R>>;
}  // namespace detail

/// An integer that may be symbolic while a function is traced. It computes as `int64_t` does. What you compute
/// from it as a C++ number is no longer symbolic.
class Dim {
 public:
  Dim() = default;
  template <detail::Integer T>
  Dim(T value) : value_(detail::to_int64(value)) {}
  Dim(const Dim&) = default;
  Dim(Dim&&) = default;
  // Only to a variable: `x.size(0) = 3` would do nothing.
  Dim& operator=(const Dim&) & = default;
  Dim& operator=(Dim&&) & = default;
  ~Dim() = default;

  template <class T>
    requires detail::Integer<T> || std::floating_point<T>
  explicit operator T() const {
    return static_cast<T>(symbolic_ || call_ != 0 ? specialize() : value_);
  }

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim operator%(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return Dim() - a; }
  Dim& operator++() { return *this += 1; }
  Dim& operator--() { return *this -= 1; }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator-=(const Dim& other) { return *this = *this - other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }
  Dim& operator/=(const Dim& other) { return *this = *this / other; }
  Dim& operator%=(const Dim& other) { return *this = *this % other; }

  // Not <=>, which would have to tell three cases apart where the caller asks about two.
  friend bool operator==(const Dim& a, const Dim& b);
  friend bool operator<(const Dim& a, const Dim& b);
  friend bool operator>(const Dim& a, const Dim& b) { return b < a; }
  friend bool operator<=(const Dim& a, const Dim& b) { return !(b < a); }
  friend bool operator>=(const Dim& a, const Dim& b) { return !(a < b); }

  /// Prints the value in the present call, which the trace does not come to depend on.
  friend std::ostream& operator<<(std::ostream& out, const Dim& dim);

 private:
  friend struct detail::Access;

  int64_t specialize() const;

  int64_t value_ = 0;
  std::shared_ptr<const detail::SymbolicDim> symbolic_;
  uint64_t call_ = 0;  // the checked call that gave it, and its slot there
  int slot_ = 0;
};

/// The sizes of a tensor.
class Shape {
 public:
  using value_type = Dim;

  Shape() = default;
  Shape(std::initializer_list<Dim> sizes) : sizes_(sizes) {}
  Shape(std::vector<Dim> sizes) : sizes_(std::move(sizes)) {}
  template <detail::IntegerRange R>
  Shape(const R& sizes) {
    for (const auto size : sizes) sizes_.emplace_back(size);
  }

  size_t size() const { return sizes_.size(); }
  bool empty() const { return sizes_.empty(); }
  /// A negative index counts from the end.
  const Dim& operator[](int64_t index) const { return sizes_[position(index)]; }
  Dim& operator[](int64_t index) { return sizes_[position(index)]; }
  const Dim& front() const { return (*this)[0]; }
  Dim& front() { return (*this)[0]; }
  const Dim& back() const { return (*this)[-1]; }
  Dim& back() { return (*this)[-1]; }

  auto begin() const { return sizes_.begin(); }
  auto end() const { return sizes_.end(); }
  auto begin() { return sizes_.begin(); }
  auto end() { return sizes_.end(); }

  void push_back(Dim size) { sizes_.push_back(std::move(size)); }
  void pop_back() { sizes_.resize(position(-1)); }
  auto insert(std::vector<Dim>::const_iterator before, Dim size) { return sizes_.insert(before, std::move(size)); }
  auto erase(std::vector<Dim>::const_iterator at) { return sizes_.erase(at); }

  friend bool operator==(const Shape& a, const Shape& b) { return a.sizes_ == b.sizes_; }
  friend std::ostream& operator<<(std::ostream& out, const Shape& shape);

 private:
  size_t position(int64_t index) const;

  std::vector<Dim> sizes_;
};

/// Some of a tensor's dimensions: `1`, `{0, -1}`, any range of integers, or `all_dims`.
class Dims {
 public:
  /// One of them. It exists to turn `bool` away inside braces too.
  struct One {
    template <detail::Integer T>
    One(T number) : dim(static_cast<int64_t>(number)) {}

    operator int64_t() const { return dim; }

    int64_t dim;
  };

  Dims() = default;
  template <detail::Integer T>
  Dims(T dim) : dims_{static_cast<int64_t>(dim)} {}
  Dims(std::initializer_list<One> dims) {
    for (const One& one : dims) dims_.push_back(one.dim);
  }
  template <detail::IntegerRange R>
  Dims(const R& dims) {
    for (const auto dim : dims) dims_.push_back(static_cast<int64_t>(dim));
  }

  struct All {};
  Dims(All /*unused*/) : is_all_(true) {}

  bool is_all() const { return is_all_; }
  const std::vector<int64_t>& listed() const { return dims_; }

 private:
  std::vector<int64_t> dims_;
  bool is_all_ = false;
};

inline constexpr Dims::All all_dims{};

/// A stride, a padding or the like: one number for all dimensions, or one for each.
struct Extents {
  Extents() = default;
  template <detail::Integer T>
  Extents(T number) : listed{number} {}
  Extents(const Dim& number) : listed{number} {}
  Extents(std::initializer_list<Dim> numbers) : listed(numbers) {}
  Extents(Shape numbers) : listed(std::move(numbers)) {}
  template <detail::IntegerRange R>
  Extents(const R& numbers) : listed(numbers) {}

  Shape listed;
};

namespace detail {
/// As the first member of some options, it keeps `{2, 2}` in their place from being taken for the first two of them.
enum class ByName : uint8_t {};
}  // namespace detail

}  // namespace braze
#pragma GCC visibility pop
