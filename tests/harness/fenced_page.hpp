#pragma once
#include <sys/mman.h>
#include <unistd.h>

#include "harness/tensors.hpp"

namespace test {

/// One page between two that fault when touched.
class FencedPage {
 public:
  FencedPage() { mprotect(begin(), size_, PROT_READ | PROT_WRITE); }
  FencedPage(const FencedPage&) = delete;
  FencedPage& operator=(const FencedPage&) = delete;
  ~FencedPage() { munmap(mapping_, 3 * size_); }

  /// A copy of `values` that touches the fence before it, or the one after.
  Tensor place(const Tensor& values, bool at_end) {
    const size_t bytes = static_cast<size_t>(values.numel()) * itemsize(values.dtype());
    return bz::from_blob(at_end ? begin() + size_ - bytes : begin(), values.shape(), values.dtype()).copy_(values);
  }

 private:
  std::byte* begin() { return static_cast<std::byte*>(mapping_) + size_; }

  size_t size_ = sysconf(_SC_PAGE_SIZE);
  void* mapping_ = mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

}  // namespace test
