// The arguments of `run`, from files.
#pragma once
#include "braze/tensor.hpp"
#include "commands.hpp"
#include "ir/graph/graph.hpp"

namespace braze::tools {

struct Interface {
  struct Input {
    std::string name;
    ir::Type type;
    bool has_default = false;
  };

  std::string_view kind;  // for messages
  std::vector<ir::Symbol> symbols{};
  std::vector<Input> inputs{};
  bool ties_sizes = true;  // false if two sizes of one name may differ all the same
};

/// A tensor for each input, or an undefined one where its default serves. `sizes` are for those that are made up.
std::vector<Tensor> read_inputs(const Interface& interface, const RunOptions& options, std::map<int, int64_t> sizes,
                                Device device);

}  // namespace braze::tools
