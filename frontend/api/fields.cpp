#include "braze/detail/fields.hpp"

#include <algorithm>

#include "frontend/tensor/operator_scope.hpp"

namespace braze {

size_t detail::count_copied_tensors(const std::function<void()>& action) {
  size_t count = 0;
  const frontend::Override counting(frontend::mode().copies, &count);
  action();
  return count;
}

bool detail::leaves_a_gap(Bytes object, size_t alignment, std::vector<Bytes> members) {
  std::erase_if(members, [&](Bytes member) {
    return std::less()(member.data(), object.data()) || !std::less()(member.data(), object.data() + object.size());
  });
  std::ranges::sort(members, {}, &Bytes::data);
  members.push_back(object.last(0));
  const std::byte* end = object.data();
  return std::ranges::any_of(members, [&](Bytes member) {
    const ptrdiff_t gap = member.data() - std::exchange(end, member.data() + member.size());
    return std::cmp_greater_equal(gap, std::max(alignment, sizeof(void*)));
  });
}

void detail::reject_omission(const char* where, Omission what) {
  constexpr std::string_view lead = "T = ";  // in g++ and in Clang
  std::string_view name = where;
  name.remove_prefix(name.find(lead) + lead.size());
  name = name.substr(0, std::min(name.find(';'), name.find(", named:")));
  constexpr std::string_view on_purpose = "To leave a member out on purpose, name it in BRAZE_IGNORE.";
  if (what == Omission::tensor) {
    frontend::fail(
        "{} holds a tensor that its BRAZE_FIELDS does not list, and which would never be trained or saved. List the "
        "member. A derived struct lists those of its base too. {}",
        name, on_purpose);
  }
  if (what == Omission::pointer) {
    frontend::fail(
        "{} holds tensors through a pointer, which BRAZE_FIELDS cannot list, so they would never be trained or saved. "
        "Hold them by value or in a std::optional, and list that. {}",
        name, on_purpose);
  }
  frontend::fail(
      "{} cannot be copied, so Braze cannot tell whether the members that its BRAZE_FIELDS does not list hold tensors. "
      "{}",
      name, on_purpose);
}

}  // namespace braze
