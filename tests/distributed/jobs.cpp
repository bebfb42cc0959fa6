// Whole jobs, as a user starts them.
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace {

class Job : public test::TemporaryFolder {
 public:
  std::string checkpoint() const { return path() / "checkpoint.safetensors"; }
  std::string cache() const { return path() / "cache"; }

  test::Outcome run(const std::string& program, const std::string& argument, int ranks = 2,
                    const std::string& setting = "BRAZE_MPI_TIMEOUT=") const {
    return test::run_program({BRAZE_LAUNCH, std::to_string(ranks), program, argument, checkpoint()},
                             {"BRAZE_CACHE_DIR=" + cache(), setting});
  }

  /// Of `rank_client`, whose weights must be those of that step.
  int64_t saved_steps() const {
    Tensor weights = bz::empty({4, 20000});
    int64_t steps = 0;
    bz::load(checkpoint(), std::tie(weights, steps));
    CHECK(bz::all(weights == -steps).item<bool>());
    return steps;
  }
};

bool mentions(const test::Outcome& outcome, std::string_view text) {
  UNSCOPED_INFO(outcome.out + outcome.err);
  return (outcome.out + outcome.err).find(text) != std::string::npos;
}

}  // namespace

TEST_CASE("a job ends with a message and a whole checkpoint if a rank fails", "[jobs]") {
  const auto [how, message] = GENERATE(table<std::string, std::string>({
      {"throws", "index 4 is out of bounds"},
      {"is_uncaught", "terminate called"},
      {"is_killed", "signal 9"},
      {"dies_saving", "signal 25"},
      {"returns", "average_gradients: rank 0 calls average_gradients on tensor 0: f32[4, 20000], and rank 1 has left"},
      {"skips_a_gradient", "rank 0 calls all_reduce with sum for the gradient of broadcast on f32[3]"},
      {"calls_another", "rank 1 calls all_reduce with sum on f32[2, 3]"},
  }));
  CAPTURE(how);
  const Job job;
  const test::Outcome outcome = job.run(BRAZE_RANK_CLIENT, how);
  CHECK(outcome.status != 0);
  CHECK(mentions(outcome, message));
  CHECK(job.saved_steps() >= 18);  // rank 0 may be stopped while it saves the 19th
  CHECK(job.saved_steps() <= 19);
  CHECK(job.files(".tmp").empty());
}

TEST_CASE("a rank gives up on one that never comes", "[jobs]") {
  const auto [how, setting, message] = GENERATE(table<std::string, std::string, std::string>({
      {"never_starts", "BRAZE_MPI_START_TIMEOUT=0.5", "not all ranks have started MPI within 0.5 seconds"},
      {"hangs", "BRAZE_MPI_TIMEOUT=2", "not all ranks have reached a collective within 2 seconds"},
      {"works", "BRAZE_MPI_TIMEOUT=soon", "BRAZE_MPI_TIMEOUT must be a positive number of seconds"},
  }));
  CAPTURE(how);
  const test::Outcome outcome = Job().run(BRAZE_RANK_CLIENT, how, 2, setting);
  CHECK(outcome.status != 0);
  CHECK(mentions(outcome, message));
}

TEST_CASE("ranks share one kernel cache", "[jobs]") {
  const Job job;
  REQUIRE(!mentions(job.run(BRAZE_RANK_CLIENT, "works", 1), "compiled 0 kernels"));
  CHECK(job.run(BRAZE_RANK_CLIENT, "works", 1).out == "compiled 0 kernels\n");
  REQUIRE(job.run(BRAZE_RANK_CLIENT, "works").status == 0);
  CHECK(job.run(BRAZE_RANK_CLIENT, "works").out == "compiled 0 kernels\ncompiled 0 kernels\n");
  CHECK(test::run_program({BRAZE_COMMAND, "cache", "verify", "--dir", job.cache()}).status == 0);
  CHECK(job.saved_steps() == 30);
}

TEST_CASE("a program may start and end MPI itself, with no support for threads", "[jobs]") {
  const Job job;
  const test::Outcome outcome = job.run(BRAZE_RANK_CLIENT, "owns_mpi");
  CHECK(outcome.status == 0);
  CHECK(mentions(outcome, "barrier: the job is over, since MPI has been finalized"));
  CHECK(job.saved_steps() == 30);
}

TEST_CASE("the MLP on two ranks follows the losses of one process", "[jobs]") {
  const Job job;
  auto losses_of = [&](const std::string& program, int ranks) {
    const test::Outcome outcome = job.run(program, "/usr/share/datasets/fashion-mnist", ranks);
    CHECK(mentions(outcome, "traces:      1 for 1404 steps"));
    CHECK(std::stoi(outcome.out.substr(outcome.out.rfind(':') + 1)) >= 8650);
    return bz::load(job.checkpoint()).at("losses");
  };
  const Tensor alone = losses_of(BRAZE_TRAIN_MLP, 1);
  const Tensor together = losses_of(BRAZE_TRAIN_MLP "_parallel", 2);
  CHECK_HOLDS(together, alone, 1e-4);
}
