#pragma once
#include <braze/braze.hpp>
#include <functional>
#include <string_view>
#include <vector>

/// One call of a jitted function, with its arguments bound.
using Call = std::function<braze::Tensor()>;

struct Workload {
  std::string_view name;
  Call (*prepare)(const braze::JitOptions&);
};

/// The same programs, on the same inputs, as in peers.py.
const std::vector<Workload>& workloads();
