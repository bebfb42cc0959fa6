// Taking an operator's arguments and results apart: `detail::walk` for the library's own types, with no labels.
#pragma once
#include <variant>

#include "braze/detail/call.hpp"
#include "braze/ops/convolution.hpp"
#include "braze/ops/creation.hpp"
#include "braze/ops/interpolation.hpp"

namespace braze::frontend {

template <class Value, class Visitor>
void take_apart(Value& value, Visitor& visitor);

template <class Visitor>
void take_each_apart(Visitor& visitor, auto&... values) {
  (take_apart(values, visitor), ...);
}

/// A struct of options needs no list of its members, so none can be left out.
template <class Struct, class Visitor>
void take_members_apart(Struct& value, Visitor& visitor) {
  using T = std::remove_const_t<Struct>;
  if constexpr (requires { T{{}, {}, {}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f, g, h] = value;
    take_each_apart(visitor, a, b, c, d, e, f, g, h);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f, g] = value;
    take_each_apart(visitor, a, b, c, d, e, f, g);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f] = value;
    take_each_apart(visitor, a, b, c, d, e, f);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e] = value;
    take_each_apart(visitor, a, b, c, d, e);
  } else if constexpr (requires { T{{}, {}, {}, {}}; }) {
    auto& [a, b, c, d] = value;
    take_each_apart(visitor, a, b, c, d);
  } else if constexpr (requires { T{{}, {}, {}}; }) {
    auto& [a, b, c] = value;
    take_each_apart(visitor, a, b, c);
  } else if constexpr (requires { T{{}, {}}; }) {
    auto& [a, b] = value;
    take_each_apart(visitor, a, b);
  } else {
    auto& [a] = value;
    take_apart(a, visitor);
  }
}

template <class Value, class Visitor>
void take_apart(Value& value, Visitor& visitor) {
  using T = std::remove_const_t<Value>;
  if constexpr (std::derived_from<T, Tensor> || std::same_as<T, Dim>) {
    visitor.leaf(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    visitor.constant(value);
  } else if constexpr (std::is_pointer_v<T>) {
    visitor.constant(std::bit_cast<uintptr_t>(value));
  } else if constexpr (detail::is_instance<T, std::shared_ptr>) {
    visitor.constant(std::bit_cast<uintptr_t>(value.get()));  // a copy of the arguments keeps the address taken
  } else if constexpr (detail::Text<T>) {
    visitor.constant(std::string_view(value));
  } else if constexpr (detail::is_instance<T, std::optional>) {
    visitor.length(value.has_value() ? 1 : 0);
    if (value) take_apart(*value, visitor);
  } else if constexpr (std::same_as<T, std::vector<bool>>) {
    visitor.length(value.size());
    for (const bool flag : value) visitor.constant(flag);
  } else if constexpr (std::ranges::range<T>) {
    visitor.length(value.size());
    for (auto& item : value) take_apart(item, visitor);
  } else if constexpr (detail::HasFields<T>) {
    auto fields = value.braze_fields();
    take_apart(fields, visitor);
  } else if constexpr (detail::TupleLike<T>) {
    std::apply([&](auto&... items) { take_each_apart(visitor, items...); }, value);
  } else if constexpr (std::same_as<T, Dims>) {
    visitor.constant(value.is_all());
    take_apart(value.listed(), visitor);
  } else if constexpr (std::same_as<T, Dims::One>) {
    visitor.constant(value.dim);
  } else if constexpr (std::same_as<T, ConvPadding>) {
    take_each_apart(visitor, value.listed, value.keeps_sizes);
  } else if constexpr (std::same_as<T, Extents> || std::same_as<T, ScaleFactors>) {
    take_apart(value.listed, visitor);
  } else if constexpr (std::same_as<T, detail::RangeBound>) {
    visitor.length(value.value.index());
    std::visit([&](auto& number) { take_apart(number, visitor); }, value.value);
  } else {
    take_members_apart(value, visitor);
  }
}

}  // namespace braze::frontend
