// `cache why` and `cache diff`.
#include <algorithm>
#include <set>

#include "cache/index.hpp"
#include "cache/line_diff.hpp"
#include "commands.hpp"
#include "frontend/jit/recording/retrace.hpp"
#include "json.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

using driver::FunctionRecord;

struct Event {
  const CacheIndex::Function* function;
  FunctionRecord::Cause cause;

  CacheFile::Clock::time_point time() const {
    return CacheFile::Clock::time_point(std::chrono::microseconds(cause.first_time));
  }
};

std::optional<FunctionRecord> read_whole(const CacheFolder& folder, const CacheFile& file) {
  try {
    std::optional<driver::Entry> entry = folder.read(file);
    return entry ? std::optional(to_function_record(*std::move(entry))) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A process knows nothing of those before it, so what set its first call apart is found here.
std::string explain_first_call(const CacheFolder& folder, const Event& earlier, const Event& event) {
  const std::optional<FunctionRecord> before = read_whole(folder, earlier.function->file);
  const std::optional<FunctionRecord> now = read_whole(folder, event.function->file);
  if (!before || !now) return event.cause.text;
  std::optional<std::string> change = frontend::find_changed_argument(before->arguments, now->arguments);
  if (!change) change = frontend::find_changed_line(before->trace, now->trace);
  return fmt::format("{}, and unlike {}: {}", event.cause.text, short_id(earlier.function->file.id),
                     change.value_or("the processor, the compiler or a setting changed"));
}

std::vector<Event> find_events(const CacheIndex& index, const std::string& name) {
  std::vector<Event> events;
  std::set<std::string_view> names;
  for (const CacheIndex::Function& function : index.functions) {
    names.insert(function.record.name);
    if (function.record.name != name) continue;
    for (const FunctionRecord::Cause& cause : function.record.causes) events.push_back({&function, cause});
  }
  if (events.empty()) {
    support::fail("the cache has no function called \"{}\". It has {}.", name,
                  names.empty() ? "none" : support::join_some(names, std::identity()));
  }
  std::ranges::sort(events, {}, [](const Event& event) { return event.cause.first_time; });
  const Event* last_first_call = nullptr;
  for (Event& event : events) {
    if (event.cause.text != frontend::first_call) continue;
    if (const Event* earlier = std::exchange(last_first_call, &event))
      event.cause.text = explain_first_call(index.folder.value(), *earlier, event);
  }
  return events;
}

std::string text_of(const LoadedEntry& entry) {
  return entry.function ? entry.function->trace : entry.kernels.at(entry.file.id).text;
}

std::vector<FunctionRecord::Kernel> kernels_only_in(const LoadedEntry& entry, const LoadedEntry& other) {
  std::set<std::string_view> shared;
  for (const auto& [id, operators] : other.kernel_names) shared.insert(id);
  std::vector<FunctionRecord::Kernel> own = entry.kernel_names;
  std::erase_if(own, [&](const FunctionRecord::Kernel& kernel) { return shared.contains(kernel.id); });
  return own;
}

std::vector<std::string> find_changes(const LoadedEntry& a, const LoadedEntry& b) {
  std::vector<std::string> changes;
  auto compare = [&](std::string_view what, std::string_view before, std::string_view now) {
    if (before != now) changes.push_back(fmt::format("{}: {}, then {}", what, before, now));
  };
  if (a.function && b.function) {
    compare("function", a.function->name, b.function->name);
    if (auto change = frontend::find_changed_argument(a.function->arguments, b.function->arguments)) {
      changes.push_back(*std::move(change));
    } else {
      compare("signature", a.function->signature, b.function->signature);
    }
  }
  if (!a.kernels.empty() && !b.kernels.empty())
    compare("target", a.kernels.begin()->second.target, b.kernels.begin()->second.target);
  return changes;
}

void print_marked(char mark, std::string_view text) {
  const std::string line = mark == '@' ? "..." : mark + printable(text);
  if (mark == ' ') return print_line(line);
  if (mark == '@') return print_line(paint(Style::faint, line));
  print_line(paint(mark == '-' ? Style::bad : Style::good, line));
}

}  // namespace

void show_causes(const CacheOptions& cache, const std::string& function) {
  const CacheIndex index(cache.directory);
  Json causes = Json::array();
  Table table{"ID", ">SINCE", ">TRACES", ">COMPILED", ">COST", "CAUSE"};
  FunctionRecord::Cause total{.text = "", .traces = 0};
  std::set<const CacheIndex::Function*> signatures;
  for (const Event& event : find_events(index, function)) {
    const auto& [text, first_time, traces, kernels_compiled, seconds] = event.cause;
    const std::string& id = event.function->file.id;
    causes.push_back({{"id", id},
                      {"signature", event.function->record.signature},
                      {"cause", text},
                      {"first_time", format_time(event.time())},
                      {"traces", traces},
                      {"kernels_compiled", kernels_compiled},
                      {"seconds", seconds}});
    table.add({short_id(id), format_age(event.time()), std::to_string(traces), std::to_string(kernels_compiled),
               format_seconds(seconds), text});
    signatures.insert(event.function);
    total.traces += traces;
    total.kernels_compiled += kernels_compiled;
    total.seconds += seconds;
  }
  if (cache.as_json) return print_json({{"function", function}, {"causes", causes}});
  table.print();
  print_line(fmt::format("\n{} has {}. {} and {} compiled took {}.", printable(function),
                         counted(std::ssize(signatures), "signature"), counted(total.traces, "trace"),
                         counted(total.kernels_compiled, "kernel"), format_seconds(total.seconds)));
}

bool diff_entries(const CacheOptions& cache, const std::string& first, const std::string& second) {
  const LoadedEntry a(cache.directory, first);
  const LoadedEntry b(cache.directory, second);
  if (a.file.kind != b.file.kind) support::fail("one of the two is a function's signature, and the other a kernel");
  const std::vector<std::string> changes = find_changes(a, b);
  const std::vector<DiffLine> lines = diff_lines(text_of(a), text_of(b));
  const auto removed = kernels_only_in(a, b);
  const auto added = kernels_only_in(b, a);
  const bool is_same = a.file.id == b.file.id;

  if (cache.as_json) {
    Json json{{"first", a.file.id},
              {"second", b.file.id},
              {"changes", changes},
              {"lines", Json::array()},
              {"removed_kernels", Json::array()},
              {"added_kernels", Json::array()}};
    for (const auto& [mark, text] : lines) json["lines"].push_back(mark + text);
    for (const auto& [id, operators] : removed) json["removed_kernels"].push_back(id);
    for (const auto& [id, operators] : added) json["added_kernels"].push_back(id);
    print_json(std::move(json));
    return is_same;
  }
  for (const std::string& change : changes) print_line(paint(Style::bold, printable(change)));
  if (lines.empty()) print_line(is_same ? "These are the same entry." : "Their texts are the same.");
  for (const auto& [mark, text] : lines) print_marked(mark, text);
  if (!a.function) return is_same;
  print_line(fmt::format("\nThey share {}.", counted(std::ssize(a.kernel_names) - std::ssize(removed), "kernel")));
  for (const auto& [id, operators] : removed)
    print_marked('-', fmt::format("{}  {}", short_id(id), support::join(operators)));
  for (const auto& [id, operators] : added)
    print_marked('+', fmt::format("{}  {}", short_id(id), support::join(operators)));
  return is_same;
}

}  // namespace braze::tools
