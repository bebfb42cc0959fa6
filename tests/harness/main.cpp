#define CATCH_CONFIG_RUNNER
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include "braze/settings.hpp"
#include "runtime/host/settings.hpp"
#include "support/environment.hpp"

// A run compiles everything itself, or with BRAZE_TEST_CACHE=1 has a cache that is apart from the user's.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): Catch2 reports its own
  const std::filesystem::path users = braze::runtime::Settings::get().cache_dir();
  const bool has_cache = !braze::support::environment("BRAZE_TEST_CACHE").empty() && !users.empty();
  braze::set_cache_dir(has_cache ? users.string() + "-tests" : "");
  return Catch::Session().run(argc, argv);
}
