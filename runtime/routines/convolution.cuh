// Convolutions of contiguous arrays of `Element`, with a thread for each result, for what cuDNN does not take.

/// As cuda_convolution.cpp has them.
struct Slide {
  i64 length, taps, positions, stride, dilation, padding;
};
struct Geometry {
  i64 batch, groups, channels, outputs;
  Slide slides[3];
};

BRAZE_INLINE i64 taps_of(const Geometry& g) { return g.slides[0].taps * g.slides[1].taps * g.slides[2].taps; }
BRAZE_INLINE i64 positions_of(const Geometry& g) {
  return g.slides[0].positions * g.slides[1].positions * g.slides[2].positions;
}

BRAZE_INLINE f64 pixel_under(const Geometry& g, const Element* images, i64 plane, i64 position, i64 tap) {
  i64 offset = 0, pitch = 1;
#pragma unroll
  for (int d = 2; d >= 0; --d) {
    const Slide& slide = g.slides[d];
    const i64 at = take_digit(position, slide.positions) * slide.stride + take_digit(tap, slide.taps) * slide.dilation -
                   slide.padding;
    if (at < 0 || at >= slide.length) return 0;
    offset += at * pitch;
    pitch *= slide.length;
  }
  return cast<f64>(images[plane * pitch + offset]);
}

extern "C" __global__ void __launch_bounds__(block)
    convolve(Geometry g, const Element* images, const Element* filters, Element* result, i64 count, i64 adds) {
  for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < count; i += i64(gridDim.x) * block) {
    const i64 position = i % positions_of(g), plane = i / positions_of(g), depth = g.channels * taps_of(g);
    const Element* filter = filters + plane % (g.groups * g.outputs) * depth;
    f64 sum = adds ? cast<f64>(result[i]) : 0;
    for (i64 k = 0; k < depth; ++k)
      sum += cast<f64>(filter[k]) *
             pixel_under(g, images, plane / g.outputs * g.channels + k / taps_of(g), position, k % taps_of(g));
    result[i] = cast<Element>(sum);
  }
}

extern "C" __global__ void __launch_bounds__(block)
    gradient_of_filters(Geometry g, const Element* images, const Element* gradient, Element* result, i64 count, i64) {
  for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < count; i += i64(gridDim.x) * block) {
    i64 output = i;
    const i64 tap = take_digit(output, taps_of(g)), channel = take_digit(output, g.channels);
    f64 sum = 0;
    for (i64 k = 0; k < g.batch * positions_of(g); ++k) {
      const i64 plane = k / positions_of(g) * g.groups * g.outputs + output, position = k % positions_of(g);
      sum += cast<f64>(gradient[plane * positions_of(g) + position]) *
             pixel_under(g, images, plane / g.outputs * g.channels + channel, position, tap);
    }
    result[i] = cast<Element>(sum);
  }
}
