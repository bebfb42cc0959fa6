// A plan's launches as CUDA graphs. A graph has its addresses built in, and in a loop the pool repeats them.
#pragma once
#include "runtime/device/gpu.hpp"

namespace braze::runtime::cuda {

class Replays {
 public:
  explicit Replays(const Gpu& gpu) : gpu_(gpu) {}

  /// `key` is all that `enqueue` depends on. The second call with a key records it, and later ones replay that.
  void run(const std::vector<int64_t>& key, Stream stream, const std::function<void(Stream)>& enqueue);

 private:
  std::shared_ptr<CUgraphExec_st> record(const std::function<void(Stream)>& enqueue) const;

  const Gpu& gpu_;
  std::mutex mutex_;
  int failures_ = 0;
  std::map<std::vector<int64_t>, std::shared_ptr<CUgraphExec_st>> graphs_;  // null after the first call
};

}  // namespace braze::runtime::cuda
