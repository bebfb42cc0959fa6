// Starting and ending MPI, and how long a rank waits for the others.
#pragma once
#include <chrono>
#include <string>

namespace braze::distributed {

void require_success(int status);

/// A number of seconds that the environment may set.
class Timeout {
 public:
  Timeout(const char* variable, int seconds);

  std::chrono::duration<double> duration() const { return duration_; }
  /// Such as "within 60 seconds (BRAZE_MPI_START_TIMEOUT)".
  std::string describe() const;

 private:
  const char* variable_;
  std::chrono::duration<double> duration_;
};

/// Starts MPI, unless the program has, and then ends it at exit. Returns whether a thread of Braze's own may call it.
bool start_mpi();
/// After a rank has not answered: the process then exits with no `MPI_Finalize`, which would wait for that rank.
void abandon_mpi();

}  // namespace braze::distributed
