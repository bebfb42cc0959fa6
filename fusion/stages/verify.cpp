#include <algorithm>

#include "fusion/stages/stage.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

using support::require;

void verify_body(const Stages& stages, const Stage& stage) {
  ir::Value defined = 0;
  auto verify_expr = [&](const ir::Expr& expr) {
    ir::for_each_atom(expr, [&](const ir::Atom& atom) {
      require(atom.kind != ir::AtomKind::axis || atom.id < std::ssize(stage.axes), "it uses an axis that it lacks");
      require(atom.kind != ir::AtomKind::loaded || atom.id < defined, "an index uses a value before it is defined");
    });
  };
  auto verify_index = [&](int array, const ir::Index& index) {
    require(std::ssize(index) == stages.arrays[array].type.rank(), "an index has a wrong number of coordinates");
    std::ranges::for_each(index, verify_expr);
  };
  for (const ir::Statement& statement : stage.body) {
    ir::for_each_input(statement, [&](ir::Value input) { require(input < defined, "it uses a value too early"); });
    verify_expr(statement.offset);
    if (statement.kind == ir::Statement::Kind::load) {
      require(statement.buffer < std::ssize(stage.reads), "a load has no read");
      const Read& read = stage.reads[statement.buffer];
      require(statement.dtype == stages.arrays[read.array].type.dtype, "a load has another dtype than its array");
      verify_index(read.array, read.index);
    }
    ++defined;
  }
  if (stage.array < 0) return;
  verify_index(stage.array, stage.destination);
  require(stage.value < defined && stage.body[stage.value].dtype == stages.arrays[stage.array].type.dtype,
          "its value does not suit its array");
}

}  // namespace

void verify(const Stages& stages, std::string_view maker) {
  std::vector<int> writers(stages.arrays.size(), -1);
  for (int id = 0; id < stages.size(); ++id) {
    const Stage& stage = stages[id];
    try {
      for (const auto& [array, index, producer] : stage.reads) {
        const ir::Array& read = stages.arrays.at(array);
        require(producer == writers[array], "it reads a version of an array that is not the latest");
        require(producer >= 0 || read.role == ir::Array::Role::parameter || read.type.elements() == 0,
                "it reads an array that nothing has written");
      }
      require(std::ranges::all_of(stage.after, [&](int other) { return other < id; }), "it waits for a later stage");
      verify_body(stages, stage);
    } catch (const Error& error) {
      support::internal_error(fmt::format("{} made a faulty stage {}: {}", maker, id, error.what()));
    }
    for (const int array : stage.outputs()) writers[array] = id;
  }
}

}  // namespace braze::fusion
