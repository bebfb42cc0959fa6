// Starts a result as its bias, so that a library can add a product to it and round once.

extern "C" __global__ void __launch_bounds__(block)
    spread_bias(const Element* bias, Element* result, i64 count, i64 outputs, i64 positions) {
  for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < count; i += i64(gridDim.x) * block)
    result[i] = bias[i / positions % outputs];
}
