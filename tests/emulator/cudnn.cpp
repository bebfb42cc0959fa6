// cuDNN's stand-in: a convolution and the gradient of its filters as they are defined, on dense tensors.
#include <cudnn.h>

#include <cstring>
#include <numeric>

#include "emulator/elements.hpp"
#include "emulator/stream.hpp"

namespace emulator {
namespace {

using Sizes = std::vector<int>;

struct Dense {
  cudaDataType type = CUDA_R_32F;
  Sizes sizes{};

  int64_t count(int first = 0) const {
    return std::accumulate(sizes.begin() + first, sizes.end(), int64_t{1}, std::multiplies());
  }
  std::byte* open(const void* data, const Device* device) const {
    require(std::bit_cast<uintptr_t>(data) % 16 == 0, "a tensor is misaligned", CUDA_ERROR_MISALIGNED_ADDRESS);
    return expose(std::bit_cast<uintptr_t>(data), count() * size_of(type), device);
  }
};

struct Sliding {
  Sizes paddings{}, strides{}, dilations{};
  cudaDataType compute = CUDA_R_32F;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct Library {
  Device* device;
  CUstream stream = nullptr;
};

using Libraries = Handles<cudnnHandle_t, Library>;
using Tensors = Handles<cudnnTensorDescriptor_t, Dense>;
using Filters = Handles<cudnnFilterDescriptor_t, Dense>;
using Slidings = Handles<cudnnConvolutionDescriptor_t, Sliding>;

cudaDataType type_of(cudnnDataType_t type) {
  const std::map<cudnnDataType_t, cudaDataType> types{{CUDNN_DATA_FLOAT, CUDA_R_32F},
                                                      {CUDNN_DATA_DOUBLE, CUDA_R_64F},
                                                      {CUDNN_DATA_HALF, CUDA_R_16F},
                                                      {CUDNN_DATA_BFLOAT16, CUDA_R_16BF}};
  require(types.contains(type), "a type that is not emulated");
  return types.at(type);
}

Dense make_dense(cudnnDataType_t type, int rank, const int* sizes) {
  require(rank == 4 || rank == 5, "a convolution's tensors have four or five dimensions");
  require(std::all_of(sizes, sizes + rank, [](int size) { return size > 0; }), "a size is not positive");
  return {type_of(type), {sizes, sizes + rank}};
}

struct Convolution {
  Library library;
  Dense x, w, y;
  Sliding how;

  Convolution(cudnnHandle_t handle, cudnnTensorDescriptor_t images, cudnnFilterDescriptor_t filters,
              cudnnConvolutionDescriptor_t sliding, cudnnTensorDescriptor_t output)
      : library(*Libraries::at(handle)),
        x(*Tensors::at(images)),
        w(*Filters::at(filters)),
        y(*Tensors::at(output)),
        how(*Slidings::at(sliding)) {
    require(x.type == w.type && x.type == y.type && how.compute == (x.type == CUDA_R_64F ? x.type : CUDA_R_32F),
            "these types do not go together");
    require(w.sizes.size() == x.sizes.size() && how.strides.size() + 2 == x.sizes.size(), "the ranks differ");
    Sizes expected{x.sizes[0], w.sizes[0]};
    for (size_t d = 0; d < how.strides.size(); ++d)
      expected.push_back(1 + (x.sizes[2 + d] + 2 * how.paddings[d] - (w.sizes[2 + d] - 1) * how.dilations[d] - 1) /
                                 how.strides[d]);
    require(y.sizes == expected && x.sizes[1] == w.sizes[1] * how.groups && w.sizes[0] % how.groups == 0,
            "the sizes do not fit");
  }

  size_t workspace_bytes() const { return x.count() * size_of(x.type); }

  /// Within a plane of `x`, or -1 in the padding.
  int64_t pixel_under(int64_t position, int64_t tap) const {
    int64_t offset = 0;
    for (int d = static_cast<int>(how.strides.size()); d-- > 0; position /= y.sizes[2 + d], tap /= w.sizes[2 + d]) {
      const int64_t at =
          position % y.sizes[2 + d] * how.strides[d] + tap % w.sizes[2 + d] * how.dilations[d] - how.paddings[d];
      if (at < 0 || at >= x.sizes[2 + d]) return -1;
      offset += at * x.count(3 + d);
    }
    return offset;
  }

  std::vector<double> sum(const std::byte* images, const std::byte* second, bool gives_filters) const {
    std::vector<double> sums((gives_filters ? w : y).count());
    const int64_t positions = y.count(2), taps = w.count(2), depth = w.count(1), area = x.count(2);
    for (int64_t i = 0; i < y.count(); ++i) {
      const int64_t plane = i / positions, first = plane / (w.sizes[0] / how.groups) * w.sizes[1];
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t pixel = pixel_under(i % positions, tap);
        for (int64_t channel = 0; channel < w.sizes[1]; ++channel) {
          const int64_t weight = plane % w.sizes[0] * depth + channel * taps + tap;
          const double value = pixel < 0 ? 0 : element(images, x.type, (first + channel) * area + pixel);
          sums[gives_filters ? weight : i] += value * element(second, x.type, gives_filters ? i : weight);
        }
      }
    }
    return sums;
  }

  void submit(bool gives_filters, const void* alpha, const void* images, const void* second, Range workspace,
              const void* beta, void* result) const {
    require(library.device == &current_device(), "the handle belongs to another device");
    require(workspace.bytes >= workspace_bytes(), "the workspace is too small");
    if (x.type == CUDA_R_32F && how.math != CUDNN_FMA_MATH) count_call("tf32");
    const double scale = element(static_cast<const std::byte*>(alpha), how.compute, 0),
                 kept = element(static_cast<const std::byte*>(beta), how.compute, 0);
    auto run = [=, *this] {
      std::memset(expose(workspace.start, workspace.bytes, library.device), poison, workspace.bytes);
      const std::vector<double> sums =
          sum(x.open(images, library.device), (gives_filters ? y : w).open(second, library.device), gives_filters);
      std::byte* to = (gives_filters ? w : y).open(result, library.device);
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        set_element(to, x.type, i, scale * sums[i] + (kept == 0 ? 0 : kept * element(to, x.type, i)));
    };
    emulator::submit(stream_at(library.stream), {"cuDNN", run});
  }
};

cudnnStatus_t call(std::string_view name, const std::function<void()>& action) {
  return enter(name, Needs::initialization, action) == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

/// So that refusals are met too, the better algorithms take no dilation, and none takes groups in three dimensions.
bool takes(bool is_better, const Sliding& how) {
  return !(is_better && std::ranges::max(how.dilations) > 1) && !(how.groups > 1 && how.strides.size() == 3);
}

bool takes(cudnnConvolutionFwdAlgo_t algorithm, const Sliding& how) {
  require(algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, "an algorithm that is not emulated");
  return takes(algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, how);
}

bool takes(cudnnConvolutionBwdFilterAlgo_t algorithm, const Sliding& how) {
  require(algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, "an algorithm that is not emulated");
  return takes(algorithm != CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, how);
}

cudnnStatus_t size_workspace(cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                             cudnnConvolutionDescriptor_t how, cudnnTensorDescriptor_t y, auto algorithm,
                             size_t* bytes) {
  bool is_taken = true;
  const cudnnStatus_t status = call("cudnnGetWorkspaceSize", [&] {
    output(bytes) = Convolution(handle, x, w, how, y).workspace_bytes();
    is_taken = takes(algorithm, *Slidings::at(how));
  });
  return is_taken ? status : CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-*, *-macro-*): the names are NVIDIA's
#define DESCRIPTOR(Name, Table, Type)                                                                   \
  EMULATOR_EXPORT cudnnStatus_t cudnnCreate##Name##Descriptor(cudnn##Name##Descriptor_t* made) {        \
    return call("cudnnCreateDescriptor", [&] { output(made) = Table::add(std::make_shared<Type>()); }); \
  }                                                                                                     \
  EMULATOR_EXPORT cudnnStatus_t cudnnDestroy##Name##Descriptor(cudnn##Name##Descriptor_t old) {         \
    return call("cudnnDestroyDescriptor", [&] { Table::remove(old); });                                 \
  }
DESCRIPTOR(Tensor, Tensors, Dense)
DESCRIPTOR(Filter, Filters, Dense)
DESCRIPTOR(Convolution, Slidings, Sliding)

EMULATOR_EXPORT size_t cudnnGetCudartVersion() { return driver_version; }

EMULATOR_EXPORT cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return call("cudnnCreate", [&] {
    forbid_strict_captures();
    output(handle) = Libraries::add(std::make_shared<Library>(Library{&current_device()}));
  });
}

EMULATOR_EXPORT cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return call("cudnnSetStream", [&] { Libraries::at(handle)->stream = stream; });
}

EMULATOR_EXPORT cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t of, cudnnDataType_t type, int rank,
                                                         const int* sizes, const int* strides) {
  return call("cudnnSetTensorNdDescriptor", [&] {
    const Dense& tensor = *Tensors::at(of) = make_dense(type, rank, sizes);
    for (int d = 0; d < rank; ++d) require(strides[d] == tensor.count(d + 1), "strides that are not emulated");
  });
}

EMULATOR_EXPORT cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t of, cudnnDataType_t type,
                                                         cudnnTensorFormat_t format, int rank, const int* sizes) {
  return call("cudnnSetFilterNdDescriptor", [&] {
    require(format == CUDNN_TENSOR_NCHW, "a format that is not emulated");
    *Filters::at(of) = make_dense(type, rank, sizes);
  });
}

EMULATOR_EXPORT cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t of, int rank,
                                                              const int* paddings, const int* strides,
                                                              const int* dilations, cudnnConvolutionMode_t mode,
                                                              cudnnDataType_t compute) {
  return call("cudnnSetConvolutionNdDescriptor", [&] {
    require(mode == CUDNN_CROSS_CORRELATION, "a mode that is not emulated");
    *Slidings::at(of) = {
        {paddings, paddings + rank}, {strides, strides + rank}, {dilations, dilations + rank}, type_of(compute)};
  });
}

EMULATOR_EXPORT cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t of, int groups) {
  return call("cudnnSetConvolutionGroupCount", [&] { Slidings::at(of)->groups = groups; });
}

EMULATOR_EXPORT cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t of, cudnnMathType_t math) {
  return call("cudnnSetConvolutionMathType", [&] {
    require(math == CUDNN_FMA_MATH || math == CUDNN_TENSOR_OP_MATH, "a kind of arithmetic that is not emulated");
    Slidings::at(of)->math = math;
  });
}

EMULATOR_EXPORT cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t how,
    cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  return size_workspace(handle, x, w, how, y, algorithm, bytes);
}

EMULATOR_EXPORT cudnnStatus_t cudnnConvolutionForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t of_x, const void* x, cudnnFilterDescriptor_t of_w,
    const void* w, cudnnConvolutionDescriptor_t how, cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t bytes,
    const void* beta, cudnnTensorDescriptor_t of_y, void* y) {
  return call("cudnnConvolutionForward", [&] {
    require(takes(algorithm, *Slidings::at(how)), "this algorithm does not take it");
    Convolution(handle, of_x, of_w, how, of_y)
        .submit(false, alpha, x, w, {std::bit_cast<uintptr_t>(workspace), bytes}, beta, y);
  });
}

EMULATOR_EXPORT cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t how,
    cudnnFilterDescriptor_t w, cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return size_workspace(handle, x, w, how, y, algorithm, bytes);
}

EMULATOR_EXPORT cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t of_x, const void* x, cudnnTensorDescriptor_t of_y,
    const void* y, cudnnConvolutionDescriptor_t how, cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
    size_t bytes, const void* beta, cudnnFilterDescriptor_t of_w, void* w) {
  return call("cudnnConvolutionBackwardFilter", [&] {
    require(takes(algorithm, *Slidings::at(how)), "this algorithm does not take it");
    if (algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0) count_call("atomic_gradient");
    Convolution(handle, of_x, of_w, how, of_y)
        .submit(true, alpha, x, y, {std::bit_cast<uintptr_t>(workspace), bytes}, beta, w);
  });
}

EMULATOR_EXPORT const char* cudnnGetErrorString(cudnnStatus_t) { return "what the emulator has printed"; }
// NOLINTEND(readability-identifier-naming, readability-inconsistent-*, *-macro-*)
