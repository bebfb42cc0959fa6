#pragma once
#include <braze/braze.hpp>
#include <functional>
#include <string>
#include <vector>

/// One call of a jitted function, with its arguments bound.
struct Call {
  std::function<braze::Tensor()> run;
  std::function<braze::Explanation()> explain;  // empty for an operator outside `jit`
  int64_t argument_bytes = 0;
  // Of what the profiler counts: the arithmetic that is not masked out, and the bytes that are distinct.
  double needed_flops = 1, distinct_bytes = 1;
};

struct Workload {
  std::string name;
  std::function<Call(const braze::JitOptions&, braze::Device)> prepare;
};

/// The same programs, on the same inputs, as in torch_workloads.py.
const std::vector<Workload>& workloads();
/// And as in torch_eager.py.
std::vector<Workload> eager_workloads();
/// And as in science.py.
std::vector<Workload> science_workloads();
/// And as in networks.py.
std::vector<Workload> network_workloads();
/// And as in torch_gpu.py.
std::vector<Workload> gpu_workloads();

inline braze::Tensor first_of(braze::Tensor result) { return result; }
inline braze::Tensor first_of(const std::vector<braze::Tensor>& results) { return results.front(); }

/// The arguments come in braces, which fix the order in which they are drawn.
template <class Body, size_t count>
Call bind(const braze::JitOptions& options, braze::Device device, const Body& body,
          const braze::Tensor (&arguments)[count]) {  // NOLINT(*-avoid-c-arrays)
  const auto function = braze::jit(body, options);
  std::array bound = std::to_array(arguments);
  int64_t bytes = 0;
  for (braze::Tensor& each : bound) {
    each = each.to(device);
    bytes += static_cast<int64_t>(each.numel()) * itemsize(each.dtype());
  }
  auto explain = [=](const auto&... each) { return function.explain(each...); };
  return {[=] { return first_of(std::apply(function, bound)); }, [=] { return std::apply(explain, bound); }, bytes};
}
