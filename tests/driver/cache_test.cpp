#include <future>
#include <ranges>

#include "driver/cache/disk_cache.hpp"
#include "driver/cache/folder.hpp"
#include "harness/graphs.hpp"
#include "harness/system.hpp"
#include "runtime/host/settings.hpp"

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

TEST_CASE("a second process lowers no graph, unless its plan is damaged or for another target", "[cache]") {
  const test::TemporaryFolder folder;
  auto lowered = [&](const std::string& setting = "OMP_NUM_THREADS=2") {
    const test::Outcome outcome = test::run_program(
        {BRAZE_CACHE_CLIENT}, {"BRAZE_CACHE_DIR=" + folder.path().string(), "BRAZE_LOG=debug", setting});
    CHECK(outcome.out.starts_with("total 924"));
    return occurrences(outcome.err, "lowered the plan");
  };
  CHECK(lowered() == 6);
  CHECK(lowered() == 0);
  const std::vector<fs::path> plans = folder.files(".plan");
  REQUIRE(plans.size() == 6);
  fs::resize_file(plans[0], fs::file_size(plans[0]) - 1);
  fs::copy_file(plans[1], plans[2], fs::copy_options::overwrite_existing);
  CHECK(lowered() == 2);
  CHECK(lowered() == 0);
  CHECK(lowered("BRAZE_CHECK_BOUNDS=1") == 6);
}

TEST_CASE("functions that share a plan keep their own custom operators", "[cache]") {
  const test::TemporaryCache cache;
  auto filling_with = [](float value) {
    const auto fill = bz::custom_op({.name = "fill",
                                     .outputs = [](const std::vector<Tensor>& in) { return in; },
                                     .cpu = [=](bz::KernelCall& call) { *call.outputs[0].data_ptr<float>() = value; }});
    return bz::jit([=](const Tensor& x) { return fill({x})[0] + x; });
  };
  const auto first = filling_with(1), second = filling_with(2);
  const Tensor x = test::make({10});
  CHECK_HOLDS(first(x), {11});
  const size_t plans = cache.files(".plan").size();
  CHECK_HOLDS(second(x), {12});
  CHECK(cache.files(".plan").size() == plans);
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

TEST_CASE("a full disk costs one warning, and leaves nothing half written", "[cache]") {
  const test::TemporaryFolder folder;
  const test::Outcome outcome = client(folder.path(), "CLIENT_TROUBLE=full_disk");
  CHECK(outcome.out == cold);
  CHECK(occurrences(outcome.err, "\n") == 1);
  CHECK(occurrences(outcome.err, "could not be written: No space left on device") == 1);
  CHECK(fs::is_empty(folder.path() / "v2"));
}

TEST_CASE("a read-only cache serves what it has, and warns once of what it lacks", "[cache]") {
  const test::TemporaryFolder folder;
  client(folder.path());
  const std::vector<fs::path> kernels = folder.files(".kernel");
  auto read_only_run = [&] {
    for (const fs::directory_entry& file : fs::directory_iterator(folder.path() / "v2"))
      fs::permissions(file, fs::perms{0444});
    for (const fs::path& each : {folder.path(), folder.path() / "v2"}) fs::permissions(each, fs::perms{0555});
    test::Outcome outcome = client(folder.path(), "CLIENT_TROUBLE=no_privileges");
    for (const fs::path& each : {folder.path(), folder.path() / "v2"}) fs::permissions(each, fs::perms{0755});
    return outcome;
  };
  const test::Outcome whole = read_only_run();
  CHECK(whole.out == warm);
  CHECK(whole.err == "");
  fs::remove(kernels[0]);
  fs::remove(kernels[1]);
  const test::Outcome lacking = read_only_run();
  CHECK(lacking.out == "total 924, compiled 2, loaded 4");
  CHECK(occurrences(lacking.err, "\n") == 1);
  CHECK(occurrences(lacking.err, "Permission denied") == 1);
}

TEST_CASE("nothing is loaded from a folder that others can write to, or stored in it", "[cache]") {
  const test::TemporaryFolder folder;
  client(folder.path());
  for (const fs::directory_entry& each : fs::recursive_directory_iterator(folder.path()))
    CHECK((each.status().permissions() & ~fs::perms::owner_all) == fs::perms::none);
  fs::remove(folder.files(".kernel").at(0));
  fs::permissions(folder.path() / GENERATE("", "v2"), GENERATE(fs::perms::group_write, fs::perms::others_write),
                  fs::perm_options::add);
  const test::Outcome outcome = client(folder.path());
  CHECK(outcome.out == cold);
  CHECK(occurrences(outcome.err, "\n") == 1);
  CHECK(occurrences(outcome.err, "other users can write to") == 1);
  CHECK(folder.files(".kernel").size() == 5);
}

TEST_CASE("eight processes fill one cache while some are killed in the middle of an entry", "[cache]") {
  const test::TemporaryFolder folder;
  // Each writes four signatures, whatever kernels the others have compiled for it.
  constexpr int killed = 4;
  std::vector<std::future<test::Outcome>> runs(8);
  for (int i = 0; i < std::ssize(runs); ++i) {
    runs[i] = std::async(std::launch::async, [&, i] {
      return client(folder.path(), "CLIENT_TROUBLE=" + (i < killed ? std::to_string(i + 1) : ""));
    });
  }
  for (int i = 0; i < std::ssize(runs); ++i) {
    const test::Outcome outcome = runs[i].get();
    CHECK(outcome.status == (i < killed ? -1 : 0));
    CHECK(outcome.out.starts_with("total 924,") == (i >= killed));
    CHECK(outcome.err == "");
  }
  const test::Outcome next = client(folder.path());
  CHECK(next.out == warm);
  CHECK(next.err == "");

  // What they left goes at the next count of the cache, once it is too old to be still in the writing.
  const std::vector<fs::path> partial = folder.files(".partial");
  REQUIRE(partial.size() >= killed);
  for (const fs::path& each : partial | std::views::drop(1))
    fs::last_write_time(each, fs::file_time_type::clock::now() - std::chrono::hours(2));
  fs::remove(folder.path() / "v2" / "braze.tally");
  CHECK(client(folder.path()).out == warm);
  CHECK(folder.files(".partial") == std::vector{partial[0]});
}

TEST_CASE("the cache keeps under its limit by dropping what was used longest ago", "[cache]") {
  using namespace bz::driver;
  const test::TemporaryCache cache;
  const std::shared_ptr<void> restore(nullptr, [before = bz::runtime::Settings::get().cache_max_size.load()](void*) {
    bz::set_cache_max_size(before);
  });
  constexpr size_t capacity = 20;
  bz::set_cache_max_size(capacity * cache_block);
  auto id = [](int number) { return bz::support::digest(std::to_string(number)); };
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(100);
  store_kernel(id(0), {.target = "kept in use"});
  test::write_file(cache.path() / "v2" / "notes.txt", std::string(capacity * cache_block, 'x'));
  for (int number = 1; number <= 90; ++number) {
    store_kernel(id(number), {.target = "used once"});
    fs::last_write_time(cache.path() / "v2" / (id(number) + ".kernel"), long_ago + std::chrono::hours(number));
    REQUIRE(load_kernel(id(0)));
    REQUIRE(cache.files(".kernel").size() <= capacity);
  }
  for (int number = 1; number <= 70; ++number) CHECK(!load_kernel(id(number)));
  for (int number = 76; number <= 90; ++number) CHECK(load_kernel(id(number)));
  CHECK(cache.files(".txt").size() == 1);
  CHECK_ERROR(bz::set_cache_max_size(-1), "set_cache_max_size");
}

TEST_CASE("no change of one byte, and no truncation, gets past an entry's reader", "[cache]") {
  using namespace bz::driver;
  const std::string bytes = encode_entry("a.kernel", to_entry(KernelRecord{"znver4", 0.5, "text", "code"}));
  CHECK(to_kernel_record(decode_entry("a.kernel", bytes)).object == "code");
  for (size_t at = 0; at < bytes.size(); ++at) {
    CAPTURE(at);
    std::string altered = bytes;
    altered[at] ^= 1;
    CHECK_ERROR(decode_entry("a.kernel", altered), "damaged");
    CHECK_ERROR(decode_entry("a.kernel", bytes.substr(0, at)), "damaged");
  }
}

TEST_CASE("a count that no integer holds is damage, even under a right checksum", "[cache]") {
  auto read = [](const std::string& count) {
    return bz::driver::to_function_record(
        {R"({"name": "f", "signature": "", "kernels": [], "causes": [{"text": "", "first_time": 0, )"
         R"("kernels_compiled": 0, "seconds": 0.5, "traces": )" +
         count + "}]}"});
  };
  CHECK(read("7").causes.at(0).traces == 7);
  for (const char* count : {"1e48", "-1e48", "177777777777777777777777"}) CHECK_ERROR(read(count), "damaged");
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
  CHECK(client(folder.path() / "small", "BRAZE_CACHE_MAX_SIZE=20K").out == cold);
  CHECK(folder.files(".kernel").size() < 6 + 6);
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
