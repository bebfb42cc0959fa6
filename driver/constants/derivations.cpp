#include "driver/constants/derivations.hpp"

#include <mutex>
#include <set>
#include <shared_mutex>

#include "driver/cache/in_use.hpp"
#include "driver/executable.hpp"
#include "driver/host.hpp"
#include "driver/passes.hpp"
#include "ir/text/text.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/host/memory_pool.hpp"
#include "runtime/host/parallel.hpp"
#include "support/diagnostics.hpp"
#include "support/hash.hpp"

namespace braze::driver {

std::vector<fusion::Derivation> take_derivations(ir::Graph& graph, const Host& on) {
  const Device device = device_of(graph);
  fusion::Program program = lower(graph, target_for(graph, device, on), "hoist_constants");
  place(program.graph, device);
  for (size_t i = 0; i < graph.parameters.size(); ++i)
    program.graph.nodes[program.graph.parameters[i].value].type = graph.type(graph.parameters[i].value);
  graph = std::move(program.graph);
  for (fusion::Derivation& derivation : program.derivations) place(derivation.graph, device);
  return std::move(program.derivations);
}

Derivations::Derivations(ir::Graph& graph, runtime::Counters& counters) : device_(device_of(graph)) {
  const auto given = std::ssize(graph.parameters);
  std::vector<fusion::Derivation> derivations = take_derivations(graph, host());
  const std::vector<int> uses = count_uses(graph);
  for (const ir::Parameter& parameter : graph.parameters) is_read_.push_back(uses[parameter.value] > 0);

  std::set<int> sources;
  std::map<std::string, size_t> firsts;  // of the recipes with one digest
  std::vector<size_t> distinct;
  for (auto& [part, inputs, inverses] : derivations) {
    const ir::Type& type = part.type(part.results.front());
    Recipe recipe{support::digest(print(part)), inputs, type.elements().constant() * itemsize(type.dtype)};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (auto& inverse = inverses[i]; inverse && inputs[i] < given)
        recipe.inverses[inputs[i]] = std::make_shared<const ir::Graph>(*std::move(inverse));
    }
    if (firsts.emplace(recipe.digest, recipes_.size()).second) distinct.push_back(recipes_.size());
    recipes_.push_back(std::move(recipe));
    sources.insert(inputs.begin(), inputs.end());
  }
  sources_.assign(sources.begin(), sources.lower_bound(static_cast<int>(given)));
  runtime::parallel_each(distinct.size(), [&](size_t i) {
    recipes_[distinct[i]].plan = make_executable(std::move(derivations[distinct[i]].graph), counters);
  });
  for (Recipe& recipe : recipes_) recipe.plan = recipes_[firsts.at(recipe.digest)].plan;
}

void Derivations::bind(std::span<const Constant* const> constants, runtime::Addresses& addresses) const {
  for (size_t i = 0; i < constants.size(); ++i) {
    if (constants[i] != nullptr && is_read_[i]) constants[i]->pin();
  }
  if (recipes_.empty()) return;
  std::vector<uint64_t> ids;
  ids.reserve(sources_.size());
  for (const int source : sources_) ids.push_back(constants[source]->id());
  auto find = [&] {
    const std::shared_lock lock(mutex_);
    const auto found = sets_.find(ids);
    return found == sets_.end() ? nullptr : found->second.get();
  };
  const DerivedSet* set = find();
  if (set == nullptr) {
    const std::scoped_lock one_at_a_time(Constant::mutex());
    if (find() == nullptr) {
      std::shared_ptr<DerivedSet> made = derive(constants);
      const std::scoped_lock lock(mutex_);
      std::erase_if(sets_, [](const auto& entry) { return entry.second->has_ended.load(); });
      sets_.emplace(ids, std::move(made));
    }
    set = find();
  }
  for (const auto& value : set->values) addresses.push_back(value ? value->address() : nullptr);
}

// A value that any plan holds is shared. Each source is evicted as soon as it has been read, which bounds the peak.
std::shared_ptr<DerivedSet> Derivations::derive(std::span<const Constant* const> constants) const {
  const size_t given = constants.size();
  std::vector<std::string> keys;
  keys.reserve(is_read_.size());
  for (const Constant* each : constants) keys.push_back(each != nullptr ? each->key() : "");
  for (const Recipe& recipe : recipes_) {
    const std::string inputs = support::join(recipe.inputs, [&](int input) { return keys[input]; });
    keys.push_back(support::digest(recipe.digest + inputs));
  }

  auto set = std::make_shared<DerivedSet>();
  auto& values = set->values;
  values.resize(recipes_.size());
  std::vector<int> readers(keys.size());  // the recipes that have yet to read each
  for (size_t i = recipes_.size(); i-- > 0;) {
    if (!is_read_[given + i] && readers[given + i] == 0) continue;
    values[i] = InUse<Constant>::get().find(keys[given + i]);
    for (const int input : recipes_[i].inputs) readers[input] += static_cast<int>(!values[i]);
  }

  std::vector<size_t> kept_bytes(recipes_.size());
  for (size_t i = 0; device_ == cpu && i < recipes_.size(); ++i)
    kept_bytes[i] = !values[i] && is_read_[given + i] ? recipes_[i].bytes : 0;
  std::vector<std::shared_ptr<std::byte>> blocks = runtime::allocate_together(kept_bytes);

  std::vector<const Constant*> known(constants.begin(), constants.end());
  auto evict_unread = [&](size_t recipe) {
    for (const auto& [input, inverse] : recipes_[recipe].inverses) {
      if (values[recipe] && readers[input] == 0) known[input]->evict(values[recipe], inverse);
    }
  };
  for (size_t i = 0; i < recipes_.size(); ++i) {
    const Recipe& recipe = recipes_[i];
    if (!values[i] && (is_read_[given + i] || readers[given + i] > 0)) {
      values[i] = run(recipe, keys[given + i], std::move(blocks[i]), known);
      for (const size_t input : recipe.inputs) {
        if (--readers[input] == 0 && input >= given && !is_read_[input]) values[input - given] = nullptr;
      }
    }
    known.push_back(values[i].get());
    evict_unread(i);
  }
  for (size_t i = 0; i < recipes_.size(); ++i) evict_unread(i);  // a later recipe may have restored it
  runtime::synchronize(device_);                                 // other streams will read them
  runtime::drain_pool(device_);  // which may hold the weights that the constants were copied from
  for (const int source : sources_) constants[source]->end_with(set);
  return set;
}

std::shared_ptr<const Constant> Derivations::run(const Recipe& recipe, const std::string& key,
                                                 std::shared_ptr<std::byte> memory,
                                                 std::span<const Constant* const> known) const {
  runtime::Addresses inputs;
  for (const int input : recipe.inputs) {
    known[input]->restore();
    inputs.push_back(known[input]->address());
  }
  auto made = std::make_unique<const Constant>(device_, recipe.bytes, key, std::move(memory));
  const std::array<void*, 1> results{made->address()};
  recipe.plan->run({inputs, results, {}});
  return InUse<Constant>::get().add(key, std::move(made));
}

}  // namespace braze::driver
