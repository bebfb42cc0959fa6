// `cache show`.
#include <algorithm>

#include "cache/index.hpp"
#include "codegen/cpu/compile.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "commands.hpp"
#include "json.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

std::string code_of(const driver::KernelRecord& kernel, std::string_view form) {
  if (form == "kernels") return kernel.text;
  const bool is_for_gpu = kernel.bitcode.empty();
  if (is_for_gpu != (form == "cuda" || form == "ptx"))
    support::fail("the code is for {}, so it has {}", kernel.target,
                  is_for_gpu ? "--cuda and --ptx" : "--llvm and --assembly");
  if (is_for_gpu) return form == "cuda" ? kernel.source : kernel.ptx;
  return form == "llvm" ? codegen::cpu::to_llvm_ir(kernel.bitcode) : codegen::cpu::to_assembly(kernel.bitcode);
}

/// Headings are comments, so that the output of one form can be saved and used.
std::string_view comment_in(std::string_view form) {
  if (form == "llvm") return ";";
  return form == "cuda" || form == "ptx" ? "//" : "#";
}

void print_as_json(const LoadedEntry& entry, bool has_trace, const std::vector<std::string>& forms) {
  Json json{{"id", entry.file.id}};
  if (entry.function) json.update({{"function", entry.function->name}, {"signature", entry.function->signature}});
  if (entry.function && has_trace) json["trace"] = entry.function->trace;
  Json& kernels = json["kernels"] = Json::array();
  for (const auto& [id, operators] : entry.kernel_names) {
    const auto found = entry.kernels.find(id);
    Json& kernel =
        kernels.emplace_back(Json{{"id", id}, {"operators", operators}, {"cached", found != entry.kernels.end()}});
    if (found == entry.kernels.end()) continue;
    kernel.update({{"target", found->second.target}, {"compile_seconds", found->second.compile_seconds}});
    for (const std::string& form : forms) kernel[form == "kernels" ? "code" : form] = code_of(found->second, form);
  }
  print_json(std::move(json));
}

}  // namespace

void show_entry(const CacheOptions& cache, const std::string& prefix, std::vector<std::string> forms) {
  const LoadedEntry entry(cache.directory, prefix);
  const bool asks_for_trace = std::erase(forms, "trace") > 0;
  if (asks_for_trace && !entry.function) support::fail("{} is a kernel, which has no trace", short_id(entry.file.id));
  const bool has_trace = asks_for_trace || forms.empty();
  if (forms.empty() && !asks_for_trace) forms = {"kernels"};
  if (cache.as_json) return print_as_json(entry, has_trace, forms);

  std::string text;  // gathered first, so that a form that is missing prints nothing
  if (entry.function && has_trace) {
    text +=
        paint(Style::bold, printable(fmt::format("# {}{}", entry.function->name, entry.function->signature))) + '\n';
    text += printable_lines(entry.function->trace);
  }
  for (const std::string& form : forms) {
    if (form == "cuda") text += codegen::cuda::prelude();
    for (const auto& [id, operators] : entry.kernel_names) {
      const auto found = entry.kernels.find(id);
      const std::string heading = fmt::format("{} kernel {}{}{}", comment_in(form), short_id(id),
                                              operators.empty() ? "" : ": ", support::join(operators));
      text += (text.empty() ? "" : "\n") + paint(Style::bold, printable(heading));
      if (found == entry.kernels.end()) {
        text += " (missing)\n";
        continue;
      }
      text += printable_lines(fmt::format(" ({}, {} bytes, compiled in {})\n{}", found->second.target,
                                          found->second.object.size(), format_seconds(found->second.compile_seconds),
                                          code_of(found->second, form)));
    }
  }
  print(text);
}

}  // namespace braze::tools
