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
