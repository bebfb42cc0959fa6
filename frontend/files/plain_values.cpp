#include "frontend/files/plain_values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;
using detail::Plain;
using detail::PlainValues;

constexpr const char* version_key = "braze_version";
constexpr const char* version = "1";
// A file without this key has the unsigned values from 2^63 on as negative numbers.
constexpr const char* revision_key = "braze_revision";
constexpr const char* revision = "1";
constexpr std::string_view value_prefix = "value:";
constexpr std::string_view empty_prefix = "empty:";

/// A float has all the digits of its double, so that it is the same in either type.
std::string to_text(const Plain& value) {
  if (const auto* narrow = std::get_if<float>(&value)) return fmt::format("{}", static_cast<double>(*narrow));
  return std::visit([](const auto& each) { return fmt::format("{}", each); }, value);
}

template <class T>
std::optional<T> to_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// 0.1 is a float, as in a program's text. 16777217 is not.
template <std::floating_point T>
std::optional<T> to_float(std::string_view text) {
  const std::optional<T> number = to_number<T>(text);
  if (!number || std::isnan(*number) || to_text(*number) == text) return number;
  const std::optional<long double> meant = to_number<long double>(text);
  return meant == *number || meant == to_number<long double>(fmt::format("{}", *number)) ? number : std::nullopt;
}

std::string_view parent_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

class Restorer {
 public:
  Restorer(const fs::path& path, const Archive& archive, const PlainValues& tree, bool is_strict)
      : path_(path), archive_(archive), tree_(tree), is_strict_(is_strict) {
    for (const PlainValues::Value& value : tree.values) {
      positions_.emplace(value.name, restored_.values.size());
      restored_.values.push_back(value.value);
    }
    for (const PlainValues::Item& item : tree.items) {
      in_file_.insert({{item.name, {}}, {item.container, {}}});
      longest_name_ = std::max(longest_name_, item.name.size());
      if (item.is_in_list) lists_.insert(item.container);
      containers_.insert(item.container);
    }
  }

  RestoredValues run() {
    for (const auto& [name, tensor] : archive_.tensors) note(name, Found::tensors);
    for (size_t i = 0; i < archive_.metadata.size(); ++i) {
      const auto [key, text] = archive_.metadata[i];
      if (key.starts_with(value_prefix)) restore(key.substr(value_prefix.size()), text);
      if (key.starts_with(empty_prefix)) require_empty(key.substr(empty_prefix.size()));
    }
    // A file of weights alone, as other libraries write, says nothing of the items that are only values.
    for (const auto& [name, container, is_in_list] : tree_.items) {
      // A key with a dot may have marked a value that it only seems to lie in.
      const bool is_missing =
          positions_.contains(name) ? !restored_names_.contains(name) : in_file_[name] == Found::nothing;
      if ((is_strict_ || is_in_list) && in_file_[container] == Found::values && is_missing)
        refuse_length(fmt::format("it has nothing for the tree's {}", show_name(name)));
    }
    return std::move(restored_);
  }

 private:
  enum class Found : uint8_t { nothing, tensors, values };

  [[noreturn]] void refuse_length(std::string_view problem) const {
    reject("{}: {}. Give the tree's containers and optionals the file's sizes first.", path_.string(), problem);
  }

  /// Marks the tree's items and containers that this name of the file lies in.
  void note(std::string_view name, Found what) {
    auto mark = [&](std::string_view prefix) {
      if (const auto each = in_file_.find(prefix); each != in_file_.end()) each->second = std::max(each->second, what);
    };
    mark("");
    for (size_t end = 1; end <= std::min(name.size(), longest_name_); ++end) {
      if (end == name.size() || name[end] == '.') mark(name.substr(0, end));
    }
  }

  bool has_value_within(std::string_view name) const {
    const std::string prefix = name.empty() ? "" : fmt::format("{}.", name);
    const auto next = positions_.lower_bound(prefix);
    return positions_.contains(name) || (next != positions_.end() && next->first.starts_with(prefix));
  }

  void require_empty(std::string_view name) {
    note(name, Found::values);
    if ((is_strict_ || lists_.contains(name)) && has_value_within(name))
      refuse_length(fmt::format("{} is empty, and the tree's is not", name.empty() ? "it" : show_name(name)));
    if (is_strict_ && containers_.contains(parent_of(name)) && !name.empty() && !has_value_within(name) &&
        !empties_.contains(name))
      refuse_length(fmt::format("the tree has no place for {}", show_name(name)));
  }

  // A vector of values is like a tensor: to take a part of it is never what was meant.
  void restore(std::string_view name, std::string_view text) {
    note(name, Found::values);
    const auto [first, last] = positions_.equal_range(name);
    if (first == last && (is_strict_ || lists_.contains(parent_of(name))))
      refuse_length(fmt::format("the tree has no place for {}", show_name(name)));
    for (auto each = first; each != last; ++each) {
      const PlainValues::Value& value = tree_.values[each->second];
      Plain& restored = restored_.values[each->second];
      std::visit([&](auto& target) { parse_into(target, text, value); }, restored);
      if (value.is_fixed && to_text(restored) != to_text(value.value))
        refuse_value(value, text, show_name(to_text(value.value)) + ", since the member is constant");
      restored_.has_name_in_common = true;
      restored_names_.insert(value.name);
    }
  }

  [[noreturn]] void refuse_value(const PlainValues::Value& value, std::string_view text, std::string_view must) const {
    reject("{}: {} is {}, and must be {}", path_.string(), show_name(value.name),
           to_number<double>(text) ? ir::abridge(text) : show_name(text), must);
  }

  static void parse_into(std::string& target, std::string_view text, const PlainValues::Value& /*value*/) {
    target = text;
  }

  template <std::floating_point T>
  void parse_into(T& target, std::string_view text, const PlainValues::Value& value) const {
    const std::optional<T> number = to_float<T>(text);
    if (!number) refuse_value(value, text, fmt::format("a number that a float of {} bytes can hold", sizeof(T)));
    target = *number;
  }

  template <std::integral T>
  void parse_into(T& target, std::string_view text, const PlainValues::Value& value) const {
    const T highest = std::numeric_limits<T>::max() >> (std::numeric_limits<T>::digits - value.bits);
    const T lowest = std::is_signed_v<T> ? ~highest : 0;
    std::optional<T> number = to_number<T>(text);
    if (!number && wraps_unsigned_) number = to_number<int64_t>(text);
    if (!number || std::clamp(*number, lowest, highest) != *number)
      refuse_value(value, text, fmt::format("an integer from {} to {}", lowest, highest));
    target = *number;
  }

  const fs::path& path_;
  const Archive& archive_;
  const PlainValues& tree_;
  bool is_strict_;
  bool wraps_unsigned_ = archive_.metadata.find(version_key) && !archive_.metadata.find(revision_key);
  std::multimap<std::string_view, size_t> positions_;  // of the tree's values
  std::set<std::string_view> empties_{tree_.empty_containers.begin(), tree_.empty_containers.end()};
  std::set<std::string_view> containers_;      // its containers and tuples that have values
  std::set<std::string_view> lists_;           // its vectors of values
  std::map<std::string_view, Found> in_file_;  // for its items and their containers
  size_t longest_name_ = 0;                    // of those
  std::set<std::string_view> restored_names_;
  RestoredValues restored_;
};

}  // namespace

std::map<std::string, std::string> to_metadata(const PlainValues& tree) {
  std::map<std::string, std::string> metadata{{version_key, version}, {revision_key, revision}};
  for (const PlainValues::Value& value : tree.values) {
    if (!metadata.emplace(std::string(value_prefix) + value.name, to_text(value.value)).second)
      reject("two values of the tree are called {}", show_name(value.name));
  }
  for (const std::string& name : tree.empty_containers) metadata.emplace(std::string(empty_prefix) + name, "");
  return metadata;
}

void require_known_version(const fs::path& path, const Metadata& metadata) {
  if (const std::string_view found = metadata.find(version_key).value_or(version); found != version)
    reject("{}: it is a checkpoint of version {}, and this Braze reads version {}", path.string(), show_name(found),
           version);
}

RestoredValues restore_values(const fs::path& path, const Archive& archive, const PlainValues& tree, bool is_strict) {
  return Restorer(path, archive, tree, is_strict).run();
}

}  // namespace braze::frontend
