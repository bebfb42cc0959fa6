// A user's program, for the tests that need another process. Prints its result, and how many kernels it compiled.
//
// CLIENT_TROUBLE is `full_disk`, `no_privileges`, or a number: the entry that it is killed in the middle of.
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <braze/braze.hpp>
#include <csignal>
#include <iostream>

namespace bz = braze;

namespace {

std::string_view trouble() {
  const char* value = std::getenv("CLIENT_TROUBLE");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return value != nullptr ? value : "";
}

}  // namespace

// This stands in for the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t write(int file, const void* bytes, size_t count) {
  static std::atomic<int> entries = 0;
  const bool starts_entry = std::string_view(static_cast<const char*>(bytes), count).starts_with("braze cache");
  const bool is_fatal = starts_entry && trouble() == std::to_string(++entries);
  const bool is_full = file > STDERR_FILENO && trouble() == "full_disk";
  if (is_full && !starts_entry) {
    errno = ENOSPC;
    return -1;
  }
  const ssize_t written = syscall(SYS_write, file, bytes, is_fatal || is_full ? count / 2 : count);
  if (is_fatal) (void)raise(SIGKILL);
  return written;
}

int main(int argc, char** argv) {
  constexpr uid_t nobody = 65534;
  const uid_t user = geteuid();
  if (trouble() == "no_privileges" && user == 0 && seteuid(nobody) != 0) return 1;
  try {
    // The function is not quite pure: `sign` changes before its last call, which only BRAZE_CHECK notices.
    int64_t sign = 1;
    const auto scaled_rows =
        bz::jit([&](const bz::Tensor& x, int64_t factor) { return bz::sum(x * (sign * factor), 1); },
                {.name = argc > 1 ? argv[1] : "scaled_rows", .pure = true});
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
  return seteuid(user);
}
