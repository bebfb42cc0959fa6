#pragma once
#include "ir/plan/manifest.hpp"

namespace braze::runtime {

/// The CPU if the program has code for one, and else the first GPU.
Device usual_device(const ir::Manifest& manifest);
/// The fastest that the device can run. If there is none, the error says what it lacks for each.
const ir::Manifest::Variant& choose_variant(const ir::Manifest& manifest, Device device);

}  // namespace braze::runtime
