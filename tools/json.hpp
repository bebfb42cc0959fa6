#pragma once
#include <nlohmann/json.hpp>

namespace braze::tools {

using Json = nlohmann::ordered_json;

/// Adds the version of the output's layout. Text that is not UTF-8 gets replacement characters.
void print_json(Json object);

}  // namespace braze::tools
