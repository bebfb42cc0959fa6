// ONNX models, in and out. Link `braze::onnx`. docs/onnx.md describes them.
#pragma once
#include "braze/detail/components.hpp"

#pragma GCC visibility push(default)
namespace braze {

namespace detail {
class ImportedModel;
void write_onnx(const std::filesystem::path& path, const Snapshot& snapshot);
}  // namespace detail

struct ImportOptions {
  /// Puts the weights in `OnnxModel::weights`, to be trained. Otherwise they are constants.
  bool trainable = false;
  Device device{};
};

/// An input or an output, as the model declares it.
struct OnnxTensor {
  struct Size {
    std::optional<int64_t> exact{};
    std::string name{};  ///< of a dynamic one, if it has any
  };

  std::string name;
  DType dtype = f32;
  std::optional<std::vector<Size>> shape{};
  bool has_default = false;  ///< so a call may leave it out
};

/// A function over tensors by name. It compiles itself when it is called, and in a trace it becomes part of that. It
/// is a tree of its `weights`, and any number of threads may call it.
class OnnxModel {
 public:
  std::map<std::string, Tensor> operator()(const std::map<std::string, Tensor>& inputs) const;

  const std::vector<OnnxTensor>& inputs() const;
  const std::vector<OnnxTensor>& outputs() const;
  /// Of the calls outside a trace. One that no plan can serve runs node by node, and is not counted.
  Stats stats() const;

  std::map<std::string, Tensor> weights;  ///< empty unless it is trainable
  BRAZE_FIELDS(weights)

 private:
  friend OnnxModel import_onnx(const std::filesystem::path& path, const ImportOptions& options);

  const detail::ImportedModel& imported() const;

  std::shared_ptr<const detail::ImportedModel> imported_;
};

OnnxModel import_onnx(const std::filesystem::path& path, const ImportOptions& options = {});

/// Traces such a call, and compiles nothing. The arguments become inputs, and the captured tensors initializers.
template <class R, class... Args>
void export_onnx(const std::filesystem::path& path, const Function<R(Args...)>& function,
                 detail::Parameter<Args>... args) {
  detail::write_onnx(path, detail::Snapshot::take_all("export_onnx", function, args...).back());
}

/// The same for a file that `save_trace` has written.
void export_onnx(const std::filesystem::path& path, const std::filesystem::path& trace);

}  // namespace braze
#pragma GCC visibility pop
