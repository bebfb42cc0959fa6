#include "harness/graphs.hpp"

#include "driver/executable.hpp"
#include "driver/host.hpp"
#include "driver/interpreter/host_mirror.hpp"
#include "driver/passes.hpp"

namespace test {
namespace {

bz::ir::Graph placed(bz::ir::Graph graph) {
  place(graph, device());
  return graph;
}

}  // namespace

std::vector<Tensor> execute(const bz::runtime::Executable& executable, const bz::ir::Graph& graph,
                            const std::vector<Tensor>& arguments, const std::vector<int64_t>& symbols) {
  std::vector<Tensor> moved;  // numbers, which start on the CPU
  moved.reserve(arguments.size());
  for (const Tensor& argument : arguments) moved.push_back(argument.to(device()));
  auto addresses = [](const std::vector<Tensor>& tensors) {
    std::vector<void*> pointers;
    pointers.reserve(tensors.size());
    for (const Tensor& tensor : tensors) pointers.push_back(tensor.data_ptr());
    return pointers;
  };
  std::vector<Tensor> results;
  for (const bz::ir::Value result : graph.results) {
    const bz::ir::Type& type = graph.type(result);
    results.push_back(bz::empty(bz::ir::evaluate(type.shape, symbols), {type.dtype, device()}));
  }
  executable.run({addresses(moved), addresses(results), symbols});
  bz::synchronize(device());
  return results;
}

std::vector<Tensor> run_interpreted(const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                                    const std::vector<int64_t>& symbols) {
  auto interpreter = bz::driver::make_interpreter(graph);
  if (device() != bz::cpu) interpreter = bz::driver::through_host(placed(graph), std::move(interpreter));
  return execute(*interpreter, graph, arguments, symbols);
}

std::vector<Tensor> run_compiled(const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                                 const std::vector<int64_t>& symbols, int vector_bytes) {
  bz::runtime::Counters counters;
  bz::driver::Host host = bz::driver::host();
  if (vector_bytes != 0) host.target.cores.vector_bytes = vector_bytes;
  return execute(*bz::driver::make_executable(placed(graph), counters, host), graph, arguments, symbols);
}

bz::ir::Plan plan_of(const bz::ir::Graph& graph, const bz::fusion::Target& target) {
  return bz::driver::lower(graph, target).plan;
}

std::string after_pass(std::string_view pass, std::string_view graph, const bz::fusion::Target& target) {
  return bz::driver::print(bz::driver::lower(bz::ir::parse(graph), target, pass), pass);
}

}  // namespace test
