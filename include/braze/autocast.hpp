#pragma once
#include "braze/dtype.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// Mixed precision on the calling thread, until the end of a scope, by the rules of `torch.autocast` for each tensor's
/// device. Products and convolutions run in `bf16` or `f16`, and losses in `f32`. With `f32`, it turns that off.
class [[nodiscard]] Autocast {
 public:
  [[nodiscard]] explicit Autocast(DType dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  DType outer_;
};

}  // namespace braze
#pragma GCC visibility pop
