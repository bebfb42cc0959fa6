#pragma once
#include <cstddef>

namespace braze::frontend {

/// Null unless this thread is counting the copies that it makes of handles to tensors.
size_t*& copy_counter();

}  // namespace braze::frontend
