// Branches, loops and calls, on any device. The host decides, so on a GPU it waits for each condition.
#pragma once
#include "ir/plan/plan.hpp"
#include "runtime/device/devices.hpp"

namespace braze::runtime {

/// A control step at the sizes of one call. It can run any number of times, and allocates nothing when it does.
class ControlRun {
 public:
  /// Of a loop that is split, it runs one part.
  ControlRun(const ir::Control& control, const ir::Function& function, std::span<const int64_t> symbols, Device device,
             int64_t part = 0);

  /// The region of a loop.
  size_t body() const { return body_; }

  /// Calls `run_region(number, parameters, results)`.
  template <class RunRegion>
  void run(std::span<void* const> arrays, const RunRegion& run_region) {
    bind(arrays);
    if (!ir::is_loop(control_.op)) return run_region(choose(arrays), parameters_, results_);
    for (int64_t step = 0; control_.op == ir::Op::loop ? step < steps_ : holds(parameters_[0]); ++step) {
      if (control_.split.parts > 1 && step + 1 < steps_) prefetch_next_rows();
      run_region(body_, parameters_, results_);
      for (const Carry& carry : moving_) std::swap(parameters_[carry.parameter], results_[carry.result]);
      if (step + 1 == steps_) break;
      for (const Rows& rows : sliced_) advance(parameters_[rows.position], rows.step);
      for (const Rows& rows : stacked_) advance(results_[rows.position], rows.step);
    }
    bring_carries_home(arrays);
  }

 private:
  /// A body cannot write where it reads, so such a carry alternates between its own array and a spare one. A part of
  /// a loop has two spare ones, to stay clear of the lines that other cores write.
  struct Carry {
    size_t parameter, result;
    int64_t first, bytes;  // the part's share of its array
    std::shared_ptr<std::byte> spare;
  };
  struct Rows {
    size_t position;
    int64_t first, step;  // in bytes
  };

  static void advance(void*& address, int64_t bytes) { address = static_cast<std::byte*>(address) + bytes; }
  int64_t share_of(int64_t bytes, int64_t rows) const { return bytes / control_.split.rows * rows; }
  Rows rows_of(size_t position, int64_t bytes) const;
  void bind(std::span<void* const> arrays);
  void prefetch_next_rows() const;
  size_t choose(std::span<void* const> arrays) const;
  bool holds(const void* condition) const {
    return (device_ == cpu ? *static_cast<const uint8_t*>(condition) : read(condition, boolean).integer()) != 0;
  }
  ir::Scalar read(const void* address, DType dtype) const;
  void bring_carries_home(std::span<void* const> arrays) const;

  const ir::Control& control_;
  const ir::Function& function_;
  Device device_;
  int64_t steps_;
  int64_t first_row_, rows_;  // of the part
  size_t body_;
  std::vector<Carry> moving_;
  std::vector<Rows> sliced_, stacked_;
  std::vector<std::pair<size_t, int64_t>> shifted_;  // parameters, and where the part's share starts
  std::vector<void*> parameters_, results_;          // of the region
};

}  // namespace braze::runtime
