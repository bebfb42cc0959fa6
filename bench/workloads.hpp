#pragma once
#include <braze/braze.hpp>
#include <functional>
#include <string_view>
#include <vector>

/// One call of a jitted function, with its arguments bound.
struct Call {
  std::function<braze::Tensor()> run;
  std::function<braze::Explanation()> explain;
  int64_t argument_bytes = 0;
  // Of what the profiler counts: the arithmetic that is not masked out, and the bytes that are distinct.
  double needed_flops = 1, distinct_bytes = 1;
};

struct Workload {
  std::string_view name;
  Call (*prepare)(const braze::JitOptions&, braze::Device);
};

/// The same programs, on the same inputs, as in torch_workloads.py.
const std::vector<Workload>& workloads();
