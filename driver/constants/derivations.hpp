// Runs a graph's work on constants alone, once for each set of constants that it is called with.
#pragma once
#include <map>

#include "driver/constants/constant.hpp"
#include "runtime/steps/loaded_plan.hpp"

namespace braze::fusion {
struct Derivation;
}

namespace braze::driver {

struct Host;

/// The work on constants alone. The graph gains a parameter for each value of it.
std::vector<fusion::Derivation> take_derivations(ir::Graph& graph, const Host& on);

class Derivations {
 public:
  /// Takes them out of the graph.
  Derivations(ir::Graph& graph, runtime::Counters& counters);

  /// Appends the addresses of those values. `constants` has an entry for each parameter that the graph had.
  void bind(std::span<const Constant* const> constants, runtime::Addresses& addresses) const;

 private:
  struct Recipe {
    std::string digest;
    std::vector<int> inputs;
    int64_t bytes = 0;
    std::shared_ptr<const runtime::Executable> plan{};
    std::map<int, std::shared_ptr<const ir::Graph>> inverses{};  // for the given inputs that its value can stand for
  };

  std::shared_ptr<DerivedSet> derive(std::span<const Constant* const> constants) const;
  std::shared_ptr<const Constant> run(const Recipe& recipe, const std::string& key, std::shared_ptr<std::byte> memory,
                                      std::span<const Constant* const> known) const;

  Device device_;
  std::vector<Recipe> recipes_;
  std::vector<int> sources_;   // the parameters that recipes read, and that are not derived
  std::vector<bool> is_read_;  // for each parameter: whether calls read it
  mutable support::Mutex mutex_;
  mutable std::map<std::vector<uint64_t>, std::shared_ptr<DerivedSet>> sets_;  // by the ids of their sources
};

}  // namespace braze::driver
