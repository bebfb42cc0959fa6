// A convolution goes to cuDNN, and to plain kernels of Braze's where that lacks the sizes or the alignment.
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

void enqueue_convolution(const Arguments& call, const GpuEntry::Context& on) {
  const View& result = call.results[0];
  const int64_t count = result.batch(0), blocks = blocks_for(count, source_block);
  if (count == 0) return;
  const bool has_bias = call.operands.size() > 2;
  if (has_bias) {
    launch(on.module.function("spread_bias"), blocks, source_block, on.stream, call.operands[2].data, result.data,
           count, result.sizes[1], count / result.sizes[0] / result.sizes[1]);
  }
  if (has_cudnn() && convolve_with_cudnn(call, on)) return;
  launch(on.module.function(call.convolution.value().gives_filters ? "gradient_of_filters" : "convolve"), blocks,
         source_block, on.stream, geometry_of(call), call.operands[0].data, call.operands[1].data, result.data, count,
         int64_t{has_bias});
}

}  // namespace

const GpuEntry convolution_on_gpu{"convolution", [] { return std::string(convolution_cuh); }, dnn_workspace_bytes,
                                  enqueue_convolution};

}  // namespace braze::runtime
