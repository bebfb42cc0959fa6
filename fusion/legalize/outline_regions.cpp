#include <algorithm>

#include "fusion/legalize/legalize.hpp"
#include "fusion/legalize/split_loop.hpp"
#include "fusion/problems/problems.hpp"

namespace braze::fusion {
namespace {

/// Lists each region before those that run it.
class Outliner {
 public:
  int add(ir::Graph graph, const Target& target) {
    Outline outline{std::move(graph), target};
    std::map<const ir::Graph*, int> shared;
    for (const auto& [region, batch] : outline_problems(outline.graph)) {
      shared[region.get()] = static_cast<int>(outlines.size());
      outlines.push_back({*region, target, {}, batch});
    }
    for (ir::Value value = 0; value < outline.graph.size(); ++value) {
      const ir::Node& node = outline.graph[value];
      if (node.regions.empty() || node.op == ir::Op::custom) continue;
      ir::Control& control = outline.controls[value] = {node.op, node.attributes};
      if (ir::is_loop(node.op)) {
        add_bodies(node, target, control);
        continue;
      }
      for (const ir::Region& region : node.regions) {
        if (!shared.contains(region.get())) shared[region.get()] = add(*region, target);
        control.regions.push_back(shared[region.get()]);
      }
    }
    outlines.push_back(std::move(outline));
    return static_cast<int>(outlines.size()) - 1;
  }

  std::vector<Outline> outlines;

 private:
  void add_bodies(const ir::Node& loop, Target target, ir::Control& control) {
    std::vector<ir::Graph> bodies{*loop.regions[0]};
    if (std::optional<SplitBody> shares = split_loop(loop, target)) {
      control.split = std::move(shares->split);
      bodies = std::move(shares->bodies);
      target.cores.count = 1;
    }
    for (int i = loop.attributes.carried; i-- > 0;) {
      if (bodies[0].results[i] != bodies[0].parameters[i].value) {
        control.moving.insert(control.moving.begin(), i);
        continue;
      }
      for (ir::Graph& body : bodies) body.results.erase(body.results.begin() + i);
    }
    for (ir::Graph& body : bodies) control.regions.push_back(add(std::move(body), target));
  }
};

}  // namespace

std::vector<Outline> outline_regions(ir::Graph graph, const Target& target) {
  Outliner outliner;
  const int last = outliner.add(std::move(graph), target);
  std::ranges::reverse(outliner.outlines);
  for (Outline& outline : outliner.outlines) {
    for (auto& [value, control] : outline.controls) {
      for (int& region : control.regions) region = last - region;
    }
  }
  return std::move(outliner.outlines);
}

}  // namespace braze::fusion
