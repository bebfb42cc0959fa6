// The plain values of a tree as the metadata of a checkpoint. docs/files.md lists the keys.
#pragma once
#include "braze/detail/named_leaves.hpp"
#include "frontend/files/archive.hpp"

namespace braze::frontend {

std::map<std::string, std::string> to_metadata(const detail::PlainValues& tree);

/// Throws if the checkpoint is of a version that this Braze does not know.
void require_known_version(const std::filesystem::path& path, const Metadata& metadata);

struct RestoredValues {
  std::vector<detail::Plain> values;  // for each of the tree's
  bool has_name_in_common = false;
};
/// Throws if a value, or an item of a container, would be lost.
RestoredValues restore_values(const std::filesystem::path& path, const Archive& archive,
                              const detail::PlainValues& tree, bool is_strict);

}  // namespace braze::frontend
