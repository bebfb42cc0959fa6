// Launching a generated kernel, with the fills before it and the rounding of its sums after it.
#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/cuda/operation.hpp"

namespace braze::runtime::cuda {
namespace {

using Scalars = detail::SmallVector<int64_t, 16>;

// Scratch in device memory limits the blocks that run at once: to this much, or to what fills the multiprocessors.
constexpr int64_t most_scratch_bytes = int64_t{1} << 28;
constexpr int64_t threads_per_multiprocessor = 2048;

class LaunchOperation final : public Operation {
 public:
  LaunchOperation(const Gpu& gpu, const ir::Launch& launch, const ir::Kernel& kernel, const ir::Function& function,
                  const Modules& modules)
      : launch_(launch),
        arrays_(function.arrays),
        buffers_(kernel.buffers),
        schedule_(kernel.on_gpu()),
        resident_blocks_(gpu.multiprocessors() * threads_per_multiprocessor / schedule_.block),
        module_(modules.of_kernels[launch.kernel]),
        plain_(module_->function(ir::GpuSchedule::plain_entry)),
        packed_(schedule_.pack > 1 ? module_->function(ir::GpuSchedule::packed_entry) : nullptr) {
    for (size_t id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id].initial) filled_.emplace(id, modules.of_steps(buffers_[id].stored_dtype()));
    }
  }

  int64_t workspace_bytes(std::span<const int64_t> symbols) const override {
    const Scalars scalars = evaluate_scalars(symbols);
    int64_t bytes =
        place_scratch(scalars, std::max(count_blocks(scalars, false), count_blocks(scalars, schedule_.pack > 1)),
                      [](size_t, int64_t) {}) +
        table_bytes();
    for (const ir::Buffer& buffer : buffers_) bytes += wide_bytes(buffer, scalars);
    return bytes;
  }

  void enqueue(const Call& call) const override {
    const Scalars scalars = evaluate_scalars(call.symbols);
    auto on_elements = [&](const char* function, size_t id, void* destination, const auto& source) {
      const int64_t count = evaluate(buffers_[id].elements, scalars);
      launch(filled_.at(id)->function(function), blocks_for(count, source_block), source_block, call.stream,
             destination, source, count);
    };

    std::byte* unused = call.workspace;
    Addresses addresses;
    for (size_t id = 0; id < buffers_.size(); ++id) {
      const ir::Buffer& buffer = buffers_[id];
      addresses.push_back(buffer.sums_in_f64 ? unused : bound_to(id, call));
      unused += wide_bytes(buffer, scalars);
      // The kernel takes as many of the low bytes as its element has.
      if (buffer.initial)
        on_elements("fill", id, addresses[id], buffer.initial->to(buffer.stored_dtype()).stored_bits());
    }
    enqueue_kernel(addresses, scalars, call, unused);
    for (size_t id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id].sums_in_f64) on_elements("round_sums", id, bound_to(id, call), addresses[id]);
    }
  }

  bool can_be_recorded() const override { return !schedule_.takes_table; }

 private:
  void enqueue_kernel(Addresses addresses, std::span<const int64_t> scalars, const Call& call,
                      std::byte* workspace) const {
    const bool packs = is_packable(addresses, scalars);
    const int64_t blocks = count_blocks(scalars, packs);
    if (blocks == 0) return;
    std::byte* table = workspace + place_scratch(scalars, blocks,
                                                 [&](size_t id, int64_t start) { addresses[id] = workspace + start; });

    detail::SmallVector<int64_t, 48> words;
    for (size_t id = 0; id < buffers_.size(); ++id)
      words.push_back(buffers_[id].is_by_value ? number_for(id, call) : std::bit_cast<int64_t>(addresses[id]));
    for (const int64_t scalar : scalars) words.push_back(scalar);
    words.push_back(std::bit_cast<int64_t>(call.failure));
    CUfunc_st* function = packs ? packed_ : plain_;
    if (schedule_.takes_table) {
      driver().cuMemcpyHtoDAsync(table, words.data(), table_bytes(), call.stream);
      return launch(function, blocks, schedule_.block, call.stream, table);
    }
    detail::SmallVector<const void*, 48> arguments;
    for (const int64_t& word : words) arguments.push_back(&word);
    launch_with(function, blocks, schedule_.block, call.stream, arguments);
  }

  bool is_packable(std::span<void* const> addresses, std::span<const int64_t> scalars) const {
    auto is_aligned = [&](int id) {
      const int64_t alignment = std::min(ir::widest_access, schedule_.pack * itemsize(buffers_[id].dtype));
      return std::bit_cast<uintptr_t>(addresses[id]) % alignment == 0;
    };
    return schedule_.pack > 1 && std::ranges::all_of(schedule_.packed_buffers, is_aligned) &&
           std::ranges::all_of(schedule_.multiples,
                               [&](const ir::Expr& each) { return evaluate(each, scalars) % schedule_.pack == 0; });
  }

  int64_t table_bytes() const {
    return schedule_.takes_table ? (buffers_.size() + launch_.scalars.size() + 1) * sizeof(int64_t) : 0;
  }

  /// Returns their bytes.
  template <class Place>
  int64_t place_scratch(std::span<const int64_t> scalars, int64_t blocks, const Place& place) const {
    int64_t bytes = 0;
    for (size_t id = 0; id < buffers_.size() && !schedule_.scratch_is_on_chip; ++id) {
      const ir::Buffer& buffer = buffers_[id];
      if (buffer.role != ir::Buffer::Role::scratch || buffer.registers > 0) continue;
      place(id, bytes);
      const int64_t each = evaluate(scratch_pitch(buffer.elements, buffer.dtype), scalars) * itemsize(buffer.dtype);
      bytes = ir::checked_add(bytes, aligned(ir::checked_multiply(each, blocks * schedule_.tasks_per_block())));
    }
    return bytes;
  }

  int64_t count_blocks(std::span<const int64_t> scalars, bool packs) const {
    const int64_t blocks =
        blocks_for(evaluate(packs ? schedule_.packed_tasks : schedule_.tasks, scalars), schedule_.tasks_per_block());
    if (schedule_.scratch_is_on_chip) return blocks;
    const int64_t affordable =
        most_scratch_bytes / std::max<int64_t>(place_scratch(scalars, 1, [](size_t, int64_t) {}), 1);
    return std::min({blocks, resident_blocks_, std::max<int64_t>(affordable, 1)});
  }

  Scalars evaluate_scalars(std::span<const int64_t> symbols) const {
    Scalars scalars;
    for (const ir::Expr& scalar : launch_.scalars) scalars.push_back(evaluate(scalar, symbols));
    return scalars;
  }

  static int64_t wide_bytes(const ir::Buffer& buffer, std::span<const int64_t> scalars) {
    return buffer.sums_in_f64 ? aligned(evaluate(buffer.elements * itemsize(f64), scalars)) : 0;
  }

  /// The kernel takes as many of the low bytes as its element has.
  int64_t number_for(size_t id, const Call& call) const {
    int64_t word = 0;
    std::memcpy(&word, call.parameters[arrays_[launch_.bindings[id].index].position], itemsize(buffers_[id].dtype));
    return word;
  }

  void* bound_to(size_t id, const Call& call) const {
    const auto [index, offset] = launch_.bindings[id];
    if (buffers_[id].role == ir::Buffer::Role::report) return call.reports + index;
    return index < 0 ? nullptr : static_cast<std::byte*>(call.arrays[index]) + offset * itemsize(buffers_[id].dtype);
  }

  const ir::Launch& launch_;
  std::span<const ir::Array> arrays_;
  std::span<const ir::Buffer> buffers_;
  const ir::GpuSchedule& schedule_;
  int64_t resident_blocks_;
  Modules::Ref module_;
  CUfunc_st *plain_, *packed_;
  std::map<size_t, Modules::Ref> filled_;  // by buffer
};

}  // namespace

std::unique_ptr<Operation> prepare_launch(const Gpu& gpu, const ir::Launch& launch, const ir::Kernel& kernel,
                                          const ir::Function& function, const Modules& modules) {
  return std::make_unique<LaunchOperation>(gpu, launch, kernel, function, modules);
}

}  // namespace braze::runtime::cuda
