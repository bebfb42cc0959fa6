// The ranks of the job, and all transfers among them.
#pragma once
#include <mpi.h>
#include <sys/types.h>

#include <array>
#include <future>
#include <map>
#include <mutex>

#include "braze/ops/indexing.hpp"
#include "distributed/startup.hpp"

namespace braze::distributed {

class World {
 public:
  static World& get();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// A tensor that MPI can reach, for the elements of one on `device`. Work on it must end before it is dropped.
  Tensor make_buffer(const Shape& shape, DType dtype, Device device) const;

  /// Waits until every rank has the same `intent`, which starts with the operator's name, and then calls `transfer`.
  void run(const std::string& intent, const std::function<void()>& transfer);
  /// Begins to sum `buffer` over the ranks, beside the caller. Returns a request.
  int64_t start_sum(std::string intent, const Tensor& buffer);
  /// Waits for that sum. Requests are waited for in their order.
  Tensor finish_sum(int64_t request);

  /// For a `transfer`. The tensors are contiguous, on the CPU or buffers, and `to` may be `from`.
  void all_reduce(const Tensor& from, const Tensor& to, Reduce reduce) const;
  void all_gather(const Tensor& from, const Tensor& to) const;
  void broadcast(const Tensor& x, int source) const;

 private:
  struct Sum {
    Tensor buffer;
    std::shared_future<void> done;
  };

  World();

  void require_own_process() const;
  void agree_and_run(const std::string& intent, const std::function<void()>& transfer);
  /// Throws that not all ranks have done `deed`, after the timeout. A rank that is leaving waits as long as it takes.
  void await(MPI_Request& request, std::string_view deed) const;
  bool do_all_agree_on(const std::string& intent);
  std::string describe_disagreement(const std::string& intent) const;
  void leave() noexcept;

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 1;
  pid_t process_;
  Timeout timeout_;
  bool is_cuda_aware_ = false;
  std::launch launch_ = std::launch::async;

  std::mutex transferring_;                // guards MPI and the next two
  std::array<uint64_t, 2> common_bits_{};  // MPI may still write to them after a timeout
  std::string failure_;                    // once the ranks are out of step, nothing more can be trusted
  std::mutex queuing_;                     // guards the rest
  std::map<int64_t, Sum> sums_;
  int64_t next_request_ = 0;
};

}  // namespace braze::distributed
