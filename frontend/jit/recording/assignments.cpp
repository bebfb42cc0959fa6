#include "frontend/jit/recording/assignments.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "frontend/files/file.hpp"

namespace braze::frontend {
namespace {

constexpr std::string_view comment_start = "# assigns:";
constexpr std::string_view nothing = "nothing", more = "more-than-tensors";

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

bool take_number(std::string_view& text, size_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  text = {end, text.end()};
  return error == std::errc();
}

/// For the defined tensors of a call, and for its undefined ones: the variable, or null if it is no mutable reference.
struct Variables {
  explicit Variables(const detail::LoadedCall& call) {
    std::map<const Tensor*, Tensor*> assignable;
    for (Tensor* variable : call.references.tensors) assignable[variable] = variable;
    for (const Tensor* tensor : call.arguments.tensors)
      (tensor->defined() ? defined : undefined).push_back(assignable[tensor]);
  }

  std::vector<Tensor*> defined, undefined;
};

/// A trace with no comment has its assigned tensors as its last results, and the signature tells how many there are.
void infer_places(std::vector<Tensor*>& places, std::span<const ir::Type> results, const detail::LoadedCall& call,
                  const std::function<bool(size_t)>& is_written) {
  const size_t returned = call.returns_nothing ? 0 : call.result_count.value_or(places.size());
  const std::vector<Tensor*> defined = Variables(call).defined;
  std::vector<Tensor*> candidates;
  for (size_t i = 0; i < defined.size(); ++i) {
    if (defined[i] != nullptr && !is_written(i)) candidates.push_back(defined[i]);
  }
  if (returned >= places.size()) return;
  const std::span surplus = results.subspan(returned);
  auto fits = [](const Tensor* variable, const ir::Type& result) {
    return !variable->defined() || (variable->dtype() == result.dtype && variable->dim() == result.rank());
  };
  // As for a training step whose loss is not wanted.
  const auto& references = call.references.tensors;
  if (candidates.empty() && std::ranges::find_first_of(references, surplus, fits) == references.end()) return;
  if (!std::ranges::equal(candidates, surplus, fits)) {
    reject(
        "the trace does not say which reference parameters its last {} results go to. Save it again, or load it with "
        "a signature that returns them.",
        surplus.size());
  }
  std::ranges::copy(candidates, places.begin() + static_cast<ptrdiff_t>(returned));
}

std::vector<Tensor*> place_results(const std::optional<Assignments>& assignments, std::span<const ir::Type> results,
                                   const detail::LoadedCall& call, const std::function<bool(size_t)>& is_written) {
  std::vector<Tensor*> places(results.size());
  if (!assignments) {
    infer_places(places, results, call, is_written);
    return places;
  }
  if (assignments->changes_more && (call.has_references || call.returns_nothing)) {
    reject(
        "the function changes more of a reference parameter than its tensors: a number, a size or a length. A trace "
        "cannot do that. Load it with a signature that takes values and returns all results.");
  }
  const Variables variables(call);
  for (const auto& [was_undefined, tensor, result] : assignments->tensors) {
    const std::vector<Tensor*>& among = was_undefined ? variables.undefined : variables.defined;
    places[result] = tensor < among.size() ? among[tensor] : nullptr;
    if (places[result] == nullptr && call.returns_nothing)
      reject("the function assigns to a reference parameter. Make it one in the signature, or return its new value.");
  }
  return places;
}

}  // namespace

std::string to_comment(const Assignments& assignments) {
  auto show_one = [](const Assignments::Assignment& each) {
    return fmt::format("{}{}=result{}", each.was_undefined ? "undefined" : "parameter", each.tensor, each.result);
  };
  const std::string listed = support::join(assignments.tensors, show_one, " ");
  if (assignments.changes_more) return fmt::format("{} {}\n", comment_start, more);
  return fmt::format("{} {}\n", comment_start, listed.empty() ? nothing : listed);
}

std::optional<Assignments> read_assignments(std::string_view trace, size_t result_count) {
  // In a name or in the comment of a node, such a text is followed by the graph's closing brace.
  const size_t start = trace.rfind(comment_start);
  if (start == std::string_view::npos || trace.find('}', start) != std::string_view::npos) return std::nullopt;
  std::string_view rest = trace.substr(start + comment_start.size());
  rest = rest.substr(0, rest.find_first_of("\r\n"));
  Assignments found;
  while (!rest.empty()) {
    if (skip(rest, " ") || skip(rest, "\t") || skip(rest, "\xc2\xa0") || skip(rest, nothing)) continue;
    if (skip(rest, more)) return Assignments{{}, true};
    Assignments::Assignment& each = found.tensors.emplace_back();
    each.was_undefined = skip(rest, "undefined");
    if (!(each.was_undefined || skip(rest, "parameter")) || !take_number(rest, each.tensor) || !skip(rest, "=result") ||
        !take_number(rest, each.result) || each.result >= result_count)
      fail("the comment `{}` after the graph is damaged", comment_start);
  }
  return found;
}

ResultPlaces::ResultPlaces(const std::string& name, const std::optional<Assignments>& assignments,
                           std::span<const ir::Type> results, const detail::LoadedCall& call,
                           const std::function<bool(size_t)>& is_written)
    : returns_all_(call.result_count == results.size()) {
  const OperatorScope scope(name.c_str());
  variables_ = place_results(assignments, results, call, is_written);
  const size_t returned = returns_all_ ? results.size() : std::ranges::count(variables_, nullptr);
  if (call.result_count.value_or(returned) != returned)
    reject("the trace returns {} tensors, and the signature {}", returned, *call.result_count);
}

// Outside any operator, as the function's own assignments were.
std::vector<Tensor> ResultPlaces::deliver(const std::vector<Tensor>& results) const {
  std::vector<Tensor> returned;
  for (size_t i = 0; i < results.size(); ++i) {
    if (variables_[i] == nullptr || returns_all_) returned.push_back(results[i]);
    if (variables_[i] != nullptr) *variables_[i] = results[i];
  }
  return returned;
}

}  // namespace braze::frontend
