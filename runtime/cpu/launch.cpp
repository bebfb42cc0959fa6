#include "runtime/cpu/launch.hpp"

#include "runtime/cpu/accumulation.hpp"
#include "runtime/host/memory_pool.hpp"

namespace braze::runtime {
namespace {

using Role = ir::Buffer::Role;

// A kernel with reduction buffers runs in chunks, each with private copies of them. The number of chunks decides the
// order of additions, so it follows from the sizes alone and never from the number of threads.
constexpr int64_t most_chunks = 64;  // enough to share out evenly on a large machine
constexpr int64_t least_chunk_work = int64_t{1} << 17;
constexpr int64_t work_per_copied_element = 16;  // keeps filling and merging to a small part of the time
// Past this much in all, the copies are filled and merged at the speed of memory.
constexpr int64_t most_cached_elements = 1 << 17, work_per_uncached_element = 128;

int64_t round_to_lines(int64_t bytes) { return ir::checked_add(bytes, cache_line - 1) / cache_line * cache_line; }

void fill_in_parallel(void* address, int64_t elements, ir::Scalar value) {
  parallel_for(threads_for(elements, elements), elements, [&](int, int64_t begin, int64_t end) {
    fill(static_cast<std::byte*>(address) + begin * itemsize(value.dtype()), end - begin, value);
  });
}

}  // namespace

CpuLaunch::CpuLaunch(const ir::Launch& launch, const ir::Kernel& kernel, KernelFunction function)
    : scalars_(launch.scalars),
      buffers_(kernel.buffers),
      schedule_(kernel.on_cpu()),
      function_(function),
      is_plain_(std::ranges::none_of(buffers_, [](const ir::Buffer& buffer) {
        return buffer.initial || buffer.role == Role::scratch || buffer.role == Role::reduction;
      })) {}

/// Zero if it has no reduction buffer.
int64_t CpuLaunch::count_chunks(int64_t tasks, int64_t work, std::span<const int64_t> scalars) const {
  int64_t copied = 0;
  for (const ir::Buffer& buffer : buffers_) {
    if (buffer.role != Role::reduction) continue;
    if (buffer.combine == ir::Combine::set) return 1;  // the last store wins, so they must stay in order
    copied += std::max<int64_t>(evaluate(buffer.elements, scalars), 1);
  }
  if (copied == 0) return 0;
  const int64_t worth_copying = std::min(work / work_per_copied_element / copied,
                                         std::max(most_cached_elements, work / work_per_uncached_element) / copied);
  const int64_t chunks = std::clamp<int64_t>(std::min({tasks, work / least_chunk_work, worth_copying}), 1, most_chunks);
  return chunks == 1 ? 1 : chunks - chunks % 2;
}

void CpuLaunch::measure(std::span<const int64_t> symbols, Sizing& sizing) const {
  scalars_.evaluate(symbols, sizing.scalars);
  const int64_t tasks = sizing.tasks = evaluate(schedule_.tasks, sizing.scalars);
  const int64_t work = evaluate(schedule_.work, sizing.scalars);
  const int64_t chunks = sizing.chunks = is_plain_ ? 0 : count_chunks(tasks, work, sizing.scalars);
  sizing.threads = threads_for(work, chunks > 0 ? chunks : tasks);
  if (sizing.threads > 1) sizing.pieces = pieces_for(work, sizing.threads);
  if (is_plain_) return;

  int64_t& bytes = sizing.workspace_bytes;
  for (int i = 0; i < std::ssize(buffers_); ++i) {
    const ir::Buffer& buffer = buffers_[i];
    const int64_t elements = evaluate(buffer.elements, sizing.scalars);
    if (buffer.initial) sizing.filled.push_back({i, elements});
    const bool is_scratch = buffer.role == Role::scratch;
    const bool needs_copies = buffer.role == Role::reduction && (chunks > 1 || buffer.sums_in_f64);
    if (tasks == 0 || (!is_scratch && !needs_copies)) continue;
    const int64_t length = round_to_lines(
        ir::checked_multiply(elements, itemsize(buffer.stored_dtype()) * (is_scratch ? schedule_.scratch_lanes : 1)));
    int64_t& used = is_scratch ? sizing.scratch_pitch : bytes;
    (is_scratch ? sizing.scratch : sizing.copies).push_back({i, elements, used, length});
    used = ir::checked_add(used, ir::checked_multiply(length, is_scratch ? 1 : chunks));
  }
  if (sizing.scratch.empty()) return;
  const int64_t gap = sizing.threads > 1 ? private_distance : 0;
  sizing.scratch_start = ir::checked_add(bytes, gap);
  sizing.scratch_pitch = ir::checked_add(sizing.scratch_pitch, gap);
  bytes = ir::checked_add(sizing.scratch_start, ir::checked_multiply(sizing.scratch_pitch, sizing.threads));
}

void CpuLaunch::launch_with_workspace(std::span<void* const> addresses, const Sizing& sizing,
                                      std::byte* workspace) const {
  using Private = Sizing::Private;

  const int64_t tasks = sizing.tasks;
  const int64_t chunks = sizing.chunks;
  for (const auto& [buffer, elements] : sizing.filled)
    fill_in_parallel(addresses[buffer], elements, buffers_[buffer].initial.value());

  parallel_for(
      sizing.threads, chunks > 0 ? chunks : tasks,
      [&](int thread, int64_t begin, int64_t end) {
        detail::SmallVector<void*, 32> own(addresses.begin(), addresses.end());
        for (const Private& each : sizing.scratch)
          own[each.buffer] = workspace + sizing.scratch_start + thread * sizing.scratch_pitch + each.start;
        if (chunks == 0) return function_(own.data(), sizing.scalars.data(), begin, end);
        for (int64_t chunk = begin; chunk < end; ++chunk) {
          for (const Private& each : sizing.copies) {
            own[each.buffer] = workspace + each.start + chunk * each.pitch;
            fill(own[each.buffer], each.elements, start_of_copy(buffers_[each.buffer]));
          }
          function_(own.data(), sizing.scalars.data(), share_start(tasks, chunks, chunk),
                    share_start(tasks, chunks, chunk + 1));
        }
      },
      sizing.pieces);

  for (const Private& each : sizing.copies) {
    const ir::Buffer& buffer = buffers_[each.buffer];
    parallel_for(threads_for(each.elements * chunks, each.elements), each.elements,
                 [&](int, int64_t begin, int64_t end) {
                   merge(addresses[each.buffer], {workspace + each.start, chunks, each.pitch}, begin, end, buffer);
                 });
  }
}

}  // namespace braze::runtime
