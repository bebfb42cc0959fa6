// Comparing a GPU with the interpreter.
#pragma once
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace test {

inline constexpr bz::Device gpu = bz::cuda();

inline void check_trees(const Tensor& got, const Tensor& want, double tolerance = 1e-5) {
  CHECK(got.device() == bz::cuda());
  CHECK_HOLDS(got, want, tolerance);
}

inline void check_trees(const bz::ValuesAndIndices& got, const bz::ValuesAndIndices& want, double tolerance = 1e-5) {
  check_trees(got.values, want.values, tolerance);
  check_trees(got.indices, want.indices);
}

template <class... Parts>
void check_trees(const std::tuple<Parts...>& got, const std::tuple<Parts...>& want, double tolerance = 1e-5) {
  [&]<size_t... i>(std::index_sequence<i...>) {
    (check_trees(std::get<i>(got), std::get<i>(want), tolerance), ...);
  }(std::index_sequence_for<Parts...>());
}

/// The jitted body on copies of the arguments, against the interpreter on the CPU.
template <class Body, class... Arguments>
void check_on_gpu(const Body& body, const Arguments&... arguments) {
  const auto got = bz::jit(body)(arguments.to(bz::cuda())...);
  check_trees(got, interpret(body, arguments...));
}

/// A stream of the first GPU that does not wait for the default one.
class GpuStream {
 public:
  GpuStream();
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream();

  CUstream_st* get() const { return stream_; }

 private:
  CUstream_st* stream_ = nullptr;
};

/// Sets BRAZE_GPU_TUNING for the functions that are compiled meanwhile.
class GpuTuningScope {
 public:
  explicit GpuTuningScope(const std::string& settings);
  GpuTuningScope(const GpuTuningScope&) = delete;
  GpuTuningScope& operator=(const GpuTuningScope&) = delete;
  ~GpuTuningScope();

 private:
  std::string before_;
};

}  // namespace test
