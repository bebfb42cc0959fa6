// The frame around a kernel's body: its entry points, its scratch, and the loop over its grid.
#include "codegen/cuda/emit.hpp"

#include <ranges>

#include "codegen/cuda/spelling.hpp"
#include "codegen/cuda/statements.hpp"

namespace braze::codegen::cuda {
namespace {

using Form = ir::GpuSchedule::Form;
using Role = ir::Buffer::Role;

struct Parameter {
  std::string type, name;
};

/// Only what is not written is restricted, since that lets the compiler move accesses across a barrier.
std::string declare(std::span<const Parameter> parameters) {
  return support::join(parameters, [](const Parameter& each) {
    return fmt::format("{} {}{}", each.type, each.type.starts_with("const") ? "__restrict__ " : "", each.name);
  });
}

class Emitter {
 public:
  explicit Emitter(const ir::Kernel& kernel) : kernel_(kernel), schedule_(kernel.on_gpu()), body_(kernel, code_) {}

  std::string run() {
    const std::vector<Parameter> parameters = list_parameters();
    code_.line("template <int pack>");
    code_.open("BRAZE_INLINE void run({})", declare(parameters));
    if (schedule_.stops_on_failure) code_.line("if (failure->failed) return;");
    write_tasks();
    code_.close();
    write_entry(ir::GpuSchedule::plain_entry, 1, parameters);
    if (schedule_.pack > 1) write_entry(ir::GpuSchedule::packed_entry, schedule_.pack, parameters);
    return code_.text();
  }

 private:
  std::vector<Parameter> list_parameters() const {
    std::vector<Parameter> parameters;
    for (const ir::Buffer& buffer : kernel_.buffers) {
      const std::string_view element = buffer.role == Role::report ? "Report" : stored_type(buffer.stored_dtype());
      parameters.push_back({fmt::format("{}{}*", buffer.role == Role::input ? "const " : "", element),
                            fmt::format("{}{}", buffer.role == Role::scratch ? "all_of_b" : "b", parameters.size())});
    }
    for (size_t i = 0; i < kernel_.scalars.size(); ++i) parameters.push_back({"i64", fmt::format("s{}", i)});
    parameters.push_back({"const Report*", "failure"});
    return parameters;
  }

  void write_entry(std::string_view name, int pack, std::span<const Parameter> parameters) {
    code_.line("");
    code_.open("extern \"C\" __global__ void __launch_bounds__({}) {}({})", schedule_.block, name,
               schedule_.takes_table ? "const i64* table" : declare(parameters));
    code_.line("run<{}>({});", pack, support::join(parameters, [&](const Parameter& each) {
                 return schedule_.takes_table ? fmt::format("({})table[{}]", each.type, &each - parameters.data())
                                              : each.name;
               }));
    code_.close();
  }

  void write_tasks() {
    const std::string_view type = counter_type(schedule_.tasks);
    const bool is_packed = schedule_.form == Form::threads && schedule_.pack > 1;
    if (schedule_.form == Form::teams) code_.line("constexpr int team = {};", schedule_.team);
    if (schedule_.form != Form::threads)
      code_.line("const int lane = threadIdx.x % {};", schedule_.form == Form::teams ? "team" : "warp");
    code_.line("const {0} start = blockIdx.x * {1} + threadIdx.x / {2}, step = gridDim.x * {1};", type,
               schedule_.tasks_per_block(), schedule_.block / schedule_.tasks_per_block());
    declare_scratch();
    code_.open("for ({} task = start; task < ({}){}; task += step)", type, spell(schedule_.tasks),
               is_packed ? " / pack" : "");
    locate_task(type, is_packed);
    if (schedule_.form == Form::tiles) {
      write_tile();
    } else if (is_packed) {
      body_.write_packed_points();
    } else {
      body_.write_point();
    }
    code_.close();
  }

  void declare_scratch() {
    const bool has_teams = schedule_.form == Form::teams;
    for (int id = 0; id < std::ssize(kernel_.buffers); ++id) {
      const ir::Buffer& buffer = kernel_.buffers[id];
      if (buffer.role != Role::scratch) continue;
      const std::string_view type = stored_type(buffer.dtype);
      const std::string pitch = spell(ir::scratch_pitch(buffer.elements, buffer.dtype));
      if (!schedule_.scratch_is_on_chip) {
        code_.line("{0}* const b{1} = all_of_b{1} + i64(start){2};", type, id, has_teams ? " * (" + pitch + ")" : "");
      } else if (has_teams) {
        code_.line("alignas(16) __shared__ {} shared{}[{}][{}];", type, id, schedule_.tasks_per_block(), pitch);
        code_.line("{0}* const b{1} = shared{1}[threadIdx.x / team];", type, id);
      } else {
        code_.line("{} b{}[{}];", type, id, spell(ir::max(buffer.elements, 1)));
      }
    }
  }

  /// Defines the axes of the grid, or where its pack or its tile starts along them.
  void locate_task(std::string_view type, bool is_packed) {
    if (kernel_.grid.empty()) return;
    code_.line("{} rest = task;", type);
    for (const ir::Axis& axis : std::views::reverse(kernel_.grid)) {
      const bool has_packs = is_packed && &axis == &kernel_.grid.back();
      const bool has_tiles = schedule_.cuts(axis.id);
      const std::string count = has_packs ? fmt::format("({}) / pack", spell(axis.extent))
                                          : spell(has_tiles ? ir::ceildiv(axis.extent, ir::warp) : axis.extent);
      const std::string digit =
          &axis == &kernel_.grid.front() ? "rest" : fmt::format("take_digit<{}>(rest, {})", type, count);
      const std::string_view own_type = counter_type(axis.extent);
      if (has_packs) {
        code_.line("const {0} first = {0}({1}) * pack;", own_type, digit);
      } else if (has_tiles) {
        code_.line("const {0} corner{1} = {0}({2}) * warp;", own_type, axis.id, digit);
      } else {
        code_.line("const {} axis{} = {};", own_type, axis.id, digit);
      }
    }
  }

  void write_tile() {
    const ir::Axis& last = kernel_.grid.back();
    const ir::Axis& other = *std::ranges::find(kernel_.grid, schedule_.tiled_axes.front(), &ir::Axis::id);
    auto loads = std::views::filter(kernel_.body,
                                    [](const ir::Statement& s) { return s.form == ir::Statement::Form::transposed; });
    // The spare column spreads a column of the tile over all banks.
    for (const ir::Statement& load : loads)
      code_.line("__shared__ {} tile{}[warp][warp + 1];", stored_type(load.dtype), load.result);
    sweep_tile(other, last, [&] {
      for (const ir::Statement& load : loads) code_.line("tile{}[row][lane] = {};", load.result, body_.element(load));
    });
    sweep_tile(last, other, [&] { body_.write_point(); });
  }

  void sweep_tile(const ir::Axis& across, const ir::Axis& down, const std::function<void()>& write_element) {
    code_.open("for (int row = threadIdx.x / warp; row < warp; row += {})", schedule_.block / ir::warp);
    code_.line("const auto axis{0} = corner{0} + lane;", across.id);
    code_.line("const auto axis{0} = corner{0} + row;", down.id);
    code_.open("if (axis{} < {} && axis{} < {})", across.id, spell(across.extent), down.id, spell(down.extent));
    write_element();
    code_.close();
    code_.close();
    code_.line("__syncthreads();");
  }

  const ir::Kernel& kernel_;
  const ir::GpuSchedule& schedule_;
  Code code_;
  StatementWriter body_;
};

}  // namespace

std::string emit(const ir::Kernel& kernel) { return Emitter(kernel).run(); }

}  // namespace braze::codegen::cuda
