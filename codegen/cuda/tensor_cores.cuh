// Products of fragments, which ir/kernel/schedule.hpp describes. This follows the prelude where a kernel has any.

#ifdef __CUDA_ARCH__  // the emulator has its own

/// Four matrices of 8 by 8. Each thread names a row, and gets a pair of neighbours from each matrix.
template <bool transposes>
BRAZE_INLINE void ldmatrix(u32 (&to)[4], const void* row) {
  const u32 address = u32(__cvta_generic_to_shared(row));
  if constexpr (transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  }
}

#define BRAZE_MMA(type)                                                               \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <bool is_bf16>
BRAZE_INLINE void mma_m16n8k16(f32& d0, f32& d1, f32& d2, f32& d3, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (is_bf16)
    BRAZE_MMA("bf16");
  else
    BRAZE_MMA("f16");
}

#endif

template <class Half, class T>
BRAZE_INLINE u32 pair_of(T low, T high) {
#ifdef __CUDA_ARCH__
  if constexpr (is_same<T, f32>) {
    u32 pair;
    if constexpr (is_same<Half, bf16>)
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  } else
#endif
    return u32(cast<Half>(low).bits) | u32(cast<Half>(high).bits) << 16;
}

/// `right` is in shared memory, and one of its steps is 1. What either factor holds from `depth` on does not count.
template <int column_step, int depth_step, int result_count, int left_count, class Left, class Half>
BRAZE_INLINE void multiply_fragments(f32 (&result)[result_count], const Left (&left)[left_count], const Half* right,
                                     int depth, bool adds) {
  // A thread has four elements of each 16 rows by 8 columns: a pair of neighbours in two rows, which take turns.
  constexpr int columns = result_count * 2, padded_depth = left_count * 2;
  const int lane = threadIdx.x % warp, row = lane % 8, deeper = lane / 8 % 2 * 8, further = lane / 16 * 8;
  right += depth_step == 1 ? (further + row) * column_step + deeper : (deeper + row) * depth_step + further;
#pragma unroll
  for (int i = 0; i < result_count; ++i) result[i] = adds ? result[i] : 0;
  __syncwarp();  // its rows may have parted
#pragma unroll
  for (int k = 0; k < padded_depth; k += 16) {
    u32 kept[2], a[4];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int left_over = depth - (k + half * 8 + lane % 4 * 2);
      kept[half] = depth >= k + 16 || left_over >= 2 ? 0xffffffffU : left_over == 1 ? 0xffffU : 0;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int at = k / 2 + i / 2 * 4 + i % 2;
      a[i] = pair_of<Half>(left[at], left[at + 2]) & kept[i / 2];
    }
#pragma unroll
    for (int n = 0; n < columns; n += 16) {
      u32 b[4];
      ldmatrix<depth_step != 1>(b, right + n * column_step + k * depth_step);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int at = n / 2 + half * 4;
        mma_m16n8k16<is_same<Half, bf16>>(result[at], result[at + 2], result[at + 1], result[at + 3], a,
                                          b[2 * half] & kept[0], b[2 * half + 1] & kept[1]);
      }
    }
  }
}
