// NumPy's .npz format: a zip archive with a .npy file for each array. Braze keeps metadata as JSON in the archive's
// comment, where `numpy.load` does not take it for an array.
#pragma once
#include "frontend/files/archive.hpp"

namespace braze::frontend {

Archive open_npz(InputFile file);
void write_npz(NewFile& file, const ArchiveContents& contents, bool compresses);

}  // namespace braze::frontend
