// A private spdlog logger that writes to standard error.
#pragma once
#include <string_view>

namespace braze::support {

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

/// Throws if `name` is not one of spdlog's levels.
void set_log_level(std::string_view name);

}  // namespace braze::support
