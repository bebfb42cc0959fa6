// The seam between the library and its optional components, which see none of its layers.
#pragma once
#include <map>

#include "braze/jit.hpp"

#pragma GCC visibility push(default)
namespace braze::detail {

/// What fills a parameter of a trace for which no argument does.
struct Kept {
  Tensor tensor;
  int64_t streams = 0;  // for a reservation, which has no tensor: how many it reserves,
  std::string state{};  // and the parameter that is its generator's state
};

/// What `save_trace` writes, in memory. Errors start with `caller`.
struct Snapshot {
  std::string trace;
  std::map<std::string, Kept> kept;  // by the names of parameters

  template <class R, class... Args>
  static Snapshot take(const char* caller, const Function<R(Args...)>& function, Parameter<Args>... args) {
    return function.with_call([&](Dispatcher& dispatcher, Call& call) { return take(caller, dispatcher, call); },
                              args...);
  }
  [[gnu::visibility("default")]] static Snapshot take(const char* caller, Dispatcher& dispatcher, Call& call);
  [[gnu::visibility("default")]] static Snapshot read(const char* caller, const std::filesystem::path& path);
};

/// An ONNX model, which names the file of its data if it has one.
struct ModelFiles {
  std::filesystem::path path, data_path;
  std::function<std::string(const std::string& data_name)> model;
  std::vector<std::string_view> data;  // in pieces
};
/// At every moment `path` is the older model or the new one, and has its own data.
void write_model(const char* caller, const ModelFiles& files);

/// A number becomes a tensor of its usual dtype, and an undefined tensor is an error.
Tensor as_tensor(const char* caller, const Tensor& x);
/// Calls `action` with the device's CUDA context current, which other libraries need to reach its memory.
void with_context_of(Device device, const std::function<void()>& action);

}  // namespace braze::detail
#pragma GCC visibility pop
