// `run`.
#include <algorithm>
#include <set>
#include <sstream>

#include "braze/autodiff.hpp"
#include "braze/ops.hpp"
#include "braze/profiler.hpp"
#include "braze/settings.hpp"

#include "frontend/files/formats.hpp"
#include "frontend/files/npy.hpp"
#include "frontend/jit/saving/saved_trace.hpp"
#include "ir/text/text.hpp"
#include "json.hpp"
#include "runtime/host/settings.hpp"
#include "terminal.hpp"
#include "trace/source.hpp"

namespace braze::tools {
namespace {

namespace fs = std::filesystem;
// After the first, which fills the caches. Enough to even out noise.
constexpr int profiled_runs = 10;

bool is_npy(const fs::path& file) { return frontend::extension_of(file) == ".npy"; }

/// Before anything runs, so that a slip costs no time.
void require_fitting_files(const std::vector<fs::path>& files, size_t output_count, const fs::path& trace) {
  std::set<fs::path> distinct;
  for (const fs::path& file : files) {
    frontend::require_outside_trace(file, trace);
    if (!distinct.insert(fs::weakly_canonical(fs::absolute(file))).second)
      support::fail("{} is given for two outputs", file.string());
  }
  const std::string first = files.size() == 1 ? frontend::extension_of(files[0]) : "";
  if (files.empty() || first == ".safetensors" || first == ".npz") return;
  if (files.size() != output_count || !std::ranges::all_of(files, is_npy))
    support::fail("it has {}. Give --output one .safetensors or .npz file, or one .npy file for each.",
                  counted(static_cast<int64_t>(output_count), "output"));
}

/// None replaces an older file until all are on the disk.
void write_outputs(const std::vector<fs::path>& files, const Outputs& outputs) {
  if (files.size() == 1 && !is_npy(files[0]))
    return frontend::write_archive(files[0], {{outputs.begin(), outputs.end()}});
  std::deque<frontend::NewFile> made;
  for (size_t i = 0; i < files.size(); ++i) {
    frontend::write_npy(made.emplace_back(files[i]), outputs[i].second, ir::quote_name(outputs[i].first));
    made.back().stage();
  }
  for (frontend::NewFile& file : made) file.publish();
}

std::string text_of(const auto& value) { return (std::ostringstream() << value).str(); }

Json to_json(const Outputs& outputs, const Profiler* profiler) {
  Json json{{"outputs", Json::array()}};
  for (const auto& [name, tensor] : outputs) {
    std::vector<int64_t> sizes;
    for (const Dim& size : tensor.shape()) sizes.push_back(static_cast<int64_t>(size));
    json["outputs"].push_back({{"name", name}, {"dtype", to_string(tensor.dtype())}, {"shape", sizes}});
  }
  if (profiler == nullptr) return json;
  json["profile"] = Json::array();
  for (const auto& [function, operators, calls, seconds, bytes, flops] : profiler->kernels())
    json["profile"].push_back(
        {{"operators", operators}, {"calls", calls}, {"seconds", seconds}, {"bytes", bytes}, {"flops", flops}});
  return json;
}

void print_outputs(const Outputs& outputs, const std::vector<fs::path>& files) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, tensor] = outputs[i];
    const std::string rest =
        files.empty() ? "= " + text_of(tensor) : "is in " + files[std::min(i, files.size() - 1)].string();
    print_line(paint(Style::bold, printable(name)) + ' ' + printable_lines(rest));
  }
}

}  // namespace

bool run_trace(const TraceOptions& trace, const RunOptions& options) {
  const auto [result_count, call, written] = open_to_run(trace, options);
  require_fitting_files(options.outputs, result_count + written.size(), trace.file);
  const auto originals = options.profiles ? tree_map(clone, written) : std::map<std::string, Tensor>();

  if (options.checks) set_check(true);
  Outputs outputs = call();
  for (auto& [name, result] : outputs) result = result.to(cpu);
  set_check(false);
  for (const auto& [name, tensor] : written) outputs.emplace_back(name, clone(tensor).to(cpu));
  const bool agrees = runtime::Settings::get().failed_checks == 0;
  write_outputs(options.outputs, outputs);

  std::optional<Profiler> profiler;
  if (options.profiles) profiler.emplace();
  for (int run = 0; options.profiles && run < profiled_runs; ++run) {
    {
      const Profiler aside;  // so that these copies do not count
      for (const auto& [name, original] : originals) Tensor(written.at(name)).copy_(original);
    }
    call();
  }

  if (trace.as_json) {
    Json json = to_json(outputs, profiler ? &*profiler : nullptr);
    if (options.checks) json["agrees_with_interpreter"] = agrees;
    print_json(std::move(json));
    return agrees;
  }
  print_outputs(outputs, options.outputs);
  if (options.checks)
    print_line(agrees ? paint(Style::good, "The interpreter agrees.")
                      : paint(Style::bad, "The interpreter disagrees."));
  if (profiler) print(printable_lines('\n' + text_of(*profiler)));
  return agrees;
}

}  // namespace braze::tools
