// What every kernel starts with. NVRTC finds no headers, so this includes none.

using u8 = unsigned char;
using i8 = signed char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

#define BRAZE_INLINE __device__ __forceinline__

extern "C" __device__ unsigned short __nv_float2half_rn(float);
extern "C" __device__ float __nv_half2float(unsigned short);

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_real = is_same<T, f32> || is_same<T, f64>;
template <class T>
constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <bool condition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
/// The unsigned type in which integers wrap, and the word that holds a value.
template <class T>
using Word = typename Choice<sizeof(T) == 8, u64, u32>::Type;

// Conversions

template <class To, class From>
BRAZE_INLINE To cast(From x) {
  if constexpr (is_same<To, From>)
    return x;
  else if constexpr (is_same<From, f16>)
    return cast<To>(__nv_half2float(x.bits));
  else if constexpr (is_same<From, bf16>)
    return cast<To>(__uint_as_float(u32(x.bits) << 16));
  else if constexpr (is_same<To, f16>)
    return {__nv_float2half_rn(f32(x))};
  else if constexpr (is_same<To, bf16>) {
    const u32 bits = __float_as_uint(f32(x));
    return {u16(x != x ? bits >> 16 | 0x40 : (bits + (bits >> 16 & 1) + 0x7fff) >> 16)};
  } else if constexpr (is_real<From> && !is_real<To> && !is_same<To, bool>) {
    // What is NaN or out of range gives the lowest i32 or i64, as on x86.
    using Wide = typename Choice<sizeof(To) == 8, i64, i32>::Type;
    const From limit = sizeof(To) == 8 ? 0x1p63 : 0x1p31;
    return To(Wide(fabs(x) < limit ? x : -limit));
  } else
    return To(x);
}

template <class T>
BRAZE_INLINE Word<T> to_word(T x) {
  if constexpr (is_same<T, f32>)
    return __float_as_uint(x);
  else if constexpr (is_same<T, f64>)
    return __double_as_longlong(x);
  else
    return Word<T>(x);
}

template <class T>
BRAZE_INLINE T from_word(Word<T> word) {
  if constexpr (is_same<T, f32>)
    return __uint_as_float(word);
  else if constexpr (is_same<T, f64>)
    return __longlong_as_double(word);
  else
    return T(word);
}

// The primitives that are not C's function of their name. Integers wrap, and never trap.

template <class T>
BRAZE_INLINE T neg(T a) {
  if constexpr (is_real<T>)
    return -a;
  else
    return T(0 - Word<T>(a));
}
template <class T>
BRAZE_INLINE T add(T a, T b) {
  if constexpr (is_real<T>)
    return a + b;
  else
    return T(Word<T>(a) + Word<T>(b));
}
template <class T>
BRAZE_INLINE T sub(T a, T b) {
  if constexpr (is_real<T>)
    return a - b;
  else
    return T(Word<T>(a) - Word<T>(b));
}
template <class T>
BRAZE_INLINE T mul(T a, T b) {
  if constexpr (is_real<T>)
    return a * b;
  else
    return T(Word<T>(a) * Word<T>(b));
}
template <class T>
BRAZE_INLINE T magnitude(T a) {
  if constexpr (is_real<T>)
    return fabs(a);
  else
    return i64(a) < 0 ? neg(a) : a;
}
template <class T>
BRAZE_INLINE T quotient(T a, T b) {
  if constexpr (is_real<T>)
    return a / b;
  else
    return b == 0 ? T(0) : i64(b) + 1ULL == 0 ? neg(a) : T(a / b);
}
template <class T>
BRAZE_INLINE T rem(T a, T b) {
  if constexpr (is_real<T>)
    return fmod(a, b);
  else
    return b == 0 || i64(b) + 1ULL == 0 ? T(0) : T(a % b);
}
template <class T>
BRAZE_INLINE T maximum(T a, T b) {
  return a != a || a > b ? a : b;
}
template <class T>
BRAZE_INLINE T minimum(T a, T b) {
  return a != a || a < b ? a : b;
}
template <class T>
BRAZE_INLINE T shift_left(T a, T b) {
  return u64(b) < 8 * sizeof(T) ? T(Word<T>(a) << b) : T(0);
}
template <class T>
BRAZE_INLINE T shift_right(T a, T b) {
  return u64(b) < 8 * sizeof(T) ? T(a >> b) : T(i64(a) >> 63);
}

template <class T>
BRAZE_INLINE T sigmoid(T a) {
  const T small = exp(-fabs(a));
  return (a < 0 ? small : T(1)) / (1 + small);
}

template <class T>
BRAZE_INLINE T logaddexp(T a, T b) {
  return a == b ? a + T(0.6931471805599453) : maximum(a, b) + log1p(exp(-fabs(a - b)));
}

BRAZE_INLINE i64 philox(i64 key, i64 stream, i64 position) {
  u32 a = u32(position), b = u32(position >> 32), c = u32(stream), d = u32(stream >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = 0xd2511f53ULL * a, second = 0xcd9e8d57ULL * c;
    a = u32(second >> 32) ^ b ^ (u32(key) + round * 0x9e3779b9U);
    c = u32(first >> 32) ^ d ^ (u32(key >> 32) + round * 0xbb67ae85U);
    b = u32(second);
    d = u32(first);
  }
  return i64(u64(b) << 32 | a);
}

enum class Combine { set, add, mul, max, min, logaddexp };

template <Combine how, class T>
BRAZE_INLINE T combine(T old, T value) {
  if constexpr (how == Combine::set)
    return value;
  else if constexpr (how == Combine::add)
    return add(old, value);
  else if constexpr (how == Combine::mul)
    return mul(old, value);
  else if constexpr (how == Combine::max)
    return maximum(old, value);
  else if constexpr (how == Combine::min)
    return minimum(old, value);
  else
    return logaddexp(old, value);
}

// Indices. A divisor of zero comes only from an empty tensor, where nothing uses the result.

template <class T>
BRAZE_INLINE T floor_div(T a, T b) {
  return b > 0 ? a / b - (a % b < 0) : 0;
}
template <class T>
BRAZE_INLINE T floor_mod(T a, T b) {
  return b > 0 ? a % b + (a % b < 0 ? b : 0) : 0;
}

/// Takes the last digit off a position that is not negative.
template <class T>
BRAZE_INLINE T take_digit(T& position, T base) {
  const T digit = position % base;
  position /= base;
  return digit;
}

// Memory

/// Neighbouring elements, which move in accesses of up to 16 bytes.
template <class T, int count>
struct alignas(count * sizeof(T) < 16 ? count * sizeof(T) : 16) Pack {
  T at[count];
};

template <int count, class T>
BRAZE_INLINE Pack<T, count> load_pack(const T* first) {
  return *reinterpret_cast<const Pack<T, count>*>(first);
}
template <int count, class T>
BRAZE_INLINE void store_pack(T* first, const Pack<T, count>& pack) {
  *reinterpret_cast<Pack<T, count>*>(first) = pack;
}

/// For any dtype: it swaps the aligned word that holds the element.
template <Combine how, class T>
BRAZE_INLINE void combine_by_swapping(T* element, T value) {
  const u64 bytes_before = reinterpret_cast<u64>(element) % sizeof(Word<T>);
  Word<T>* word = reinterpret_cast<Word<T>*>(reinterpret_cast<u8*>(element) - bytes_before);
  const u32 shift = u32(8 * bytes_before);
  const Word<T> mask = ~Word<T>(0) >> 8 * (sizeof(Word<T>) - sizeof(T)) << shift;
  for (Word<T> seen = *static_cast<volatile Word<T>*>(word);;) {
    const Word<T> old = seen;
    const Word<T> next = (old & ~mask) | (to_word(combine<how>(from_word<T>(old >> shift), value)) << shift & mask);
    if (next == old || (seen = atomicCAS(word, old, next)) == old) return;
  }
}

template <Combine how, class T>
BRAZE_INLINE void combine_atomically(T* element, T value) {
  constexpr bool is_word = is_same<T, i32> || is_same<T, i64>;
  if constexpr (how == Combine::add && is_same<T, f32>) {
    // atomicAdd flushes subnormals. Beside an addend of this size, one neither counts nor can result.
    if (fabs(value) >= 0x1p-100f)
      atomicAdd(element, value);
    else
      combine_by_swapping<how>(element, value);
  } else if constexpr (how == Combine::add && is_same<T, f64>)
    atomicAdd(element, value);
  else if constexpr (how == Combine::add && is_word)
    atomicAdd(reinterpret_cast<Word<T>*>(element), Word<T>(value));
  else if constexpr (how == Combine::max && is_word)
    atomicMax(element, value);
  else if constexpr (how == Combine::min && is_word)
    atomicMin(element, value);
  else
    combine_by_swapping<how>(element, value);
}

/// As runtime/device/gpu.hpp has it.
struct Report {
  i64 failed, offender, check, size;
};

BRAZE_INLINE void report(Report* where, i64 offender) {
  atomicMax(&where->failed, 1LL);
  atomicMax(&where->offender, offender);
}

// The offset of an access to `length` elements, in a checking build.
BRAZE_INLINE i64 bounded(i64 offset, i64 length, i64 first, i64 count, Report* where) {
  if (offset >= first && offset + length <= first + count) return offset;
  report(where, offset);
  return 0;
}

// Teams. A team is one warp or a whole block, and all of its threads make these calls together.

constexpr int warp = 32;
constexpr u32 whole_warp = 0xffffffffU;

template <int team>
BRAZE_INLINE void meet() {
  if constexpr (team == warp)
    __syncwarp();
  else
    __syncthreads();
}

/// A word for each warp. All reductions and scans of a kernel use these in turn, so their number costs no shared
/// memory.
template <int team>
BRAZE_INLINE u64* words_of_warps() {
  __shared__ u64 words[team / warp];
  return words;
}

/// Every thread gets the same bits.
template <int team, Combine how, class T>
BRAZE_INLINE T reduce_team(T value) {
#pragma unroll
  for (int distance = warp / 2; distance > 0; distance /= 2)
    value = combine<how>(value, from_word<T>(__shfl_xor_sync(whole_warp, to_word(value), distance)));
  if constexpr (team == warp)
    return from_word<T>(__shfl_sync(whole_warp, to_word(value), 0));
  else {
    u64* const of_warp = words_of_warps<team>();
    if (threadIdx.x % warp == 0) of_warp[threadIdx.x / warp] = to_word(value);
    __syncthreads();
    value = from_word<T>(of_warp[0]);
    for (int other = 1; other < team / warp; ++other) value = combine<how>(value, from_word<T>(of_warp[other]));
    __syncthreads();
    return value;
  }
}

/// The running result at each thread. `carry` is the last one of the call before, and becomes this call's.
template <int team, Combine how, class T>
BRAZE_INLINE T scan_team(T value, T& carry, bool is_first) {
  const int lane = threadIdx.x % warp;
  if (!is_first && threadIdx.x % team == 0) value = combine<how>(carry, value);
#pragma unroll
  for (int distance = 1; distance < warp; distance *= 2) {
    const T before = from_word<T>(__shfl_up_sync(whole_warp, to_word(value), distance));
    if (lane >= distance) value = combine<how>(before, value);
  }
  if constexpr (team == warp)
    carry = from_word<T>(__shfl_sync(whole_warp, to_word(value), warp - 1));
  else {
    u64* const of_warp = words_of_warps<team>();
    if (lane == warp - 1) of_warp[threadIdx.x / warp] = to_word(value);
    __syncthreads();
    carry = from_word<T>(of_warp[0]);
    for (u32 next = 1; next < team / warp; ++next) {
      if (next == threadIdx.x / warp) value = combine<how>(carry, value);
      carry = combine<how>(carry, from_word<T>(of_warp[next]));
    }
    __syncthreads();
  }
  return value;
}

// A thread takes four rows of one column, so it loads each element of the right factor once for them all.
template <int team, class T>
BRAZE_INLINE void multiply_tile(T* result, const T* left, const T* right, int rows, int columns, int depth,
                                int left_pitch, int left_step, int pitch, bool adds) {
  constexpr int height = 4;
  for (int task = threadIdx.x % team; task < (rows + height - 1) / height * columns; task += team) {
    const int row = task / columns * height, column = task % columns;
    T sums[height] = {};
    for (int k = 0; k < depth; ++k) {
      const T factor = right[k * pitch + column];
#pragma unroll
      for (int i = 0; i < height; ++i)
        sums[i] = fma(left[(row + i < rows ? row + i : row) * left_pitch + k * left_step], factor, sums[i]);
    }
#pragma unroll
    for (int i = 0; i < height; ++i) {
      const int at = (row + i) * pitch + column;
      if (row + i < rows) result[at] = adds ? result[at] + sums[i] : sums[i];
    }
  }
}
