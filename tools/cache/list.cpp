// `cache list` and `cache stats`.
#include <algorithm>
#include <set>

#include "cache/index.hpp"
#include "commands.hpp"
#include "json.hpp"
#include "runtime/host/settings.hpp"
#include "support/byte_count.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

using support::format_byte_count;

// A row then fits a wide terminal. `--json` and `cache show` have all of it.
constexpr size_t longest_name = 32, longest_detail = 60;

/// A function's signature, or a kernel.
struct Row {
  const CacheFile* file;
  const driver::FunctionRecord* function;  // of a kernel: one that uses it, if any does
  const std::vector<std::string>* operators = nullptr;
  std::string_view target{};
  int64_t kernels = 0, missing_kernels = 0, bytes = 0;
  double compile_seconds = 0;

  std::string_view name() const { return function != nullptr ? std::string_view(function->name) : ""; }
  std::string_view signature() const { return function != nullptr ? std::string_view(function->signature) : ""; }

  void add(const CacheIndex::Kernel& kernel) {
    target = kernel.record.target;
    ++kernels;
    bytes += kernel.file.bytes;
    compile_seconds += kernel.record.compile_seconds;
  }
};

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::vector<Row> signature_rows(const CacheIndex& index) {
  std::vector<Row> rows;
  for (const auto& [file, function] : index.functions) {
    Row& row = rows.emplace_back(Row{.file = &file, .function = &function, .bytes = file.bytes});
    for (const auto& [id, operators] : function.kernels) {
      const auto kernel = index.kernels.find(id);
      kernel != index.kernels.end() ? row.add(kernel->second) : (void)++row.missing_kernels;
    }
  }
  return rows;
}

std::vector<Row> kernel_rows(const CacheIndex& index, const ListOptions& options) {
  std::map<std::string_view, Row> rows;
  for (const auto& [id, kernel] : index.kernels) rows.emplace(id, Row{&kernel.file, nullptr}).first->second.add(kernel);
  for (const auto& [file, function] : index.functions) {
    if (!has(function.name, options.function) || !has(function.signature, options.signature)) continue;
    for (const auto& [id, operators] : function.kernels) {
      const auto row = rows.find(id);
      if (row == rows.end() || (row->second.function != nullptr && row->second.name() <= function.name)) continue;
      row->second.function = &function;
      row->second.operators = &operators;
    }
  }
  const auto values = std::views::values(rows);
  return {values.begin(), values.end()};
}

bool is_wanted(const Row& row, const ListOptions& options) {
  const int64_t age = (CacheFile::Clock::now() - row.file->last_use) / std::chrono::seconds(1);
  return has(row.name(), options.function) && has(row.signature(), options.signature) &&
         has(row.target, options.target) && row.bytes > options.larger_than.value_or(-1) &&
         age <= options.used_within.value_or(age);
}

/// Texts rise, and numbers fall, so that what costs most comes first.
void sort_rows(std::vector<Row>& rows, const ListOptions& options) {
  std::ranges::sort(
      rows, {}, [](const Row& row) { return std::tuple(row.name(), row.signature(), std::string_view(row.file->id)); });
  auto number = [&key = options.sort](const Row& row) {
    if (key == "compile") return row.compile_seconds;
    if (key == "used") return std::chrono::duration<double>(row.file->last_use.time_since_epoch()).count();
    return static_cast<double>(key == "size" ? row.bytes : row.kernels + row.missing_kernels);
  };
  if (options.sort == "signature" || options.sort == "target") {
    std::ranges::stable_sort(rows, {},
                             [&](const Row& row) { return options.sort == "target" ? row.target : row.signature(); });
  } else if (options.sort != "function") {
    std::ranges::stable_sort(rows, std::greater(), number);
  }
  if (options.reverses) std::ranges::reverse(rows);
}

Json to_json(const Row& row) {
  Json json{{"id", row.file->id}, {"function", row.function != nullptr ? Json(row.name()) : Json()}};
  if (row.file->kind == CacheFile::Kind::function) {
    json["signature"] = row.signature();
    Json& kernels = json["kernels"] = Json::array();
    for (const auto& [id, operators] : row.function->kernels) kernels.push_back(id);
    json["missing_kernels"] = row.missing_kernels;
  } else {
    json["operators"] = row.operators != nullptr ? Json(*row.operators) : Json::array();
  }
  json["target"] = row.target;
  json["bytes"] = row.bytes;
  json["compile_seconds"] = row.compile_seconds;
  json["last_use"] = format_time(row.file->last_use);
  return json;
}

void print_table(const std::vector<Row>& rows, bool lists_kernels) {
  Table table = lists_kernels
                    ? Table{"ID", "FUNCTION", "TARGET", ">SIZE", ">COMPILE", ">LAST USE", "OPERATORS"}
                    : Table{"ID", "FUNCTION", "TARGET", ">KERNELS", ">SIZE", ">COMPILE", ">LAST USE", "SIGNATURE"};
  for (const Row& row : rows) {
    std::vector<std::string> cells{short_id(row.file->id),
                                   row.function != nullptr ? shorten(row.name(), longest_name) : "-",
                                   std::string(row.target.empty() ? "-" : row.target)};
    if (!lists_kernels)
      cells.push_back(std::to_string(row.kernels) +
                      (row.missing_kernels > 0 ? fmt::format(" of {}", row.kernels + row.missing_kernels) : ""));
    const std::string operators = row.operators != nullptr ? support::join(*row.operators) : "";
    cells.insert(cells.end(),
                 {format_byte_count(row.bytes), format_seconds(row.compile_seconds), format_age(row.file->last_use),
                  shorten(lists_kernels ? operators : row.signature(), longest_detail)});
    table.add(std::move(cells));
  }
  table.print();
}

struct Totals {
  int64_t signatures = 0, kernels = 0, bytes = 0;
  double compile_seconds = 0;

  void add(const CacheIndex::Kernel& kernel) {
    ++kernels;
    bytes += kernel.file.bytes;
    compile_seconds += kernel.record.compile_seconds;
  }
};

/// The largest first. A kernel counts once for each function that uses it.
std::vector<std::pair<std::string_view, Totals>> totals_by_function(const CacheIndex& index) {
  std::map<std::string_view, Totals> by_name;
  std::set<std::pair<std::string_view, std::string_view>> counted_kernels;
  for (const auto& [file, function] : index.functions) {
    Totals& totals = by_name[function.name];
    ++totals.signatures;
    totals.bytes += file.bytes;
    for (const auto& [id, operators] : function.kernels) {
      const auto kernel = index.kernels.find(id);
      if (kernel != index.kernels.end() && counted_kernels.emplace(function.name, id).second)
        totals.add(kernel->second);
    }
  }
  std::vector<std::pair<std::string_view, Totals>> sorted(by_name.begin(), by_name.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& each) { return each.second.bytes; });
  return sorted;
}

}  // namespace

void list_cache(const CacheOptions& cache, const ListOptions& options) {
  const CacheIndex index(cache.directory);
  std::vector<Row> rows = options.lists_kernels ? kernel_rows(index, options) : signature_rows(index);
  const bool has_any = !rows.empty();
  std::erase_if(rows, [&](const Row& row) { return !is_wanted(row, options); });
  sort_rows(rows, options);
  rows.erase(rows.begin() + std::min(std::ssize(rows), options.limit.value_or(std::ssize(rows))), rows.end());

  if (cache.as_json) {
    Json listing{{"directory", cache.directory}, {"entries", Json::array()}};
    for (const Row& row : rows) listing["entries"].push_back(to_json(row));
    print_json(std::move(listing));
  } else if (!rows.empty()) {
    print_table(rows, options.lists_kernels);
  } else if (has_any) {
    print_line("No entry matches.");
  } else if (!index.kernels.empty()) {
    print_line("The cache has no jitted function. `--kernels` lists the kernels of operators outside jit.");
  } else {
    print_line(printable(fmt::format("The cache in {} is empty.", cache.directory.string())));
  }
}

void show_cache_stats(const CacheOptions& cache) {
  constexpr size_t most_functions_shown = 10;
  const CacheIndex index(cache.directory);
  const int64_t limit = runtime::Settings::get().cache_max_size;
  Totals all{.signatures = std::ssize(index.functions)};
  std::map<std::string, int64_t> targets;
  for (const auto& [id, kernel] : index.kernels) {
    all.add(kernel);
    ++targets[kernel.record.target];
  }
  for (const auto& [file, function] : index.functions) all.bytes += file.bytes;
  for (const CacheFile& file : index.plans) all.bytes += file.bytes;
  const auto functions = totals_by_function(index);

  if (cache.as_json) {
    auto with_totals = [](Json json, const Totals& totals) {
      json.update({{"signatures", totals.signatures},
                   {"kernels", totals.kernels},
                   {"bytes", totals.bytes},
                   {"compile_seconds", totals.compile_seconds}});
      return json;
    };
    Json stats = with_totals({{"directory", cache.directory},
                              {"max_bytes", limit},
                              {"plans", index.plans.size()},
                              {"targets", targets},
                              {"functions", Json::array()}},
                             all);
    for (const auto& [name, totals] : functions)
      stats["functions"].push_back(with_totals({{"function", name}}, totals));
    return print_json(std::move(stats));
  }
  const std::string by_target =
      support::join(targets, [](const auto& each) { return fmt::format("{} for {}", each.second, each.first); });
  print(fmt::format(
      "folder:     {}\nsize:       {} of {}\nfunctions:  {}, with {}\nplans:      {}\nkernels:    {}\ncompiling:  {}\n",
      printable(cache.directory.string()), format_byte_count(all.bytes), format_byte_count(limit), functions.size(),
      counted(all.signatures, "signature"), index.plans.size(), targets.empty() ? "0" : printable(by_target),
      format_seconds(all.compile_seconds)));
  if (functions.empty()) return;
  Table table{"LARGEST FUNCTIONS", ">SIGNATURES", ">KERNELS", ">SIZE", ">COMPILE"};
  for (const auto& [name, totals] : functions | std::views::take(most_functions_shown)) {
    table.add({shorten(name, longest_detail), std::to_string(totals.signatures), std::to_string(totals.kernels),
               format_byte_count(totals.bytes), format_seconds(totals.compile_seconds)});
  }
  print_line("");
  table.print();
}

}  // namespace braze::tools
