#include "science.hpp"

#include "inputs.hpp"
#include "workloads.hpp"

namespace {

using braze::Tensor;

template <class Body, class Make>
Workload workload(const char* name, Body body, Make make) {
  return {name, [=](const braze::JitOptions& options, braze::Device device) {
            Inputs in;
            return std::apply([&](const auto&... arguments) { return bind(options, device, body, {arguments...}); },
                              make(in));
          }};
}

}  // namespace

// The braces fix the order in which the inputs are drawn.
std::vector<Workload> science_workloads() {
  using namespace science;
  auto definite = [](const Tensor& m) { return bz::matmul(m, bz::adjoint(m)) / 6; };
  return {
      workload("kalman", kalman,
               [=](Inputs& in) {
                 return std::tuple{in.normal({10000, 6}), definite(in.normal({10000, 6, 6})), in.normal({10000, 3}),
                                   in.normal({6, 6}) / 3, in.normal({3, 6}) / 3};
               }),
      workload("rigid_bodies", rigid_bodies,
               [](Inputs& in) {
                 return std::tuple{in.normal({100000, 4}), in.normal({100000, 3}), in.normal({100000, 3}),
                                   in.normal({100000, 3})};
               }),
      workload("stiff_ensemble", stiff_ensemble,
               [](Inputs& in) {
                 return std::tuple{bz::sigmoid(in.normal({10000, 3})), 0.5 + bz::sigmoid(in.normal({10000, 3}))};
               }),
      workload("spectral_step", spectral_step, [](Inputs& in) { return std::tuple{in.normal({256, 256})}; }),
      workload("spectrogram", spectrogram, [](Inputs& in) { return std::tuple{in.normal({8, 160000})}; }),
      workload("gaussian_process", gaussian_process,
               [](Inputs& in) { return std::tuple{in.normal({1024, 8}), in.normal({1024}), in.normal({512, 8})}; }),
      workload("bundle_jacobians", bundle_jacobians, [](Inputs& in) { return std::tuple{in.normal({50000, 12})}; }),
      workload("wave", wave, [](Inputs& in) { return std::tuple{in.normal({1000, 1000}), in.normal({1000, 1000})}; }),
      workload("deposit", deposit,
               [](Inputs& in) {
                 return std::tuple{in.normal({1000000}) * 64, in.normal({1000000}) * 64,
                                   bz::sigmoid(in.normal({1000000}))};
               }),
      workload("principal_stresses", principal_stresses,
               [](Inputs& in) { return std::tuple{in.normal({100000, 3, 3})}; }),
      workload("split_step", split_step,
               [](Inputs& in) { return std::tuple{in.normal({64, 2048}), in.normal({64, 2048})}; }),
      workload("kepler", kepler, [](Inputs& in) { return std::tuple{in.normal({500000}), in.normal({500000})}; }),
  };
}
