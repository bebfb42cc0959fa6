// Checkpoints as safetensors or .npz, and single tensors as NumPy's .npy. docs/files.md describes the files.
#pragma once
#include <filesystem>
#include <map>

#include "braze/detail/named_leaves.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct SaveOptions {
  bool compress = false;  ///< an .npz file, as `numpy.savez_compressed` does
};

struct LoadOptions {
  bool strict = true;  ///< false passes over what only the file has, or only the tree
};

namespace detail {

void save_leaves(const std::filesystem::path& path, const NamedLeaves<const Tensor>& tree, const SaveOptions& options);
/// Returns what the plain values are to become.
std::vector<Plain> load_leaves(const std::filesystem::path& path, const NamedLeaves<Tensor>& tree,
                               const LoadOptions& options);

}  // namespace detail

/// Writes an .npz file if the name says so, and else safetensors. It replaces an older file only once it is whole.
template <class Tree>
void save(const std::filesystem::path& path, const Tree& tree, const SaveOptions& options = {}) {
  detail::save_leaves(path, detail::name_leaves(tree), options);
}

/// Copies a file's tensors into those of the tree, whose shapes they must have and whose dtypes they take, and restores
/// its plain values. If it throws, the tree is as it was. `std::tie(model, optimizer)` is a tree too.
template <class Tree>
void load(const std::filesystem::path& path, Tree&& tree,
          const LoadOptions& options = {}) {  // NOLINT(*-missing-std-forward)
  static_assert(!std::is_const_v<std::remove_reference_t<Tree>>, "`load` writes to its tree.");
  const std::vector<detail::Plain> values = detail::load_leaves(path, detail::name_leaves(tree), options);
  detail::LeafNamer<Tensor> restorer(&values);
  detail::walk<true>(tree, restorer);
}

/// Reads a safetensors or .npz file, a Hugging Face folder, or the index of a sharded checkpoint. A tensor that no
/// dtype can hold is there too, and any use of it is an error that says why.
std::map<std::string, Tensor> load(const std::filesystem::path& path);

void save_npy(const std::filesystem::path& path, const Tensor& x);
/// In either order and either byte order. One in Fortran's order keeps its strides.
Tensor load_npy(const std::filesystem::path& path);

}  // namespace braze
#pragma GCC visibility pop
