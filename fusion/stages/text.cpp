#include <ranges>

#include "fusion/stages/stage.hpp"
#include "ir/plan/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

std::string spell(int array, const ir::Index& index) { return fmt::format("a{}{}", array, ir::to_string(index)); }

std::string heading_of(const Stage& stage) {
  if (stage.is<Routine>())
    return "routine" + ir::Syntax::print(stage.as<Routine>(), [](ir::Syntax& io, Routine& call) { syntax(io, call); });
  auto name = [](int array) { return fmt::format("a{}", array); };
  if (stage.is<Control>())
    return fmt::format("control({}) -> {}", support::join(stage.reads | std::views::transform(&Read::array), name),
                       support::join(stage.outputs(), name));
  constexpr std::array kinds{"map", "reduce", "matmul", "attention", "scatter", "check"};
  std::string text = kinds[stage.kind.index()];
  if (stage.is<Reduce, Scatter>()) text += fmt::format(".{}", to_string(stage.combine()));
  for (const StageAxis& axis : stage.axes) {
    text += fmt::format("{} i{} < {}{}{}", &axis == stage.axes.data() ? " over" : ",", &axis - stage.axes.data(),
                        to_string(axis.extent), axis.is_reduced() ? " reduced" : "", axis.is_serial ? " serial" : "");
  }
  return text;
}

}  // namespace

std::string print(const Stage& stage) {
  std::string text = heading_of(stage);
  if (!stage.after.empty()) text += " after " + support::join(stage.after);
  if (stage.is<Routine, Control>()) return text + '\n';
  for (const Read& read : stage.reads)
    text += fmt::format("\n  b{} is {}", &read - stage.reads.data(), spell(read.array, read.index));
  text += '\n' + ir::Syntax::print(stage.body, [](ir::Syntax& io, ir::Block& body) { syntax(io, body); }).substr(1);
  if (stage.array >= 0) text += fmt::format(" v{} to {}", stage.value, spell(stage.array, stage.destination));
  if (stage.written_parameter() >= 0) text += " for " + spell(stage.written_parameter(), stage.as<Map>().write->index);
  return text + '\n';
}

std::string print(const Stages& stages) {
  std::string text;
  for (const ir::Array& array : stages.arrays) {
    text += fmt::format("a{}: {}\n", &array - stages.arrays.data(),
                        ir::Syntax::print(array, [](ir::Syntax& io, ir::Array& each) { syntax(io, each); }));
  }
  for (int id = 0; id < stages.size(); ++id) text += fmt::format("stage {}: {}", id, print(stages[id]));
  for (const Stage& stage : stages.deferred) text += "deferred: " + print(stage);
  return text;
}

}  // namespace braze::fusion
