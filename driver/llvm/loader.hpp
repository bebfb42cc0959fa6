// Links object code into this process, with LLVM ORC.
#pragma once
#include <memory>
#include <string>

#include "runtime/steps/loaded_plan.hpp"

namespace braze::driver {

/// A kernel's function. The code is unmapped when the last pointer to it goes.
using LoadedCode = std::shared_ptr<const runtime::KernelFunction>;

/// Null unless `symbol` is loaded now. This is the kernel cache's level in memory.
LoadedCode find_loaded(const std::string& symbol);
LoadedCode load_object(const std::string& symbol, std::string_view object);

}  // namespace braze::driver
