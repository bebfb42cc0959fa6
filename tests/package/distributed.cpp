// The component for MPI, on two ranks.
#include <braze/braze.hpp>
#include <braze/distributed.hpp>

int main() {
  namespace dist = braze::distributed;
  const auto sum = braze::jit([](const braze::Tensor& x) { return dist::all_reduce(x * 2); });
  return sum(braze::full({}, dist::get_rank() + 1)).item<int>() == 6 ? 0 : 1;
}
