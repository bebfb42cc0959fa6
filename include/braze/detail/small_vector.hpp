#pragma once
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>

namespace braze::detail {

/// A vector that allocates nothing up to `Inline` elements, for the path of a call that hits the cache.
template <class T, size_t Inline>
class SmallVector {
 public:
  SmallVector() {}  // NOLINT(modernize-use-equals-default): the union would delete it
  explicit SmallVector(size_t count) : SmallVector() {
    while (size() < count) push_back(T());
  }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    for (const T& element : other) push_back(element);
    return *this;
  }
  ~SmallVector() { release(); }

  void push_back(T element) {
    if (end_ == limit_) [[unlikely]]
      grow();
    std::construct_at(end_++, std::move(element));
  }
  /// Keeps the first `count` elements.
  void truncate(size_t count) {
    std::destroy(begin_ + count, end_);
    end_ = begin_ + count;
  }
  void clear() { truncate(0); }

  size_t size() const { return end_ - begin_; }
  bool empty() const { return end_ == begin_; }
  T* data() { return begin_; }
  const T* data() const { return begin_; }
  T* begin() { return begin_; }
  T* end() { return end_; }
  const T* begin() const { return begin_; }
  const T* end() const { return end_; }
  T& operator[](size_t index) { return begin_[index]; }
  const T& operator[](size_t index) const { return begin_[index]; }
  const T& back() const { return end_[-1]; }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  void release() {
    std::destroy(begin_, end_);
    if (begin_ != inline_) std::allocator<T>().deallocate(begin_, limit_ - begin_);
  }

  [[gnu::noinline]] void grow() {
    const size_t count = size();
    T* larger = std::allocator<T>().allocate(2 * count);
    std::uninitialized_move(begin_, end_, larger);
    release();
    begin_ = larger;
    end_ = larger + count;
    limit_ = larger + 2 * count;
  }

  union {
    T inline_[Inline];  // NOLINT(modernize-avoid-c-arrays): in a union, so that nothing is constructed until it is used
  };
  T* begin_ = inline_;
  T* end_ = inline_;
  T* limit_ = inline_ + Inline;
};

}  // namespace braze::detail
