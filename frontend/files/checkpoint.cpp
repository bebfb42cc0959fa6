// A tree as an archive: its tensors under their paths, and its plain values as metadata.
#include <algorithm>

#include "braze/files.hpp"
#include "frontend/files/plain_values.hpp"
#include "frontend/tracing/primitives.hpp"
#include "frontend/tracing/unusable_tensor.hpp"

namespace braze {

using namespace frontend;

namespace {

namespace fs = std::filesystem;

/// A tensor that is the whole tree has no path.
std::string key_of(const std::string& name) { return name.empty() ? "tensor" : name; }

/// Pairs a tree's tensors with a file's. Nothing is written until all of them have been read.
class TensorLoader {
 public:
  TensorLoader(const fs::path& path, const Archive& archive, const detail::NamedLeaves<Tensor>& tree)
      : path_(path), archive_(archive), tree_(tree) {
    for (const auto& [name, tensor, is_buffer] : tree.leaves) {
      const auto stored = archive.tensors.find(key_of(name));
      if (stored == archive.tensors.end()) continue;
      stored->second.require_readable(stored->first);
      if (tensor->defined()) require_fit(stored->first, stored->second, *tensor);
      if (tensor->defined()) filled_.emplace(Access::impl(*tensor).get(), copies_.size());
      wanted_.tensors.insert(*stored);
      copies_.push_back({stored->first, tensor});
    }
  }

  bool has_name_in_common() const { return !copies_.empty(); }

  // A file has tied weights under only one of their names.
  void require_the_same_names() const {
    for (const auto& [name, tensor, is_buffer] : tree_.leaves) {
      if (tensor->defined() && !filled_.contains(Access::impl(*tensor).get()))
        reject("{}: it has no tensor called {}", path_.string(), show_name(key_of(name)));
    }
    const size_t unused = archive_.tensors.size() - wanted_.tensors.size();
    for (const auto& [name, stored] : archive_.tensors) {
      if (wanted_.tensors.contains(name)) continue;
      reject("{}: the tree has no place for {}{}", path_.string(), show_name(name),
             unused > 1 ? fmt::format(" and {} more", unused - 1) : "");
    }
  }

  void load() {
    require_memory_for(path_, wanted_);
    for (auto& [name, target, value] : copies_) {
      value = wanted_.tensors.at(name).read(name);
      if (!target->defined()) continue;
      value = convert_stored(value, target->dtype(), fmt::format("{}: {}", path_.string(), show_name(name)));
      const Copy& first = copies_[filled_.at(Access::impl(*target).get())];
      if (first.target != target && DenseBytes(first.value).bytes != DenseBytes(value).bytes) {
        reject("{}: {} and {} differ, and are one tensor in the tree", path_.string(), show_name(first.name),
               show_name(name));
      }
    }
    for (const auto& [name, target, value] : copies_) {
      if (target->defined()) {
        target->copy_(value);
      } else {
        *target = value;
      }
    }
  }

 private:
  struct Copy {
    std::string name;
    Tensor* target;
    Tensor value{};
  };

  void require_fit(const std::string& name, const StoredTensor& stored, const Tensor& tensor) const {
    if (!is_convertible(stored.encoding.dtype, tensor.dtype()) ||
        !std::ranges::equal(stored.sizes, to_sizes(tensor.shape()))) {
      reject("{}: {} is {}[{}], and the tree has {}{}", path_.string(), show_name(name),
             to_string(stored.encoding.dtype), support::join(stored.sizes), to_string(tensor.dtype()),
             show(tensor.shape()));
    }
    require_writable(tensor);
  }

  const fs::path& path_;
  const Archive& archive_;
  const detail::NamedLeaves<Tensor>& tree_;
  Archive wanted_;
  std::vector<Copy> copies_;
  std::map<const TensorImpl*, size_t> filled_;  // the first copy into each
};

}  // namespace

void detail::save_leaves(const fs::path& path, const NamedLeaves<const Tensor>& tree, const SaveOptions& options) {
  const OperatorScope scope("save");
  reject_in_trace();
  ArchiveContents contents{{}, to_metadata(tree)};
  contents.metadata["format"] = "pt";  // transformers asks for it, and the layouts here are PyTorch's
  for (const auto& [name, tensor, is_buffer] : tree.leaves) {
    if (tensor->defined() && !contents.tensors.emplace(key_of(name), *tensor).second)
      reject("two tensors of the tree are called {}", show_name(name));
  }
  write_archive(path, contents, options.compress);
}

std::vector<detail::Plain> detail::load_leaves(const fs::path& path, const NamedLeaves<Tensor>& tree,
                                               const LoadOptions& options) {
  const OperatorScope scope("load");
  reject_in_trace();
  const Archive archive = open_archive(path);
  require_known_version(path, archive.metadata);
  TensorLoader tensors(path, archive, tree);
  if (options.strict) tensors.require_the_same_names();
  RestoredValues restored = restore_values(path, archive, tree, options.strict);
  const bool has_names = !archive.tensors.empty() || !tree.leaves.empty() || !tree.values.empty();
  if (!options.strict && has_names && !tensors.has_name_in_common() && !restored.has_name_in_common) {
    auto or_none = [](const std::string& names) { return names.empty() ? "no tensor" : names; };
    reject("{}: it has no name in common with the tree. It has {}, and the tree has {}.", path.string(),
           or_none(support::join_some(archive.tensors, [](const auto& each) { return show_name(each.first); })),
           or_none(support::join_some(tree.leaves, [](const auto& each) { return show_name(key_of(each.name)); })));
  }
  tensors.load();
  return std::move(restored.values);
}

std::map<std::string, Tensor> load(const fs::path& path) {
  const OperatorScope scope("load");
  reject_in_trace();
  const Archive archive = open_archive(path);
  require_memory_for(path, archive);
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, stored] : archive.tensors) {
    try {
      tensors.emplace(name, stored.read(name));
    } catch (const UnreadableTensor& error) {
      tensors.emplace(name, unusable_tensor(std::string(driver::message_of(error))));
    }
  }
  return tensors;
}

}  // namespace braze
