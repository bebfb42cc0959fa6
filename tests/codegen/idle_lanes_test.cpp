#include <sys/mman.h>
#include <unistd.h>

#include "support/tensors.hpp"

namespace {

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

std::vector<Tensor> reach_every_edge(const Tensor& x, const Tensor& index, Tensor out) {
  out.copy_(bz::remainder(bz::flip(x, 0), x));
  return {bz::amax(x), bz::sum(bz::slice(x, 0, 0, {}, 2)), bz::gather(x, 0, index), bz::cat({x, x})};
}

}  // namespace

TEST_CASE("idle lanes neither fault, count nor store", "[codegen]") {
  const bz::DType dtype = GENERATE(bz::i8, bz::i32, bz::i64, bz::f16);
  const bool is_dynamic = GENERATE(true, false);
  const auto function = bz::jit(reach_every_edge, {.dynamic = is_dynamic});
  std::array<FencedPage, 3> pages;
  // Exact sizes compile anew for each length, so they take every eleventh.
  for (int64_t length = 1; length <= 67; length += is_dynamic ? 1 : 11) {
    const Tensor x = test::integers({length}, -9, -2, length, dtype);
    const Tensor index = test::integers({length}, 0, length - 1);
    const Tensor expected_out = bz::empty_like(x);
    const std::vector<Tensor> expected = test::interpret(reach_every_edge, x, index, expected_out);
    for (const bool at_end : {false, true}) {
      CAPTURE(dtype, is_dynamic, length, at_end);
      const Tensor out = pages[0].place(x, at_end);
      const std::vector<Tensor> results = function(pages[1].place(x, at_end), pages[2].place(index, at_end), out);
      CHECK_HOLDS(out, expected_out);
      for (size_t i = 0; i < results.size(); ++i) CHECK_HOLDS(results[i], expected[i]);
    }
  }
}

TEST_CASE("transposes are right at every ragged edge", "[codegen]") {
  const bz::DType dtype = GENERATE(bz::u8, bz::bf16, bz::f32, bz::f64);
  const auto function =
      bz::jit([](const Tensor& x) { return bz::contiguous(bz::transpose(x, 1, 2)); }, {.dynamic = true});
  for (const int64_t rows : {2, 8, 31, 64, 97}) {
    for (const int64_t columns : {3, 16, 33, 130}) {
      const Tensor x = test::integers({2, rows, columns}, 0, 200, 0, dtype);
      CHECK_HOLDS(function(x), bz::transpose(x, 1, 2));
    }
  }
}
