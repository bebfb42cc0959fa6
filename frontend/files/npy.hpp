// NumPy's format: a magic string, a version, the length of a header, a Python dictionary, and the elements.
#pragma once
#include "frontend/files/archive.hpp"

namespace braze::frontend {

/// Reads the header of an array that has `size` bytes in all, and gives it the position of its elements. `next` returns
/// as many further bytes as it is asked for. Errors start with `subject`.
StoredTensor read_npy_header(std::string_view subject, uint64_t size, const std::function<std::string(size_t)>& next);
/// `name` is for errors.
std::string make_npy_header(const Tensor& x, std::string_view name);
void write_npy(NewFile& file, const Tensor& x, std::string_view name);

}  // namespace braze::frontend
