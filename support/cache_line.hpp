#pragma once
#include <cstdint>

namespace braze {

/// In bytes, on x86-64 and on nearly every Arm server.
inline constexpr int64_t cache_line = 64;

}  // namespace braze
