#include "distributed/startup.hpp"

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <future>
#include <sstream>
#include <thread>

#include "braze/error.hpp"

namespace braze::distributed {
namespace {

// Ranks are launched together, and have little to do before they know their numbers.
constexpr int seconds_to_start = 60;
// Longer ones would overflow the clock.
constexpr double most_seconds = 1e9;

bool ask(int (*question)(int*)) {
  int answer = 0;
  require_success(question(&answer));
  return answer != 0;
}

/// MPI_Init waits for all ranks and cannot be interrupted, so it has a thread of its own, which the caller can stop
/// waiting for. The standard wants MPI_Finalize on that same thread.
class MainThread {
 public:
  static MainThread& get() {
    static MainThread& thread = *new MainThread;  // it is still needed at exit
    return thread;
  }

  bool exists() const { return thread_.joinable(); }
  void abandon() { is_abandoned_ = true; }

  void await_start() {
    const Timeout timeout("BRAZE_MPI_START_TIMEOUT", seconds_to_start);
    if (!exists()) thread_ = std::thread([this] { run(); });
    if (threading_.wait_for(timeout.duration()) == std::future_status::timeout) {
      throw Error("not all ranks have started MPI " + timeout.describe() +
                  ". One may have exited before its first use of braze::distributed.");
    }
    if (threading_.get() < MPI_THREAD_SERIALIZED)
      throw Error("this MPI has no MPI_THREAD_SERIALIZED. Call MPI_Init before the first use of braze::distributed.");
    on_exit([](int status, void* self) { static_cast<MainThread*>(self)->finalize(status); }, this);
  }

 private:
  void run() {
    int threading = MPI_THREAD_SINGLE;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);  // a failure ends the job
    started_.set_value(threading);
    released_.get_future().wait();
    MPI_Finalize();
  }

  /// MPI_Finalize waits for all ranks, so one that has failed goes without it, and `mpirun` then ends the others.
  void finalize(int status) {
    if (process_ != getpid() || is_abandoned_ || ask(MPI_Finalized)) return;
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (status != 0 && size > 1) return;
    released_.set_value();
    thread_.join();
  }

  pid_t process_ = getpid();
  std::promise<int> started_;
  std::shared_future<int> threading_ = started_.get_future();
  std::promise<void> released_;
  std::atomic<bool> is_abandoned_ = false;
  std::thread thread_;
};

}  // namespace

void require_success(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("MPI has failed: " + std::string(text.data(), length));
}

Timeout::Timeout(const char* variable, int seconds) : variable_(variable), duration_(seconds) {
  const char* given = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (given == nullptr || *given == 0) return;
  const std::string_view text = given;
  double chosen = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), chosen);
  if (failure != std::errc() || end != text.data() + text.size() || !(chosen > 0))
    throw Error(std::string(variable) + " must be a positive number of seconds, and is \"" + given + '"');
  duration_ = std::chrono::duration<double>(std::min(chosen, most_seconds));
}

std::string Timeout::describe() const {
  std::ostringstream text;
  text << "within " << duration_.count() << " seconds (" << variable_ << ')';
  return text.str();
}

bool start_mpi() {
  if (ask(MPI_Finalized)) throw Error("braze::distributed is first used after MPI_Finalize");
  if (MainThread& main = MainThread::get(); main.exists() || !ask(MPI_Initialized)) {
    main.await_start();
    return true;
  }
  // The program's other threads may be in MPI while a sum is.
  int threading = 0;
  require_success(MPI_Query_thread(&threading));
  return threading == MPI_THREAD_MULTIPLE;
}

void abandon_mpi() { MainThread::get().abandon(); }

}  // namespace braze::distributed
