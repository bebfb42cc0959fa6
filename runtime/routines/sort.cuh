// A stable argsort of rows of `Element`. Blocks sort runs of them in shared memory, and longer rows merge those.

using Key = Word<Element>;

struct Item {
  Key key;
  u32 position;

  BRAZE_INLINE bool operator<(const Item& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// An unsigned integer that orders as the element does, with NaN last.
template <class T>
BRAZE_INLINE Key to_key(T value) {
  constexpr Key sign = ~(~Key(0) >> 1);
  if constexpr (is_real<T>) {
    const Key bits = to_word(value + T(0));  // which makes both zeros one
    return value != value ? ~Key(0) : bits & sign ? ~bits : bits | sign;
  } else
    return Key(value) ^ sign;
}

BRAZE_INLINE void keep(const Element* row, Item item, i64* positions, Element* values, i64 place) {
  positions[place] = item.position;
  if (values) values[place] = row[item.position];
}

/// `run` is a power of two, up to `tile`. If it covers a row, the positions are final, and `items` is not used.
extern "C" __global__ void __launch_bounds__(block)
    sort_runs(const Element* elements, Item* items, i64* positions, Element* values, i64 rows, i64 length, i64 kept,
              i64 run, i64 descending) {
  __shared__ Item held[tile];
  const i64 runs_per_row = (length + run - 1) / run;
  for (i64 first = i64(blockIdx.x) * tile; first < rows * runs_per_row * run; first += i64(gridDim.x) * tile) {
    for (int slot = threadIdx.x; slot < tile; slot += block) {
      const i64 row = (first + slot) / (runs_per_row * run), column = (first + slot) % (runs_per_row * run);
      held[slot] = {~Key(0), ~0U};
      if (row < rows && column < length)
        held[slot] = {to_key(elements[row * length + column]) ^ (descending ? ~Key(0) : 0), u32(column)};
    }
    __syncthreads();

    // A bitonic network whose first step mirrors, so that every comparison is in rising order.
    for (int width = 2; width <= run; width *= 2) {
      for (int distance = width / 2; distance > 0; distance /= 2) {
        for (int pair = threadIdx.x; pair < tile / 2; pair += block) {
          const int low = 2 * pair - (pair & (distance - 1));
          const int high = low ^ (2 * distance == width ? width - 1 : distance);
          const Item a = held[low], b = held[high];
          if (b < a) held[low] = b, held[high] = a;
        }
        __syncthreads();
      }
    }

    for (int slot = threadIdx.x; slot < tile; slot += block) {
      const i64 row = (first + slot) / (runs_per_row * run), column = (first + slot) % (runs_per_row * run);
      if (row < rows && run < length && column < length) items[row * length + column] = held[slot];
      if (row < rows && run >= length && column < kept)
        keep(elements + row * length, held[slot], positions, values, row * kept + column);
    }
  }
}

/// Joins pairs of sorted runs: each item counts those of the other run that precede it.
extern "C" __global__ void __launch_bounds__(block)
    merge_runs(const Element* elements, const Item* items, Item* merged, i64* positions, Element* values, i64 rows,
               i64 length, i64 kept, i64 run) {
  for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < rows * length; i += i64(gridDim.x) * block) {
    const i64 row = i / length, column = i % length;
    const i64 other = minimum((column / run ^ 1) * run, length);
    const Item item = items[i];
    i64 low = other, high = minimum(other + run, length);
    while (low < high) {
      const i64 middle = (low + high) / 2;
      if (items[row * length + middle] < item)
        low = middle + 1;
      else
        high = middle;
    }
    const i64 place = column / (2 * run) * 2 * run + column % run + low - other;
    if (2 * run < length)
      merged[row * length + place] = item;
    else if (place < kept)
      keep(elements + row * length, item, positions, values, row * kept + place);
  }
}
