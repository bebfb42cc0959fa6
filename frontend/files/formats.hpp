// Which format a file has by its first bytes, and which one its name promises.
#pragma once
#include "frontend/files/file.hpp"

namespace braze::frontend {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// With its dot, in lower case.
std::string extension_of(const std::filesystem::path& path);
/// For a writer, which says what it `writes`: the name must not have the extension of any format but its `own`.
void require_fitting_name(const std::filesystem::path& path, std::string_view writes,
                          std::initializer_list<std::string_view> own);

bool is_zip(const InputFile& file);
/// Throws if it is one of the formats that are often given by mistake, and says which.
void refuse_known_formats(const InputFile& file);

/// The same for the extensions that PyTorch's files have.
void refuse_pytorch_name(const InputFile& file);
/// For what `torch.save` has written. The error ends in a line of Python that converts the `sources` to one file.
[[noreturn]] void refuse_pytorch(const std::filesystem::path& given, std::span<const std::filesystem::path> sources,
                                 std::filesystem::path converted);
[[noreturn]] void refuse_pytorch(const InputFile& file);

}  // namespace braze::frontend
