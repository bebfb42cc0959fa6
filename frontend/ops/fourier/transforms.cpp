// A transform of several dimensions is a routine along each.
#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/devices.hpp"

namespace braze {

using namespace frontend;
using fft::GridOptions;
using ir::Op;

namespace {

enum class Signal : uint8_t { complex, real_input, real_result };
enum class Direction : uint8_t { forward, inverse };

GridOptions as_grid(const fft::LineOptions& line) {
  if (line.n && *line.n < 1) reject("a length must be at least 1, and is {}", show(*line.n));
  return {line.n ? std::optional(Shape{*line.n}) : std::nullopt, Dims(line.dim), line.norm};
}

GridOptions as_plane(const GridOptions& options) {
  return {options.s, options.dim.value_or(Dims{-2, -1}), options.norm};
}

std::vector<int> dims_of(const Tensor& x, const GridOptions& options) {
  const int64_t count = options.s ? std::ssize(*options.s) : x.dim();
  require_rank(x, "tensor", options.dim ? 1 : count);
  std::vector<int> dims = options.dim ? wrap_dims(*options.dim, x.dim()) : dims_between(x.dim() - count, x.dim());
  if (options.s && std::ssize(dims) != count) reject("there are {} lengths for {} dimensions", count, dims.size());
  return dims;
}

Dim frequencies_of(const Dim& n) { return to_dim(ir::floordiv(to_expr(n), 2) + 1); }

/// Cut to that size, or filled with zeros.
Tensor fitted(const Tensor& x, int dim, const Dim& size) {
  if (known_equal(size, x.size(dim))) return x;
  Tensor kept = run_of(x, dim, 0, to_dim(ir::min(to_expr(size), to_expr(x.size(dim)))));
  if (known_equal(kept.size(dim), size)) return kept;
  return surround(kept, dim, 0, size, zeros({}, {x.dtype()}));
}

Tensor along_one(Op op, const Tensor& x, int dim, const Dim& length) {
  const Tensor given = fitted(x, dim, op == Op::irfft ? frequencies_of(length) : length);
  const Shape shape = spliced(x.shape(), dim, dim + 1, {op == Op::rfft ? frequencies_of(length) : length});
  return emit(op, {given}, op == Op::irfft ? ir::real_type(x.dtype()) : ir::complex_type(x.dtype()), shape,
              {.dim = dim});
}

Tensor transform(const Tensor& x, Signal signal, Direction direction, const GridOptions& options) {
  if (ir::is_half(x.dtype())) reject("takes no {}. Convert it with `.to(f32)`.", to_string(x.dtype()));
  if (signal == Signal::real_input) reject_complex(x.dtype());
  const std::vector<int> dims = dims_of(x, options);
  if (dims.empty() && signal != Signal::complex) reject("needs a dimension to transform");
  Shape lengths;
  for (const int dim : dims) {
    const int64_t position = std::ssize(lengths);
    const bool is_half = signal == Signal::real_result && dim == dims.back();
    const bool is_given = options.s && (*options.s)[position] != -1;
    lengths.push_back(is_given ? (*options.s)[position] : is_half ? 2 * (x.size(dim) - 1) : x.size(dim));
    if (lengths.back() < 1)
      reject("a length must be at least 1, and is {} for dimension {}", show(lengths.back()), dim);
  }
  require_sizes(lengths);

  // The real routines go one way only. The other is the conjugate.
  const bool is_forward = direction == Direction::forward;
  const bool conjugates = signal == (is_forward ? Signal::real_result : Signal::real_input);
  const DType dtype = inexact_result_type({x});
  Tensor y = cast(x, signal == Signal::real_input ? dtype : ir::complex_type(dtype));
  if (signal == Signal::real_input) y = along_one(Op::rfft, y, dims.back(), lengths.back());
  if (signal == Signal::real_result && conjugates) y = conj(y);
  for (int64_t i = 0; i < std::ssize(dims) - (signal == Signal::complex ? 0 : 1); ++i)
    y = along_one(is_forward != conjugates ? Op::fft : Op::ifft, y, dims[i], lengths[i]);
  if (signal == Signal::real_input && conjugates) y = conj(y);
  if (signal == Signal::real_result) y = along_one(Op::irfft, y, dims.back(), lengths.back());

  if (options.norm == (is_forward ? fft::Norm::backward : fft::Norm::forward)) return copy_of(y);
  const Tensor factor = options.norm == fft::Norm::ortho ? rsqrt(product(lengths)) : reciprocal(product(lengths));
  return is_complex(y.dtype()) ? complex(real(y) * factor, imag(y) * factor) : y * factor;
}

Tensor frequencies(const Tensor& steps, const Dim& n, double d, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(f32);
  if (!ir::is_inexact(dtype)) reject("makes floating-point numbers, and was asked for {}", to_string(dtype));
  return cast(cast(steps, f64) / (Tensor(n) * d), dtype);
}

Tensor shifted(const Tensor& x, const Dims& dims, Direction direction) {
  Tensor y = clone(x);
  for (const int dim : wrap_dims(dims, x.dim()))
    y = roll(y, {(x.size(dim) + (direction == Direction::forward ? 0 : 1)) / 2}, {dim});
  return y;
}

}  // namespace

Tensor fft::fft(const Tensor& x, const LineOptions& options) {
  BRAZE_OPERATOR(fft::fft, x, options);
  return transform(x, Signal::complex, Direction::forward, as_grid(options));
}

Tensor fft::fft2(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::fft2, x, options);
  return transform(x, Signal::complex, Direction::forward, as_plane(options));
}

Tensor fft::fftn(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::fftn, x, options);
  return transform(x, Signal::complex, Direction::forward, options);
}

Tensor fft::ifft(const Tensor& x, const LineOptions& options) {
  BRAZE_OPERATOR(fft::ifft, x, options);
  return transform(x, Signal::complex, Direction::inverse, as_grid(options));
}

Tensor fft::ifft2(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::ifft2, x, options);
  return transform(x, Signal::complex, Direction::inverse, as_plane(options));
}

Tensor fft::ifftn(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::ifftn, x, options);
  return transform(x, Signal::complex, Direction::inverse, options);
}

Tensor fft::rfft(const Tensor& x, const LineOptions& options) {
  BRAZE_OPERATOR(fft::rfft, x, options);
  return transform(x, Signal::real_input, Direction::forward, as_grid(options));
}

Tensor fft::rfft2(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::rfft2, x, options);
  return transform(x, Signal::real_input, Direction::forward, as_plane(options));
}

Tensor fft::rfftn(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::rfftn, x, options);
  return transform(x, Signal::real_input, Direction::forward, options);
}

Tensor fft::irfft(const Tensor& x, const LineOptions& options) {
  BRAZE_OPERATOR(fft::irfft, x, options);
  return transform(x, Signal::real_result, Direction::inverse, as_grid(options));
}

Tensor fft::irfft2(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::irfft2, x, options);
  return transform(x, Signal::real_result, Direction::inverse, as_plane(options));
}

Tensor fft::irfftn(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::irfftn, x, options);
  return transform(x, Signal::real_result, Direction::inverse, options);
}

Tensor fft::hfft(const Tensor& x, const LineOptions& options) {
  BRAZE_OPERATOR(fft::hfft, x, options);
  return transform(x, Signal::real_result, Direction::forward, as_grid(options));
}

Tensor fft::hfft2(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::hfft2, x, options);
  return transform(x, Signal::real_result, Direction::forward, as_plane(options));
}

Tensor fft::hfftn(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::hfftn, x, options);
  return transform(x, Signal::real_result, Direction::forward, options);
}

Tensor fft::ihfft(const Tensor& x, const LineOptions& options) {
  BRAZE_OPERATOR(fft::ihfft, x, options);
  return transform(x, Signal::real_input, Direction::inverse, as_grid(options));
}

Tensor fft::ihfft2(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::ihfft2, x, options);
  return transform(x, Signal::real_input, Direction::inverse, as_plane(options));
}

Tensor fft::ihfftn(const Tensor& x, const GridOptions& options) {
  BRAZE_OPERATOR(fft::ihfftn, x, options);
  return transform(x, Signal::real_input, Direction::inverse, options);
}

Tensor fft::fftfreq(const Dim& n, double d, const TensorOptions& options) {
  BRAZE_OPERATOR(fft::fftfreq, n, d, options);
  work_on(options.device);
  require_sizes({n});
  const Tensor steps = iota(n);
  return frequencies(where(2 * steps < n, steps, steps - n), n, d, options);
}

Tensor fft::rfftfreq(const Dim& n, double d, const TensorOptions& options) {
  BRAZE_OPERATOR(fft::rfftfreq, n, d, options);
  work_on(options.device);
  require_sizes({n});
  return frequencies(iota(frequencies_of(n)), n, d, options);
}

Tensor fft::fftshift(const Tensor& x, const Dims& dim) {
  BRAZE_OPERATOR(fft::fftshift, x, dim);
  return shifted(x, dim, Direction::forward);
}

Tensor fft::ifftshift(const Tensor& x, const Dims& dim) {
  BRAZE_OPERATOR(fft::ifftshift, x, dim);
  return shifted(x, dim, Direction::inverse);
}

}  // namespace braze
