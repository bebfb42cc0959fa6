// A user's program, for the tests that need another process. Prints its result, and how many kernels it compiled.
#include <braze/braze.hpp>
#include <iostream>

namespace bz = braze;

int main(int argc, char** argv) {
  try {
    // The function is not quite pure: `sign` changes before its last call, which only BRAZE_CHECK notices.
    int64_t sign = 1;
    const auto scaled_rows =
        bz::jit([&](const bz::Tensor& x, int64_t factor) { return bz::sum(x * (sign * factor), 1); },
                {.name = argc > 1 ? argv[1] : "scaled_rows"});
    int64_t total = 0;
    for (int64_t factor = 2; factor <= 5; ++factor) {
      total += bz::sum(scaled_rows(bz::reshape(bz::arange(12), {3, 4}), factor)).item<int64_t>();
    }
    sign = -1;
    scaled_rows(bz::reshape(bz::arange(12), {3, 4}), 5);
    std::cout << "total " << total << ", compiled " << bz::stats().kernels_compiled << ", loaded "
              << bz::stats().kernels_loaded;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
