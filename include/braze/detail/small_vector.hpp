#pragma once
#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <vector>

namespace braze::detail {

/// A vector that allocates nothing up to `Inline` elements, for the path of a call that hits the cache.
template <class T, size_t Inline>
class SmallVector {
 public:
  SmallVector() {}  // NOLINT(modernize-use-equals-default): value-initialization must not clear the array
  explicit SmallVector(size_t count) {
    while (size_ < count) push_back(T());
  }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    for (const T& element : other) push_back(element);
    return *this;
  }
  ~SmallVector() = default;

  void push_back(T element) {
    if (size_ < Inline) {
      inline_[size_++] = std::move(element);
      return;
    }
    if (size_ == Inline) heap_.assign(std::make_move_iterator(inline_.begin()), std::make_move_iterator(inline_.end()));
    heap_.push_back(std::move(element));
    ++size_;
  }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return size_ <= Inline ? inline_.data() : heap_.data(); }
  const T* data() const { return size_ <= Inline ? inline_.data() : heap_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  size_t size_ = 0;
  std::array<T, Inline> inline_;
  std::vector<T> heap_;
};

}  // namespace braze::detail
