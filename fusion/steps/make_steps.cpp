// Stages, then groups, then a kernel for each group, with checks and writes kept in their order.
#include <algorithm>

#include "fusion/legalize/split_loop.hpp"
#include "fusion/loops/loop_nests.hpp"
#include "fusion/program.hpp"
#include "fusion/steps/check_bounds.hpp"
#include "fusion/steps/work.hpp"
#include "ir/passes/passes.hpp"

namespace braze::fusion {
namespace {

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const Machine& machine) : graph_(graph), stages_(make_stages(graph, machine)) {
    refine_axes(stages_);
    grouping_ = group_stages(stages_);
    survey();
  }

  Program run() {
    std::vector<size_t> step_of(stages_.size());
    for (int turn = 0; turn < std::ssize(grouping_.groups); ++turn) {
      const Group& group = grouping_.groups[turn];
      if (const Stage& stage = stages_[group.members.front().stage]; stage.kind == Stage::Kind::control) {
        add_control(stage);
      } else if (stage.kind == Stage::Kind::sort) {
        program_.steps.emplace_back(Sort{stage.reads[0].array, stage.array, graph_[stage.node].attributes.descending,
                                         work_of(stages_, stage, name_of(stage.node))});
      } else if (stage.kind == Stage::Kind::product) {
        Product product = *stage.product;
        product.work = work_of(stages_, stage, name_of(stage.node));
        program_.steps.emplace_back(std::move(product));
      } else {
        add_kernel(group, turn);
      }
      for (const Member& member : group.members) step_of[member.stage] = program_.steps.size() - 1;
    }
    judge_checks_before(graph_.size());
    for (const int writer : late_writes_)
      add_late(make_copy_back(stages_[writer], stages_.arrays[stages_[writer].array].type.dtype));
    for (const Stage& scatter : stages_.late_scatters) add_late(scatter);
    for (const auto& [producer, consumer, reason] : grouping_.cuts) {
      program_.refusals.push_back({name_of(stages_[producer].node), name_of(stages_[consumer].node), reason,
                                   step_of[producer], step_of[consumer]});
    }
    program_.arrays = std::move(stages_.arrays);
    if (stages_.machine.checks_bounds) check_bounds(program_);
    return std::move(program_);
  }

 private:
  void survey() {
    needed_outside_.resize(stages_.size());
    last_read_.assign(stages_.arrays.size(), -1);
    for (const Grouping::Cut& cut : grouping_.cuts) needed_outside_[cut.producer] = true;
    for (const Stage& scatter : stages_.late_scatters) {
      for (const Read& read : scatter.reads) needed_outside_[stages_.producers[read.array]] = true;
    }
    for (int turn = 0; turn < std::ssize(grouping_.groups); ++turn) {
      for (const Member& member : grouping_.groups[turn].members) {
        const Stage& stage = stages_[member.stage];
        for (const Read& read : stage.reads) last_read_[read.array] = turn;
        if (stage.array < 0) {
          last_fallible_ = turn;
        } else if (stages_.arrays[stage.array].role == Array::Role::result || stage.written_parameter >= 0 ||
                   stages_.producers[stage.array] != member.stage) {
          needed_outside_[member.stage] = true;
        }
      }
    }
    for (const Stage& stage : stages_.stages) {
      if (stage.kind != Stage::Kind::check) continue;
      check_nodes_.push_back(stage.node);
      program_.checks.push_back(graph_[stage.node]);
    }
  }

  std::string name_of(ir::Value value) const {
    const ir::Node& node = graph_[value];
    if (!node.origin.empty()) return node.origin;
    return node.op == ir::Op::parameter ? "copy" : std::string(describe(node.op).name);
  }

  static std::vector<ir::Value> nodes_of(const Stages& stages, const Group& group) {
    std::set<ir::Value> nodes;
    for (const Member& member : group.members) {
      const Stage& stage = stages[member.stage];
      nodes.insert(stage.inlined.begin(), stage.inlined.end());
      nodes.insert(stage.node);
    }
    return {nodes.begin(), nodes.end()};
  }

  std::vector<std::string> operators_of(std::span<const ir::Value> nodes) const {
    std::vector<std::string> names;
    for (const ir::Value node : nodes) {
      if (std::string name = name_of(node); std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
    return names;
  }

  void judge_checks_before(ir::Value node) {
    const auto count = static_cast<int>(std::ranges::lower_bound(check_nodes_, node) - check_nodes_.begin());
    if (count > judged_) program_.steps.emplace_back(Verdict{judged_ = count});
  }

  Launch lower(const Group& group, Placement& placement) const {
    LoopNests kernel;
    ir::Block body;
    if (const Stage& first = stages_[group.members.front().stage]; first.kind == Stage::Kind::mix) {
      body = tile_attention(stages_, first, kernel);
    } else {
      kernel = make_nests(stages_, settle_grid(stages_, group), placement);
      arrange_loops(kernel);
      if (find_tiled(stages_, group) != nullptr) {
        body = tile_matmul(kernel);
      } else {
        unroll_short_axes(kernel);
        vectorize(kernel);
        stage_transposes(kernel);
        body = build_loops(kernel);
      }
    }
    Launch launch = canonicalize(kernel, body);
    std::vector<ir::Value> nodes = nodes_of(stages_, group);
    launch.work = work_of(stages_, group, launch, operators_of(nodes));
    launch.work.nodes = std::move(nodes);
    return launch;
  }

  // A write goes straight to its parameter only when nothing can still fail or read the old values.
  void add_kernel(const Group& group, int turn) {
    Placement placement{needed_outside_, {}};
    for (const Member& member : group.members) {
      const int parameter = stages_[member.stage].written_parameter;
      if (parameter >= 0 && turn > last_fallible_ && turn >= last_read_[parameter])
        placement.in_place.insert(member.stage);
    }
    Launch launch = lower(group, placement);
    if (!placement.in_place.empty()) judge_checks_before(graph_.size());
    program_.steps.emplace_back(std::move(launch));
    for (const Member& member : group.members) {
      if (stages_[member.stage].written_parameter >= 0 && !placement.in_place.contains(member.stage)) {
        late_writes_.push_back(member.stage);
      }
    }
  }

  void add_late(Stage stage) {
    stages_.stages.push_back(std::move(stage));
    needed_outside_.push_back(true);
    Placement placement{needed_outside_, {}};
    program_.steps.emplace_back(lower(single(stages_, stages_.size() - 1), placement));
  }

  void add_control(const Stage& stage) {
    judge_checks_before(stage.node);
    const ir::Node& node = graph_[stage.node];
    const auto carried_end = stage.control_results.begin() + node.attributes.carried;
    std::vector<int> operands(stage.control_results.begin(), carried_end);
    for (const Read& read : stage.reads) operands.push_back(read.array);
    if (node.op == ir::Op::custom) {
      Custom custom{node.callback, operands, {carried_end, stage.control_results.end()}, {{node.attributes.message}}};
      for (const std::vector<int>* arrays : {&custom.operands, &custom.results}) {
        for (const int array : *arrays) custom.work.bytes += stages_.arrays[array].bytes();
      }
      program_.steps.emplace_back(std::move(custom));
      return;
    }
    Control control{node.op, node.attributes, std::move(operands), stage.control_results, {}, stage.node, {}};
    for (int i = 0; i < node.attributes.carried; ++i)
      control.stays.push_back(node.regions[0]->results[i] == node.regions[0]->parameters[i].value);
    if (const std::optional<SplitBody> shares = split_loop(node, stages_.machine)) {
      control.split = shares->split;
      Machine one_core = stages_.machine;
      one_core.cores.count = 1;
      for (const ir::Graph& body : shares->bodies) control.regions.push_back(fuse_body(body, control.stays, one_core));
    } else if (ir::is_loop(node.op)) {
      control.regions = {fuse_body(*node.regions[0], control.stays, stages_.machine)};
    } else {
      for (const ir::Region& region : node.regions) control.regions.push_back(fuse_once(*region));
    }
    program_.steps.emplace_back(std::move(control));
  }

  static std::shared_ptr<const Program> fuse_body(ir::Graph body, const std::vector<bool>& stays,
                                                  const Machine& machine) {
    for (auto i = std::ssize(stays); i-- > 0;) {
      if (stays[i]) body.results.erase(body.results.begin() + i);
    }
    return std::make_shared<const Program>(Fuser(body, machine).run());
  }

  std::shared_ptr<const Program> fuse_once(const ir::Graph& region) {
    std::shared_ptr<const Program>& fused = regions_[&region];
    if (!fused) fused = std::make_shared<const Program>(Fuser(region, stages_.machine).run());
    return fused;
  }

  const ir::Graph& graph_;
  Stages stages_;
  Grouping grouping_;
  std::vector<bool> needed_outside_;
  std::vector<int> last_read_;  // for each array, the last turn that reads it
  int last_fallible_ = -1;      // the last turn that checks, or runs control flow
  std::vector<ir::Value> check_nodes_;
  int judged_ = 0;
  std::vector<int> late_writes_;  // stages whose new value waits in a temporary
  std::map<const ir::Graph*, std::shared_ptr<const Program>> regions_;
  Program program_;
};

}  // namespace

ir::Graph adapt(const ir::Graph& graph, const Machine& machine) {
  return machine.lanes_are_threads ? ir::resolve_long_scatters(graph) : ir::split_k(graph);
}

Program fuse(const ir::Graph& graph, const Machine& machine) { return Fuser(adapt(graph, machine), machine).run(); }

}  // namespace braze::fusion
