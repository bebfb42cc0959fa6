// Reference parameters. The function is traced on copies, so what it assigns has to be carried back to the caller.
#pragma once
#include <typeinfo>

#include "braze/detail/call.hpp"

namespace braze::detail {

template <class T>
concept MutableReference = std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>;

template <class T>
bool holds_the_same(const T& a, const T& b,
                    bool (*are_the_same)(const Flattened&, const Flattened&) = have_the_same_leaves) {
  Flattened first;
  Flattened second;
  walk<true>(a, first);
  walk<true>(b, second);
  return are_the_same(first, second);
}

/// The copy of a derived object would be one of its base, and call the methods of that.
template <class T>
void reject_slicing([[maybe_unused]] const T& argument) {
#ifdef __cpp_rtti
  if constexpr (std::is_polymorphic_v<T>) {
    if (typeid(argument) != typeid(T))
      fail("a jitted function got an object of a derived class for a parameter of its base. Capture the object.");
  }
#endif
}

/// The bytes of a tree's structs that BRAZE_FIELDS does not list. They show whether a function has changed those
/// members, which have no names or types here.
class UnlistedBytes : public IdleVisitor {
 public:
  static constexpr bool runs_in_every_call = true;

  explicit UnlistedBytes(const auto& tree) { walk<true>(tree, *this); }

  void leaf(const auto& /*leaf*/) {}
  void whole(const auto& object) {
    const Bytes all = bytes_of(object);
    const size_t start = bytes_.size();
    bytes_.append(reinterpret_cast<const char*>(all.data()), all.size());
    [[maybe_unused]] auto blank = [&](Bytes field) {
      const auto offset = std::bit_cast<uintptr_t>(field.data()) - std::bit_cast<uintptr_t>(all.data());
      if (offset < all.size()) std::memset(bytes_.data() + start + offset, 0, field.size());
    };
    std::apply([&](const auto&... fields) { (blank(bytes_of(fields)), ...); }, object.braze_fields());
  }

  bool operator==(const UnlistedBytes& other) const { return bytes_ == other.bytes_; }

 private:
  std::string bytes_;
};

/// Member by member and item by item, so that what BRAZE_FIELDS does not list stays as the caller had it, unless the
/// function has changed some of that.
template <class T>
void assign_tree(T& variable, T& updated, bool with_unlisted) {
  [[maybe_unused]] auto assign = [&](auto& to, auto& from) { assign_tree(to, from, with_unlisted); };
  if constexpr (std::is_const_v<T>) {
    return;
  } else if constexpr (HasFields<T>) {
    if constexpr (std::is_move_assignable_v<T>) {
      if (with_unlisted) return void(variable = std::move(updated));
    }
    auto fields = variable.braze_fields();
    auto updated_fields = updated.braze_fields();
    assign(fields, updated_fields);
    if constexpr (HasIgnored<T>) {
      auto ignored = ignored_trees(variable);
      auto updated_ignored = ignored_trees(updated);
      assign(ignored, updated_ignored);
    }
  } else if constexpr (TupleLike<T>) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      (assign(std::get<i>(variable), std::get<i>(updated)), ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (is_instance<T, std::optional>) {
    if (!updated) return variable.reset();
    if (!variable) variable.emplace(*updated);
    assign(*variable, *updated);
  } else if constexpr (Map<T>) {
    erase_if(variable, [&](const auto& item) { return !updated.contains(item.first); });
    for (auto& [key, value] : updated) assign(variable.try_emplace(key, value).first->second, value);
  } else if constexpr (is_instance<T, std::vector> && !std::same_as<T, std::vector<bool>>) {
    while (variable.size() > updated.size()) variable.pop_back();
    for (size_t i = 0; i < variable.size(); ++i) assign(variable[i], updated[i]);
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
