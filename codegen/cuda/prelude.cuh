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
BRAZE_INLINE void store_pack(const Pack<T, count>& pack, T* first) {
  *reinterpret_cast<Pack<T, count>*>(first) = pack;
}

/// How many elements this one lies past the start of an aligned pack.
template <int count, class T>
BRAZE_INLINE int skew_of(const T* element) {
  return int(reinterpret_cast<u64>(element) / sizeof(T) % count);
}

/// The elements of a pack that lie within its row.
struct Part {
  int from, to;

  BRAZE_INLINE bool has(int k) const { return from <= k && k < to; }
  template <int count, class T>
  BRAZE_INLINE bool moves_at_once(const T* first) const {
    return to - from == count && reinterpret_cast<u64>(first) % alignof(Pack<T, count>) == 0;
  }
};

template <int count, class Index>
BRAZE_INLINE Part part_within(Index first, Index extent) {
  return {first < 0 ? int(-first) : 0, extent - first < count ? int(extent - first) : count};
}

template <int count, class T>
BRAZE_INLINE Pack<T, count> load_pack(const T* first, Part part) {
  if (part.moves_at_once<count>(first)) return load_pack<count>(first);
  Pack<T, count> pack{};
#pragma unroll
  for (int k = 0; k < count; ++k) {
    if (part.has(k)) pack.at[k] = first[k];
  }
  return pack;
}
template <int count, class T>
BRAZE_INLINE void store_pack(const Pack<T, count>& pack, T* first, Part part) {
  if (part.moves_at_once<count>(first)) return store_pack(pack, first);
#pragma unroll
  for (int k = 0; k < count; ++k) {
    if (part.has(k)) first[k] = pack.at[k];
  }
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
  if (length <= 0 || (offset >= first && offset + length <= first + count)) return offset;
  report(where, offset);
  return 0;
}

// Teams. A team is part of a warp, a warp or a whole block, and all of its threads make these calls together.

constexpr int warp = 32;

/// Of the threads of this warp that are in the team.
template <int team>
BRAZE_INLINE u32 mask_of_team() {
  if constexpr (team >= warp)
    return 0xffffffffU;
  else
    return ((1U << team) - 1) << (threadIdx.x % warp / team * team);
}

template <int team>
BRAZE_INLINE void meet() {
  if constexpr (team <= warp)
    __syncwarp(mask_of_team<team>());
  else
    __syncthreads();
}

/// A block's reductions and scans take two sets of words in turn. Whoever writes one has passed a barrier since all
/// have read it, so each needs one barrier, and their number costs no shared memory.
struct Turn {
  int last = 0;

  /// Every warp gives a word. Each thread gets that of the warp whose number is its own, modulo the warps.
  template <int warps>
  BRAZE_INLINE u64 exchange(u64 word, int giver) {
    __shared__ u64 words[2][warps];
    last ^= 1;
    if (threadIdx.x % warp == giver) words[last][threadIdx.x / warp] = word;
    __syncthreads();
    return words[last][threadIdx.x % warps];
  }
};

/// Every thread gets the same bits.
template <int team, Combine how, class T>
BRAZE_INLINE T reduce_team(T value, Turn& turn) {
  if constexpr (team > warp) {
    const Word<T> of_a_warp = turn.exchange<team / warp>(to_word(reduce_team<warp, how>(value, turn)), 0);
    return reduce_team<team / warp, how>(from_word<T>(of_a_warp), turn);
  } else {
#pragma unroll
    for (int distance = team / 2; distance > 0; distance /= 2)
      value = combine<how>(value, from_word<T>(__shfl_xor_sync(mask_of_team<team>(), to_word(value), distance)));
    // The order of the operands shows in the sign of a zero that is a maximum, and in a NaN.
    return team == 1 ? value : from_word<T>(__shfl_sync(mask_of_team<team>(), to_word(value), 0, team));
  }
}

template <int team, Combine how, class T>
BRAZE_INLINE T scan_within_warp(T value) {
#pragma unroll
  for (int distance = 1; distance < team; distance *= 2) {
    const T before = from_word<T>(__shfl_up_sync(mask_of_team<team>(), to_word(value), distance, team));
    if (int(threadIdx.x % team) >= distance) value = combine<how>(before, value);
  }
  return value;
}

/// The running result at each thread. `carry` is the last one of the call before, and becomes this call's.
template <int team, Combine how, class T>
BRAZE_INLINE T scan_team(T value, T& carry, bool is_first, Turn& turn) {
  if (!is_first && threadIdx.x % team == 0) value = combine<how>(carry, value);
  if constexpr (team <= warp) {
    value = scan_within_warp<team, how>(value);
    carry = from_word<T>(__shfl_sync(mask_of_team<team>(), to_word(value), team - 1, team));
    return value;
  } else {
    constexpr int warps = team / warp;
    value = scan_within_warp<warp, how>(value);
    const Word<T> of_a_warp = turn.exchange<warps>(to_word(value), warp - 1);
    const Word<T> totals = to_word(scan_within_warp<warps, how>(from_word<T>(of_a_warp)));
    const int own = threadIdx.x / warp;
    const T before = from_word<T>(__shfl_sync(mask_of_team<warp>(), totals, own > 0 ? own - 1 : 0));
    carry = from_word<T>(__shfl_sync(mask_of_team<warp>(), totals, warps - 1));
    return own > 0 ? combine<how>(before, value) : value;
  }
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
