// The disk cache as a running program uses it, in the folder that the settings name.
//
// It can only save time: an entry that cannot be trusted is a miss, and one that cannot be written is done without. A
// cache with one fault usually has many, so only a process's first is a warning.
#pragma once
#include <optional>

#include "driver/cache/records.hpp"

namespace braze::driver {

std::optional<ir::Plan> load_plan(const std::string& key);
void store_plan(const std::string& key, const ir::Plan& plan);

std::optional<KernelRecord> load_kernel(const std::string& id);
void store_kernel(const std::string& id, const KernelRecord& kernel);
/// For an entry that was whole, and yet could not be used.
void report_bad_kernel(const std::string& id, std::string_view problem);

/// Adds its one cause to those that the cache has for it.
void store_function(FunctionRecord function);

}  // namespace braze::driver
