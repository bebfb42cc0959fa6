#include "cache_list.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "ir/diagnostics.hpp"
#include "ir/text.hpp"
#include "runtime/disk_cache.hpp"

namespace braze::tools {
namespace {

using Json = nlohmann::ordered_json;

// Enough hexadecimal digits to tell the kernels of any cache apart.
constexpr size_t short_id_length = 12;

Json describe_kernel(const runtime::DiskCache& cache, const std::string& id,
                     const std::vector<std::string>& operators) {
  const std::optional<runtime::KernelEntry> entry = cache.load_kernel(id);
  Json kernel{{"id", id}, {"operators", operators}, {"cached", entry.has_value()}};
  if (entry)
    kernel.update(
        {{"target", entry->target}, {"bytes", entry->object.size()}, {"compile_seconds", entry->compile_seconds}});
  return kernel;
}

Json survey(const std::filesystem::path& directory) {
  const runtime::DiskCache cache(directory);
  std::map<std::string, std::multimap<std::string, Json>> by_name;
  std::set<std::string> claimed;
  for (const runtime::FunctionRecord& record : cache.functions()) {
    Json kernels = Json::array();
    for (const auto& [id, operators] : record.kernels) {
      kernels.push_back(describe_kernel(cache, id, operators));
      claimed.insert(id);
    }
    by_name[record.name].emplace(record.signature,
                                 Json{{"signature", record.signature}, {"cause", record.cause}, {"kernels", kernels}});
  }

  Json listing{{"version", runtime::cache_format_version},
               {"directory", directory.string()},
               {"functions", Json::array()},
               {"other_kernels", Json::array()}};
  for (const auto& [name, signatures] : by_name) {
    Json& function = listing["functions"].emplace_back(Json{{"name", name}, {"signatures", Json::array()}});
    for (const auto& signature : signatures) function["signatures"].push_back(signature.second);
  }
  for (const std::string& id : cache.kernel_ids()) {
    if (!claimed.contains(id)) listing["other_kernels"].push_back(describe_kernel(cache, id, {}));
  }
  return listing;
}

std::string kernel_row(const Json& kernel) {
  const std::string facts =
      kernel["cached"] == true
          ? fmt::format("{:<10} {:>7} B {:>6.1f} ms", kernel["target"].get<std::string>(),
                        kernel["bytes"].get<size_t>(), kernel["compile_seconds"].get<double>() * 1e3)
          : fmt::format("{:<30}", "missing or damaged");
  std::string row = fmt::format("    {}  {}  {}", kernel["id"].get<std::string>().substr(0, short_id_length), facts,
                                ir::join(kernel["operators"].get<std::vector<std::string>>()));
  return row.erase(row.find_last_not_of(' ') + 1) + '\n';
}

std::string to_table(const Json& listing) {
  std::string text;
  for (const Json& function : listing["functions"]) {
    text += ir::quote_name(function["name"].get<std::string>()) + '\n';
    for (const Json& signature : function["signatures"]) {
      text += fmt::format("  {}\n", signature["signature"].get<std::string>());
      for (const Json& kernel : signature["kernels"]) text += kernel_row(kernel);
    }
  }
  if (!listing["other_kernels"].empty()) text += "(operators outside jit, and kernels that no function uses now)\n";
  for (const Json& kernel : listing["other_kernels"]) text += kernel_row(kernel);
  return text.empty() ? fmt::format("The cache in {} is empty.\n", listing["directory"].get<std::string>()) : text;
}

}  // namespace

std::string list_cache(const std::filesystem::path& directory, bool as_json) {
  if (directory.empty()) ir::fail("there is no cache folder. Set BRAZE_CACHE_DIR or HOME, or pass --dir.");
  if (exists(directory) && !is_directory(directory)) ir::fail("{} is not a folder", directory.string());
  const Json listing = survey(directory);
  return as_json ? listing.dump(2, ' ', false, Json::error_handler_t::replace) + '\n' : to_table(listing);
}

}  // namespace braze::tools
