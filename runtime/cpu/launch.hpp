#pragma once
#include <span>

#include "braze/detail/small_vector.hpp"
#include "ir/expr/formulas.hpp"
#include "runtime/host/parallel.hpp"
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime {

/// A launch that is ready to run on this processor.
class CpuLaunch {
 public:
  CpuLaunch(const ir::Launch& launch, const ir::Kernel& kernel, KernelFunction function);

  /// What a launch works out from the sizes alone, which a loop therefore does once.
  struct Sizing {
    /// Where a buffer lies: scratch within a thread's area, or a copy for each chunk within the workspace.
    struct Private {
      int buffer;
      int64_t elements, start, pitch;
    };

    ir::Formulas::Values scalars;
    int64_t tasks = 0, chunks = 0, pieces = 1;
    int threads = 1;
    int64_t workspace_bytes = 0;
    int64_t scratch_start = 0, scratch_pitch = 0;  // of the threads' areas
    detail::SmallVector<Private, 8> scratch, copies;
    detail::SmallVector<std::pair<int, int64_t>, 4> filled;  // buffers, and their elements
  };

  std::span<const ir::Buffer> buffers() const { return buffers_; }
  void measure(std::span<const int64_t> symbols, Sizing& sizing) const;

  /// `addresses` has one for each buffer; those of scratch are ignored.
  void launch(std::span<void* const> addresses, const Sizing& sizing, std::byte* workspace) const {
    if (!is_plain_) return launch_with_workspace(addresses, sizing, workspace);
    parallel_for(
        sizing.threads, sizing.tasks,
        [&](int, int64_t begin, int64_t end) { function_(addresses.data(), sizing.scalars.data(), begin, end); },
        sizing.pieces);
  }

 private:
  void launch_with_workspace(std::span<void* const> addresses, const Sizing& sizing, std::byte* workspace) const;
  int64_t count_chunks(int64_t tasks, int64_t work, std::span<const int64_t> scalars) const;

  ir::Formulas scalars_;
  std::span<const ir::Buffer> buffers_;
  const ir::CpuSchedule& schedule_;
  KernelFunction function_;
  bool is_plain_;  // it has no buffer that the launch must provide or fill
};

}  // namespace braze::runtime
