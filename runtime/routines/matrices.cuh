// What lies between Braze's arrays and cuSOLVER's or cuFFT's. A number is `parts` elements.

#define FOR_EACH(i, count) for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < (count); i += i64(gridDim.x) * block)

BRAZE_INLINE Element not_a_number() { return Element(__longlong_as_double(0x7ff8000000000000LL)); }

/// As cuda_matrices.hpp has it.
struct Copy {
  const Element* from;
  i64 batch_stride, row_stride, column_stride;
  i64 batches, rows, columns, parts;
  i64 side;  // unless it is 0, only the elements with `side * (column - row) >= 0` are kept
};

extern "C" __global__ void __launch_bounds__(block) gather(Copy copy, Element* to) {
  FOR_EACH(i, copy.batches * copy.rows * copy.columns * copy.parts) {
    i64 batch = i;
    const i64 part = take_digit(batch, copy.parts), column = take_digit(batch, copy.columns),
              row = take_digit(batch, copy.rows);
    const i64 place = batch * copy.batch_stride + row * copy.row_stride + column * copy.column_stride;
    to[i] = copy.side * (column - row) >= 0 ? copy.from[place * copy.parts + part] : Element(0);
  }
}

/// An iteration need not end on an infinity or a NaN. So those become 0, and their matrix is noted.
extern "C" __global__ void __launch_bounds__(block) screen(Element* a, int* failed, i64 batches, i64 each) {
  FOR_EACH(i, batches * each) {
    if (a[i] - a[i] == Element(0)) continue;
    a[i] = 0;
    atomicMax(&failed[i / each], 1);
  }
}

extern "C" __global__ void __launch_bounds__(block)
    give_up(Element* result, const int* failed, const int* info, i64 batches, i64 each) {
  FOR_EACH(i, batches * each) {
    if (failed[i / each] != 0 || info[i / each] != 0) result[i] = not_a_number();
  }
}

/// Of a Cholesky factor.
extern "C" __global__ void __launch_bounds__(block)
    mark_failed_pivots(Element* l, const int* info, i64 batches, i64 n, i64 parts) {
  FOR_EACH(i, batches) {
    if (info[i] > 0) l[(i * n * n + (info[i] - 1) * (n + 1)) * parts] = not_a_number();
  }
}

extern "C" __global__ void __launch_bounds__(block)
    order_rows(i64* orders, const int* pivots, i64 batches, i64 rows, i64 count) {
  FOR_EACH(batch, batches) {
    i64* order = orders + batch * rows;
    for (i64 i = 0; i < rows; ++i) order[i] = i;
    for (i64 i = 0; i < count; ++i) {
      const i64 other = pivots[batch * count + i] - 1, own = order[i];
      if (other < 0 || other >= rows) continue;
      order[i] = order[other];
      order[other] = own;
    }
  }
}

/// cuFFT's result is undefined unless the first frequency of a real signal is real, and that of an even one's last.
extern "C" __global__ void __launch_bounds__(block) make_hermitian(Element* spectra, i64 lines, i64 length) {
  FOR_EACH(line, lines) {
    Element* own = spectra + 2 * line * (length / 2 + 1);
    own[1] = 0;
    if (length % 2 == 0) own[length + 1] = 0;
  }
}
