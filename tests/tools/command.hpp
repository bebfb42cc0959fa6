// Runs the `braze` command as a user does.
#pragma once
#include <nlohmann/json.hpp>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace test {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

/// What could break out of a path, JSON, HTML or a terminal's line.
inline const std::string awkward_name = "../a \"b\"\n\x1b[31m</title><script>&";

/// The command, with a cache of its own.
struct Command : TemporaryFolder {
  std::filesystem::path cache() const { return path() / "cache"; }

  Outcome program(const Words& words, Words settings = {}) const {
    settings.push_back("BRAZE_CACHE_DIR=" + cache().string());
    return run_program(words, settings);
  }

  Outcome run(Words words, const Words& settings = {}) const {
    words.insert(words.begin(), BRAZE_COMMAND);
    return program(words, settings);
  }

  std::string text(const Words& words, int status = 0) const {
    const Outcome outcome = run(words);
    CAPTURE(words, outcome.err);
    CHECK(outcome.status == status);
    CHECK((outcome.out + outcome.err).find('\x1b') == std::string::npos);
    return outcome.out;
  }

  Json json(Words words, int status = 0) const {
    words.emplace_back("--json");
    Json parsed = Json::parse(text(words, status));
    CHECK(parsed["version"] == 1);
    return parsed;
  }

  std::string error(const Words& words, int status = 1) const {
    const Outcome outcome = run(words);
    CAPTURE(words, outcome.err);
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
    return outcome.err;
  }
};

/// That member of each object.
inline Json each(const Json& objects, const char* member) {
  Json values = Json::array();
  for (const Json& object : objects) values.push_back(object.at(member));
  return values;
}

}  // namespace test
