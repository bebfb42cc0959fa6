// Only the algorithms that are plain sums of products. An FFT or Winograd's would round differently,
// and spread a NaN to outputs that do not depend on it.
#include "runtime/routines/cudnn.hpp"

#include "runtime/host/settings.hpp"
#include "runtime/routines/cublas.hpp"
#include "runtime/routines/cuda_matrices.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"

namespace braze::runtime::cuda {
namespace {

/// The two directions take their arguments in the same order: the images, the second operand, and the result.
struct Direction {
  int (*workspace_bytes)(void*, void*, void*, void*, void*, int, size_t*) = nullptr;
  int (*run)(void*, const void*, void*, const void*, void*, const void*, void*, int, void*, size_t, const void*, void*,
             void*) = nullptr;
  std::vector<int> algorithms;  // the best first
};

struct Cudnn {
  support::NvidiaLibrary library{"Convolutions on a GPU store their patches without cuDNN 9",
                                 support::toolkit_paths({"libcudnn.so.9"})};
  int (*create)(void**) = nullptr, (*create_tensor)(void**) = nullptr, (*create_filter)(void**) = nullptr,
      (*create_convolution)(void**) = nullptr;
  int (*destroy_tensor)(void*) = nullptr, (*destroy_filter)(void*) = nullptr, (*destroy_convolution)(void*) = nullptr;
  int (*set_stream)(void*, Stream) = nullptr;
  int (*set_tensor)(void*, int, int, const int*, const int*) = nullptr;
  int (*set_filter)(void*, int, int, int, const int*) = nullptr;
  int (*set_convolution)(void*, int, const int*, const int*, const int*, int, int) = nullptr;
  int (*set_groups)(void*, int) = nullptr, (*set_math)(void*, int) = nullptr;
  const char* (*status_name)(int) = nullptr;
  Direction forward{.algorithms = {dnn_indexed_product, dnn_implicit_product}},
      to_filters{.algorithms = {dnn_ordered_gradient, dnn_atomic_gradient}};
  std::mutex mutex;  // a handle has one stream at a time
  std::map<int, void*> handles;

  void check(int status) const {
    if (status != 0) support::fail("cuDNN failed with {}", status_name(status));
  }

  /// False if it does not support what was asked.
  bool accepts(int status) const {
    if (status / dnn_status_class != dnn_not_supported / dnn_status_class) check(status);
    return status == 0;
  }

  Cudnn() {
    constexpr int per_major = 1000;
    size_t (*built_for)() = nullptr;
    int driver_version = 0;
    library.find("cudnnGetCudartVersion", built_for);
    driver().cuDriverGetVersion(&driver_version);
    if (std::cmp_greater(built_for() / per_major, driver_version / per_major))
      support::fail("{} is for a newer CUDA than the driver, so convolutions store their patches", library.path());
    library.find("cudnnCreate", create);
    library.find("cudnnCreateTensorDescriptor", create_tensor);
    library.find("cudnnCreateFilterDescriptor", create_filter);
    library.find("cudnnCreateConvolutionDescriptor", create_convolution);
    library.find("cudnnDestroyTensorDescriptor", destroy_tensor);
    library.find("cudnnDestroyFilterDescriptor", destroy_filter);
    library.find("cudnnDestroyConvolutionDescriptor", destroy_convolution);
    library.find("cudnnSetStream", set_stream);
    library.find("cudnnSetTensorNdDescriptor", set_tensor);
    library.find("cudnnSetFilterNdDescriptor", set_filter);
    library.find("cudnnSetConvolutionNdDescriptor", set_convolution);
    library.find("cudnnSetConvolutionGroupCount", set_groups);
    library.find("cudnnSetConvolutionMathType", set_math);
    library.find("cudnnGetConvolutionForwardWorkspaceSize", forward.workspace_bytes);
    library.find("cudnnConvolutionForward", forward.run);
    library.find("cudnnGetConvolutionBackwardFilterWorkspaceSize", to_filters.workspace_bytes);
    library.find("cudnnConvolutionBackwardFilter", to_filters.run);
    library.find("cudnnGetErrorString", status_name);
  }
};

int dnn_type_of(DType dtype) {
  if (ir::is_half(dtype)) return dtype == f16 ? dnn_f16 : dnn_bf16;
  return dtype == f32 ? dnn_f32 : dnn_f64;
}

/// cuDNN wants two spatial dimensions at least, so a line gets a height, whose entry is `filler`.
std::vector<int> with_height(std::span<const int64_t> numbers, size_t leading, int filler) {
  std::vector<int> all(numbers.begin(), numbers.end());
  if (numbers.size() == leading + 1) all.insert(all.end() - 1, filler);
  return all;
}

void describe_tensor(const Cudnn& dnn, Descriptor& tensor, const View& view) {
  const std::vector<int> sizes = with_height(view.sizes, 2, 1);
  std::vector<int> strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), 1, std::multiplies());
  dnn.check(dnn.create_tensor(&tensor.handle));
  dnn.check(dnn.set_tensor(tensor.handle, dnn_type_of(view.dtype), static_cast<int>(sizes.size()), sizes.data(),
                           strides.data()));
}

}  // namespace

bool has_cudnn() { return find_library<Cudnn>() != nullptr; }

int64_t dnn_workspace_bytes(const Arguments& call) {
  const int64_t elements = call.operands[0].batch(0) + call.operands[1].batch(0) + call.results[0].batch(0);
  return blas_workspace_bytes + 2 * elements * itemsize(call.results[0].dtype);
}

bool convolve_with_cudnn(const Arguments& call, const GpuEntry::Context& on) {
  const ir::Convolution& how = call.convolution.value();
  const bool gives_filters = how.gives_filters;
  const View &images = call.operands[0], &second = call.operands[1], &result = call.results[0];
  const DType dtype = images.dtype;
  for (const View* view : {&images, &second, &result}) {
    if (!std::in_range<int>(view->batch(0))) return false;
  }
  if (!std::in_range<int>(
          std::max({std::ranges::max(how.strides), std::ranges::max(how.dilations), std::ranges::max(how.paddings)})))
    return false;

  Cudnn& dnn = *find_library<Cudnn>();
  Descriptor of_images(dnn.destroy_tensor), of_output(dnn.destroy_tensor), of_filters(dnn.destroy_filter),
      operation(dnn.destroy_convolution);
  describe_tensor(dnn, of_images, images);
  describe_tensor(dnn, of_output, gives_filters ? second : result);
  const std::vector<int> sizes = with_height((gives_filters ? result : second).sizes, 2, 1);
  const auto rank = static_cast<int>(sizes.size());
  dnn.check(dnn.create_filter(&of_filters.handle));
  dnn.check(dnn.set_filter(of_filters.handle, dnn_type_of(dtype), dnn_channels_first, rank, sizes.data()));
  dnn.check(dnn.create_convolution(&operation.handle));
  dnn.check(dnn.set_convolution(operation.handle, rank - 2, with_height(how.paddings, 0, 0).data(),
                                with_height(how.strides, 0, 1).data(), with_height(how.dilations, 0, 1).data(),
                                dnn_correlation, dtype == f64 ? dnn_f64 : dnn_f32));
  dnn.check(dnn.set_groups(operation.handle, static_cast<int>(how.groups)));
  const bool may_round = ir::is_half(dtype) || (dtype == f32 && on.allows_tf32);
  dnn.check(dnn.set_math(operation.handle, may_round ? dnn_tensor_cores : dnn_no_tensor_cores));

  const std::scoped_lock lock(dnn.mutex);
  void*& handle = dnn.handles[on.gpu.index()];
  if (handle == nullptr) dnn.check(dnn.create(&handle));
  dnn.check(dnn.set_stream(handle, on.stream));
  const Direction& direction = gives_filters ? dnn.to_filters : dnn.forward;
  void *of_second = (gives_filters ? of_output : of_filters).handle,
       *of_result = (gives_filters ? of_filters : of_output).handle;
  const void* kept = scale_of(call.operands.size() > 2 ? 1 : 0, dtype == f64);
  return std::ranges::any_of(direction.algorithms, [&](int algorithm) {
    if (gives_filters && algorithm == dnn_atomic_gradient && Settings::get().is_deterministic) return false;
    size_t bytes = 0;
    return dnn.accepts(direction.workspace_bytes(handle, of_images.handle, of_second, operation.handle, of_result,
                                                 algorithm, &bytes)) &&
           std::cmp_less_equal(bytes, dnn_workspace_bytes(call)) &&
           dnn.accepts(direction.run(handle, scale_of(1, dtype == f64), of_images.handle, images.data, of_second,
                                     second.data, operation.handle, algorithm, on.workspace, bytes, kept, of_result,
                                     result.data));
  });
}

}  // namespace braze::runtime::cuda
