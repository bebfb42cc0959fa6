// Checkpoints as Hugging Face lays them out: a folder with one safetensors file, or with several and an index.
#pragma once
#include "frontend/files/archive.hpp"

namespace braze::frontend {

/// The file in a model's folder that has its weights, or their index.
std::filesystem::path find_weights(const std::filesystem::path& folder);
/// The index is JSON, whose `weight_map` gives the file of each tensor.
Archive open_shards(const InputFile& index);

}  // namespace braze::frontend
