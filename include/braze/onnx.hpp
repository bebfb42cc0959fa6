// ONNX models, for other runtimes. Link `braze::onnx`. docs/onnx.md describes them.
#pragma once
#include "braze/detail/components.hpp"

#pragma GCC visibility push(default)
namespace braze {

namespace detail {
void write_onnx(const std::filesystem::path& path, const Snapshot& snapshot);
}  // namespace detail

/// Traces such a call, and compiles nothing. The arguments become inputs, and the captured tensors initializers.
template <class R, class... Args>
void export_onnx(const std::filesystem::path& path, const Function<R(Args...)>& function,
                 detail::Parameter<Args>... args) {
  detail::write_onnx(path, detail::Snapshot::take("export_onnx", function, args...));
}

/// The same for a file that `save_trace` has written.
void export_onnx(const std::filesystem::path& path, const std::filesystem::path& trace);

}  // namespace braze
#pragma GCC visibility pop
