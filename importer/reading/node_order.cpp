#include "importer/reading/node_order.hpp"

#include <algorithm>
#include <unordered_map>

namespace braze::importer {
namespace {

using Producers = std::unordered_map<std::string_view, int>;

void add_needs(const onnx::NodeProto& node, const Producers& producers, std::vector<int>& needs) {
  auto add = [&](const std::string& name) {
    if (const auto found = producers.find(name); found != producers.end()) needs.push_back(found->second);
  };
  std::ranges::for_each(node.input(), add);
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) add_needs(inner, producers, needs);
    for (const onnx::ValueInfoProto& output : attribute.g().output()) add(output.name());
  }
}

}  // namespace

std::vector<int> order_nodes(const NodeProtos& nodes) {
  Producers producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].output()) producers.emplace(output, i);
  }
  producers.erase("");
  std::vector<int> order;
  std::vector<bool> is_seen(nodes.size());
  // A node's complement stands for its turn, once all that it needs is placed.
  std::vector<int> pending;
  for (int first = 0; first < nodes.size(); ++first) {
    for (pending = {first}; !pending.empty();) {
      const int next = pending.back();
      pending.pop_back();
      if (next < 0) order.push_back(~next);
      if (next < 0 || is_seen[next]) continue;
      is_seen[next] = true;
      pending.push_back(~next);
      add_needs(nodes[next], producers, pending);
    }
  }
  return order;
}

}  // namespace braze::importer
