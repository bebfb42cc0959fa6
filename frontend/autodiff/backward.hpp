#pragma once
#include <span>

#include "frontend/tracing/tape.hpp"

namespace braze::frontend {

/// The backward pass that `jvp` transposes is never run.
enum class Purpose : uint8_t { evaluation, transposition };

/// Adds the backward pass to the trace: from cotangents of `results` to those of `inputs`, which are placeholders. On
/// both sides an undefined cotangent is zero.
Tensors pull_back(std::span<const ir::Value> inputs, std::span<const ir::Value> results, const Tensors& cotangents,
                  Purpose purpose);

}  // namespace braze::frontend
