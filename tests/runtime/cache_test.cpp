#include <future>

#include "support/graphs.hpp"
#include "support/system.hpp"

namespace fs = std::filesystem;
using test::occurrences;

namespace {

// Four for the function, and one each for `arange` and `sum` outside it.
constexpr std::string_view cold = "total 924, compiled 6, loaded 0";
constexpr std::string_view warm = "total 924, compiled 0, loaded 6";

test::Outcome client(const fs::path& cache, const std::string& setting = "BRAZE_LOG=warn") {
  return test::run_program({BRAZE_CACHE_CLIENT}, {"BRAZE_CACHE_DIR=" + cache.string(), setting});
}

}  // namespace

TEST_CASE("a second process compiles no kernel, at any thread count", "[cache]") {
  const test::TemporaryFolder folder;
  const fs::path cache = folder.path() / "not" / "there yet";
  const test::Outcome first = client(cache);
  CHECK(first.out == cold);
  CHECK(first.err == "");
  CHECK(client(cache).out == warm);
  CHECK(client(cache, "OMP_NUM_THREADS=7").out == warm);
  CHECK(fs::status(cache).permissions() == fs::perms::owner_all);
}

TEST_CASE("entries that cannot be trusted cost one warning, and are made again", "[cache]") {
  const test::TemporaryFolder folder;
  client(folder.path());
  const std::vector<fs::path> kernels = folder.files(".kernel");
  REQUIRE(kernels.size() == 6);
  std::string altered = test::read_file(kernels[0]);
  altered[altered.size() / 2] ^= 1;
  test::write_file(kernels[0], altered);
  fs::resize_file(kernels[1], fs::file_size(kernels[1]) - 1);
  fs::resize_file(kernels[2], 0);
  fs::copy_file(kernels[5], kernels[3], fs::copy_options::overwrite_existing);
  fs::permissions(kernels[4], fs::perms::others_write, fs::perm_options::add);

  const test::Outcome repairing = client(folder.path());
  CHECK(repairing.out == "total 924, compiled 5, loaded 1");
  CHECK(occurrences(repairing.err, "warning") == 1);
  CHECK(client(folder.path()).out == warm);
}

TEST_CASE("a cache that cannot be written costs one warning", "[cache]") {
  const test::TemporaryFolder folder;
  test::write_file(folder.path() / "file", "in the way");
  const test::Outcome outcome = client(folder.path() / "file");
  CHECK(outcome.out == cold);
  CHECK(occurrences(outcome.err, "cannot be used: Not a directory") == 1);
}

TEST_CASE("a cache of another version is left alone", "[cache]") {
  const test::TemporaryFolder folder;
  client(folder.path());
  fs::rename(folder.path() / "v2", folder.path() / "v3");
  CHECK(client(folder.path()).out == cold);
  CHECK(folder.files(".kernel").size() == 12);
}

TEST_CASE("eight processes can fill one cache at once", "[cache]") {
  const test::TemporaryFolder folder;
  std::vector<std::future<test::Outcome>> runs(8);
  for (auto& run : runs) run = std::async(std::launch::async, [&] { return client(folder.path()); });
  for (auto& run : runs) {
    const test::Outcome outcome = run.get();
    CHECK(outcome.out.starts_with("total 924,"));
    CHECK(outcome.err == "");
  }
  CHECK(client(folder.path()).out == warm);
}

TEST_CASE("the environment picks the cache's place, the log level, the interpreter and the check", "[cache]") {
  const test::TemporaryFolder folder;
  CHECK(client(folder.path(), "BRAZE_INTERPRET=1").out == "total 924, compiled 0, loaded 0");
  CHECK(folder.files(".kernel").empty());
  CHECK(client({}, "XDG_CACHE_HOME=" + folder.path().string()).out == cold);
  CHECK(occurrences(client(folder.path() / "braze", "BRAZE_LOG=info").err,
                    "traced scaled_rows: argument 1: 2, then 3") == 1);
  CHECK(occurrences(client(folder.path() / "braze", "BRAZE_LOG=loud").err, "\"loud\" is not a level") == 1);
  CHECK(occurrences(client(folder.path() / "braze", "BRAZE_CHECK=1").err, "`v0 = full 5 : i64[3, 4] # mul` is now") ==
        1);
  CHECK(folder.files(".kernel").size() == 6);
}

TEST_CASE("functions share kernels in memory, and the code goes with its last user", "[cache]") {
  const Tensor x = test::normal({13});
  auto body = [](const Tensor& t) { return t * 13.25; };
  auto compiled_by_a_new_function = [&] {
    const auto function = bz::jit(body);
    CHECK_HOLDS(function(x), test::interpret(body, x));
    CHECK(function.stats().kernels_compiled + function.stats().kernels_loaded == 1);
    return function.stats().kernels_compiled;
  };
  CHECK(compiled_by_a_new_function() == 1);
  CHECK(compiled_by_a_new_function() == 1);
  const auto holder = bz::jit(body);
  holder(x);
  CHECK(compiled_by_a_new_function() == 0);
}
