// A tree as a list of what it holds, each under a name such as "blocks.0.weight".
#pragma once
#include <limits>
#include <variant>

#include "braze/tree.hpp"

namespace braze::detail {

/// A plain value of a tree. An integer or an enum is as wide as any of its sign.
using Plain = std::variant<int64_t, uint64_t, float, double, long double, std::string>;

struct PlainValues {
  struct Value {
    std::string name;
    Plain value;
    int bits;       // of an integer's own type, without the sign
    bool is_fixed;  // it cannot be assigned to
  };
  /// An item of a tuple or a container that has values within it.
  struct Item {
    std::string name, container;
    bool is_in_list;  // it is a value itself, in a vector
  };

  std::vector<Value> values;
  std::vector<Item> items;
  std::vector<std::string> empty_containers;  // and optionals
};

template <class TensorType>
struct NamedLeaves : PlainValues {
  struct Leaf {
    std::string name;
    TensorType* tensor;
    bool is_buffer;
  };

  std::vector<Leaf> leaves;
};

/// With `replacements`, it also assigns those to the plain values, in the same order.
template <class TensorType>
class LeafNamer : public IdleVisitor {
 public:
  explicit LeafNamer(const std::vector<Plain>* replacements = nullptr) : replacements_(replacements) {}

  void enter(const Label& label) {
    std::string name = label.has_key ? "" : label.name();
    if (name.ends_with('_')) name.pop_back();  // of a private member
    if (label.has_key) key_depth_ = path_.size();
    const bool is_item = label.field_names.empty();
    path_.push_back({std::move(name), found.values.size(), is_item, !label.has_key && path_.back().has_length});
    is_in_key_ |= label.has_key;
  }
  void ignored(const auto& /*walk_them*/) {}
  void after_key() { is_in_key_ = false; }
  void drop_name() { path_.back().is_named = path_.back().is_item; }
  void leave() {
    if (const Step& step = path_.back(); step.is_item && found.values.size() > step.values_before) {
      const std::string own = name();
      found.items.push_back({own, name(1), step.is_in_vector && found.values.back().name == own});
    }
    path_.pop_back();
  }
  void length(size_t count) {
    path_.back().has_length = true;
    if (count == 0 && !is_in_key_ && path_.back().is_named) found.empty_containers.push_back(name());
  }

  template <class T>
  void leaf(T& tensor) {
    if constexpr (std::same_as<std::remove_const_t<T>, Dim>) {
      std::conditional_t<std::is_const_v<T>, const int64_t, int64_t> number = static_cast<int64_t>(tensor);
      plain(number);
      if constexpr (!std::is_const_v<T>) tensor = number;
    } else {
      found.leaves.push_back({name(), &tensor, std::derived_from<std::remove_const_t<T>, nn::Buffer>});
    }
  }

  template <class T>
    requires(std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<std::remove_const_t<T>, std::string>)
  void plain(T& value) {
    using Own = typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>, std::remove_const<T>>::type;
    using Wide =
        std::conditional_t<std::integral<Own>, std::conditional_t<std::is_signed_v<Own>, int64_t, uint64_t>, Own>;
    if (is_in_key_) return add_to_key(static_cast<std::conditional_t<std::integral<Own>, int64_t, Own>>(value));
    if constexpr (!std::is_const_v<T>) {
      if (replacements_ != nullptr) value = static_cast<T>(std::get<Wide>(replacements_->at(found.values.size())));
    }
    found.values.push_back({name(), static_cast<Wide>(value), std::numeric_limits<Own>::digits, std::is_const_v<T>});
  }
  /// A `const char*` or a view.
  void constant(std::string_view text) {
    const std::string copy(text);
    plain(copy);
  }

  NamedLeaves<TensorType> found;

 private:
  struct Step {
    std::string name;
    size_t values_before = 0;
    bool is_item = false, is_in_vector = false, has_length = false, is_named = true;
  };

  /// Of the present tree, or of one that many steps above it.
  std::string name(size_t above = 0) const {
    std::string joined;
    for (size_t i = 1; i + above < path_.size(); ++i) {
      if (path_[i].is_named) joined.append(".").append(path_[i].name);
    }
    return joined.erase(0, 1);
  }

  /// The parts of a key that is a pair or a tuple all go into the map's own step of the path.
  template <class T>
  void add_to_key(const T& part) {
    std::string& key = path_[key_depth_].name;
    if (!key.empty()) key += '.';
    if constexpr (Text<T>) {
      key += part;
    } else {
      key += std::to_string(part);
    }
  }

  const std::vector<Plain>* replacements_;
  std::vector<Step> path_{Step()};  // from the root
  size_t key_depth_ = 0;
  bool is_in_key_ = false;
};

template <class Tree>
auto name_leaves(Tree& tree) {
  LeafNamer<std::conditional_t<std::is_const_v<Tree>, const Tensor, Tensor>> namer;
  walk<true>(tree, namer);
  return std::move(namer.found);
}

}  // namespace braze::detail
