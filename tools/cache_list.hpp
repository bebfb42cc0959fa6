#pragma once
#include <filesystem>
#include <string>

namespace braze::tools {

/// Each function, its signatures and their kernels, as a table or as JSON.
std::string list_cache(const std::filesystem::path& directory, bool as_json);

}  // namespace braze::tools
