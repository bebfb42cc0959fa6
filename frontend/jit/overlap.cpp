#include "frontend/jit/overlap.hpp"

#include <algorithm>
#include <map>

#include "frontend/traced_views.hpp"
#include "ir/diagnostics.hpp"

namespace braze::frontend {
namespace {

TracedView& view_of(const Input& input) { return *Access::impl(input.traced)->traced; }

void share_storage(Trace& trace, int leader, std::vector<Overlap> members) {
  Input& first = trace.inputs()[leader];
  const DType dtype = first.impl->dtype;
  const auto [begin, first_end] = first.impl->memory.extent(dtype);
  uintptr_t end = first_end;
  bool are_identical = true;
  for (const Overlap& member : members) {
    const TensorImpl& impl = *trace.inputs()[member.input].impl;
    if (impl.dtype != dtype) {
      ir::fail("{}: {} and {} overlap in memory with different dtypes, and one is written to. Pass a clone of one.",
               trace.graph().name, describe(*first.impl), describe(impl));
    }
    end = std::max(end, impl.memory.extent(dtype).second);
    are_identical &= member.offset == 0 && impl.memory.sizes == first.impl->memory.sizes &&
                     impl.memory.strides == first.impl->memory.strides;
  }
  if (are_identical) {
    for (const Overlap& member : members) view_of(trace.inputs()[member.input]).storage = view_of(first).storage;
    return;
  }

  const auto elements = static_cast<int64_t>(end - begin) / itemsize(dtype);
  first.parameter = trace.add_parameter(leader, fmt::format("overlap{}", leader), {dtype, {elements}}, {1});
  const auto storage = std::make_shared<TracedStorage>(TracedStorage{first.parameter, leader});
  members.push_back({leader, leader, 0});
  for (const Overlap& member : members) {
    const Input& input = trace.inputs()[member.input];
    TracedView& view = view_of(input);
    view.storage = storage;
    view.layout.offset = member.offset / itemsize(dtype);
    view.steps = strided_steps(trace, dtype, input.impl->memory, member.offset / itemsize(dtype));
  }
}

}  // namespace

std::vector<Overlap> find_overlaps(std::span<const TensorImpl* const> inputs, const std::vector<bool>& written) {
  struct Range {
    uintptr_t begin, end;
    int input;
  };
  detail::SmallVector<Range, 32> ranges;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input] == nullptr) continue;
    const auto [begin, end] = inputs[input]->memory.extent(inputs[input]->dtype);
    if (begin < end) ranges.push_back({begin, end, input});
  }
  std::ranges::sort(ranges, {}, [](const Range& range) { return std::pair(range.begin, range.input); });

  std::vector<Overlap> overlaps;
  for (size_t first = 0, next = 0; first < ranges.size(); first = next) {
    bool is_written = false;
    for (uintptr_t end = ranges[first].end; next < ranges.size() && ranges[next].begin < end; ++next) {
      end = std::max(end, ranges[next].end);
      is_written |= written[ranges[next].input];
    }
    for (size_t i = first + 1; is_written && i < next; ++i) {
      overlaps.push_back(
          {ranges[i].input, ranges[first].input, static_cast<int64_t>(ranges[i].begin - ranges[first].begin)});
    }
  }
  std::ranges::sort(overlaps, {}, &Overlap::input);
  return overlaps;
}

void share_storage(Trace& trace, std::span<const Overlap> overlaps) {
  std::map<int, std::vector<Overlap>> by_leader;
  for (const Overlap& overlap : overlaps) by_leader[overlap.leader].push_back(overlap);
  for (auto& [leader, members] : by_leader) share_storage(trace, leader, std::move(members));
}

}  // namespace braze::frontend
