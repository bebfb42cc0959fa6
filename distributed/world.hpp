// The ranks of the job, and all transfers among them.
#pragma once
#include <mpi.h>
#include <sys/types.h>

#include <array>
#include <future>
#include <map>
#include <mutex>

#include "braze/ops/indexing.hpp"
#include "distributed/nccl.hpp"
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
  /// The same through NCCL. It says false, and does nothing, unless all ranks can do so, and `run` must follow then.
  bool run_on_gpus(const std::string& intent, Device device, const std::function<void(const Nccl&)>& transfer);
  /// Whether that might say true.
  bool may_use_nccl(Device device);
  /// Begins to sum `buffer` over the ranks, beside the caller. Returns a request.
  int64_t start_sum(std::string intent, const Tensor& buffer);
  /// A request for a sum that has been queued on the stream.
  int64_t keep_sum(const Tensor& buffer);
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
  /// A rank that offers NCCL does not transfer if another does not offer it.
  void agree_and_run(const std::string& intent, const std::function<void()>& transfer, bool offers_nccl = false);
  /// Throws that not all ranks have done `deed`, after the timeout. A rank that is leaving waits as long as it takes.
  void await(MPI_Request& request, std::string_view deed) const;
  /// Throws unless all have this intent. Says whether all make the same offer.
  bool agree_on(const std::string& intent, bool offers_nccl);
  std::string describe_disagreement(const std::string& intent) const;
  void leave() noexcept;

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 1;
  pid_t process_;
  Timeout timeout_;
  bool is_cuda_aware_ = false;
  std::launch launch_ = std::launch::async;

  std::mutex transferring_;                // guards MPI and the next two
  std::array<uint64_t, 3> common_bits_{};  // MPI may still write to them after a timeout
  std::string failure_;                    // once the ranks are out of step, nothing more can be trusted
  std::mutex queuing_;                     // guards the rest
  std::map<int64_t, Sum> sums_;
  int64_t next_request_ = 0;
  std::optional<std::unique_ptr<Nccl>> nccl_;  // once it has been tried
};

}  // namespace braze::distributed
