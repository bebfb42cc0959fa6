// Transfers between GPUs, queued on the calling thread's stream.
#pragma once
#include <mpi.h>

#include <functional>
#include <memory>

#include "braze/ops/indexing.hpp"

namespace braze::distributed {

class Nccl {
 public:
  /// Every rank calls it. All get null if it does not start on one, as when two share a GPU.
  static std::unique_ptr<Nccl> start(MPI_Comm ranks, Device device, const std::function<bool(bool)>& holds_on_all);

  Device device() const { return device_; }

  /// The tensors are contiguous and on that device, and `to` may be `from`.
  void all_reduce(const Tensor& from, const Tensor& to, Reduce reduce) const;
  void all_gather(const Tensor& from, const Tensor& to) const;
  void broadcast(const Tensor& from, const Tensor& to, int source) const;

 private:
  explicit Nccl(Device device) : device_(device) {}

  Device device_;
  void* communicator_ = nullptr;
};

}  // namespace braze::distributed
