// Walks the graph backwards. By the time it reaches a node it knows every index at which any stage needs it, and so
// whether to compute it in those stages or to give it a stage of its own.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "fusion/stages/attention_stage.hpp"
#include "fusion/stages/body_writer.hpp"
#include "fusion/stages/decoding.hpp"
#include "fusion/stages/product_calls.hpp"
#include "fusion/stages/storage_policy.hpp"
#include "fusion/stages/versions.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/graph/routines.hpp"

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

/// For each node of a routine, the first that gives a result of the same call.
std::vector<Value> find_first_results(const ir::Graph& graph) {
  std::vector<Value> firsts(graph.nodes.size(), ir::no_value);
  std::map<std::vector<Value>, std::vector<Value>> by_operands;
  for (Value value = 0; value < graph.size(); ++value) {
    const ir::Node& node = graph[value];
    if (node.op == Op::fence) by_operands.clear();
    if (ir::find_routine(node.op) == nullptr) continue;
    std::vector<Value>& calls = by_operands[node.operands];
    calls.push_back(value);
    firsts[value] = *std::ranges::find_if(calls, [&](Value other) {
      ir::Attributes attributes = graph[other].attributes;
      const int own = std::exchange(attributes.position, node.attributes.position);
      return (other == value || own != attributes.position) && graph[other].op == node.op &&
             attributes == node.attributes &&
             signature_of(graph, graph[other]).results[attributes.position].type == node.type;
    });
    if (firsts[value] != value) calls.pop_back();
  }
  return firsts;
}

/// Finds the producer of each read, and what else each stage waits for.
void link_stages(Stages& stages) {
  std::vector<int> writers(stages.arrays.size(), -1);
  std::vector<std::vector<int>> readers(stages.arrays.size());  // of the latest version
  std::vector<int> fallible;  // a control stage can throw, so it waits for the errors that come before it
  for (int id = 0; id < stages.size(); ++id) {
    Stage& stage = stages.stages[id];
    if (stage.is<Control>()) stage.after = std::exchange(fallible, {});
    if (stage.can_fail()) fallible.push_back(id);
    for (Read& read : stage.reads) read.producer = writers[read.array];
    for (const int array : stage.outputs()) {
      if (writers[array] >= 0) stage.after.push_back(writers[array]);
      std::ranges::copy(std::exchange(readers[array], {}), std::back_inserter(stage.after));
      writers[array] = id;
    }
    for (const Read& read : stage.reads) readers[read.array].push_back(id);
  }
  for (Stage& stage : stages.deferred) {
    for (Read& read : stage.reads) read.producer = writers[read.array];
  }
}

class StageMaker {
 public:
  StageMaker(const ir::Graph& graph, const Target& target)
      : graph_(graph),
        instances_(graph),
        policy_(graph, target),
        versions_(graph),
        use_counts_(ir::count_uses(graph)),
        write_counts_(count_writes(graph)),
        first_results_(find_first_results(graph)),
        is_in_place_(graph.nodes.size()),
        arrays_(graph.nodes.size(), -1) {
    result_.target = target;
  }

  Stages run() {
    for (const ir::Parameter& parameter : graph_.parameters) {
      arrays_[parameter.value] = add_array({ir::Array::Role::parameter, graph_.parameter_position(parameter.value),
                                            graph_.type(parameter.value), parameter.strides});
      if (parameter.kind == ir::Parameter::Kind::packed) result_.packed.insert(arrays_[parameter.value]);
    }
    for (const auto& [result, parameter] : versions_.find_carried_parameters()) arrays_[result] = arrays_[parameter];
    for (size_t position = 0; position < graph_.results.size(); ++position) place_result(static_cast<int>(position));
    for (Value value = graph_.size(); value-- > 0;) visit(value);
    return finish();
  }

 private:
  /// Stages are made last to first, and several may belong to one node.
  enum class Place : uint8_t { before, own, after };

  struct Draft {
    Stage stage;
    Place place;
    std::vector<int> roots{};  // instances: the value, then a scatter's index or a contraction's other factor
  };

  int add_array(ir::Array array) {
    result_.arrays.push_back(std::move(array));
    return static_cast<int>(result_.arrays.size()) - 1;
  }

  int add_contiguous(const ir::Type& type, ir::Array::Role role = ir::Array::Role::temporary, int position = -1) {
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
    const int array = add_contiguous(graph_.type(value), ir::Array::Role::result, position);
    if (arrays_[value] < 0) {
      arrays_[value] = array;
    } else {
      add_map(value, array, value, Place::after);
    }
  }

  /// Gives the stage its axes and its target, and returns the index that they make in `shape`.
  static ir::Index add_axes(Stage& stage, const ir::Shape& shape, const std::vector<int>& reduced_dims) {
    ir::Index index;
    for (int d = 0; d < std::ssize(shape); ++d) {
      const bool is_reduced = std::ranges::find(reduced_dims, d) != reduced_dims.end();
      index.push_back(Expr::axis(static_cast<int>(stage.axes.size()), shape[d]));
      if (shape[d] != 1) stage.axes.push_back({shape[d], is_reduced ? -1 : static_cast<int>(stage.destination.size())});
      if (!is_reduced || stage.is<Scatter>()) stage.destination.push_back(index.back());
    }
    return index;
  }

  int request(Value value, ir::Index index) {
    return instances_.request(value, static_cast<int>(drafts_.size()), std::move(index));
  }

  /// Adds a stage that needs `inputs` at every index of their shape.
  Stage& add_stage(Stage stage, Place place, const std::vector<Value>& inputs,
                   const std::vector<int>& reduced_dims = {}) {
    const ir::Index index = add_axes(stage, graph_.type(inputs.front()).shape, reduced_dims);
    Draft draft{std::move(stage), place};
    for (const Value input : inputs) draft.roots.push_back(request(input, index));
    return drafts_.emplace_back(std::move(draft)).stage;
  }

  void add_map(Value value, int array, Value node, Place place) {
    if (graph_.type(value).elements() != 0) add_stage({.node = node, .array = array}, place, {value});
  }

  /// The array that holds an operand of `user` contiguously.
  int contiguous_array_for(Value operand, Value user) {
    const ir::Type& type = graph_.type(operand);
    if (const int array = array_for(operand); result_.arrays[array].strides == ir::contiguous_strides(type.shape))
      return array;
    const int copy = add_contiguous(type);
    add_map(operand, copy, user, Place::before);
    return copy;
  }

  /// Has the old version of an array there when `user` starts on it.
  void start_from(Value old, int array, Value user) {
    if (arrays_[old] < 0 && versions_.overwrite(old, user, is_in_place_[user])) {
      arrays_[old] = array;
      is_in_place_[old] = is_in_place_[user] && versions_.chain_length(old) > 0;
    }
    if (arrays_[old] != array) add_map(old, array, user, Place::before);
  }

  ir::View whole_of(int array) const {
    return {array, 0, result_.arrays[array].type.shape, result_.arrays[array].strides};
  }

  void add_call(Value value, Routine call) {
    Stage stage{.node = value};
    for (const ir::View& operand : call.operands) stage.reads.push_back({operand.array, {}});
    stage.kind = std::move(call);
    drafts_.push_back({std::move(stage), Place::own});
  }

  void add_routine(Value value) {
    const ir::Node& node = graph_[value];
    const Value first = first_results_[value];
    projections_[{first, node.attributes.position}] = array_for(value);
    if (value != first) return;
    Routine call{node.op, node.attributes};
    for (const Value operand : node.operands) call.operands.push_back(whole_of(contiguous_array_for(operand, value)));
    for (const ir::RoutineResult& result : signature_of(graph_, node).results) {
      const auto used = projections_.find({value, static_cast<int>(call.results.size())});
      if (used != projections_.end() || call.results.empty()) {
        call.results.push_back(whole_of(used != projections_.end() ? used->second : add_contiguous(result.type)));
      } else {
        call.results.emplace_back();
      }
    }
    add_call(value, std::move(call));
  }

  void add_product_call(Value value, ProductCall product) {
    Routine call{Op::contract};
    call.convolution = std::move(product.convolution);
    for (auto& [stored, view, needs_contiguous] : product.operands) {
      view.array = needs_contiguous ? contiguous_array_for(stored, value) : array_for(stored);
      call.operands.push_back(std::move(view));
    }
    if (!product.layout.empty())
      arrays_[value] = add_array({ir::Array::Role::temporary, -1, graph_.type(value), std::move(product.layout)});
    call.results.emplace_back(std::move(product.result)).array = array_for(value);
    add_call(value, std::move(call));
  }

  /// Of two or three rows against a matrix that lies along its columns. As a reduction, each row would read all of it.
  bool is_streamed_once(const ir::Node& contraction, const Expr& rows, const Expr& columns) const {
    constexpr double fewest_streamed_columns = 256;  // a narrower matrix is walked with no long strides
    if (result_.target.has_matmul_routine || !ir::is_short_stride(rows) ||
        seems(ir::estimate(columns) < fewest_streamed_columns))
      return false;
    const Factor matrix = find_factors(graph_, contraction)[1];
    return !matrix.needs_contiguous && matrix.view.strides.back() == 1 && matrix.view.sizes[1] != 1;
  }

  /// Whether a contraction is worth tiles or a routine, and is no mere reduction.
  bool is_large(const ir::Node& node) const {
    const auto [rows, columns, depth] = sides_of(graph_, node);
    return has_panels(node) || is_streamed_once(node, rows, columns) || is_worth_tiling(rows, columns, depth);
  }

  bool has_panels(const ir::Node& node) const {
    const auto [rows, columns, depth] = sides_of(graph_, node);
    return (rows != 1 && is_packed(graph_, node.operands[0])) || (columns != 1 && is_packed(graph_, node.operands[1]));
  }

  /// A routine would need a copy of a second factor that is decoded, or that alone is widened. Few rows do not repay
  /// it.
  bool suits_routine(const ir::Node& node) const {
    const Value matrix = node.operands[1];
    auto is_widened = [&](Value factor) { return is_widening(graph_, ir::view_chain(graph_, factor).back()); };
    const bool needs_copy = policy_.is_decoded(matrix) || (is_widened(matrix) && !is_widened(node.operands[0]));
    return is_large(node) &&
           !(needs_copy && seems(ir::estimate(sides_of(graph_, node).rows) <= most_rows_decoded_apart));
  }

  /// The call that gives this value, if it is a contraction or ends the epilogue of one.
  std::optional<ProductCall> find_product_call(Value value) const {
    if (!result_.target.has_matmul_routine || ir::is_attention(graph_[value].op)) return std::nullopt;
    const std::optional<Epilogue> epilogue =
        ir::is_contraction(graph_[value].op) ? Epilogue{value, value} : find_epilogue(graph_, use_counts_, value);
    if (!epilogue || !suits_routine(graph_[epilogue->product])) return std::nullopt;
    return describe_product(graph_, *epilogue, result_.target, arrays_[value] >= 0);
  }

  void add_contraction(Stage stage, const ir::Node& node) {
    const ir::Shape& left = graph_.type(node.operands[0]).shape;
    const auto [batch, summed] = ir::batch_and_summed(node);
    const auto first_column = std::ssize(left) - summed;
    ir::Shape domain = node.type.shape;
    domain.insert(domain.end(), left.begin() + first_column, left.end());
    std::vector<int> reduced_dims(summed);
    std::iota(reduced_dims.begin(), reduced_dims.end(), node.type.rank());
    stage.kind = Reduce{ir::Combine::add};
    if (!result_.target.has_matmul_routine && is_large(node)) stage.kind = Matmul{has_panels(node)};

    ir::Index in_left = add_axes(stage, domain, reduced_dims);
    ir::Index in_right = in_left;
    in_left.erase(in_left.begin() + first_column, in_left.end() - summed);
    std::rotate(in_right.begin() + first_column, in_right.end() - summed, in_right.end());
    in_right.erase(in_right.begin() + batch, in_right.begin() + first_column);
    drafts_.push_back(
        {std::move(stage), Place::own, {request(node.operands[0], in_left), request(node.operands[1], in_right)}});
  }

  void add_reduction(Value value) {
    const ir::Node& node = graph_[value];
    const ir::Attributes& at = node.attributes;
    if (node.op == Op::scatter) return add_scatter(value);
    if (ir::find_routine(node.op) != nullptr) return add_routine(value);
    Stage stage{.node = value, .array = array_for(value)};
    if (ir::is_attention(node.op)) {
      std::vector<int> roots = start_attention_stage(graph_, instances_, static_cast<int>(drafts_.size()), stage);
      drafts_.push_back({std::move(stage), Place::own, std::move(roots)});
      return;
    }
    if (ir::is_contraction(node.op)) return add_contraction(std::move(stage), node);
    if (node.op == Op::reduce) stage.kind = Reduce{at.combine};
    for (StageAxis& axis : add_stage(std::move(stage), Place::own, {node.operands[0]}, at.dims).axes)
      axis.is_serial = node.op == Op::scan && axis.dim == at.dim;
  }

  /// A `scatter`, or an `update` that is made in place.
  void add_scatter(Value value) {
    const ir::Node& node = graph_[value];
    const ir::Attributes& at = node.attributes;
    Stage stage{.kind = Scatter{at.combine}, .node = value, .array = array_for(value)};
    if (const ir::Node& base = graph_[node.operands[0]]; base.op == Op::full && node.op == Op::scatter) {
      stage.as<Scatter>().initial = base.attributes.value;
    } else {
      start_from(node.operands[0], stage.array, value);
    }
    if (node.op == Op::scatter) {
      add_stage(std::move(stage), Place::own, {node.operands[2], node.operands[1]}, {at.dim});
      return;
    }
    Expr& position = add_stage(std::move(stage), Place::own, {node.operands[1]}).destination[at.dim];
    position = at.start + position * at.step;
  }

  /// Stores the margins and then the middle, which its producer can write where it belongs. False if that gains
  /// nothing.
  bool add_padding(Value value) {
    // Margins are whole vectors only if the array is to be channels-last.
    if (!policy_.is_windowed(value) || result_.packed.empty()) return false;
    const ir::Type& type = graph_.type(value);
    std::vector<Value> links;
    Value middle = value;
    for (; graph_[middle].op == Op::update && (middle == value || arrays_[middle] < 0);
         middle = graph_[middle].operands[1]) {
      if (graph_[graph_[middle].operands[0]].op != Op::full || graph_[middle].attributes.step != 1) break;
      links.push_back(middle);
    }
    if (links.empty() || graph_[ir::view_chain(graph_, middle).back()].op == Op::parameter) return false;

    ir::Index corner(type.shape.size());
    for (const Value link : links) {
      const ir::Node& update = graph_[link];
      const int dim = update.attributes.dim;
      const Expr& length = graph_.type(update.operands[1]).shape[dim];
      ir::Shape margins = update.type.shape;
      margins[dim] = margins[dim] - length;
      Stage stage{.kind = Scatter(), .node = value, .array = arrays_[value]};
      const int filler = request(update.operands[0], add_axes(stage, margins, {}));
      Expr& position = stage.destination[dim];
      position += length * ir::min(ir::max(position - update.attributes.start + 1, 0), 1);
      std::ranges::transform(stage.destination, corner, stage.destination.begin(), std::plus());
      corner[dim] += update.attributes.start;
      drafts_.push_back({std::move(stage), Place::before, {filler}});
    }
    Stage& stage = add_stage({.kind = Scatter(), .node = value, .array = arrays_[value]}, Place::own, {middle});
    std::ranges::transform(stage.destination, corner, stage.destination.begin(), std::plus());
    return true;
  }

  void add_effect(Value value) {
    const ir::Node& node = graph_[value];
    if (node.op == Op::fence) return;
    if (node.op != Op::write) {
      add_stage({.kind = Check(), .node = value}, Place::own, {node.operands[0]});
      return;
    }
    const int destination = arrays_[node.operands[0]];
    if (destination >= 0 && destination == arrays_[node.operands[1]]) return;  // a control node has updated it there
    if (scatters_into_itself(node)) return defer_scatter(without_reshapes(node.operands[1]));
    const int array = add_contiguous(graph_.type(node.operands[1]));
    Stage& stage = add_stage({.node = value, .array = array}, Place::own, {node.operands[1]});
    stage.kind = Map{locate(node.operands[0], stage.destination)};
  }

  /// The array of the parameter that a view shows, and where in it the element at `index` lies.
  Read locate(Value view, ir::Index index) const {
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

  void defer_scatter(Value value) {
    const ir::Node& node = graph_[value];
    const int dim = node.attributes.dim;
    Stage stage{.kind = Scatter{node.attributes.combine}, .node = value};
    const ir::Index index = add_axes(stage, graph_.type(node.operands[1]).shape, {dim});
    for (StageAxis& axis : stage.axes) axis.is_serial = axis.is_reduced();
    for (const Value operand : {node.operands[2], node.operands[1]}) {
      stage.reads.push_back({add_contiguous(graph_.type(operand)), index});
      add_map(operand, stage.reads.back().array, value, Place::before);
    }
    write_deferred_scatter(stage, node, graph_.type(node.operands[1]).dtype);
    Read place = locate(node.operands[0], stage.destination);
    stage.array = place.array;
    stage.destination = std::move(place.index);
    result_.deferred.push_back(std::move(stage));
  }

  void add_control(Value value) {
    const ir::Node& node = graph_[value];
    Control control;
    for (const ir::Type& type : ir::result_types(node)) {
      const auto used = projections_.find({value, static_cast<int>(control.results.size())});
      control.results.push_back(used == projections_.end() ? add_contiguous(type) : used->second);
    }
    for (int i = 0; i < node.attributes.carried; ++i) start_from(node.operands[i], control.results[i], value);
    Stage stage{.kind = std::move(control), .node = value};
    for (const Value operand : std::span(node.operands).subspan(node.attributes.carried))
      stage.reads.push_back({contiguous_array_for(operand, value), {}});
    drafts_.push_back({std::move(stage), Place::own});
  }

  /// Inlined, each element that is read would be tested against every link of the chain.
  bool is_worth_updating_in_place(Value value) {
    if (!versions_.ends_long_chain(value)) return false;
    ir::Estimate read = 0;
    for (const int use : instances_.of(value)) read += ir::estimate(stage_of(use).domain());
    return arrays_[value] >= 0 ||
           seems(read * versions_.chain_length(value) >= ir::estimate(graph_.type(value).elements()));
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
    Category kind = category(node.op);
    if (kind == Category::effect) return add_effect(value);
    if (kind == Category::control) return add_control(value);
    std::vector<int> uses = instances_.of(value);
    const Value deadline = versions_.deadline_of(value);
    const bool is_due = std::ranges::any_of(uses, [&](int use) { return stage_of(use).node >= deadline; });
    if (!is_due) std::erase_if(uses, [&](int use) { return belongs_in_tiles(node, instances_[use], stage_of(use)); });
    if (is_worth_updating_in_place(value)) is_in_place_[value] = true;
    if (!is_due && !is_in_place_[value])
      std::erase_if(uses,
                    [&](int use) { return policy_.decodes_in_passing(value, {&instances_[use], &stage_of(use)}); });
    // A scatter that only a write needs may have gone straight to its parameter.
    const bool is_needed = arrays_[value] >= 0 || !uses.empty();
    if (std::optional<ProductCall> call = is_needed ? find_product_call(value) : std::nullopt) {
      add_product_call(value, std::move(*call));
      kind = Category::reduction;
    } else if (kind == Category::reduction && is_needed) {
      add_reduction(value);
    }
    if (node.op == Op::update && is_in_place_[value]) add_scatter(value);
    if (kind == Category::projection) projections_[{node.operands[0], node.attributes.position}] = array_for(value);

    const bool is_in_memory =
        node.op == Op::parameter || kind == Category::reduction || kind == Category::projection || is_in_place_[value];
    if (is_in_memory || is_due || is_worth_storing(value, uses)) {
      for (const int use : uses) instances_[use].array = array_for(value);
    }
    if (!is_in_memory && arrays_[value] >= 0 && !add_padding(value)) add_map(value, arrays_[value], value, Place::own);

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
    std::ranges::stable_sort(drafts_, {}, [](const Draft& draft) { return std::pair(draft.stage.node, draft.place); });
    BodyWriter writer(graph_, instances_);
    int check_count = 0;
    Value passed = 0;
    int fences = 0;
    for (auto& [stage, place, roots] : drafts_) {
      for (; passed < stage.node; ++passed) fences += static_cast<int>(graph_[passed].op == Op::fence);
      stage.fences_before = fences;
      if (!roots.empty()) writer.write_stage(stage, roots);
      if (stage.is<Check>()) stage.body.back().buffer = check_count++;
      result_.stages.push_back(std::move(stage));
    }
    link_stages(result_);
    return std::move(result_);
  }

  const ir::Graph& graph_;
  Instances instances_;
  StoragePolicy policy_;
  Versions versions_;
  std::vector<int> use_counts_, write_counts_;
  std::vector<Value> first_results_;
  std::vector<bool> is_in_place_;                     // of updates and scatters: those of a long chain that is stored
  std::vector<int> arrays_;                           // for each value, or -1
  std::map<std::pair<Value, int>, int> projections_;  // the array for each used result of a control node or a routine
  std::vector<Draft> drafts_;
  Stages result_;
};

}  // namespace

Stages make_stages(const ir::Graph& graph, const Target& target) { return StageMaker(graph, target).run(); }

}  // namespace braze::fusion
