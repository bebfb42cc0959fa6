#define CATCH_CONFIG_RUNNER
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include "braze/settings.hpp"

// With no disk cache, a run compiles everything itself and leaves the user's cache alone.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): Catch2 reports its own
  braze::set_cache_dir({});
  return Catch::Session().run(argc, argv);
}
