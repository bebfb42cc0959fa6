// A training job whose twentieth step goes wrong on one rank: rank_client HOW CHECKPOINT
#include <mpi.h>
#include <sys/resource.h>
#include <unistd.h>

#include <braze/braze.hpp>
#include <braze/distributed.hpp>
#include <csignal>
#include <iostream>

namespace bz = braze;
namespace dist = bz::distributed;
using bz::Tensor;

namespace {

void train(const std::string& how, const std::filesystem::path& checkpoint) {
  Tensor weights = bz::zeros({4, 20000});
  // Each step takes 1 from every weight.
  const auto step = bz::jit([&](const Tensor& rows) {
    auto loss = [&](const Tensor& w) { return bz::sum(bz::index_select(w, 0, rows)); };
    weights -= dist::average_gradients(bz::grad(loss)(weights));
  });
  for (int64_t done = 1; done <= 30; ++done) {
    const std::string fault = done == 20 && dist::get_rank() == (how == "dies_saving" ? 0 : 1) ? how : "";
    if (fault == "returns") return;
    if (fault == "hangs") pause();
    if (fault == "is_killed") (void)std::raise(SIGKILL);
    if (fault == "is_uncaught") throw 1;  // NOLINT(*-exception-baseclass)
    if (fault == "calls_another") (void)dist::all_reduce(bz::ones({2, 3}));
    if (const rlimit half{.rlim_cur = 160000, .rlim_max = 160000}; fault == "dies_saving")
      setrlimit(RLIMIT_FSIZE, &half);
    if (done == 20 && how == "skips_a_gradient") {
      auto loss = [&](const Tensor& x) { return bz::sum(dist::broadcast(fault.empty() ? x : bz::ones({3}), 0) * x); };
      (void)dist::all_reduce(bz::grad(loss)(bz::ones({3})));
    }
    step(bz::arange(4) + (fault == "throws" ? 1 : 0));
    if (dist::get_rank() == 0) bz::save(checkpoint, std::tie(weights, done));
  }
  std::cout << "compiled " + std::to_string(bz::stats().kernels_compiled) + " kernels\n";
}

/// Rank 1 does. The other waits until it is gone, or `mpirun` would see for itself that a rank has left MPI's start.
bool leaves_early(const std::filesystem::path& note) {
  int64_t process = getpid();
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");  // NOLINT(concurrency-mt-unsafe)
  if (rank != nullptr && std::string_view(rank) == "1") {
    bz::save(note, std::tie(process));
    return true;
  }
  while (!std::filesystem::exists(note)) usleep(1000);
  bz::load(note, std::tie(process));
  while (kill(static_cast<pid_t>(process), 0) == 0) usleep(1000);
  return false;
}

}  // namespace

int main(int /*count*/, char** arguments) {  // NOLINT(bugprone-exception-escape)
  const std::string how = arguments[1];
  if (how == "owns_mpi") MPI_Init(nullptr, nullptr);
  if (how == "never_starts" && leaves_early(arguments[2])) return 0;
  try {
    train(how, arguments[2]);
    if (how != "owns_mpi") return 0;
    MPI_Finalize();
    dist::barrier();
  } catch (const bz::Error& error) {
    std::cerr << error.what() + std::string("\n");
    return how == "owns_mpi" ? 0 : 1;
  }
}
