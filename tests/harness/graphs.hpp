// Running graphs directly, below the front end.
#pragma once
#include "harness/tensors.hpp"
#include "ir/text/text.hpp"
#include "runtime/steps/executable.hpp"

namespace test {

/// The arguments have the strides that the graph expects.
std::vector<Tensor> execute(const bz::runtime::Executable& executable, const bz::ir::Graph& graph,
                            const std::vector<Tensor>& arguments, const std::vector<int64_t>& symbols = {});
std::vector<Tensor> run_interpreted(const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                                    const std::vector<int64_t>& symbols = {});
std::vector<Tensor> run_compiled(const bz::ir::Graph& graph, const std::vector<Tensor>& arguments,
                                 const std::vector<int64_t>& symbols = {}, int vector_bytes = 0);

}  // namespace test
