// What a plan does around its generated kernels.

/// As executable.cpp has it.
struct ShortUpload {
  i64 words[64];
};

extern "C" __global__ void __launch_bounds__(64) put(i64* to, const ShortUpload upload, i64 count) {
#pragma unroll
  for (u32 i = 0; i < 64; ++i) {  // an index that varies would copy the argument to local memory
    if (i == threadIdx.x && i < count) to[i] = upload.words[i];
  }
}

/// Keeps the first failed check of a stream, until the host has thrown it.
extern "C" __global__ void __launch_bounds__(1) keep_failure(Report* failure, const Report* reports, i64 count) {
  for (i64 i = 0; i < count && !failure->failed; ++i) {
    if (reports[i].failed) *failure = reports[i];
  }
}

extern "C" __global__ void __launch_bounds__(block) fill(Element* to, const Element value, i64 count) {
  for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < count; i += i64(gridDim.x) * block) to[i] = value;
}

/// Of a grid accumulator that has summed in f64.
extern "C" __global__ void __launch_bounds__(block) round_sums(float* to, const double* from, i64 count) {
  for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < count; i += i64(gridDim.x) * block) to[i] = float(from[i]);
}
