// Code on a device, and launching it.
#pragma once
#include <span>

#include "runtime/device/gpu.hpp"

namespace braze::runtime::cuda {

/// CUDA C++ that is written by hand over the types `Element` and `Sum`, and comes after the kernels' prelude.
struct Source {
  std::string name, text;
  DType element;

  std::string title() const { return name + " of " + std::string(to_string(element)); }
};

/// The threads of its blocks.
inline constexpr int source_block = 256;

/// All of this needs the device's context to be current.
class Module {
 public:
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
