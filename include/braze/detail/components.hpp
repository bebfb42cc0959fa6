// The seam between the library and its optional components, which see none of its layers.
#pragma once
#include <map>

#include "braze/jit.hpp"

#pragma GCC visibility push(default)
namespace braze::detail {

/// What fills a parameter of a trace for which no argument does.
struct Kept {
  Tensor tensor;
  int64_t streams = 0;  // for a ticket, which has no tensor: how many it reserves,
  std::string state{};  // and the parameter that is its generator's state
};

/// What `save_trace` writes, in memory. Errors start with `caller`.
struct Snapshot {
  std::string trace;
  std::map<std::string, Kept> kept;  // by the names of parameters

  template <class R, class... Args>
  static Snapshot take(const char* caller, const Function<R(Args...)>& function, Parameter<Args>... args) {
    TypedCall<R, Args...> call(function.state().body, args...);
    return take(caller, *function.state().plans, call);
  }
  [[gnu::visibility("default")]] static Snapshot take(const char* caller, PlanCache& cache, Call& call);
  [[gnu::visibility("default")]] static Snapshot read(const char* caller, const std::filesystem::path& path);
};

struct FileContents {
  std::filesystem::path path;
  std::vector<std::string_view> pieces;
};
/// Replaces the files, in this order, only once all are whole.
void write_files(const char* caller, const std::vector<FileContents>& files);

/// A number becomes a tensor of its usual dtype, and an undefined tensor is an error.
Tensor as_tensor(const char* caller, const Tensor& x);
/// Calls `action` with the device's CUDA context current, which other libraries need to reach its memory.
void with_context_of(Device device, const std::function<void()>& action);

}  // namespace braze::detail
#pragma GCC visibility pop
