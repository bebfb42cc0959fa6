#include "support/graphs.hpp"

namespace test {

std::vector<Tensor> execute(const bz::runtime::Executable& executable, const bz::ir::Graph& graph,
                            const std::vector<Tensor>& arguments, const std::vector<int64_t>& symbols) {
  auto addresses = [](const std::vector<Tensor>& tensors) {
    std::vector<void*> pointers;
    pointers.reserve(tensors.size());
    for (const Tensor& tensor : tensors) pointers.push_back(tensor.data_ptr());
    return pointers;
  };
  std::vector<Tensor> results;
  for (const bz::ir::Value result : graph.results) {
    const bz::ir::Type& type = graph.type(result);
    results.push_back(bz::empty(bz::ir::evaluate(type.shape, symbols), {type.dtype}));
  }
  executable.run({addresses(arguments), addresses(results), symbols});
  return results;
}

std::vector<Tensor> run_interpreted(const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                                    const std::vector<int64_t>& symbols) {
  return execute(*bz::runtime::make_interpreter(graph), graph, arguments, symbols);
}

std::vector<Tensor> run_compiled(const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                                 const std::vector<int64_t>& symbols, int vector_bytes) {
  bz::runtime::Counters counters;
  return execute(*bz::runtime::make_plan(graph, counters, vector_bytes), graph, arguments, symbols);
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace test
