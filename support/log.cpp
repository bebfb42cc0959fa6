#include "support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <optional>

#include "support/diagnostics.hpp"
#include "support/environment.hpp"
#include "support/fork.hpp"

namespace braze::support {
namespace {

std::optional<spdlog::level::level_enum> parse_level(std::string_view name) {
  const auto level = spdlog::level::from_str(std::string(name));  // gives `off` for any unknown name
  return level == spdlog::level::off && name != "off" ? std::nullopt : std::optional(level);
}

std::string not_a_level(std::string_view name) {
  return fmt::format("\"{}\" is not a level. Use trace, debug, info, warn, error, critical or off.", name);
}

// Kept out of spdlog's registry, which belongs to the host.
spdlog::logger& logger() {
  return forever([] {
    spdlog::logger made("braze", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("[braze %l] %v");
    const std::string_view name = environment("BRAZE_LOG");
    made.set_level(parse_level(name).value_or(spdlog::level::warn));
    if (!name.empty() && !parse_level(name)) made.log(spdlog::level::warn, "BRAZE_LOG: " + not_a_level(name));
    return made;
  });
}

void log(spdlog::level::level_enum level, std::string_view message) {
  const NoFork no_fork;  // the sink has a mutex
  logger().log(level, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace

void log_debug(std::string_view message) { log(spdlog::level::debug, message); }
void log_info(std::string_view message) { log(spdlog::level::info, message); }
void log_warning(std::string_view message) { log(spdlog::level::warn, message); }

void set_log_level(std::string_view name) {
  const auto level = parse_level(name);
  if (!level) fail("set_log_level: {}", not_a_level(name));
  logger().set_level(*level);
}

}  // namespace braze::support
