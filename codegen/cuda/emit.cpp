// The frame around a kernel's body: its entry points, its scratch, and the loop over its grid.
#include "codegen/cuda/emit.hpp"

#include <ranges>

#include "codegen/cuda/spelling.hpp"
#include "codegen/cuda/statements.hpp"
#include "codegen_sources.hpp"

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
    return fmt::format("{} {}{}", each.type,
                       each.type.starts_with("const") && each.type.ends_with('*') ? "__restrict__ " : "", each.name);
  });
}

/// Of one entry point. Each has the whole body, since NVRTC takes exponential time over a device function whose values
/// are read more than once.
class Emitter {
 public:
  Emitter(const ir::Kernel& kernel, bool is_aligned)
      : kernel_(kernel), schedule_(kernel.on_gpu()), is_aligned_(is_aligned), body_(kernel, code_, is_aligned) {}

  std::string run() {
    const std::vector<Parameter> parameters = list_parameters();
    code_.open("extern \"C\" __global__ void __launch_bounds__({}) {}({})", schedule_.block,
               is_aligned_ ? ir::GpuSchedule::packed_entry : ir::GpuSchedule::plain_entry,
               schedule_.takes_table ? "const i64* table" : declare(parameters));
    for (size_t i = 0; schedule_.takes_table && i < parameters.size(); ++i)
      code_.line("{} = ({})table[{}];", declare(std::span(parameters).subspan(i, 1)), parameters[i].type, i);
    if (schedule_.stops_on_failure) code_.line("if (failure->failed) return;");
    write_tasks();
    code_.close();
    return code_.text();
  }

 private:
  std::vector<Parameter> list_parameters() const {
    std::vector<Parameter> parameters;
    for (const ir::Buffer& buffer : kernel_.buffers) {
      const std::string_view element = buffer.role == Role::report ? "Report" : stored_type(buffer.stored_dtype());
      parameters.push_back(
          {fmt::format("{}{}{}", buffer.role == Role::input ? "const " : "", element, buffer.is_by_value ? "" : "*"),
           fmt::format("{}{}", buffer.role == Role::scratch ? "all_of_b" : "b", parameters.size())});
    }
    for (size_t i = 0; i < kernel_.scalars.size(); ++i) parameters.push_back({"i64", fmt::format("s{}", i)});
    parameters.push_back({"const Report*", "failure"});
    return parameters;
  }

  void write_tasks() {
    const std::string_view type = counter_type(schedule_.tasks);
    if (schedule_.form == Form::teams) {
      code_.line("constexpr int team = {};", schedule_.team);
      code_.line("Turn turn;");
    }
    if (schedule_.form != Form::threads)
      code_.line("const int lane = threadIdx.x % {};", schedule_.form == Form::teams ? "team" : "warp");
    code_.line("const {0} start = blockIdx.x * {1} + threadIdx.x / {2}, step = gridDim.x * {1};", type,
               schedule_.tasks_per_block(), schedule_.block / schedule_.tasks_per_block());
    declare_scratch();
    code_.open("for ({} task = start; task < {}; task += step)", type,
               spell(is_aligned_ ? schedule_.packed_tasks : schedule_.tasks));
    locate_task(type);
    if (body_.is_skewed()) define_skew();
    if (schedule_.form == Form::tiles) {
      write_tile();
    } else if (!kernel_.grid.empty() && kernel_.grid.back().unroll > 1) {
      code_.line("const auto first = pack * {}{};", kernel_.grid.back().unroll, body_.is_skewed() ? " - skew" : "");
      body_.write_packed_points();
    } else {
      body_.write_point();
    }
    code_.close();
  }

  /// From where the buffer's first row at this point starts.
  void define_skew() {
    std::optional<std::pair<ir::Expr, int>> found;
    auto look_in = [&](const ir::Axis& axis, const ir::Block& body) {
      for (const ir::Statement& each : body) {
        if (!found && each.form == ir::Statement::Form::packed && each.buffer == schedule_.skewed_by)
          found = {each.offset, axis.unroll};
      }
    };
    if (schedule_.form == Form::threads) look_in(kernel_.grid.back(), kernel_.body);
    ir::for_each_statement(kernel_.body, [&](const ir::Statement& loop) { look_in(loop.axis, loop.body); });
    const ir::Expr start = ir::substitute(found.value().first, [&](const ir::Atom& atom) -> std::optional<ir::Expr> {
      auto is_located = [&](const ir::Axis& axis) { return axis.id == atom.id && axis.unroll == 0; };
      if (atom.kind != ir::AtomKind::axis || std::ranges::any_of(kernel_.grid, is_located)) return std::nullopt;
      return 0;
    });
    code_.line("const int skew = skew_of<{}>(b{} + ({}));", found.value().second, schedule_.skewed_by, spell(start));
  }

  void declare_scratch() {
    const bool has_teams = schedule_.form == Form::teams;
    for (int id = 0; id < std::ssize(kernel_.buffers); ++id) {
      const ir::Buffer& buffer = kernel_.buffers[id];
      if (buffer.role != Role::scratch || buffer.registers > 0) continue;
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

  /// Defines the axes of the grid, or its pack, or where its tile starts along them.
  void locate_task(std::string_view type) {
    if (kernel_.grid.empty()) return;
    code_.line("{} rest = task;", type);
    for (const ir::Axis& axis : std::views::reverse(kernel_.grid)) {
      const bool has_tiles = schedule_.cuts(axis.id);
      const std::string count =
          spell(has_tiles ? ir::ceildiv(axis.extent, ir::warp) : ir::packs_along(axis, body_.is_skewed()));
      const std::string digit =
          &axis == &kernel_.grid.front() ? "rest" : fmt::format("take_digit<{}>(rest, {})", type, count);
      const std::string_view own_type = counter_type(axis.extent);
      if (axis.unroll > 1) {
        code_.line("const {} pack = {};", own_type, digit);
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
  bool is_aligned_;
  Code code_;
  StatementWriter body_;
};

}  // namespace

std::string emit(const ir::Kernel& kernel) {
  return (uses_tensor_cores(kernel.body) ? std::string(tensor_cores_cuh) : "") + Emitter(kernel, false).run() +
         (kernel.on_gpu().pack > 1 ? Emitter(kernel, true).run() : "");
}

}  // namespace braze::codegen::cuda
