// The seam between the library and its optional components, which see none of its layers.
#pragma once
#include <map>
#include <span>

#include "braze/detail/differentiation.hpp"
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
  std::vector<int64_t> symbols{};    // in the call that was traced, if there was one
  std::map<int, int64_t> usual{};    // those that are likely to keep their values

  /// The last serves the most sizes. One before it has taken shortcuts that need guards.
  template <class R, class... Args>
  static std::vector<Snapshot> take_all(const char* caller, const Function<R(Args...)>& function,
                                        Parameter<Args>... args) {
    auto take_one = [&](bool& has_shortcuts) {
      auto action = [&](Dispatcher& dispatcher, Call& call) { return take(caller, dispatcher, call, has_shortcuts); };
      return function.with_call(action, args...);
    };
    std::vector<Snapshot> all;
    for (bool has_shortcuts = true; has_shortcuts;) {
      has_shortcuts = all.empty();
      all.push_back(take_one(has_shortcuts));
    }
    return all;
  }
  /// `has_shortcuts` says whether it may take any, and afterwards whether it has.
  [[gnu::visibility("default")]] static Snapshot take(const char* caller, Dispatcher& dispatcher, Call& call,
                                                      bool& has_shortcuts);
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

/// A file that is read and not mapped. Its errors start with `caller` and the path.
struct OpenFile {
  uint64_t size;
  std::function<void(uint64_t offset, std::span<char> into)> read;
};
/// A model is refused if it is in one of the formats that are often given by mistake.
OpenFile open_file(const char* caller, const std::filesystem::path& path, bool is_model);
void log_info(std::string_view message);

/// Runs `definition` in the open trace. Later calls of a jitted function do not run it again, so what it does must
/// follow from the arguments.
Tensors call_as_operator(const char* name, const std::shared_ptr<const LeafFunction>& definition,
                         const Tensors& arguments);

// Sizes from the elements of a small tensor, in row-major order. Outside a trace these read them. In one they follow
// the operators that have made them from sizes and numbers. None is for a checked call.

/// Nothing if one depends on the values of a tensor, or may not be a whole number.
std::optional<Shape> known_sizes(const Tensor& x);
/// The same, and the sizes that they depend on become exact.
std::optional<std::vector<double>> known_numbers(const Tensor& x);
/// Those that are not known are read when the plan runs, and must not be negative then. The trace goes on
/// with the guesses, or with made-up sizes.
Shape read_sizes(const Tensor& x, const Shape& guesses = {});

// These add no guard.

std::optional<int64_t> exact_value(const Dim& size);
Dim smaller(const Dim& a, const Dim& b);
Dim larger(const Dim& a, const Dim& b);
/// Rounds up. The divisor is positive.
Dim divide_up(const Dim& size, int64_t divisor);

/// A number becomes a tensor of its usual dtype, and an undefined tensor is an error.
Tensor as_tensor(const char* caller, const Tensor& x);
/// Calls `action` with the device's CUDA context current, which other libraries need to reach its memory.
void with_context_of(Device device, const std::function<void()>& action);

}  // namespace braze::detail
#pragma GCC visibility pop
