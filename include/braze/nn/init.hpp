// Initializers, as `torch.nn.init`. Each writes to its tensor, and draws from the default generator.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze::nn::init {

void uniform_(Tensor weight, double a = 0, double b = 1);
void normal_(Tensor weight, double mean = 0, double std = 1);
/// Normal, but only between `a` and `b`.
void trunc_normal_(Tensor weight, double mean = 0, double std = 1, double a = -2, double b = 2);

void xavier_uniform_(Tensor weight, double gain = 1);
void xavier_normal_(Tensor weight, double gain = 1);

enum class Fan : uint8_t { in, out };
struct KaimingOptions {
  double a = 0;  ///< the negative slope of the ReLU that follows. With 1, the gain is that of a linear layer.
  Fan mode = Fan::in;
};
void kaiming_uniform_(Tensor weight, const KaimingOptions& options = {});
void kaiming_normal_(Tensor weight, const KaimingOptions& options = {});

/// The dimensions after the first count as one. It needs LAPACK.
void orthogonal_(Tensor weight, double gain = 1);

}  // namespace braze::nn::init
#pragma GCC visibility pop
