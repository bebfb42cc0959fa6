// Reference parameters: what a function has assigned to them, and carrying that from one tree to another.
#pragma once
#include <typeinfo>

#include "braze/detail/call.hpp"

namespace braze::detail {

template <class T>
concept MutableReference = std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>;

template <class Tree>
Flattened flattened(const Tree& tree) {
  Flattened flat;
  walk<true>(tree, flat);
  return flat;
}

bool holds_the_same(const auto& a, const auto& b,
                    bool (*are_the_same)(const Flattened&, const Flattened&) = have_the_same_leaves) {
  return are_the_same(flattened(a), flattened(b));
}

void copy_dims(const auto& from, auto& to) {
  const Flattened source = flattened(from);
  Slots target;
  walk<true>(to, target);
  for (size_t i = 0; i < target.dims.size(); ++i) *target.dims[i] = *source.dims[i];
}

/// The copy of a derived object would be one of its base, and call the methods of that.
template <class T>
void reject_slicing([[maybe_unused]] const T& argument) {
#ifdef __cpp_rtti
  if constexpr (std::is_polymorphic_v<T>) {
    if (typeid(argument) != typeid(T))
      fail("a jitted function has to copy an argument, and its class is derived from the parameter's. Capture it.");
  }
#endif
}

/// Member by member and item by item, so that what BRAZE_FIELDS does not list stays as the caller had it.
template <class T>
void assign_tree(T& variable, T& updated) {
  if constexpr (std::is_const_v<T>) {
    return;
  } else if constexpr (HasFields<T>) {
    auto fields = variable.braze_fields();
    auto updated_fields = updated.braze_fields();
    assign_tree(fields, updated_fields);
    if constexpr (HasIgnored<T>) {
      auto ignored = ignored_trees(variable);
      auto updated_ignored = ignored_trees(updated);
      assign_tree(ignored, updated_ignored);
    }
  } else if constexpr (TupleLike<T>) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      (assign_tree(std::get<i>(variable), std::get<i>(updated)), ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (is_instance<T, std::optional>) {
    if (!updated) return variable.reset();
    if (!variable) variable.emplace(*updated);
    assign_tree(*variable, *updated);
  } else if constexpr (Map<T>) {
    erase_if(variable, [&](const auto& item) { return !updated.contains(item.first); });
    for (auto& [key, value] : updated) assign_tree(variable.try_emplace(key, value).first->second, value);
  } else if constexpr (is_instance<T, std::vector> && !std::same_as<T, std::vector<bool>>) {
    while (variable.size() > updated.size()) variable.pop_back();
    for (size_t i = 0; i < variable.size(); ++i) assign_tree(variable[i], updated[i]);
    while (variable.size() < updated.size()) variable.push_back(updated[variable.size()]);
  } else {
    variable = std::move(updated);
  }
}

/// The caller's variables that a function reaches through references.
class Variables {
 public:
  template <class Parameter, class T>
  void add([[maybe_unused]] const T& argument) {
    if constexpr (std::is_reference_v<Parameter>) {
      Flattened leaves;
      walk<true>(argument, leaves);
      for (const Tensor* tensor : leaves.tensors) found_.push_back({tensor, MutableReference<Parameter>});
      for (const Dim* dim : leaves.dims) found_.push_back({dim, MutableReference<Parameter>});
      if (leaves.tensors.empty() && leaves.dims.empty()) found_.push_back({&argument, MutableReference<Parameter>});
    }
  }

  /// Copies cannot show an assignment through one reference in another.
  void reject_aliases() {
    std::sort(found_.begin(), found_.end(),
              [](const Found& a, const Found& b) { return std::less()(a.address, b.address); });
    for (size_t i = 1; i < found_.size(); ++i) {
      if (found_[i].address == found_[i - 1].address && (found_[i].is_mutable || found_[i - 1].is_mutable)) {
        fail(
            "a jitted function that assigns to a reference parameter got one variable twice. Pass a copy of the "
            "handle.");
      }
    }
  }

 private:
  struct Found {
    const void* address;
    bool is_mutable;
  };

  SmallVector<Found, 32> found_;
};

}  // namespace braze::detail
