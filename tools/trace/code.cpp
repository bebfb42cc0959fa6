// `compile`.
#include <regex>

#include "codegen/cpu/compile.hpp"
#include "codegen/cuda/emit.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "driver/host.hpp"
#include "frontend/jit/saving/saved_trace.hpp"
#include "ir/text/text.hpp"
#include "runtime/program/arguments.hpp"
#include "runtime/program/file.hpp"
#include "support/byte_count.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"
#include "trace/report.hpp"
#include "trace/source.hpp"

namespace braze::tools {
namespace {

struct Compiled {
  std::string summary, code;
};

Compiled compile_for_cpu(const ir::Kernel& kernel, std::string_view emit) {
  const auto [object, bitcode] = compile(kernel, driver::host().processor, "kernel");
  Compiled result{fmt::format("{} bytes of object code", object.size()), ""};
  if (!emit.empty())
    result.code = emit == "source" ? codegen::cpu::to_llvm_ir(bitcode) : codegen::cpu::to_assembly(bitcode);
  return result;
}

Compiled compile_for_gpu(const ir::Kernel& kernel, codegen::cuda::Target target, std::string_view emit) {
  const std::string source = codegen::cuda::emit(kernel);
  const codegen::cuda::Compiled made = compile(source, target);
  Compiled result{
      fmt::format("{} threads a block, {} registers, {} bytes shared, {} bytes spilled", kernel.on_gpu().block,
                  made.most("registers"), made.most("bytes smem"), made.spilled_bytes()),
      ""};
  if (!emit.empty()) result.code = emit == "source" ? source : made.ptx;
  return result;
}

std::optional<codegen::cuda::Target> find_gpu_target(const std::string& name) {
  if (name == "cpu") return std::nullopt;
  std::smatch number;
  if (!std::regex_match(name, number, std::regex("sm_(\\d{2,3})")))
    support::fail("the target must be cpu, or an architecture such as sm_80, and is {}", ir::quote_name(name));
  const codegen::cuda::Target target = codegen::cuda::target_for(std::stoi(number[1]));
  if (target.is_virtual)
    support::fail("this NVRTC does not know {}. The one before it is sm_{}.", name, target.capability);
  return target;
}

// The headings are comments, so that the whole can be read as the code between them.
void print_kernels(const TraceReport& report, std::optional<codegen::cuda::Target> gpu, const std::string& emit) {
  const char* cpu_comment = emit == "source" ? ";" : "#";
  const char* comment = gpu || emit.empty() ? "//" : cpu_comment;
  for (const TraceReport::Section& section : report.sections()) {
    for (const TraceReport::Step& step : section.steps) {
      const std::string heading = printable(
          fmt::format("{} {} ({})", comment, step.title(), support::join(step.work.operators, ir::quote_name)));
      if (step.kernel != nullptr) {
        const auto [summary, code] =
            gpu ? compile_for_gpu(*step.kernel, *gpu, emit) : compile_for_cpu(*step.kernel, emit);
        print(fmt::format("{}: {}\n{}", heading, summary, code));
      } else {
        print_line(heading);
      }
    }
  }
}

}  // namespace

void compile_trace(TraceOptions trace, const CompileOptions& options) {
  support::require(options.targets.size() <= 1 && options.example.inputs.empty(),
                   "several targets and example inputs are for a program, which --output names");
  const std::optional<codegen::cuda::Target> gpu =
      find_gpu_target(options.targets.empty() ? "cpu" : options.targets.front());
  trace.device = gpu ? "cuda" : "cpu";
  const std::vector<ir::Graph> phases = open_to_lower(trace);
  if (gpu && options.emit == "source") print(codegen::cuda::prelude());
  for (const ir::Graph& phase : phases)
    print_kernels(TraceReport(phase, gpu ? driver::OtherGpu{gpu->capability} : driver::OtherGpu()), gpu, options.emit);
}

void compile_program(const TraceOptions& trace, const CompileOptions& options) {
  frontend::require_outside_trace(options.output, trace.file);
  auto [snapshots, chosen] = open_to_export(trace, options.example);
  chosen.targets = options.targets;
  chosen.cores = options.cores.value_or(chosen.cores);
  detail::write_program(options.output, chosen, snapshots);
  const ir::Manifest manifest = runtime::ProgramFile(options.output).manifest;
  print_line(printable(
      fmt::format("Wrote {}: {} for {}", options.output.string(),
                  support::format_byte_count(static_cast<int64_t>(std::filesystem::file_size(options.output))),
                  support::join(manifest.variants, std::mem_fn(&ir::Manifest::Variant::target)))));
  print_line(
      printable(fmt::format("It takes ({})", support::join(runtime::SignatureMatcher(manifest, cpu).describe()))));
  for (const ir::Condition& condition : manifest.signatures.back().conditions)
    print_line(printable("  with " + condition.otherwise));
}

}  // namespace braze::tools
