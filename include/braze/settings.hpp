// Settings of the whole process. Each starts from the environment variable named beside it.
#pragma once
#include <filesystem>
#include <optional>
#include <string_view>

#include "braze/device.hpp"
#include "braze/explanation.hpp"

struct CUstream_st;

#pragma GCC visibility push(default)
namespace braze {

/// `BRAZE_CACHE_DIR`, or else `braze` in the user's cache folder. An empty path turns the disk cache off.
std::filesystem::path cache_dir();
void set_cache_dir(const std::filesystem::path& directory);

/// `BRAZE_CACHE_MAX_SIZE`, such as `500M`, or else 2 GiB. Above it, the entries that were used longest ago are removed.
void set_cache_max_size(int64_t bytes);

/// `OMP_NUM_THREADS`, or else the number of cores. Results do not depend on it.
int get_num_threads();
void set_num_threads(int count);

/// `BRAZE_LOG`: trace, debug, info, warn (the default), error, critical or off.
void set_log_level(std::string_view level);

/// `BRAZE_INTERPRET=1`: run everything in the interpreter, slowly and with no compiler.
void set_interpret(bool enabled);

/// `BRAZE_CHECK=1`: trace each call again, and throw if the function has changed since its plan was made. Then run the
/// interpreter beside the plan, and log a warning where they differ by more than rounding usually explains.
void set_check(bool enabled);

/// `BRAZE_DETECT_NAN=1`: the first operator that gives a NaN, forward or backward, throws and names its line.
void set_detect_nan(bool enabled);

struct ContextOptions {
  std::optional<int> threads{};  ///< in place of `set_num_threads`
  /// A `cudaStream_t`, in place of CUDA's default stream. It must outlive the tensors that are made on it.
  std::optional<CUstream_st*> stream{};
};

/// Settings of the calling thread, until the end of a scope. What is not given stays as it is.
class [[nodiscard]] Context {
 public:
  [[nodiscard]] explicit Context(const ContextOptions& options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

 private:
  int outer_threads_;
  CUstream_st* outer_stream_;
};

/// Hands the freed memory that Braze keeps for later calls back to the system.
void empty_cache(Device device = cpu);

/// The sum over all functions. The kernels include those of operators called outside `jit`.
Stats stats();

}  // namespace braze
#pragma GCC visibility pop
