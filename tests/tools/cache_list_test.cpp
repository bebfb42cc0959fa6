#include <nlohmann/json.hpp>

#include "support/graphs.hpp"
#include "support/system.hpp"

using test::occurrences;
using test::run_program;

TEST_CASE("braze cache list shows each function, signature and kernel", "[tools]") {
  const test::TemporaryFolder folder;
  const std::string setting = "BRAZE_CACHE_DIR=" + folder.path().string();
  CHECK(occurrences(run_program({BRAZE_COMMAND, "cache", "list"}, {setting}).out, "is empty") == 1);
  const std::string awkward = "../a \"b\"\n\x1b[31m";
  run_program({BRAZE_CACHE_CLIENT}, {setting});
  run_program({BRAZE_CACHE_CLIENT, awkward}, {setting});

  const test::Outcome table = run_program({BRAZE_COMMAND, "cache", "list"}, {setting});
  CHECK(table.status == 0);
  CHECK(occurrences(table.out, "scaled_rows\n  (arg0: i64[3, 4], arg1: 2)\n") == 1);
  CHECK(occurrences(table.out, "mul, sum\n") == 8);
  CHECK(occurrences(table.out, "\x1b") == 0);

  const auto listing =
      nlohmann::json::parse(run_program({BRAZE_COMMAND, "cache", "list", "--json", "--dir", folder.path()}).out);
  REQUIRE(listing["functions"].size() == 2);
  CHECK(listing["functions"][0]["name"] == awkward);
  CHECK(listing["other_kernels"].size() == 2);
  const nlohmann::json& signatures = listing["functions"][1]["signatures"];
  REQUIRE(signatures.size() == 4);
  CHECK(signatures[1]["cause"] == "arg1: 2, then 3");
  const std::string id = signatures[0]["kernels"][0]["id"];
  CHECK(std::filesystem::remove(folder.path() / "v1" / "kernels" / (id + ".kernel")));
  CHECK(occurrences(run_program({BRAZE_COMMAND, "cache", "list"}, {setting}).out, "missing or damaged") == 2);
}

TEST_CASE("the braze command's exit code says what went wrong", "[tools]") {
  CHECK(run_program({BRAZE_COMMAND, "--help"}).status == 0);
  CHECK(run_program({BRAZE_COMMAND, "cache", "lsit"}).status == 2);
  const test::Outcome outcome = run_program({BRAZE_COMMAND, "cache", "list", "--dir", BRAZE_COMMAND});
  CHECK(outcome.status == 1);
  CHECK(occurrences(outcome.err, "is not a folder") == 1);
}
