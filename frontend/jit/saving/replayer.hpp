// Calls a saved trace, by adding its nodes to the trace that is open. So it is compiled and cached as any function is,
// and can stand in `grad` or `vmap`.
#pragma once
#include "frontend/jit/saving/saved_trace.hpp"
#include "frontend/tracing/regions.hpp"
#include "ir/graph/symbol_sources.hpp"
#include "ir/graph/verify.hpp"

namespace braze::frontend {

class Replayer : public std::enable_shared_from_this<Replayer> {
 public:
  Replayer(SavedTrace saved, std::optional<Device> device);

  const ir::Graph& graph() const { return graph_; }
  /// The positions of the parameters that the arguments fill.
  const std::vector<size_t>& passed_parameters() const { return passed_; }
  const std::vector<int>& passed_symbols() const { return sources_.passed(); }
  /// The tensor of each parameter that it writes to, by name.
  std::map<std::string, Tensor> written(const Tensors& arguments) const;

  /// All results of the graph.
  Tensors replay(const detail::Flattened& arguments) const;
  /// Assigns those that the function did, and returns the others.
  Tensors call(const detail::LoadedCall& call) const;

 private:
  Tensors add_nodes(const Tensors& given, const Shape& dims) const;
  Tensors fill_parameters(const Tensors& arguments) const;
  Tensor accept(const Tensor& given, const ir::Parameter& parameter) const;
  std::vector<ir::Expr> bind_symbols(const Tensors& parameters, std::span<const ir::Expr> passed) const;
  void require_separate(const Tensors& parameters) const;

  std::filesystem::path path_;
  ir::Graph graph_;
  Device device_;
  std::map<std::string, SavedTrace::Kept> kept_;
  std::optional<Assignments> assignments_;
  std::vector<size_t> passed_;
  std::set<size_t> written_;
  std::vector<std::string> symbol_names_;
  ir::SymbolSources sources_;
  std::vector<ir::Condition> conditions_;
};

}  // namespace braze::frontend
