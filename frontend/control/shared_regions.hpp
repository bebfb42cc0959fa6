#pragma once

namespace braze::frontend {

/// In a checked call a region's function runs only once. If that shows that the region cannot stay a unit, this asks
/// for another trace of the log, with `Nesting::inlines_next_region` set for it.
struct RegionMustBeInlined {};

}  // namespace braze::frontend
