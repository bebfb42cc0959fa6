// The safetensors format: 8 bytes for the length of a JSON header, the header, and then the tensors with no gaps.
#pragma once
#include "frontend/files/archive.hpp"

namespace braze::frontend {

inline constexpr uint64_t longest_safetensors_header = 100'000'000;  // the format's own limit

bool starts_as_safetensors(const InputFile& file);
Archive open_safetensors(InputFile file);
void write_safetensors(NewFile& file, const ArchiveContents& contents);

}  // namespace braze::frontend
