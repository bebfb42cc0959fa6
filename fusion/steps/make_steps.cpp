#include <algorithm>
#include <set>

#include <utility>
#include "fusion/problems/problems.hpp"
#include "fusion/steps/steps.hpp"
#include "fusion/steps/work.hpp"

namespace braze::fusion {
namespace {

/// Takes a write's value from its stage's array to its parameter.
Stage make_copy_back(const Stage& write, DType dtype) {
  const Read& place = write.as<Map>().write.value();
  return {.node = write.node,
          .reads = {{write.array, write.destination}},
          .axes = write.axes,
          .body = {{.kind = ir::Statement::Kind::load, .result = 0, .dtype = dtype, .buffer = 0}},
          .array = place.array,
          .destination = place.index,
          .value = 0};
}

class StepMaker {
 public:
  StepMaker(Unit& unit, std::vector<LoopNests>& nests)
      : unit_(unit), graph_(unit.graph), stages_(unit.stages), nests_(nests) {
    survey();
  }

  ir::Function run() {
    std::vector<int> step_of(stages_.size());
    for (int rank = 0; rank < std::ssize(unit_.grouping.groups); ++rank) {
      const Group& group = unit_.grouping.groups[rank];
      if (const Stage& stage = stages_[group.members.front().stage]; stage.is<Control>()) {
        add_control(stage);
      } else if (stage.is<Routine>()) {
        add({stage.as<Routine>(), work_of_call(stages_, stage, name_of(stage.node))}, {stage.node});
      } else {
        add_kernel(group, rank);
      }
      for (const Member& member : group.members) step_of[member.stage] = static_cast<int>(function_.steps.size()) - 1;
    }
    test_checks_before(graph_.size());
    for (Stage& stage : std::exchange(stages_.deferred, {})) {
      stages_.stages.push_back(std::move(stage));
      needed_outside_.push_back(true);
      const Group alone = single(stages_, stages_.size() - 1);
      Placement placement{needed_outside_, {}};
      add_launch(alone, make_nests(stages_, settle_grid(stages_, alone), placement));
    }
    for (const auto& [producer, consumer, reason] : unit_.grouping.cuts) {
      function_.refusals.push_back({name_of(stages_[producer].node), name_of(stages_[consumer].node),
                                    std::string(reason), step_of[producer], step_of[consumer]});
    }
    function_.arrays = std::move(stages_.arrays);
    return std::move(function_);
  }

 private:
  void survey() {
    needed_outside_.resize(stages_.size());
    last_read_.assign(stages_.arrays.size(), -1);
    for (const Grouping::Cut& cut : unit_.grouping.cuts) needed_outside_[cut.producer] = true;
    for (const Stage& stage : stages_.deferred) {
      for (const Read& read : stage.reads) needed_outside_[read.producer] = true;
    }
    for (int rank = 0; rank < std::ssize(unit_.grouping.groups); ++rank) {
      for (const Member& member : unit_.grouping.groups[rank].members) {
        for (const Read& read : stages_[member.stage].reads) last_read_[read.array] = rank;
        if (stages_[member.stage].can_fail()) last_fallible_ = rank;
      }
    }
    std::vector<bool> is_updated_later(stages_.arrays.size());
    for (int id = stages_.size(); id-- > 0;) {
      for (const int array : stages_[id].outputs()) {
        if (is_updated_later[array] || stages_.arrays[array].role == ir::Array::Role::result ||
            stages_[id].written_parameter() >= 0)
          needed_outside_[id] = true;
        is_updated_later[array] = true;
      }
    }
    for (const Stage& stage : stages_.stages) {
      if (!stage.is<Check>()) continue;
      check_nodes_.push_back(stage.node);
      function_.checks.push_back(check_of(graph_[stage.node]));
    }
  }

  std::string name_of(ir::Value value) const {
    const ir::Node& node = graph_[value];
    if (!node.origin.empty()) return node.origin;
    return node.op == ir::Op::parameter ? "copy" : std::string(describe(node.op).name);
  }

  void add(ir::Step step, std::vector<ir::Value> nodes = {}) {
    function_.steps.push_back(std::move(step));
    unit_.nodes.push_back(std::move(nodes));
  }

  void test_checks_before(ir::Value node) {
    const auto count = static_cast<int>(std::ranges::lower_bound(check_nodes_, node) - check_nodes_.begin());
    if (count > tested_) add({ir::TestChecks{tested_ = count}});
  }

  void add_launch(const Group& group, LoopNests nests) {
    std::set<ir::Value> nodes;
    for (const Member& member : group.members) {
      const Stage& stage = stages_[member.stage];
      nodes.insert(stage.inlined.begin(), stage.inlined.end());
      nodes.insert(stage.node);
    }
    ir::Work work = work_of(stages_, group, nests);
    for (const ir::Value node : nodes) {
      std::string name = name_of(node);
      if (std::ranges::count(work.operators, name) == 0) work.operators.push_back(std::move(name));
    }
    add({ir::Launch{static_cast<int>(nests_.size())}, std::move(work)}, {nodes.begin(), nodes.end()});
    nests_.push_back(std::move(nests));
  }

  // A parameter is not updated as other arrays are (stages/versions.hpp), since a check that fails later must find it
  // unchanged. So a write goes straight there only if, in this order of groups, nothing can still fail or read the old
  // values. Else it is deferred.
  void add_kernel(const Group& group, int rank) {
    Placement placement{needed_outside_, {}};
    for (const Member& member : group.members) {
      const int parameter = stages_[member.stage].written_parameter();
      if (parameter >= 0 && rank > last_fallible_ && rank >= last_read_[parameter])
        placement.in_place.insert(member.stage);
    }
    LoopNests nests = make_nests(stages_, settle_grid(stages_, group), placement);
    if (!placement.in_place.empty()) test_checks_before(graph_.size());
    add_launch(group, std::move(nests));
    for (const Member& member : group.members) {
      const Stage& stage = stages_[member.stage];
      if (stage.written_parameter() >= 0 && !placement.in_place.contains(member.stage))
        stages_.deferred.insert(stages_.deferred.begin() + copies_back_++,
                                make_copy_back(stage, stages_.arrays[stage.array].type.dtype));
    }
  }

  void add_control(const Stage& stage) {
    test_checks_before(stage.node);
    const ir::Node& node = graph_[stage.node];
    const std::vector<int>& results = stage.as<Control>().results;
    const auto carried_end = results.begin() + node.attributes.carried;
    std::vector<int> operands(results.begin(), carried_end);
    for (const Read& read : stage.reads) operands.push_back(read.array);
    if (node.op == ir::Op::custom) {
      return add({ir::Custom{node.effect, std::move(operands), {carried_end, results.end()}},
                  work_of_call(stages_, stage, node.attributes.message)});
    }
    ir::Control control = unit_.controls.at(stage.node);
    control.operands = std::move(operands);
    control.results = results;
    add({std::move(control), {{name_of(stage.node)}}});
  }

  Unit& unit_;
  const ir::Graph& graph_;
  Stages& stages_;
  std::vector<LoopNests>& nests_;
  std::vector<bool> needed_outside_;
  std::vector<int> last_read_;  // for each array, the rank of the last group that reads it
  int last_fallible_ = -1;      // of the last that checks, or runs control flow
  std::vector<ir::Value> check_nodes_;
  int tested_ = 0;
  int copies_back_ = 0;  // they go before the scatters that are deferred
  ir::Function function_;
};

}  // namespace

void make_steps(Program& program) {
  for (Unit& unit : program.units) {
    program.plan.functions.push_back(unit.problems
                                         ? write_problems(unit.graph, *unit.problems, unit.target, program.nests)
                                         : StepMaker(unit, program.nests).run());
    unit.nodes.resize(program.plan.functions.back().steps.size());
  }
}

}  // namespace braze::fusion
