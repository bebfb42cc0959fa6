#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "command.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
using Catch::Contains;
using test::each;
using test::Json;
using namespace std::chrono_literals;

namespace {

/// Has a function with four signatures of one kernel each, and two kernels of operators outside jit.
struct Filled : test::Command {
  explicit Filled(const std::string& name = "scaled_rows") { REQUIRE(program({BRAZE_CACHE_CLIENT, name}).status == 0); }

  Json list(test::Words options = {}) const {
    options.insert(options.begin(), {"cache", "list"});
    return json(options)["entries"];
  }
  std::string id(size_t row) const { return list()[row]["id"]; }
  fs::path kernel_file(size_t row) const {
    return cache() / "v2" / (list()[row]["kernels"][0].get<std::string>() + ".kernel");
  }
};

/// This process uses the command's cache.
struct Shared : test::Command {
  Shared() { bz::set_cache_dir(cache()); }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { bz::set_cache_dir({}); }
};

}  // namespace

TEST_CASE("each command has examples, and wrong usage exits with 2", "[tools]") {
  const test::Command braze;
  for (const char* name : {"cache", "explain", "run", "compile", "export", "doctor"})
    CHECK_THAT(braze.text({name, "--help"}), Contains(fmt::format("Examples:\n  braze {}", name)));
  for (const char* name : {"list", "stats", "show", "why", "diff", "verify", "prune", "clear"})
    CHECK_THAT(braze.text({"cache", name, "--help"}), Contains(fmt::format("Examples:\n  braze cache {}", name)));
  CHECK_THAT(braze.error({}, 2), Contains("subcommand"));
  CHECK_THAT(braze.error({"cache", "show"}, 2), Contains("id is required"));
  CHECK_THAT(braze.error({"cache", "list", "--sort", "age"}, 2), Contains("age not in"));
  CHECK_THAT(braze.error({"cache", "prune", "--older-than", "30"}, 2), Contains("such as 30d"));
  CHECK_THAT(braze.error({"cache", "prune", "--max-size", "-1"}, 2), Contains("--max-size"));
}

TEST_CASE("a cache that is not there is empty, and is not made", "[tools]") {
  const test::Command braze;
  CHECK_THAT(braze.text({"cache", "list"}), Contains("is empty"));
  CHECK(braze.json({"cache", "stats"})["bytes"] == 0);
  CHECK(braze.json({"cache", "verify"})["entries"] == 0);
  CHECK(braze.json({"cache", "clear"})["removed"].empty());
  CHECK_THAT(braze.error({"cache", "why", "f"}), Contains("It has none"));
  CHECK_THAT(braze.error({"cache", "show", "0"}), Contains("no entry"));
  braze.text({"doctor"});
  CHECK(!fs::exists(braze.cache()));
}

TEST_CASE("the cache is listed, filtered, sorted and summed", "[tools]") {
  const Filled braze;
  braze.program({BRAZE_CACHE_CLIENT, "other"});
  const Json rows = braze.list({"--function", "scaled"});
  REQUIRE(rows.size() == 4);
  CHECK(rows[0]["signature"] == "(arg0: i64[3, 4], arg1: 2)");
  CHECK(rows[0]["compile_seconds"] > 0);
  CHECK(braze.list().size() == 8);
  CHECK(each(braze.list({"--signature", "arg1: 3"}), "function") == Json{"other", "scaled_rows"});
  CHECK(braze.list({"--target", rows[0]["target"]}).size() == 8);
  CHECK(braze.list({"--target", "sm_90"}).empty());
  CHECK_THAT(braze.text({"cache", "list", "--larger-than", "1M"}), Contains("No entry matches"));
  CHECK(braze.list({"--kernels"}).size() == 6);
  CHECK(braze.list({"--kernels", "--function", "scaled"})[0]["operators"] == Json{"mul", "sum"});
  const Json times = each(braze.list({"--kernels", "--sort", "compile"}), "compile_seconds");
  CHECK(std::is_sorted(times.rbegin(), times.rend()));

  const std::string old = rows[2]["id"];
  fs::last_write_time(braze.cache() / "v2" / (old + ".function"), fs::file_time_type::clock::now() - 50h);
  CHECK(each(braze.list({"--sort", "used", "--reverse", "--limit", "1"}), "id") == Json{old});
  CHECK(braze.list({"--used-within", "2d"}).size() == 7);
  CHECK_THAT(braze.text({"cache", "list"}), Contains(old.substr(0, 12) + "  scaled_rows") && Contains("2 d ago"));

  const Json stats = braze.json({"cache", "stats"});
  CHECK(stats["signatures"] == 8);
  CHECK(stats["kernels"] == 6);
  CHECK(each(stats["functions"], "kernels") == Json{4, 4});
  CHECK_THAT(braze.text({"cache", "stats"}), Contains("of 2.0 GiB") && Contains("2, with 8 signatures"));
}

TEST_CASE("an entry is shown by the start of its id", "[tools]") {
  const Filled braze;
  const std::string id = braze.id(0).substr(0, 8);
  CHECK_THAT(braze.text({"cache", "show", id}), Contains("graph scaled_rows(") && Contains(": mul, sum"));
  CHECK_THAT(braze.text({"cache", "show", id, "--llvm"}), Contains("define void @"));
  CHECK_THAT(braze.text({"cache", "show", id, "--assembly"}), Contains("\tret"));
  CHECK_THAT(braze.error({"cache", "show", id, "--ptx"}), Contains("has --llvm and --assembly"));
  CHECK_THAT(braze.error({"cache", "show", ""}), Contains("10 entries have an id"));
  CHECK_THAT(braze.error({"cache", "show", braze.kernel_file(0).stem(), "--trace"}), Contains("has no trace"));

  test::write_file(braze.path() / "shown", braze.text({"cache", "show", id, "--trace"}));
  CHECK_HOLDS(bz::load_trace<Tensor(Tensor)>(braze.path() / "shown")(bz::ones({3, 4}, {.dtype = bz::i64})), {8, 8, 8});

  fs::remove(braze.kernel_file(0));
  CHECK_THAT(braze.text({"cache", "list"}), Contains("0 of 1"));
  CHECK_THAT(braze.text({"cache", "show", id}), Contains("(missing)"));
  CHECK(braze.json({"cache", "show", id})["kernels"][0]["cached"] == false);
}

TEST_CASE("why names what made each signature, and diff what differs", "[tools]") {
  const Shared braze;
  auto make = [](double offset) {
    return bz::jit([=](const Tensor& x) { return bz::sum(x, 1) + offset; }, {.name = "rows"});
  };
  const auto rows = make(0.375);
  rows(test::normal({4, 128}));
  rows(test::normal({4, 96}));
  rows(test::normal({4, 96}, 0, bz::f64));
  make(0.625)(test::normal({4, 128}));

  const Json causes = braze.json({"cache", "why", "rows"})["causes"];
  REQUIRE(causes.size() == 4);
  CHECK(causes[0]["cause"] == "the first call");
  CHECK(causes[1]["cause"] == "argument 0, dimension 1: 128, then 96");
  CHECK_THAT(causes[2]["cause"], Contains("f32") && Contains("then f64"));
  CHECK_THAT(causes[3]["cause"], Contains("full 0.375") && Contains("full 0.625"));
  CHECK(causes[1]["kernels_compiled"] == 1);
  CHECK(causes[1]["seconds"] > 0);
  CHECK_THAT(braze.text({"cache", "why", "rows"}), Contains("rows has 4 signatures. 4 traces"));
  CHECK_THAT(braze.error({"cache", "why", "row"}), Contains("It has rows."));

  const Json difference = braze.json({"cache", "diff", causes[0]["id"], causes[1]["id"]}, 1);
  CHECK(difference["changes"] == Json{causes[1]["cause"]});
  CHECK(difference["added_kernels"].size() == 1);
  CHECK_THAT(braze.text({"cache", "diff", causes[0]["id"], causes[3]["id"]}, 1),
             Contains("\n-  v1 = full 0.375") && Contains("\n+  v1 = full 0.625"));
  CHECK_THAT(braze.text({"cache", "diff", causes[0]["id"], causes[0]["id"]}), Contains("the same entry"));
  CHECK_THAT(braze.error({"cache", "diff", causes[0]["id"], difference["added_kernels"][0]}), Contains("a kernel"));
}

TEST_CASE("why names the operator whose captured number changed", "[tools]") {
  const Shared braze;
  int offset = 1;
  const auto shifted = bz::jit([&](const Tensor& x) { return x + offset; }, {.name = "shifted"});
  for (; offset < 4; ++offset) shifted(test::normal({4}));
  const Json causes = braze.json({"cache", "why", "shifted"})["causes"];
  REQUIRE(causes.size() == 2);
  CHECK_THAT(causes[1]["cause"], Contains("a number that `add` gets at ") && Contains(": 1, then 2"));
}

TEST_CASE("a function's name stays text", "[tools]") {
  const Filled braze(test::awkward_name);
  CHECK(braze.list()[0]["function"] == test::awkward_name);
  CHECK(test::occurrences(braze.text({"cache", "list"}), "\n") == 5);
  CHECK_THAT(braze.text({"cache", "stats"}), Contains(R"(../a "b"\x0a\x1b[31m)"));
  CHECK_THAT(braze.text({"cache", "why", test::awkward_name}), Contains("has 4 signatures"));
  braze.text({"cache", "why", "f"}, 1);
  braze.text({"cache", "diff", braze.id(0), braze.id(1)}, 1);
  test::write_file(braze.path() / "shown", braze.text({"cache", "show", braze.id(0), "--trace"}));
  CHECK(braze.json({"explain", braze.path() / "shown"})["function"] == test::awkward_name);
}

TEST_CASE("damage is found by verify and doctor, and repaired", "[tools]") {
  const Filled braze;
  CHECK_THAT(braze.text({"cache", "verify"}), Contains("16 entries, and none is damaged"));
  const fs::path altered = braze.kernel_file(0);
  std::string bytes = test::read_file(altered);
  ++bytes.back();
  test::write_file(altered, bytes);
  fs::resize_file(braze.kernel_file(1), 100);

  CHECK_THAT(braze.run({"cache", "list"}).err, Contains("1 entry could not be read"));
  CHECK_THAT(braze.text({"cache", "verify"}, 1), Contains(altered.filename().string() + ": it is damaged"));
  CHECK_THAT(braze.text({"doctor"}, 1), Contains("damage in 2 entries") && Contains("verify --repair"));
  CHECK(braze.json({"cache", "verify", "--repair"})["damaged"].size() == 2);
  CHECK(braze.json({"cache", "verify"})["entries"] == 14);
  CHECK(braze.program({BRAZE_CACHE_CLIENT}).out == "total 924, compiled 2, loaded 4");
}

TEST_CASE("doctor advises no repair of files that verify would leave alone", "[tools]") {
  const Filled braze;
  fs::resize_file(braze.kernel_file(1), 100);
  fs::remove(braze.cache() / "v2" / "braze.tally");
  CHECK_THAT(braze.text({"cache", "verify"}), Contains("none is damaged"));
  CHECK_THAT(braze.text({"doctor"}), !Contains("verify --repair"));
}

TEST_CASE("compile heads each kernel with a comment in the language of its code", "[tools]") {
  const test::Command braze;
  const std::string trace = BRAZE_TRACES_DIR "/softmax.trace";
  CHECK(braze.text({"compile", trace, "--emit", "source"}).starts_with("; kernel 1 (softmax)"));
  CHECK(braze.text({"compile", trace, "--emit", "assembly"}).starts_with("# kernel 1 (softmax)"));
}

TEST_CASE("prune removes what was used longest ago", "[tools]") {
  const Filled braze;
  const fs::path oldest = braze.kernel_file(2), older = braze.kernel_file(0);
  fs::last_write_time(oldest, fs::file_time_type::clock::now() - 100h);
  fs::last_write_time(older, fs::file_time_type::clock::now() - 50h);
  CHECK(braze.json({"cache", "prune"})["removed"].empty());
  CHECK(braze.json({"cache", "prune", "--older-than", "1d", "--dry-run"})["removed"] ==
        Json{oldest.filename(), older.filename()});
  CHECK(braze.json({"cache", "prune", "--older-than", "4000000000w"})["removed"].empty());
  const int64_t bytes = braze.json({"cache", "stats"})["bytes"];
  CHECK_THAT(braze.text({"cache", "prune", "--max-size", std::to_string(bytes - 1)}), Contains("Removed 1 entry"));
  CHECK(!fs::exists(oldest));
  CHECK(fs::exists(older));
}

TEST_CASE("only what Braze wrote is ever deleted", "[tools]") {
  const Filled braze;
  const fs::path own = braze.cache() / "v2", kernel = braze.kernel_file(0);
  const std::string id(32, 'a');
  const std::vector<fs::path> others{braze.cache() / "notes.txt",
                                     braze.cache() / kernel.filename(),
                                     braze.cache() / "v1" / kernel.filename(),
                                     own / "linux.kernel",
                                     own / (kernel.filename().string() + ".bak"),
                                     own / (id + ".function") / "inside"};
  for (const fs::path& file : others) {
    fs::create_directories(file.parent_path());
    test::write_file(file, "mine");
  }
  fs::create_symlink(others[0], own / (id + ".kernel"));
  braze.text({"cache", "verify", "--repair"});
  braze.text(GENERATE(test::Words{"cache", "clear"}, test::Words{"cache", "prune", "--max-size", "0"}));
  CHECK(braze.json({"cache", "stats"})["bytes"] == 0);
  for (const fs::path& file : others) CHECK(test::read_file(file) == "mine");
  CHECK(fs::is_symlink(own / (id + ".kernel")));
  CHECK_THAT(braze.text({"doctor"}), Contains("v1 seems to be another version's cache"));
}

TEST_CASE("in a folder that Braze has not written to, an entry's name is not enough", "[tools]") {
  const Filled braze;
  const fs::path downloads = braze.path() / "v2", kernel = braze.kernel_file(0);
  fs::create_directory(downloads);
  fs::copy(kernel, downloads);
  for (const char* extension : {".partial", ".kernel"}) {
    const fs::path file = downloads / (std::string(32, 'a') + extension);
    test::write_file(file, "mine");
    fs::last_write_time(file, fs::file_time_type::clock::now() - 50h);
  }
  braze.text({"cache", "verify", "--repair", "--dir", braze.path()});
  CHECK(braze.json({"cache", "clear", "--dir", braze.path()})["removed"] == Json{kernel.filename()});
  CHECK(std::distance(fs::directory_iterator(downloads), {}) == 2);
}

TEST_CASE("doctor says what to do about each problem", "[tools]") {
  const Filled braze;
  const Json findings = braze.json({"doctor"})["findings"];
  CHECK_THAT(each(findings, "topic").dump(), Contains(R"("CPU","LLVM","CUDA driver","NVRTC","cuBLAS")"));
  for (const Json& finding : findings) CHECK((finding["state"] == "ok") == (finding["advice"] == ""));
  CHECK_THAT(braze.run({"doctor"}, {"BRAZE_INTERPRET=1"}).out, Contains("BRAZE_INTERPRET is set"));
  CHECK_THAT(braze.text({"doctor", "--dir", braze.kernel_file(0)}, 1), Contains("Not a directory"));
  fs::permissions(braze.cache(), fs::perms::others_write, fs::perm_options::add);
  CHECK_THAT(braze.text({"doctor"}, 1), Contains("chmod go-w"));
  CHECK_THAT(braze.error({"cache", "verify"}), Contains("not trusted"));
}

TEST_CASE("colour goes to a terminal alone, and output that is lost is an error", "[tools]") {
  const test::Command braze;
  auto verify_into = [&](const char* device, const test::Words& settings) {
    return braze.program({"/bin/sh", "-c", R"(exec "$0" cache verify > "$1")", BRAZE_COMMAND, device}, settings);
  };
  CHECK(verify_into("/dev/full", {}).status == 1);

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  std::array<char, 256> name{}, shown{};
  REQUIRE((unlockpt(terminal) == 0 && ptsname_r(terminal, name.data(), name.size()) == 0));
  const bool wants_colour = GENERATE(true, false);
  verify_into(name.data(), {"TERM=xterm", wants_colour ? "NO_COLOR=" : "NO_COLOR=1"});
  CHECK(read(terminal, shown.data(), shown.size() - 1) > 0);
  CHECK_THAT(shown.data(), Catch::StartsWith(wants_colour ? "\x1b[32mChecked" : "Checked"));
  close(terminal);
}
