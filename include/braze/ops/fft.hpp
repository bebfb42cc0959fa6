// Fourier transforms of any length, as `torch.fft`. Integers are taken as `f32`.
#pragma once
#include "braze/ops/creation.hpp"
#include "braze/ops/rearrange.hpp"

#pragma GCC visibility push(default)
namespace braze {
namespace fft {

/// Which direction divides by the length. With `ortho`, both divide by its root.
enum class Norm : uint8_t { backward, forward, ortho };
struct LineOptions {
  std::optional<Dim> n{};  ///< the signal's length, to which the input is cut or filled with zeros
  int64_t dim = -1;
  Norm norm = Norm::backward;
};
struct GridOptions {
  std::optional<Shape> s{};   ///< as `n`, for each dimension; -1 keeps a size
  std::optional<Dims> dim{};  ///< if not given: the last two, or for the `n` forms all that `s` has, or all
  Norm norm = Norm::backward;
};

Tensor fft(const Tensor& x, const LineOptions& options = {});
Tensor ifft(const Tensor& x, const LineOptions& options = {});
Tensor fft2(const Tensor& x, const GridOptions& options = {});
Tensor ifft2(const Tensor& x, const GridOptions& options = {});
Tensor fftn(const Tensor& x, const GridOptions& options = {});
Tensor ifftn(const Tensor& x, const GridOptions& options = {});

/// Between a real signal and the first `n / 2 + 1` frequencies of its last dimension. An odd length must be given
/// to the inverse.
Tensor rfft(const Tensor& x, const LineOptions& options = {});
Tensor irfft(const Tensor& x, const LineOptions& options = {});
Tensor rfft2(const Tensor& x, const GridOptions& options = {});
Tensor irfft2(const Tensor& x, const GridOptions& options = {});
Tensor rfftn(const Tensor& x, const GridOptions& options = {});
Tensor irfftn(const Tensor& x, const GridOptions& options = {});

/// Between half of a Hermitian signal and its real spectrum.
Tensor hfft(const Tensor& x, const LineOptions& options = {});
Tensor ihfft(const Tensor& x, const LineOptions& options = {});
Tensor hfft2(const Tensor& x, const GridOptions& options = {});
Tensor ihfft2(const Tensor& x, const GridOptions& options = {});
Tensor hfftn(const Tensor& x, const GridOptions& options = {});
Tensor ihfftn(const Tensor& x, const GridOptions& options = {});

/// The frequencies of `n` samples that lie `d` apart.
Tensor fftfreq(const Dim& n, double d = 1, const TensorOptions& options = {});
Tensor rfftfreq(const Dim& n, double d = 1, const TensorOptions& options = {});
/// These move the frequency 0 to the middle, and back.
Tensor fftshift(const Tensor& x, const Dims& dim = all_dims);
Tensor ifftshift(const Tensor& x, const Dims& dim = all_dims);

}  // namespace fft

struct StftOptions {
  std::optional<int64_t> hop_length{};  ///< `n_fft / 4` if not given
  std::optional<int64_t> win_length{};
  std::optional<Tensor> window{};
  bool center = true;
  PadMode pad_mode = PadMode::reflect;
  bool normalized = false;
  std::optional<bool> onesided{};  ///< if not given: whether the signal and the window are real
};
/// The spectra of overlapping frames, as `[batch, frequency, frame]`. Unlike PyTorch, it has no `return_complex`,
/// since the result always is.
Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});

struct IstftOptions {
  std::optional<int64_t> hop_length{};
  std::optional<int64_t> win_length{};
  std::optional<Tensor> window{};
  bool center = true;
  bool normalized = false;
  std::optional<bool> onesided{};  ///< if not given: whether there are not `n_fft` frequencies
  std::optional<Dim> length{};
  bool return_complex = false;
};
Tensor istft(const Tensor& x, int64_t n_fft, const IstftOptions& options = {});

struct WindowOptions {
  bool periodic = true;  ///< as for `stft`, or else symmetric
  std::optional<DType> dtype{};
  std::optional<Device> device{};
};
Tensor hann_window(const Dim& window_length, const WindowOptions& options = {});
Tensor hamming_window(const Dim& window_length, const WindowOptions& options = {});
Tensor blackman_window(const Dim& window_length, const WindowOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
