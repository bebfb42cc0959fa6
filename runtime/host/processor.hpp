// What this processor can run, as the C library sees it.
#pragma once
#include <string_view>

namespace braze::runtime {

/// By LLVM's name. An architecture, such as x86_64, counts as a feature.
bool has_feature(std::string_view feature);

/// Linux must allow it first, for the whole process. From then on a signal's stack must be larger, so it is asked late.
bool may_use_amx();

}  // namespace braze::runtime
