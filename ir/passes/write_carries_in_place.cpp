#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

// Each write reads through all the updates, so past this many a copy of the whole is cheaper to compile.
constexpr size_t most_updates = 128;

/// Adds the writes that make `parameter` what `next` is, if that differs from it only in places.
bool write_changes(Graph& body, Value parameter, Value next) {
  auto add = [&](Op op, std::vector<Value> operands, Type type = {}, Attributes attributes = {}) {
    return body.add({op, std::move(operands), std::move(type), std::move(attributes), {}, body[next].origin});
  };
  if (const Node& scatter = body[without_reshapes(body, next)];
      scatter.op == Op::scatter && without_reshapes(body, scatter.operands[0]) == parameter) {
    add(Op::write, {parameter, next});
    return true;
  }
  std::vector<Node> updates;
  Value base = next;
  for (; body[base].op == Op::update; base = body[base].operands[0]) updates.push_back(body[base]);
  if (base != parameter || updates.size() > most_updates) return false;
  for (const Node& update : updates) {
    const Type piece = body.type(update.operands[1]);  // NOLINT(performance-*): the graph grows
    const Value destination = add(Op::slice, {parameter}, piece, update.attributes);
    add(Op::write, {destination, add(Op::slice, {next}, piece, update.attributes)});
  }
  return true;
}

}  // namespace

Graph write_carries_in_place(const Graph& graph) {
  return rewrite(graph, write_carries_in_place, [](Graph& out, Node node, Value) {
    if (is_loop(node.op)) {
      Graph body = *node.regions[0];
      for (int i = 0; i < node.attributes.carried; ++i) {
        if (write_changes(body, body.parameters[i].value, body.results[i])) body.results[i] = body.parameters[i].value;
      }
      node.regions[0] = std::make_shared<const Graph>(std::move(body));
    }
    return out.add(std::move(node));
  });
}

}  // namespace braze::ir
