// CUDA C++ for the host compiler. This goes before every source, so it includes nothing, and whatever it adds to the
// global namespace is CUDA's or starts with `emulated`. The driver defines what it declares.
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __restrict__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Flattened, because a struct that a call copies to or from memory escapes the instrumentation.
#define __global__ __attribute__((noinline, flatten))
// Blocks run one at a time. The alignment is more than any array may fill, which leaves a gap after each.
#define __shared__ static __attribute__((used, aligned(65536)))

#define EMULATED_UNCHECKED __attribute__((noinline, no_sanitize("thread", "alignment")))

struct uint3 {
  unsigned x, y, z;
};

extern "C" {
// Constant as far as one thread can tell, which spares its loads the checks.
extern const struct emulated_Position {
  uint3 thread, block, block_size, grid_size;
} emulated_position;
void emulated_sync_block(int line);
unsigned long long emulated_sync_warp(unsigned mask, unsigned long long offer, unsigned source_lane, int line);
unsigned emulated_lane();
void emulated_ldmatrix(unsigned* to, const unsigned* row, bool transposes, int line);
void emulated_mma(float* sums, const unsigned* words, bool is_bf16, int line);
}

#define threadIdx (emulated_position.thread)
#define blockIdx (emulated_position.block)
#define blockDim (emulated_position.block_size)
#define gridDim (emulated_position.grid_size)

namespace emulated {

template <class To, class From>
__forceinline__ To bits(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
__forceinline__ T shuffle(unsigned mask, T value, unsigned source_lane, int line) {
  if constexpr (sizeof(T) == 4) {
    return bits<T>(unsigned(emulated_sync_warp(mask, bits<unsigned>(value), source_lane, line)));
  } else {
    return bits<T>(emulated_sync_warp(mask, bits<unsigned long long>(value), source_lane, line));
  }
}

__forceinline__ float flush(float x) { return __builtin_fabsf(x) < __FLT_MIN__ ? __builtin_copysignf(0, x) : x; }

template <class T>
EMULATED_UNCHECKED void store(T* address, T value) {
  *address = value;
}

// Only the load is checked, so it may touch the word that an allocation ends in.
template <class T>
__forceinline__ T compare_and_swap(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) store(address, value);
  return old;
}

template <class T, T... Values>
struct Sequence {};

#if __has_builtin(__make_integer_seq)
template <int Count>
using Indices = __make_integer_seq<Sequence, int, Count>;
#else
template <int Count>
using Indices = Sequence<int, __integer_pack(Count)...>;
#endif

// As Kernel in program.hpp.
struct Kernel {
  void (*run)(void* const* arguments);
  unsigned most_threads;
  unsigned parameter_count;
  const unsigned* sizes;
  const unsigned* alignments;
};

template <auto Function, class Order, class... Parameters>
struct Caller;

template <auto Function, int... Index, class... Parameters>
struct Caller<Function, Sequence<int, Index...>, Parameters...> {
  static constexpr unsigned sizes[] = {sizeof(Parameters)..., 0};
  static constexpr unsigned alignments[] = {alignof(Parameters)..., 0};
  EMULATED_UNCHECKED static void run(void* const* arguments) {
    Function(*static_cast<Parameters*>(arguments[Index])...);
  }
};

template <auto Function, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...), unsigned most_threads = 1024, unsigned /*fewest_blocks*/ = 0) {
  using Call = Caller<Function, Indices<sizeof...(Parameters)>, Parameters...>;
  return {Call::run, most_threads, sizeof...(Parameters), Call::sizes, Call::alignments};
}

}  // namespace emulated

// The line tells one barrier from another.
__forceinline__ void __syncthreads(int line = __builtin_LINE()) { emulated_sync_block(line); }
__forceinline__ void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
  emulated_sync_warp(mask, 0, 0, line);
}

#define EMULATED_SHUFFLES(T)                                                                                         \
  __forceinline__ T __shfl_sync(unsigned mask, T value, int source, int width = 32, int line = __builtin_LINE()) {   \
    return emulated::shuffle(mask, value, (emulated_lane() & -width) | (source & (width - 1)), line);                \
  }                                                                                                                  \
  __forceinline__ T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32, int line = __builtin_LINE()) { \
    const unsigned lane = emulated_lane(), source = lane ^ (flip & 31);                                              \
    return emulated::shuffle(mask, value, source > (lane | (width - 1)) ? lane : source, line);                      \
  }                                                                                                                  \
  __forceinline__ T __shfl_up_sync(unsigned mask, T value, unsigned step, int width = 32,                            \
                                   int line = __builtin_LINE()) {                                                    \
    const unsigned lane = emulated_lane();                                                                           \
    return emulated::shuffle(mask, value, (lane & (width - 1)) < step ? lane : lane - step, line);                   \
  }
EMULATED_SHUFFLES(int)
EMULATED_SHUFFLES(unsigned)
EMULATED_SHUFFLES(long long)
EMULATED_SHUFFLES(unsigned long long)
EMULATED_SHUFFLES(float)
EMULATED_SHUFFLES(double)

// What tensor_cores.cuh has in PTX.
template <bool transposes>
__forceinline__ void ldmatrix(unsigned (&to)[4], const void* row, int line = __builtin_LINE()) {
  using Row = unsigned __attribute__((vector_size(16)));
  const Row loaded = *static_cast<const Row*>(row);
  const unsigned words[] = {loaded[0], loaded[1], loaded[2], loaded[3]};
  emulated_ldmatrix(to, words, transposes, line);
}
template <bool is_bf16>
__forceinline__ void mma_m16n8k16(float& d0, float& d1, float& d2, float& d3, const unsigned (&a)[4], unsigned b0,
                                  unsigned b1, int line = __builtin_LINE()) {
  float sums[] = {d0, d1, d2, d3};
  const unsigned words[] = {a[0], a[1], a[2], a[3], b0, b1};
  emulated_mma(sums, words, is_bf16, line);
  d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];
}

// A thread is never interrupted, so plain accesses are atomic.
#define EMULATED_ATOMIC(name, T, result)    \
  __forceinline__ T name(T* address, T b) { \
    const T a = *address;                   \
    *address = result;                      \
    return a;                               \
  }
EMULATED_ATOMIC(atomicAdd, int, a + b)
EMULATED_ATOMIC(atomicAdd, unsigned, a + b)
EMULATED_ATOMIC(atomicAdd, unsigned long long, a + b)
EMULATED_ATOMIC(atomicAdd, float, emulated::flush(emulated::flush(a) + emulated::flush(b)))
EMULATED_ATOMIC(atomicAdd, double, a + b)
EMULATED_ATOMIC(atomicMax, int, a > b ? a : b)
EMULATED_ATOMIC(atomicMax, long long, a > b ? a : b)
EMULATED_ATOMIC(atomicMin, int, a < b ? a : b)
EMULATED_ATOMIC(atomicMin, long long, a < b ? a : b)

__forceinline__ unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value) {
  return emulated::compare_and_swap(address, expected, value);
}
__forceinline__ unsigned long long atomicCAS(unsigned long long* address, unsigned long long expected,
                                             unsigned long long value) {
  return emulated::compare_and_swap(address, expected, value);
}

__forceinline__ unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__forceinline__ float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__forceinline__ long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
__forceinline__ double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

#define EMULATED_UNARY(name)                                             \
  __forceinline__ float name(float x) { return __builtin_##name##f(x); } \
  __forceinline__ double name(double x) { return __builtin_##name(x); }
#define EMULATED_BINARY(name)                                                        \
  __forceinline__ float name(float x, float y) { return __builtin_##name##f(x, y); } \
  __forceinline__ double name(double x, double y) { return __builtin_##name(x, y); }
EMULATED_UNARY(fabs)
EMULATED_UNARY(floor)
EMULATED_UNARY(ceil)
EMULATED_UNARY(trunc)
EMULATED_UNARY(rint)
EMULATED_UNARY(sqrt)
EMULATED_UNARY(exp)
EMULATED_UNARY(expm1)
EMULATED_UNARY(log)
EMULATED_UNARY(log1p)
EMULATED_UNARY(log2)
EMULATED_UNARY(log10)
EMULATED_UNARY(sin)
EMULATED_UNARY(cos)
EMULATED_UNARY(tanh)
EMULATED_UNARY(erf)
EMULATED_UNARY(erfc)
EMULATED_UNARY(lgamma)
EMULATED_BINARY(fmod)
EMULATED_BINARY(pow)
EMULATED_BINARY(atan2)
EMULATED_BINARY(copysign)
__forceinline__ float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__forceinline__ double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
