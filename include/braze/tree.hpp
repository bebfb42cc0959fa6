// Trees: the types that a jitted function can take and return.
//
// A tree is a Tensor, a Dim, a plain value, or a tuple, pair, array, vector, map, optional or BRAZE_FIELDS struct of
// trees. Tensors and Dims are run-time values. Plain values, and the lengths and keys of containers, join the
// signature.
#pragma once
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "braze/detail/fields.hpp"

/// Lists the members of a struct, inside it, and so makes it a tree. It is an error to leave out one that holds a
/// tensor, unless BRAZE_IGNORE names it.
#define BRAZE_FIELDS(...)                                     \
  auto braze_fields() { return std::tie(__VA_ARGS__); }       \
  auto braze_fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view braze_field_names() { return #__VA_ARGS__; }

/// Names the members that are left out on purpose: they are not trained, saved or loaded.
#define BRAZE_IGNORE(...)                                      \
  auto braze_ignored() { return std::tie(__VA_ARGS__); }       \
  auto braze_ignored() const { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view braze_ignored_names() { return #__VA_ARGS__; }

namespace braze {

/// A parameter that is a constant of the trace: each value compiles a plan of its own.
template <class T>
struct Static {
  T value;

  Static(T constant) : value(std::move(constant)) {}
  Static(const char* text)
    requires std::same_as<T, std::string>
      : value(text) {}
  operator const T&() const { return value; }
  operator Tensor() const
    requires detail::Number<T>
  {
    return value;
  }
  const T& operator*() const { return value; }
};

namespace nn {

/// A tensor of a model that is saved and not trained, such as a running mean.
struct Buffer : Tensor {
  Buffer() = default;
  Buffer(const Tensor& tensor) : Tensor(tensor) {}
};

/// Tensors that are named as members of the struct that holds them: `lstm.bias_ih_l0`, and not
/// `lstm.weights.bias_ih_l0`.
struct Members : std::map<std::string, Tensor> {};

}  // namespace nn

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };
template <class T>
concept Map = requires { typename T::mapped_type; };
template <class T>
concept Text = std::convertible_to<const T&, std::string_view>;

/// Whether it is a tree that is made of tensors and of structs with BRAZE_FIELDS.
template <class T>
constexpr bool holds_tensors() {
  if constexpr (Map<T>) {
    return holds_tensors<typename T::mapped_type>();
  } else if constexpr (is_instance<T, std::vector> || is_instance<T, std::optional>) {
    return holds_tensors<typename T::value_type>();
  } else if constexpr (TupleLike<T>) {
    return []<size_t... i>(std::index_sequence<i...>) {
      return (holds_tensors<std::remove_cvref_t<std::tuple_element_t<i, T>>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return std::derived_from<T, Tensor> || HasFields<T>;
  }
}

/// The ignored members, with `nullptr` for those that are not trees of tensors. The others still pass through `jit` and
/// the transforms, as buffers do.
template <HasIgnored T>
auto ignored_trees(T& tree) {
  auto as_tree = []<class Member>(Member& member) {
    if constexpr (holds_tensors<std::remove_const_t<Member>>()) {
      return std::tie(member);
    } else {
      return std::tuple(nullptr);
    }
  };
  return std::apply([&](auto&... members) { return std::tuple_cat(as_tree(members)...); }, tree.braze_ignored());
}

/// Which child of its parent a tree is.
struct Label {
  size_t position = 0;
  std::string_view field_names{};  // of the parent, if it has them
  bool has_key = false;            // in a map: the key is walked next, and then `after_key` is called

  /// The name of the field, or else the position.
  std::string name() const {
    if (field_names.empty()) return std::to_string(position);
    std::string_view rest = field_names;
    for (size_t skipped = 0; skipped < position; ++skipped) rest.remove_prefix(rest.find(',') + 1);
    rest.remove_prefix(rest.find_first_not_of(' '));
    return std::string(rest.substr(0, rest.find_first_of(", ")));
  }
};

template <bool allows_floats, class Tree, class Visitor>
void walk(Tree& tree, Visitor& visitor);

template <bool allows_floats, class Tuple, class Visitor>
void walk_tuple(Tuple&& tuple, Visitor& visitor, std::string_view field_names = {}) {
  size_t position = 0;
  [[maybe_unused]] auto walk_child = [&](auto& child) {
    visitor.enter({position++, field_names});
    walk<allows_floats>(child, visitor);
    visitor.leave();
  };
  std::apply([&](auto&... children) { (walk_child(children), ...); }, tuple);
}

/// A visitor that treats these members differently has a method `ignored`, which is given the walk over them.
template <class Tree, class Visitor>
void walk_ignored(Tree& tree, Visitor& visitor) {
  auto walk_them = [&] { walk_tuple<true>(ignored_trees(tree), visitor, Tree::braze_ignored_names()); };
  if constexpr (requires { visitor.ignored(walk_them); }) {
    visitor.ignored(walk_them);
  } else {
    walk_them();
  }
}

template <bool allows_floats, class Range, class Visitor>
void walk_range(Range& range, Visitor& visitor) {
  visitor.length(range.size());
  size_t position = 0;
  for (auto&& child : range) {
    visitor.enter({position++, {}, Map<std::remove_const_t<Range>>});
    if constexpr (Map<std::remove_const_t<Range>>) {
      walk<true>(child.first, visitor);
      if constexpr (requires { visitor.after_key(); }) visitor.after_key();
      walk<allows_floats>(child.second, visitor);
    } else if constexpr (std::same_as<typename Range::value_type, bool>) {
      bool flag = child;
      walk<true>(flag, visitor);
      if constexpr (!std::is_const_v<Range>) child = flag;
    } else {
      walk<allows_floats>(child, visitor);
    }
    visitor.leave();
  }
}

/// Shows a visitor everything in a tree, in an order that depends only on what it has been shown before.
template <bool allows_floats, class Tree, class Visitor>
void walk(Tree& tree, Visitor& visitor) {
  using T = std::remove_const_t<Tree>;
  if constexpr (std::derived_from<T, Tensor> || std::same_as<T, Dim>) {
    visitor.leaf(tree);
  } else if constexpr (requires { visitor.plain(tree); }) {
    visitor.plain(tree);
  } else if constexpr (std::is_floating_point_v<T>) {
    static_assert(allows_floats,
                  "A jitted function would compile once for each value of a float or double parameter. Take a "
                  "braze::Tensor, which accepts a number at run time, or ask for that with braze::Static<double>.");
    visitor.constant(static_cast<double>(tree));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    visitor.constant(tree);
  } else if constexpr (std::is_null_pointer_v<T>) {
    walk_tuple<allows_floats>(std::tuple(), visitor);
  } else if constexpr (Text<T>) {
    if constexpr (std::is_pointer_v<T>) {
      if (tree == nullptr) fail("a jitted function got a null pointer for a string");
    }
    visitor.constant(std::string_view(tree));
  } else if constexpr (is_instance<T, Static>) {
    walk<true>(tree.value, visitor);
  } else if constexpr (HasFields<T>) {
    walk_tuple<true>(tree.braze_fields(), visitor, T::braze_field_names());
    if constexpr (HasIgnored<T>) walk_ignored(tree, visitor);
    if constexpr (!requires { Visitor::runs_in_every_call; }) require_listed(tree);
  } else if constexpr (is_instance<T, std::optional>) {
    visitor.length(tree.has_value() ? 1 : 0);
    if (tree) walk<allows_floats>(*tree, visitor);
  } else if constexpr (TupleLike<T>) {
    walk_tuple<allows_floats>(tree, visitor);
  } else {
    static_assert(is_instance<T, std::vector> || Map<T> || std::same_as<T, Shape>,
                  "A jitted function takes and returns tensors, Dims, integers, enums, strings, and tuples, pairs, "
                  "arrays, vectors, maps and optionals of those. Give a struct of your own BRAZE_FIELDS.");
    if constexpr (std::same_as<T, nn::Members> && requires { visitor.drop_name(); }) visitor.drop_name();
    walk_range<allows_floats>(tree, visitor);
  }
}

/// For a visitor to inherit what it does not care about.
struct IdleVisitor {
  void enter(const Label& /*label*/) {}
  void leave() {}
  void length(size_t /*count*/) {}
  void constant(const auto& /*value*/) {}
};

}  // namespace detail
}  // namespace braze
