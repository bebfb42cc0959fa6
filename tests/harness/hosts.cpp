#include "harness/hosts.hpp"

#include "driver/executable.hpp"
#include "driver/passes.hpp"

namespace test {

bz::driver::Host with_vectors(int bytes, bz::ir::Tile::Instruction bf16_products) {
  bz::driver::Host host = bz::driver::host();
  host.target.cores = {.count = 12, .vector_bytes = bytes, .registers = 32, .bf16_products = bf16_products};
  return host;
}

Tensor run_packed_for(const bz::driver::Host& host, const std::string& trace, std::vector<Tensor> arguments,
                      std::string* code) {
  arguments = bz::clone(arguments);  // none may be read-only
  const bz::fusion::Program program = bz::driver::lower(bz::ir::parse(trace), host.target, "hoist_constants");
  for (const auto& [graph, inputs, inverses] : program.derivations) {
    std::vector<Tensor> given;
    given.reserve(inputs.size());
    for (const int input : inputs) given.push_back(arguments[input]);
    arguments.push_back(run_interpreted(graph, given)[0]);
    for (size_t i = 0; i < given.size(); ++i) {
      if (const auto& inverse = inverses[i])
        CHECK_HOLDS(run_interpreted(*inverse, {arguments.back()})[0], given[i].to_vector<double>());
    }
  }
  bz::runtime::Counters counters;
  const auto executable = bz::driver::make_executable(program.graph, counters, host);
  bz::Explanation explanation;
  executable->explain({}, explanation);
  if (code != nullptr) *code = explanation.kernels.back().code;
  return execute(*executable, program.graph, arguments)[0];
}

}  // namespace test
