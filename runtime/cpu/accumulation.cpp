#include "runtime/cpu/accumulation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/host/native_type.hpp"
#include "support/diagnostics.hpp"
#include "support/unaligned.hpp"

namespace braze::runtime {
namespace {

// Elements merged at a time: their running values stay in L1 while the copies stream by.
constexpr int64_t merge_block = 512;

template <class T, class Wide, class Copied = T, class Join>
void merge_with(void* destination, const Copies& copies, int64_t begin, int64_t end, const Join& join) {
  std::array<Wide, merge_block> running{};
  for (int64_t start = begin; start < end; start += merge_block) {
    const int64_t count = std::min(merge_block, end - start);
    for (int64_t i = 0; i < count; ++i)
      running[i] = static_cast<Wide>(support::load_element<T>(destination, start + i));
    for (int64_t copy = 0; copy < copies.count; ++copy) {
      const Copied* values = reinterpret_cast<const Copied*>(copies.first + copy * copies.pitch) + start;
      for (int64_t i = 0; i < count; ++i) running[i] = join(running[i], static_cast<Wide>(values[i]));
    }
    for (int64_t i = 0; i < count; ++i) support::store_element(destination, start + i, static_cast<T>(running[i]));
  }
}

template <class T>
void merge_as(void* destination, const Copies& copies, int64_t begin, int64_t end, ir::Combine how) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;  // unsigned, so that it wraps
  switch (how) {
    case ir::Combine::add: return merge_with<T, Wide>(destination, copies, begin, end, std::plus());
    case ir::Combine::mul: return merge_with<T, Wide>(destination, copies, begin, end, std::multiplies());
    case ir::Combine::max:
      return merge_with<T, T>(destination, copies, begin, end, [](T a, T b) { return std::isnan(a) || a > b ? a : b; });
    case ir::Combine::min:
      return merge_with<T, T>(destination, copies, begin, end, [](T a, T b) { return std::isnan(a) || a < b ? a : b; });
    default: support::internal_error("copies of a buffer cannot be merged in this way");
  }
}

}  // namespace

void fill(void* address, int64_t elements, ir::Scalar value) {
  if (value.stored_bits() == 0) {
    std::fill_n(static_cast<std::byte*>(address), elements * itemsize(value.dtype()), std::byte());
    return;
  }
  auto fill_as = [=](auto bits) {
    for (int64_t i = 0; i < elements; ++i) support::store_element(address, i, bits);
  };
  switch (const uint64_t bits = value.stored_bits(); itemsize(value.dtype())) {
    case 1: return fill_as(static_cast<uint8_t>(bits));
    case 2: return fill_as(static_cast<uint16_t>(bits));
    case 4: return fill_as(static_cast<uint32_t>(bits));
    default: return fill_as(bits);
  }
}

ir::Scalar start_of_copy(const ir::Buffer& buffer) {
  const ir::Scalar identity = ir::identity(buffer.combine, buffer.stored_dtype());
  const bool may_hold_minus_zero = !buffer.initial || std::signbit(buffer.initial->real());
  return buffer.combine == ir::Combine::add && may_hold_minus_zero ? ir::Scalar::from_real(-0.0, identity.dtype())
                                                                   : identity;
}

void merge(void* destination, const Copies& copies, int64_t begin, int64_t end, const ir::Buffer& buffer) {
  if (buffer.sums_in_f64) return merge_with<float, double, double>(destination, copies, begin, end, std::plus());
  with_native_type(buffer.dtype, [&]<class T>(T) { merge_as<T>(destination, copies, begin, end, buffer.combine); });
}

}  // namespace braze::runtime
