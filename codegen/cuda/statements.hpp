// The body of a kernel, for one point of its grid.
#pragma once
#include "codegen/cuda/code.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cuda {

class StatementWriter {
 public:
  /// `is_aligned`: for the second entry point.
  StatementWriter(const ir::Kernel& kernel, Code& code, bool is_aligned)
      : kernel_(kernel), schedule_(kernel.on_gpu()), code_(code), is_aligned_(is_aligned), threads_(schedule_.team) {}

  void write_point();
  /// The same for a pack of points, from `first` on along the last axis of the grid.
  void write_packed_points() { write_packed(kernel_.grid.back(), kernel_.body, {}); }
  std::string element(const ir::Statement& access) const;
  /// Whether packs start `skew` elements early.
  bool is_skewed() const { return !is_aligned_ && schedule_.skewed_by >= 0; }

 private:
  void write(const ir::Block& block);
  void write(const ir::Statement& statement);
  void write_store(const ir::Statement& store);
  void write_multiply(const ir::Statement& multiply);
  void write_loop(const ir::Statement& loop);
  void write_serial_loop(const ir::Statement& loop);
  void write_shared_loop(const ir::Statement& loop);
  void write_scanning_loop(const ir::Statement& loop);
  void write_packed(const ir::Axis& axis, const ir::Block& body, std::span<const ir::Accumulator> accumulators);
  void accumulate(std::span<const ir::Accumulator> accumulators, std::string_view guard = "");
  void define(const ir::Statement& statement, const std::string& value);

  std::string expression(const ir::Statement& statement) const;
  std::string bounded(int buffer, const std::string& offset, std::string_view length = "1") const;
  std::string register_of(const ir::Statement& access) const;
  bool is_scratch(int buffer) const { return kernel_.buffers[buffer].role == ir::Buffer::Role::scratch; }
  bool is_in_registers(const ir::Statement& each) const {
    return each.accesses_memory() && kernel_.buffers[each.buffer].registers > 0;
  }

  const ir::Kernel& kernel_;
  const ir::GpuSchedule& schedule_;
  Code& code_;
  bool is_aligned_;
  int threads_;                          // that run the present statement, with the same values
  std::vector<const ir::Axis*> shared_;  // the loops around it that are shared out
  const ir::Axis* scanned_ = nullptr;    // the one of those in which threads past the end keep step, and are not `live`
};

}  // namespace braze::codegen::cuda
