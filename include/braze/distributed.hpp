// Collectives among the processes of an MPI job. Link `braze::distributed`. docs/distributed.md describes them.
//
// Every rank must call the same ones in the same order, on tensors of one dtype and shape, or all of them throw.
#pragma once
#include "braze/detail/differentiation.hpp"
#include "braze/ops/indexing.hpp"

#pragma GCC visibility push(default)
namespace braze::distributed {

/// The first use of anything here starts MPI, unless the program has. With no `mpirun`, the job has one rank.
int get_rank();
int get_world_size();

/// Unlike those of `torch.distributed`, these return their result and leave `x` as it is.
[[nodiscard]] Tensor all_reduce(const Tensor& x, Reduce reduce = Reduce::sum);
/// The tensors of all ranks, in their order, joined along `dim`. Those with no dimensions make a vector.
[[nodiscard]] Tensor all_gather(const Tensor& x, int64_t dim = 0);
/// The `x` of rank `src`.
[[nodiscard]] Tensor broadcast(const Tensor& x, int src);
/// Returns once every rank has called it.
void barrier();

struct AverageOptions {
  double bucket_cap_mb = 25;  ///< how many MiB travel together, unless one tensor is larger
};

}  // namespace braze::distributed

namespace braze::detail {
Tensors average_over_ranks(const Tensors& leaves, const distributed::AverageOptions& options);
}  // namespace braze::detail

namespace braze::distributed {

/// The mean over the ranks of each tensor of a tree. In a jitted function, each bucket of them sets out as soon as the
/// backward pass has filled it.
template <class Tree>
[[nodiscard]] Tree average_gradients(const Tree& gradients, const AverageOptions& options = {}) {
  return detail::with_leaves(gradients, detail::average_over_ranks(detail::leaves_of(gradients), options));
}

}  // namespace braze::distributed
#pragma GCC visibility pop
