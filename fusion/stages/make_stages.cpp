// Walks the graph backwards. By the time it reaches a node it knows every index at which any stage needs it, and so
// whether to compute it in those stages or to give it a stage of its own.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "fusion/stages/attention_stage.hpp"
#include "fusion/stages/body_writer.hpp"
#include "fusion/stages/carried_parameters.hpp"
#include "fusion/stages/matrices.hpp"
#include "fusion/stages/storage_policy.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Category;
using ir::Expr;
using ir::Op;
using ir::Value;

/// Packing pays once each packed element is used a few times, and a tile is more than a few instructions' work.
bool is_worth_tiling(const Expr& rows, const Expr& columns, const Expr& depth) {
  constexpr double fewest_uses = 4;
  constexpr double fewest_products = 512;
  return seems(min(ir::estimate(rows), ir::estimate(columns)) >= fewest_uses) && depth != 1 &&
         seems(ir::estimate(rows * columns * depth) >= fewest_products);
}

std::vector<int> count_writes(const ir::Graph& graph) {
  std::vector<int> counts(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) {
    if (node.op == Op::write) ++counts[ir::view_chain(graph, node.operands[0]).back()];
  }
  return counts;
}

class StageMaker {
 public:
  StageMaker(const ir::Graph& graph, const Machine& machine)
      : graph_(graph),
        instances_(graph),
        policy_(graph),
        uses_(ir::count_uses(graph)),
        write_counts_(count_writes(graph)),
        arrays_(graph.nodes.size(), -1) {
    result_.machine = machine;
  }

  Stages run() {
    for (const ir::Parameter& parameter : graph_.parameters) {
      arrays_[parameter.value] = add_array({Array::Role::parameter, graph_.parameter_position(parameter.value),
                                            graph_.type(parameter.value), parameter.strides});
    }
    for (const auto& [result, parameter] : find_carried_parameters(graph_, uses_)) arrays_[result] = arrays_[parameter];
    for (size_t position = 0; position < graph_.results.size(); ++position) place_result(static_cast<int>(position));
    for (Value value = graph_.size(); value-- > 0;) visit(value);
    return finish();
  }

 private:
  /// Stages are made last to first, and several may belong to one node.
  enum class Turn : uint8_t { before, own, after };

  struct Draft {
    Stage stage;
    Turn turn;
    std::vector<int> roots{};  // instances: the value, then a scatter's index or a contraction's other factor
  };

  int add_array(Array array) {
    result_.arrays.push_back(std::move(array));
    return static_cast<int>(result_.arrays.size()) - 1;
  }

  int add_contiguous(const ir::Type& type, Array::Role role = Array::Role::temporary, int position = 0) {
    return add_array({role, position, type, ir::contiguous_strides(type.shape)});
  }

  int array_for(Value value) {
    if (arrays_[value] < 0) arrays_[value] = add_contiguous(graph_.type(value));
    return arrays_[value];
  }

  /// A reshape moves nothing in a contiguous array.
  Value without_reshapes(Value value) const { return ir::without_reshapes(graph_, value); }

  void place_result(int position) {
    const Value value = without_reshapes(graph_.results[position]);
    const int array = add_contiguous(graph_.type(value), Array::Role::result, position);
    if (arrays_[value] < 0) {
      arrays_[value] = array;
    } else {
      add_map(value, array, value, Turn::after);
    }
  }

  /// Gives the stage its axes and its target, and returns the index that they make in `shape`.
  static ir::Index add_axes(Stage& stage, const ir::Shape& shape, const std::vector<int>& reduced_dims) {
    ir::Index index;
    for (int d = 0; d < std::ssize(shape); ++d) {
      const bool is_reduced = std::ranges::find(reduced_dims, d) != reduced_dims.end();
      index.push_back(Expr::axis(static_cast<int>(stage.axes.size()), shape[d]));
      if (shape[d] != 1) stage.axes.push_back({shape[d], is_reduced ? -1 : static_cast<int>(stage.target.size())});
      if (!is_reduced || stage.kind == Stage::Kind::scatter) stage.target.push_back(index.back());
    }
    return index;
  }

  int request(Value value, ir::Index index) {
    return instances_.request(value, static_cast<int>(drafts_.size()), std::move(index));
  }

  /// Adds a stage that needs `inputs` at every index of their shape.
  Stage& add_stage(Stage stage, Turn turn, const std::vector<Value>& inputs,
                   const std::vector<int>& reduced_dims = {}) {
    const ir::Index index = add_axes(stage, graph_.type(inputs.front()).shape, reduced_dims);
    Draft draft{std::move(stage), turn};
    for (const Value input : inputs) draft.roots.push_back(request(input, index));
    return drafts_.emplace_back(std::move(draft)).stage;
  }

  void add_map(Value value, int array, Value node, Turn turn) {
    if (graph_.type(value).elements() != 0) add_stage({.node = node, .array = array}, turn, {value});
  }

  /// The array that holds an operand of `user` contiguously.
  int contiguous_array_for(Value operand, Value user) {
    const ir::Type& type = graph_.type(operand);
    if (const int array = array_for(operand); result_.arrays[array].strides == ir::contiguous_strides(type.shape))
      return array;
    const int copy = add_contiguous(type);
    add_map(operand, copy, user, Turn::before);
    return copy;
  }

  void add_product(Stage stage, Product product) {
    auto store = [&](Factor factor) {
      factor.matrices.array =
          factor.needs_contiguous ? contiguous_array_for(factor.stored, stage.node) : array_for(factor.stored);
      stage.reads.push_back({factor.matrices.array, {}});
      return factor.matrices;
    };
    const auto [left, right] = find_factors(graph_, graph_[stage.node]);
    product.left = store(left);
    product.right = store(right);
    stage.kind = Stage::Kind::product;
    stage.product = std::make_shared<const Product>(std::move(product));
    drafts_.push_back({std::move(stage), Turn::own});
  }

  void add_contraction(Stage stage, const ir::Node& node) {
    const ir::Shape& left = graph_.type(node.operands[0]).shape;
    const auto [batch, summed] = ir::batch_and_summed(node);
    const auto first_column = std::ssize(left) - summed;
    ir::Shape domain = node.type.shape;
    domain.insert(domain.end(), left.begin() + first_column, left.end());
    std::vector<int> reduced_dims(summed);
    std::iota(reduced_dims.begin(), reduced_dims.end(), node.type.rank());
    stage.combine = ir::Combine::add;
    const Product product{.left = {},
                          .right = {},
                          .result = stage.array,
                          .batch = ir::product(std::span(left).first(batch)),
                          .rows = ir::product(std::span(left).subspan(batch, first_column - batch)),
                          .columns = ir::product(std::span(node.type.shape).subspan(first_column)),
                          .depth = ir::product(std::span(left).last(summed))};
    const bool is_large = is_worth_tiling(product.rows, product.columns, product.depth);
    if (is_large && result_.machine.has_matrix_library) return add_product(std::move(stage), product);
    stage.is_tiled = is_large;

    ir::Index in_left = add_axes(stage, domain, reduced_dims);
    ir::Index in_right = in_left;
    in_left.erase(in_left.begin() + first_column, in_left.end() - summed);
    std::rotate(in_right.begin() + first_column, in_right.end() - summed, in_right.end());
    in_right.erase(in_right.begin() + batch, in_right.begin() + first_column);
    drafts_.push_back(
        {std::move(stage), Turn::own, {request(node.operands[0], in_left), request(node.operands[1], in_right)}});
  }

  void add_reduction(Value value) {
    const ir::Node& node = graph_[value];
    const ir::Attributes& at = node.attributes;
    Stage stage{.kind = Stage::Kind::reduce, .node = value, .array = array_for(value), .combine = at.combine};
    if (node.op == Op::scatter) return add_scatter(std::move(stage), node);
    if (ir::is_attention(node.op)) {
      std::vector<int> roots = start_attention_stage(graph_, instances_, static_cast<int>(drafts_.size()), stage);
      drafts_.push_back({std::move(stage), Turn::own, std::move(roots)});
      return;
    }
    if (ir::is_contraction(node.op)) return add_contraction(std::move(stage), node);
    if (node.op == Op::argsort) {
      stage.kind = Stage::Kind::sort;
      stage.reads.push_back({contiguous_array_for(node.operands[0], value), {}});
      drafts_.push_back({std::move(stage), Turn::own});
      return;
    }
    if (node.op == Op::scan) stage.kind = Stage::Kind::map;
    for (StageAxis& axis : add_stage(std::move(stage), Turn::own, {node.operands[0]}, at.dims).axes) {
      axis.is_serial = node.op == Op::scan && axis.dim == at.dim;
    }
  }

  void add_scatter(Stage stage, const ir::Node& node) {
    if (const ir::Node& base = graph_[node.operands[0]]; base.op == Op::full) {
      stage.initial = base.attributes.value;
    } else {
      add_map(node.operands[0], stage.array, stage.node, Turn::before);
    }
    stage.kind = Stage::Kind::scatter;
    add_stage(std::move(stage), Turn::own, {node.operands[2], node.operands[1]}, {node.attributes.dim});
  }

  void add_effect(Value value) {
    const ir::Node& node = graph_[value];
    if (node.op == Op::fence) return;
    if (node.op != Op::write) {
      add_stage({.kind = Stage::Kind::check, .node = value}, Turn::own, {node.operands[0]});
      return;
    }
    const int destination = arrays_[node.operands[0]];
    if (destination >= 0 && destination == arrays_[node.operands[1]]) return;  // a control node has updated it there
    if (scatters_into_itself(node)) return add_late_scatter(without_reshapes(node.operands[1]));
    const int array = add_contiguous(graph_.type(node.operands[1]));
    Stage& stage = add_stage({.node = value, .array = array}, Turn::own, {node.operands[1]});
    std::tie(stage.written_parameter, stage.written_index) = locate(node.operands[0], stage.target);
  }

  /// The array of the parameter that a view shows, and where in it the element at `index` lies.
  std::pair<int, ir::Index> locate(Value view, ir::Index index) const {
    const std::vector<Value> chain = ir::view_chain(graph_, view);
    for (size_t i = 1; i < chain.size(); ++i)
      index = index_before_view(graph_[chain[i - 1]], graph_.type(chain[i]).shape, index);
    return {arrays_[chain.back()], index};
  }

  /// Whether a write is a scatter of a few elements into its own destination, which need not copy the others. One that
  /// combines must be the parameter's only write, or it could meet the values that another has stored.
  bool scatters_into_itself(const ir::Node& write) const {
    const ir::Node& scatter = graph_[without_reshapes(write.operands[1])];
    if (scatter.op != Op::scatter) return false;
    const bool is_alone = write_counts_[ir::view_chain(graph_, write.operands[0]).back()] == 1;
    return without_reshapes(scatter.operands[0]) == without_reshapes(write.operands[0]) &&
           (is_alone || scatter.attributes.combine == ir::Combine::set) &&
           seems(ir::estimate(graph_.type(scatter.operands[1]).elements()) < ir::estimate(scatter.type.elements()));
  }

  void add_late_scatter(Value value) {
    const ir::Node& node = graph_[value];
    const int dim = node.attributes.dim;
    Stage stage{.kind = Stage::Kind::scatter, .node = value, .combine = node.attributes.combine};
    const ir::Index index = add_axes(stage, graph_.type(node.operands[1]).shape, {dim});
    for (StageAxis& axis : stage.axes) axis.is_serial = axis.is_reduced();
    for (const Value operand : {node.operands[2], node.operands[1]}) {
      stage.reads.push_back({add_contiguous(graph_.type(operand)), index});
      add_map(operand, stage.reads.back().array, value, Turn::before);
    }
    write_late_scatter(stage, node, graph_.type(node.operands[1]).dtype);
    std::tie(stage.array, stage.target) = locate(node.operands[0], stage.target);
    result_.late_scatters.push_back(std::move(stage));
  }

  void add_control(Value value) {
    Stage stage{.kind = Stage::Kind::control, .node = value};
    const ir::Node& node = graph_[value];
    for (const ir::Type& type : ir::result_types(node)) {
      const auto used = projections_.find({value, static_cast<int>(stage.control_results.size())});
      stage.control_results.push_back(used == projections_.end() ? add_contiguous(type) : used->second);
    }
    for (int i = 0; i < node.attributes.carried; ++i) {
      const Value operand = node.operands[i];
      // What nothing else needs is computed where it will be updated.
      if (arrays_[operand] < 0 && uses_[operand] == 1) arrays_[operand] = stage.control_results[i];
      if (arrays_[operand] != stage.control_results[i]) add_map(operand, stage.control_results[i], value, Turn::before);
    }
    for (const Value operand : std::span(node.operands).subspan(node.attributes.carried))
      stage.reads.push_back({contiguous_array_for(operand, value), {}});
    drafts_.push_back({std::move(stage), Turn::own});
  }

  bool is_worth_storing(Value value, const std::vector<int>& instances) const {
    std::vector<Use> uses;
    uses.reserve(instances.size());
    for (const int id : instances) uses.push_back({&instances_[id], &drafts_[instances_[id].stage].stage});
    return policy_.is_worth_storing(value, uses, arrays_[value] >= 0);
  }

  Stage& stage_of(int instance) { return drafts_[instances_[instance].stage].stage; }

  void visit(Value value) {
    const ir::Node& node = graph_[value];
    const Category kind = category(node.op);
    if (kind == Category::effect) return add_effect(value);
    if (kind == Category::control) return add_control(value);
    std::vector<int> uses = instances_.of(value);
    std::erase_if(uses, [&](int use) { return belongs_in_tiles(node, instances_[use], stage_of(use)); });
    // A scatter that only a write needs may have gone straight to its parameter.
    if (kind == Category::reduction && (arrays_[value] >= 0 || !uses.empty())) add_reduction(value);
    if (kind == Category::projection) projections_[{node.operands[0], node.attributes.position}] = array_for(value);

    const bool is_in_memory = node.op == Op::parameter || kind == Category::reduction || kind == Category::projection;
    if (is_in_memory || is_worth_storing(value, uses)) {
      for (const int use : uses) instances_[use].array = array_for(value);
    }
    if (!is_in_memory && arrays_[value] >= 0) add_map(value, arrays_[value], value, Turn::own);
    for (const int use : instances_.of(value)) {
      if (instances_[use].array >= 0) continue;
      if (node.op == Op::scores) {
        expand_score(graph_, instances_, use, stage_of(use));
      } else {
        instances_.expand(use);
      }
      stage_of(use).cost += describe(node.op).cost + static_cast<int>(node.operands.size() > 1);
    }
  }

  Stages finish() {
    std::ranges::stable_sort(drafts_, {}, [](const Draft& draft) { return std::pair(draft.stage.node, draft.turn); });
    result_.producers.assign(result_.arrays.size(), -1);
    BodyWriter writer(graph_, instances_);
    int check_count = 0;
    std::vector<int> open_effects;  // a control stage can throw, so it waits for the errors that come before it
    Value passed = 0;
    int fences = 0;
    for (auto& [stage, turn, roots] : drafts_) {
      for (; passed < stage.node; ++passed) fences += static_cast<int>(graph_[passed].op == Op::fence);
      stage.fences_before = fences;
      const int id = result_.size();
      if (!roots.empty()) writer.write_stage(stage, roots);
      if (stage.kind == Stage::Kind::check) stage.body.back().buffer = check_count++;
      if (stage.kind == Stage::Kind::control) stage.after = std::exchange(open_effects, {});
      if (stage.array < 0) {
        open_effects.push_back(id);
      } else if (const int earlier = std::exchange(result_.producers[stage.array], id); earlier >= 0) {
        stage.after.push_back(earlier);
      }
      for (const int array : stage.control_results) {
        if (const int earlier = std::exchange(result_.producers[array], id); earlier >= 0)
          stage.after.push_back(earlier);
      }
      result_.stages.push_back(std::move(stage));
    }
    return std::move(result_);
  }

  const ir::Graph& graph_;
  Instances instances_;
  StoragePolicy policy_;
  std::vector<int> uses_, write_counts_;
  std::vector<int> arrays_;                           // for each value, or -1
  std::map<std::pair<Value, int>, int> projections_;  // the array for each used result of a control node
  std::vector<Draft> drafts_;
  Stages result_;
};

}  // namespace

Stages make_stages(const ir::Graph& graph, const Machine& machine) { return StageMaker(graph, machine).run(); }

}  // namespace braze::fusion
