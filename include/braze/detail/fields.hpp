// Finds the tensors that a struct holds and BRAZE_FIELDS does not list. C++ cannot name a struct's members, but a copy
// of it copies each of its tensors, and those copies can be counted.
#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze::detail {

template <class T>
concept HasFields = requires(T& tree) { tree.braze_fields(); };
template <class T>
concept HasIgnored = requires(T& tree) { tree.braze_ignored(); };

/// How many handles to tensors `action` copies.
size_t count_copied_tensors(const std::function<void()>& action);

using Bytes = std::span<const std::byte>;
/// Whether the members leave more of the object unnamed than padding would.
bool leaves_a_gap(Bytes object, size_t alignment, std::vector<Bytes> members);

enum class Omission : uint8_t { tensor, pointer, unknown };
/// `where` is the signature of a function whose template parameter T is the struct.
[[noreturn]] void reject_omission(const char* where, Omission what);

template <class T>
Bytes bytes_of(const T& object) {
  return std::as_bytes(std::span(std::addressof(object), 1));
}

template <class T>
void copy_and_drop(const T& member) {
  if constexpr (std::is_array_v<T>) {
    for (const auto& item : member) copy_and_drop(item);
  } else if constexpr (std::is_copy_constructible_v<T>) {
    [[maybe_unused]] const T copy(member);  // NOLINT(performance-unnecessary-copy-initialization)
  }
}

/// A smart pointer to a tensor or to a struct of them, or a container of such. Its copies copy no tensor.
template <class T>
constexpr bool points_to_tensors() {
  if constexpr (requires { typename T::element_type; }) {
    using Pointee = std::remove_cv_t<typename T::element_type>;
    return std::same_as<Pointee, Tensor> || HasFields<Pointee>;
  } else if constexpr (requires { typename T::mapped_type; }) {
    return points_to_tensors<typename T::mapped_type>();
  } else if constexpr (requires { requires !std::same_as<T, typename T::value_type>; }) {
    return points_to_tensors<typename T::value_type>();
  } else {
    return false;
  }
}

inline constexpr size_t most_probed_members = 64;  // an array counts as many, and each takes time to compile

// These initialize the members of an aggregate: any, and those that point to tensors.
template <size_t position>
struct AnyMember {
  template <class T>
  operator T() const;
};
struct PointerMember {
  template <class T>
  operator T() const = delete;
  template <class T>
    requires(points_to_tensors<T>())
  operator T() const;
};

template <class T, size_t... before>
constexpr size_t count_pointers_to_tensors() {
  if constexpr (std::is_aggregate_v<T> && sizeof...(before) < most_probed_members) {
    const bool is_one = requires { T{AnyMember<before>()..., PointerMember()}; };
    if constexpr (requires { T{AnyMember<before>()..., AnyMember<0>()}; })
      return (is_one ? 1 : 0) + count_pointers_to_tensors<T, before..., sizeof...(before)>();
  }
  return 0;
}

template <class T>
void require_no_others(const T& tree, const auto&... named) {
  [[maybe_unused]] const char* where = __PRETTY_FUNCTION__;
  if constexpr (sizeof(T) >= (sizeof(void*) + ... + sizeof(named))) {
    constexpr auto pointers = (size_t{0} + ... + (points_to_tensors<std::remove_cvref_t<decltype(named)>>() ? 1 : 0));
    if constexpr (count_pointers_to_tensors<T>() > pointers) {
      reject_omission(where, Omission::pointer);
    } else if constexpr (std::is_copy_constructible_v<T>) {
      if (count_copied_tensors([&] { copy_and_drop(tree); }) >
          count_copied_tensors([&] { (copy_and_drop(named), ...); }))
        reject_omission(where, Omission::tensor);
    } else {
      const Bytes object = bytes_of(tree).subspan(std::is_polymorphic_v<T> ? sizeof(void*) : 0);
      if (leaves_a_gap(object, alignof(T), {bytes_of(named)...})) reject_omission(where, Omission::unknown);
    }
  }
}

/// Throws unless each tensor of the struct is in a member that BRAZE_FIELDS or BRAZE_IGNORE names.
template <HasFields T>
void require_listed(const T& tree) {
  auto check = [&](const auto&... named) { require_no_others(tree, named...); };
  if constexpr (HasIgnored<T>) {
    std::apply(check, std::tuple_cat(tree.braze_fields(), tree.braze_ignored()));
  } else {
    std::apply(check, tree.braze_fields());
  }
}

}  // namespace braze::detail
#pragma GCC visibility pop
