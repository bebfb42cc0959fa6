#include "frontend/files/shards.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "frontend/files/formats.hpp"
#include "frontend/files/json_scan.hpp"
#include "frontend/files/safetensors.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

// What transformers, diffusers and PEFT call their weights.
constexpr std::array usual_stems{"model", "diffusion_pytorch_model", "adapter_model", "pytorch_model"};
constexpr std::string_view index_ending = ".index.json";
// An index says no more than one header would. Its own metadata is free in form.
constexpr uint64_t longest_index = longest_safetensors_header;
constexpr size_t deepest_index = 64;

/// By its text alone: in the hub's cache every file is a link to another folder.
fs::path shard_path(const InputFile& index, std::string_view name) {
  const fs::path path = name.size() < PATH_MAX ? fs::path(name).lexically_normal() : "";
  if (path.empty() || path.is_absolute() || *path.begin() == ".." || name.find('\0') != std::string_view::npos)
    index.refuse("the shard {} is not within the index's folder", show_name(name));
  return index.path().parent_path() / path;
}

void for_each_weight(const InputFile& index, const std::function<void(const std::string&, const fs::path&)>& visit) {
  if (index.size() > longest_index)
    index.refuse("an index may have at most {} bytes, and this one has {}", longest_index, index.size());
  bool has_map = false;
  std::string last_name;  // most tensors are in the shard of the one before
  fs::path last_path;
  scan_json(index, "the index", index.text(0, index.size()), deepest_index, [&](JsonPath path, const JsonValue& value) {
    if (path[0] != "weight_map") return;
    has_map |= path.size() == 1 && value.kind == JsonValue::Kind::object;
    if (path.size() == 1) return;
    if (!has_map || value.kind != JsonValue::Kind::string) index.refuse("weight_map must map names to files");
    if (last_path.empty() || value.text != last_name) last_path = shard_path(index, last_name = value.text);
    visit(path[1], last_path);
  });
  if (!has_map) index.refuse("it has no weight_map, so it is not the index of a checkpoint. Name the model's folder.");
}

[[noreturn]] void refuse_pickled_shards(const InputFile& index) {
  std::set<fs::path> shards;
  for_each_weight(index, [&](const std::string& /*name*/, const fs::path& shard) {
    if (shards.insert(shard).second && !is_there(shard)) index.refuse("the shard {} is missing", shard.string());
  });
  refuse_pytorch(index.path(), std::vector(shards.begin(), shards.end()),
                 index.path().parent_path() / "model.safetensors");
}

std::optional<fs::path> find_usual(const fs::path& folder, std::string_view extension) {
  for (const char* stem : usual_stems) {
    for (const std::string_view ending : {std::string_view(), index_ending}) {
      if (fs::path path = folder / fmt::format("{}{}{}", stem, extension, ending); is_there(path)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace

fs::path find_weights(const fs::path& folder) {
  if (const auto usual = find_usual(folder, ".safetensors")) return *usual;
  std::set<std::string> files;
  std::set<std::string> indices;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); each != fs::directory_iterator(); each.increment(error)) {
    const std::string name = each->path().filename();
    if (name.starts_with('.')) continue;
    if (name.ends_with(".safetensors")) files.insert(name);
    if (name.ends_with(index_ending) && name.find(".safetensors") != std::string::npos) indices.insert(name);
  }
  if (error) reject("{}: {}", folder.string(), error.message());
  const std::set<std::string>& found = indices.empty() ? files : indices;
  if (found.empty()) {
    if (const auto pickle = find_usual(folder, ".bin")) return *pickle;
    reject("{}: the folder has no model.safetensors, and no other safetensors file", folder.string());
  }
  if (indices.empty() && found.begin()->find("-of-") != std::string::npos)
    reject("{}: the folder has the shard {}, and no index of the shards", folder.string(), show_name(*found.begin()));
  if (found.size() > 1)
    reject("{}: the folder has {}. Name one.", folder.string(), support::join_some(found, show_name));
  return folder / *found.begin();
}

Archive open_shards(const InputFile& index) {
  Archive whole;
  std::map<fs::path, Archive> shards;
  for_each_weight(index, [&](const std::string& name, const fs::path& path) {
    const auto [shard, is_new] = shards.try_emplace(path);
    if (is_new) {
      InputFile file(path);
      if (extension_of(path) == ".bin" && is_zip(file)) refuse_pickled_shards(index);
      shard->second = open_safetensors(std::move(file));
    }
    if (whole.tensors.contains(name)) index.refuse("the key {} is there twice", show_name(name));
    if (!whole.tensors.insert(shard->second.tensors.extract(name)).inserted)
      index.refuse("it puts {} in {}, which has no such tensor", show_name(name), path.string());
  });
  // As in transformers, a tensor that the index leaves out is read too.
  for (auto& [path, shard] : shards) {
    whole.tensors.merge(shard.tensors);
    for (size_t i = 0; i < shard.metadata.size(); ++i)
      whole.metadata.add(shard.metadata[i].first, shard.metadata[i].second);
  }
  return whole;
}

}  // namespace braze::frontend
