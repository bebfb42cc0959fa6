// The body of a kernel, for one point of its grid.
#pragma once
#include "codegen/cuda/code.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cuda {

class StatementWriter {
 public:
  StatementWriter(const ir::Kernel& kernel, Code& code) : kernel_(kernel), schedule_(kernel.on_gpu()), code_(code) {}

  void write_point();
  /// The same for `pack` points, from `first` on along the last axis of the grid.
  void write_packed_points() { write_packed(kernel_.grid.back(), kernel_.body, {}); }
  std::string element(const ir::Statement& access) const;

 private:
  /// Who runs a statement.
  enum class Runner : uint8_t {
    one,         // the thread that has the point
    whole_team,  // every thread of its team, with the same values
    lane,        // one thread of the team for each step of a loop
    live_lane,   // likewise, but those past the end keep step, for which `live` is false
  };

  /// With the team meeting after each statement that fills scratch, for later ones to read. Says whether any does.
  bool write_in_step(const ir::Block& block);
  void write(const ir::Block& block, Runner runner);
  void write(const ir::Statement& statement, Runner runner);
  void write_store(const ir::Statement& store, Runner runner);
  void write_loop(const ir::Statement& loop, Runner runner);
  void write_scanning_loop(const ir::Statement& loop);
  void write_packed(const ir::Axis& axis, const ir::Block& body, std::span<const ir::Accumulator> accumulators);
  void accumulate(std::span<const ir::Accumulator> accumulators, std::string_view guard = "");
  void define(const ir::Statement& statement, const std::string& value);

  std::string expression(const ir::Statement& statement, Runner runner) const;
  std::string bounded(int buffer, const std::string& offset, std::string_view length = "1") const;
  bool is_scratch(int buffer) const { return kernel_.buffers[buffer].role == ir::Buffer::Role::scratch; }

  const ir::Kernel& kernel_;
  const ir::GpuSchedule& schedule_;
  Code& code_;
  int scanned_axis_ = -1;
};

}  // namespace braze::codegen::cuda
