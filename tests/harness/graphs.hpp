// Running graphs directly, below the front end.
#pragma once
#include "fusion/target.hpp"
#include "harness/tensors.hpp"
#include "ir/plan/plan.hpp"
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

/// The text of a function's graph, for which nothing is compiled.
template <class Body, class... Args>
std::string trace_of(const Body& body, const Args&... args) {
  return interpret([&] { return bz::jit(body).explain(args...).trace; });
}

/// The default target is the same on every machine.
bz::ir::Plan plan_of(const bz::ir::Graph& graph, const bz::fusion::Target& target = {});
std::string after_pass(std::string_view pass, std::string_view graph, const bz::fusion::Target& target = {});

}  // namespace test
