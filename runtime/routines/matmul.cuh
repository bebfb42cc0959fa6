// Products of matrices of `Element` with any strides, summed in `Sum`, for what cuBLAS does not take.

/// As cuda_matmul.cpp has it.
struct Matrices {
  const Element* first;
  i64 batch_stride, row_stride, column_stride;
};

constexpr int side = 16;  // of the block's threads, and the depth of a step
constexpr int each = tile / side;
static_assert(side * side == block);

template <class T>
BRAZE_INLINE T multiply_add(T a, T b, T sum) {
  if constexpr (is_real<T>)
    return fma(a, b, sum);
  else
    return add(sum, mul(a, b));
}

BRAZE_INLINE Sum element_or_zero(const Matrices& from, i64 batch, i64 row, i64 rows, i64 column, i64 columns) {
  if (row >= rows || column >= columns) return Sum(0);
  return cast<Sum>(from.first[batch * from.batch_stride + row * from.row_stride + column * from.column_stride]);
}

/// The bias may be null. The result has `Element`s if it `rounds`, and else `Sum`s.
extern "C" __global__ void __launch_bounds__(block)
    matmul(Matrices left, Matrices right, const Element* bias, void* result, i64 rounds, i64 batches, i64 rows,
           i64 columns, i64 depth) {
  __shared__ Sum of_left[tile][side + 1], of_right[side][tile];
  const int x = threadIdx.x % side, y = threadIdx.x / side;
  const i64 row_tiles = (rows + tile - 1) / tile, column_tiles = (columns + tile - 1) / tile;
  for (i64 point = blockIdx.x; point < batches * row_tiles * column_tiles; point += gridDim.x) {
    i64 batch = point;
    const i64 column = take_digit(batch, column_tiles) * tile + x, row = take_digit(batch, row_tiles) * tile + y;
    Sum sums[each][each] = {};
    for (i64 start = 0; start < depth; start += side) {
      for (int i = 0; i < each; ++i) {
        of_left[y + i * side][x] = element_or_zero(left, batch, row + i * side, rows, start + x, depth);
        of_right[y][x + i * side] = element_or_zero(right, batch, start + y, depth, column + i * side, columns);
      }
      __syncthreads();
      for (int k = 0; k < side; ++k) {
#pragma unroll
        for (int i = 0; i < each * each; ++i) {
          Sum& sum = sums[i / each][i % each];
          sum = multiply_add(of_left[y + i / each * side][k], of_right[k][x + i % each * side], sum);
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < each * each; ++i) {
      const i64 r = row + i / each * side, c = column + i % each * side;
      if (r >= rows || c >= columns) continue;
      const Sum sum = bias ? add(sums[i / each][i % each], cast<Sum>(bias[c])) : sums[i / each][i % each];
      const i64 at = (batch * rows + r) * columns + c;
      if (rounds)
        static_cast<Element*>(result)[at] = cast<Element>(sum);
      else
        static_cast<Sum*>(result)[at] = sum;
    }
  }
}
