#include "harness/pytorch_cases.hpp"

namespace braze::cases {

TEST_CASE("Fourier transforms work as in PyTorch", "[pytorch]") {
  check_cases(
      "fourier",
      {
          WIDE(fft::fft(complex(a({n, 5}), b({n, 5})) / 4)),
          WIDE(fft::ifft(complex(a({n, 5}), b({n, 5})), {.n = 8, .norm = fft::Norm::ortho})),
          WIDE(fft::fft(a({n, 37}) / 8)),
          WIDE(fft::fft(a({6, 9}) / 4, {.n = 4, .dim = 0})),
          WIDE(fft::rfft(a({n, 12}) / 4)),
          WIDE(fft::rfft(a({n, 7}), {.norm = fft::Norm::forward})),
          WIDE(fft::rfft(complex(a({n, 5}), b({n, 5})))),
          WIDE(fft::irfft(complex(a({n, 5}), b({n, 5})))),
          WIDE(fft::irfft(complex(a({n, 5}), b({n, 5})), {.n = 7})),
          WIDE(fft::irfft(complex(a({n, 5}), b({n, 5})), {.n = 12})),
          WIDE(fft::irfft(complex(a({1}), b({1})))),
          WIDE(fft::hfft(complex(a({n, 5}), b({n, 5})) / 4)),
          WIDE(fft::ihfft(a({n, 6}))),
          WIDE(fft::fft(a({1}))),
          WIDE(fft::fft(a({}))),
          WIDE(fft::fft(a({3}), {.n = 0})),
          WIDE(fft::fft2(complex(a({n, 3, 3}), b({n, 3, 3})) / 4)),
          WIDE(fft::ifftn(complex(a({2, 3, 4}), b({2, 3, 4})))),
          WIDE(fft::rfft2(a({n, 4, 6}) / 4)),
          WIDE(fft::irfft2(complex(a({n, 3, 3}), b({n, 3, 3})))),
          WIDE(fft::rfftn(a({3, 4, 5}) / 4, {.s = Shape{-1, 6}, .dim = Dims{2, 0}})),
          WIDE(fft::hfft2(complex(a({n, 3, 3}), b({n, 3, 3})) / 4)),
          WIDE(fft::ifft2(complex(a({2, 3}), b({2, 3})))),
          WIDE(fft::irfftn(complex(a({2, 3}), b({2, 3})))),
          WIDE(fft::hfftn(complex(a({2, 3}), b({2, 3})) / 4)),
          WIDE(fft::ihfft2(a({n, 2, 4}))),
          WIDE(fft::ihfftn(a({4, 5}))),
          WIDE(fft::fftn(a({2, 3}), {.dim = Dims{0, 0}})),
          WIDE(fft::fftfreq(5, 0.5)),
          WIDE(fft::rfftfreq(6)),
          WIDE(fft::fftshift(a({n, 5}), 1)),
          WIDE(fft::ifftshift(a({4, 5}))),
          WIDE(hann_window(8)),
          WIDE(hamming_window(5, {.periodic = false})),
          WIDE(blackman_window(1)),
          WIDE(stft(a({2, 20}) / 4, 8, {.window = fraction({8})})),
          WIDE(stft(complex(a({12}), b({12})) / 4, 6,
                    {.hop_length = 2, .win_length = 3, .center = false, .normalized = true})),
          WIDE(stft(a({4}), 8, {.center = false})),
          WIDE(istft(complex(a({2, 5, 4}), b({2, 5, 4})), 8, {.window = positive({8})})),
          WIDE(istft(complex(a({4, 3}), b({4, 3})), 4, {.hop_length = 3, .length = 11, .return_complex = true})),
          WIDE(istft(complex(a({5, 4}), b({5, 4})), 8, {.window = a({8}) * 0})),
      });
}

}  // namespace braze::cases
