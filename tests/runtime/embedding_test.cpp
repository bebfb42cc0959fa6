// The scenarios are in host.cpp.
#include "harness/catch.hpp"
#include "harness/system.hpp"

namespace {

std::string host(const std::string& scenario) {
  const test::TemporaryFolder cache;
  // A hang is a failure too, and `timeout` ends the children with their parent.
  const test::Outcome outcome = test::run_program({"/usr/bin/timeout", "600", BRAZE_HOST, scenario},
                                                  {"BRAZE_CACHE_DIR=" + cache.path().string(), "OMP_NUM_THREADS=3"});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(outcome.err.find("warning") == std::string::npos);
  return outcome.out;
}

}  // namespace

TEST_CASE("functions compile and run inside a host's OpenMP region, nested or not", "[embedding]") {
  CHECK(host("openmp") == "right\nright\n");
}

TEST_CASE("a child and a grandchild of a host that has run OpenMP compile and run", "[embedding]") {
  CHECK(host("fork") == "right\n");
}

TEST_CASE("a static destructor can call a function, and compile another", "[embedding]") {
  CHECK(host("static_destructor") == "right\n");
}

TEST_CASE("a host can use an LLVM of its own, and shut it down", "[embedding]") { CHECK(host("llvm") == "right\n"); }

TEST_CASE("memory that runs out at any stage is an Error, after which Braze works", "[embedding]") {
  CHECK(host("out_of_memory") == "right\n");
}

TEST_CASE("kernels that are made and dropped leave no code and no memory behind", "[embedding]") {
  CHECK(host("churn") == "right\n");
}
