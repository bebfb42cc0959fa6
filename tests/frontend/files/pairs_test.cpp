// Files that belong together, when their writer fails or is killed at each of its steps.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <braze/detail/components.hpp>
#include <csignal>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
using test::make;

namespace {

enum class Fault : uint8_t { failure, death };

struct PlannedFault {
  int renames_before = -1;
  Fault fault = Fault::failure;
};

PlannedFault& planned() {
  static PlannedFault fault;
  return fault;
}

/// Runs `write` with a fault at that rename. Returns false if it has fewer, and so has finished.
bool is_interrupted(const PlannedFault& plan, const std::function<void()>& write) {
  if (plan.fault == Fault::failure) {
    planned() = plan;
    const bool has_failed = test::unlike_error(write, {"cannot write"}).empty();
    planned() = {};
    return has_failed;
  }
  const pid_t child = fork();
  if (child == 0) {
    planned() = plan;
    write();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

/// Each gives its own number for 1. The first two capture a tensor, of the same type.
void save_version(const fs::path& path, int number) {
  const Tensor weight = make({number == 10 ? 10.0 : 19.0});
  auto body = [&](const Tensor& x) {
    if (number == 10) return x * weight;
    return number == 20 ? x + weight : x * number;
  };
  bz::jit(body).save_trace(path, make({1}));
}

int version_at(const fs::path& path) { return bz::load_trace(path)({make({1})})[0].item<int>(); }

auto count_files(const test::TemporaryFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

}  // namespace

/// In place of the C library's, for this whole program.
extern "C" int rename(const char* from, const char* to) noexcept {  // NOLINT(readability-inconsistent-*)
  const auto before = planned().renames_before;
  if (before >= 0) --planned().renames_before;
  if (before != 0) return renameat(AT_FDCWD, from, AT_FDCWD, to);
  if (planned().fault == Fault::death) (void)std::raise(SIGKILL);
  errno = EIO;
  return -1;
}

TEST_CASE("a save_trace that fails or is killed leaves the older pair", "[files]") {
  const test::Interpreting quickly;
  const Fault fault = GENERATE(Fault::failure, Fault::death);
  const auto [older, newer] = GENERATE(table<int, int>({{10, 20}, {10, 30}, {30, 10}}));
  int step = 0;
  for (;; ++step) {
    CAPTURE(fault, older, newer, step);
    const test::TemporaryFolder folder;
    const fs::path path = folder.path() / "f.trace";
    save_version(path, older);
    const auto files_before = count_files(folder);
    if (!is_interrupted({step, fault}, [&, number = newer] { save_version(path, number); })) {
      CHECK(version_at(path) == newer);
      CHECK(count_files(folder) == (newer == 30 ? 1 : 2));
      break;
    }
    CHECK(version_at(path) == older);
    if (fault == Fault::failure) CHECK(count_files(folder) == files_before);
    // And so does the next one, over what that has left.
    for (int again = 0; is_interrupted({again, fault}, [&] { save_version(path, 20); }); ++again)
      CHECK(version_at(path) == older);
    CHECK(version_at(path) == 20);
  }
  CHECK(step > 0);
}

TEST_CASE("a save_trace that fills the disk leaves the older pair", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "f.trace";
  save_version(path, 10);
  const auto [length, steps] = GENERATE(table<int, int>({{1000, 1}, {1, 30}}));
  const Tensor weight = test::normal({length});
  const auto longer = bz::jit([&, count = steps](Tensor x) {
    for (int i = 0; i < count; ++i) x = x + weight;
    return x;
  });
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{600, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string unlike = test::unlike_error([&] { longer.save_trace(path, make({1})); }, {"too large"});
  setrlimit(RLIMIT_FSIZE, &usual);
  (void)std::signal(SIGXFSZ, handler);
  CHECK(unlike == "");
  CHECK(version_at(path) == 10);
  CHECK(count_files(folder) == 2);
}

TEST_CASE("captures are refused beside another trace, and not for its comments or line ends", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "f.trace", other = folder.path() / "g.trace";
  save_version(path, 10);
  save_version(other, 20);
  std::string edited = "\xef\xbb\xbf# mine\n";
  for (const char c : test::read_file(path)) edited += c == '\n' ? " \r\n" : std::string(1, c);
  test::write_file(path, edited);
  CHECK(version_at(path) == 10);
  fs::rename(folder.path() / "g.trace.safetensors", folder.path() / "f.trace.safetensors");
  CHECK_ERROR(bz::load_trace(path), "f.trace.safetensors: it belongs to another trace");
}

TEST_CASE("a trace with no captures leaves a checkpoint beside it alone", "[files]") {
  const test::TemporaryFolder folder;
  bz::save(folder.path() / "model.safetensors", make({5}));
  save_version(folder.path() / "model", 30);
  CHECK_ERROR(save_version(folder.path() / "model", 10), "model.safetensors", "not written by `save_trace`");
  CHECK(version_at(folder.path() / "model") == 30);
  CHECK_HOLDS(bz::load(folder.path() / "model.safetensors").at("tensor"), {5});
}

TEST_CASE("a model always names its own data, wherever its writer stops", "[files]") {
  const Fault fault = GENERATE(Fault::failure, Fault::death);
  int step = 0;
  for (bool is_done = false; !is_done; ++step) {
    CAPTURE(fault, step);
    const test::TemporaryFolder folder;
    const fs::path path = folder.path() / "model.onnx";
    auto write = [&](const std::string& version) {
      auto model = [&](const std::string& data_name) { return version + data_name; };
      bz::detail::write_model("export", {path, folder.path() / "model.onnx.data", model, {version}});
    };
    write("1");
    is_done = !is_interrupted({step, fault}, [&] { write("2"); });
    const std::string model = test::read_file(path);
    CHECK(test::read_file(folder.path() / model.substr(1)) == model.substr(0, 1));
    if (is_done) CHECK((model == "2model.onnx.data" && count_files(folder) == 2));
  }
  CHECK(step > 2);
}
