// A convolution goes to cuDNN, and to plain kernels of Braze's where that refuses it.
#include "runtime/routines/cuda_matrices.hpp"
#include "runtime/routines/cudnn.hpp"
#include "runtime_sources.hpp"

namespace braze::runtime {
namespace {

using namespace cuda;

struct Slide {
  int64_t length = 1, taps = 1, positions = 1, stride = 1, dilation = 1, padding = 0;
};

struct Geometry {
  int64_t batch, groups, channels, outputs;  // the last two are those of a group
  std::array<Slide, 3> slides{};
};

Geometry geometry_of(const Arguments& call) {
  const auto& [groups, strides, dilations, paddings, gives_filters] = call.convolution.value();
  const View &images = call.operands[0], &second = call.operands[1], &result = call.results[0];
  const View &filters = gives_filters ? result : second, &output = gives_filters ? second : result;
  Geometry made{images.sizes[0], groups, filters.sizes[1], filters.sizes[0] / groups};
  for (size_t d = 0; d < strides.size(); ++d) {
    made.slides[made.slides.size() - strides.size() + d] = {
        images.sizes[2 + d], filters.sizes[2 + d], output.sizes[2 + d], strides[d], dilations[d], paddings[d]};
  }
  return made;
}

int64_t bytes_of(const View& view) { return view.batch(0) * itemsize(view.dtype); }

/// cuDNN's own, and room for an aligned copy of each array.
int64_t convolution_workspace_bytes(const Arguments& call) {
  return aligned(dnn_workspace_bytes(call)) + aligned(bytes_of(call.operands[0])) +
         aligned(bytes_of(call.operands[1])) + aligned(bytes_of(call.results[0]));
}

void convolve_plainly(const Arguments& call, const GpuEntry::Context& on) {
  const int64_t count = call.results[0].batch(0);
  launch(on.module.function(call.convolution.value().gives_filters ? "gradient_of_filters" : "convolve"),
         blocks_for(count, source_block), source_block, on.stream, geometry_of(call), call.operands[0].data,
         call.operands[1].data, call.results[0].data, count, int64_t{call.operands.size() > 2});
}

void enqueue_convolution(const Arguments& given, const GpuEntry::Context& on) {
  Arguments call = given;
  View& result = call.results[0];
  if (result.batch(0) == 0) return;
  std::byte* unused = on.workspace + aligned(dnn_workspace_bytes(call));
  for (View* view : {call.operands.data(), &call.operands[1], &result}) {
    if (is_aligned_for_vectors(view->data)) continue;
    if (view != &result) driver().cuMemcpyDtoDAsync(unused, view->data, bytes_of(*view), on.stream);
    view->data = std::exchange(unused, unused + aligned(bytes_of(*view)));
  }
  if (call.operands.size() > 2) spread_bias(call.operands[2].data, result, 1, on);
  const bool has_terms = bytes_of(call.operands[0]) > 0 && bytes_of(call.operands[1]) > 0;
  if (!has_terms || !has_cudnn() || !convolve_with_cudnn(call, on)) {
    static std::once_flag warned;
    if (has_terms)
      std::call_once(warned,
                     [] { support::log_warning("cuDNN refuses a convolution, which takes a much slower kernel"); });
    convolve_plainly(call, on);
  }
  if (result.data != given.results[0].data)
    driver().cuMemcpyDtoDAsync(given.results[0].data, result.data, bytes_of(result), on.stream);
}

}  // namespace

const GpuEntry convolution_on_gpu{"convolution", [] { return std::string(bias_cuh) + convolution_cuh; },
                                  convolution_workspace_bytes, enqueue_convolution};

}  // namespace braze::runtime
