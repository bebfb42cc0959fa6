// CUDA source to code on a device: from memory, from disk, or from NVRTC.
#pragma once
#include <span>

#include "runtime/device/gpu.hpp"
#include "runtime/host/settings.hpp"

namespace braze::runtime::cuda {

/// All of this needs the device's context to be current.
class Module {
 public:
  /// `text` is what `braze cache` shows for it.
  static std::shared_ptr<const Module> obtain(const Gpu& gpu, const std::string& source, const std::string& text,
                                              Counters& counters);

  Module(const Gpu& gpu, std::string id, const std::string& image);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const std::string& id() const { return id_; }
  CUfunc_st* function(const char* name) const;

 private:
  const Gpu& gpu_;
  std::string id_;
  CUmod_st* module_ = nullptr;
};

/// Each argument is given by its address. Kernels loop, so `blocks` may be more than a grid can have.
void launch_with(CUfunc_st* function, int64_t blocks, int threads, Stream stream, std::span<const void*> arguments);

template <class... Arguments>
void launch(CUfunc_st* function, int64_t blocks, int threads, Stream stream, const Arguments&... arguments) {
  std::array<const void*, sizeof...(Arguments)> addresses{static_cast<const void*>(&arguments)...};
  launch_with(function, blocks, threads, stream, addresses);
}

inline int64_t blocks_for(int64_t tasks, int64_t per_block) { return (tasks + per_block - 1) / per_block; }

}  // namespace braze::runtime::cuda
