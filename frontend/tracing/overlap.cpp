#include "frontend/tracing/overlap.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/traced_views.hpp"

namespace braze::frontend {
namespace {

/// Whether two of its elements may be one. They cannot if each stride clears all that the smaller ones reach.
bool overlaps_itself(const Memory& memory) {
  for (size_t d = 0; d < memory.sizes.size(); ++d) {
    int64_t reach = 0;
    for (size_t other = 0; other < memory.sizes.size(); ++other) {
      if (other != d && memory.strides[other] <= memory.strides[d])
        reach += (memory.sizes[other] - 1) * memory.strides[other];
    }
    if (memory.sizes[d] > 1 && memory.strides[d] <= reach) return true;
  }
  return false;
}

/// Whether they keep to different parts of some period, as two columns of a matrix or two fields of a struct do.
bool interleave(const TensorImpl& a, const TensorImpl& b) {
  auto width = [](const TensorImpl& impl, int64_t period) {
    int64_t bytes = itemsize(impl.dtype);
    for (size_t d = 0; d < impl.memory.sizes.size(); ++d) {
      const int64_t stride = impl.memory.strides[d] * itemsize(impl.dtype);
      if (stride % period != 0) bytes += (impl.memory.sizes[d] - 1) * stride;
    }
    return bytes;
  };
  return std::ranges::any_of(a.memory.strides, [&](int64_t stride) {
    const int64_t period = stride * itemsize(a.dtype);
    if (period <= 0) return false;
    const int64_t shift = ir::floor_modulo(b.memory.address - a.memory.address, period);
    return width(a, period) <= shift && shift + width(b, period) <= period;
  });
}

struct Range {
  uintptr_t begin, end;
  int input;
};

/// Whether a write to one of these inputs could show in another, or elsewhere in itself.
bool interfere(std::span<const Range> ranges, std::span<const TensorImpl* const> inputs,
               const std::vector<bool>& written) {
  for (const Range& writer : ranges) {
    if (!written[writer.input]) continue;
    const TensorImpl& impl = *inputs[writer.input];
    auto meets = [&](const Range& other) {
      if (&other == &writer) return overlaps_itself(impl.memory);
      return other.begin < writer.end && writer.begin < other.end && !interleave(impl, *inputs[other.input]) &&
             !interleave(*inputs[other.input], impl);
    };
    if (std::ranges::any_of(ranges, meets)) return true;
  }
  return false;
}

void share_storage(Trace& trace, int leader, std::vector<Overlap> members) {
  Input& first = trace.inputs()[leader];
  const DType dtype = first.impl->dtype;
  const auto [begin, first_end] = first.impl->memory.extent(dtype);
  uintptr_t end = first_end;
  for (const Overlap& member : members) {
    const TensorImpl& impl = *trace.inputs()[member.input].impl;
    if (impl.dtype != dtype) {
      fail("{}: {} and {} overlap in memory with different dtypes, and one is written to. Pass a clone of one.",
           trace.graph().name, describe(*first.impl), describe(impl));
    }
    if (member.offset % itemsize(dtype) != 0) {
      fail("{}: the elements of {} and {} overlap in part, and one is written to. Pass a clone of one.",
           trace.graph().name, describe(*first.impl), describe(impl));
    }
    end = std::max(end, impl.memory.extent(dtype).second);
  }
  if (are_identical(members, [&](int input) { return trace.inputs()[input].impl.get(); })) {
    for (const Overlap& member : members) {
      const Input& input = trace.inputs()[member.input];
      for (size_t d = 0; d < input.sizes.size(); ++d) trace.symbols().is_zero(input.sizes[d] - first.sizes[d]);
      for (size_t d = 0; d < input.sizes.size(); ++d) trace.symbols().is_zero(input.strides[d] - first.strides[d]);
      input.view().storage = first.view().storage;
    }
    return;
  }

  const auto elements = static_cast<int64_t>(end - begin) / itemsize(dtype);
  first.parameter = trace.add_parameter(leader, fmt::format("overlap{}", leader), {dtype, {elements}}, {1});
  const auto storage = std::make_shared<TracedStorage>(TracedStorage{.value = first.parameter, .input = leader});
  if (std::ranges::count(members, leader, &Overlap::input) == 0) members.push_back({leader, leader, 0});
  for (const Overlap& member : members) {
    const Input& input = trace.inputs()[member.input];
    TracedView& view = input.view();
    view.storage = storage;
    view.layout.offset = member.offset / itemsize(dtype);
    view.steps = strided_steps(trace, dtype, input.impl->memory, member.offset / itemsize(dtype));
  }
}

}  // namespace

bool are_identical(std::span<const Overlap> overlaps, const std::function<const TensorImpl*(int)>& impl_of) {
  return std::ranges::all_of(overlaps, [&](const Overlap& each) {
    const Memory& a = impl_of(each.input)->memory;
    const Memory& b = impl_of(each.leader)->memory;
    return each.input != each.leader && each.offset == 0 && a.sizes == b.sizes && a.strides == b.strides;
  });
}

std::vector<Overlap> find_overlaps(std::span<const TensorImpl* const> inputs, const std::vector<bool>& written) {
  detail::SmallVector<Range, 32> ranges;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input] == nullptr) continue;
    const auto [begin, end] = inputs[input]->memory.extent(inputs[input]->dtype);
    if (begin < end) ranges.push_back({begin, end, input});
  }
  std::ranges::sort(ranges, {}, [](const Range& range) { return std::pair(range.begin, range.input); });

  std::vector<Overlap> overlaps;
  for (size_t first = 0, next = 0; first < ranges.size(); first = next) {
    for (uintptr_t end = ranges[first].end; next < ranges.size() && ranges[next].begin < end; ++next) {
      end = std::max(end, ranges[next].end);
    }
    if (!interfere(std::span(ranges).subspan(first, next - first), inputs, written)) continue;
    for (size_t i = overlaps_itself(inputs[ranges[first].input]->memory) ? first : first + 1; i < next; ++i) {
      overlaps.push_back(
          {ranges[i].input, ranges[first].input, static_cast<int64_t>(ranges[i].begin - ranges[first].begin)});
    }
  }
  std::ranges::sort(overlaps, {}, &Overlap::input);
  return overlaps;
}

bool views_overlap(const Tensor& a, const Tensor& b) {
  if (resolve(a).traced->storage != resolve(b).traced->storage) return false;
  auto place = [](TensorImpl& impl, const Layout& layout) {
    impl.memory.address = std::bit_cast<std::byte*>(static_cast<int64_t>(layout.offset) * itemsize(impl.dtype));
    impl.memory.sizes = to_sizes(layout.sizes);
    impl.memory.strides = to_sizes(layout.strides);
    return &std::as_const(impl);
  };
  TensorImpl first(a.dtype());
  TensorImpl second(b.dtype());
  return !find_overlaps(std::array{place(first, layout_of(a)), place(second, layout_of(b))}, {true, true}).empty();
}

void share_storage(Trace& trace, std::span<const Overlap> overlaps) {
  std::map<int, std::vector<Overlap>> by_leader;
  for (const Overlap& overlap : overlaps) by_leader[overlap.leader].push_back(overlap);
  for (auto& [leader, members] : by_leader) share_storage(trace, leader, std::move(members));
}

}  // namespace braze::frontend
