#include "runtime/steps/control.hpp"

#include <utility>

#include "runtime/host/memory_pool.hpp"
#include "runtime/host/parallel.hpp"

namespace braze::runtime {

ControlRun::ControlRun(const ir::Control& control, const ir::Function& function, std::span<const int64_t> symbols,
                       Device device, int64_t part)
    : control_(control),
      function_(function),
      device_(device),
      steps_(evaluate(control.attributes.size, symbols)),
      first_row_(share_start(control.split.rows, control.split.parts, part)),
      rows_(share_start(control.split.rows, control.split.parts, part + 1) - first_row_),
      body_(rows_ > control.split.rows / control.split.parts ? 0 : control.regions.size() - 1),
      parameters_(control.operands.size() - (control.op == ir::Op::cond ? 1 : 0)) {
  auto bytes_of = [&](int array) { return evaluate(function.arrays[array].bytes(), symbols); };
  const auto carried = static_cast<size_t>(control.attributes.carried);
  for (const size_t i : control.moving) {
    const int64_t whole = bytes_of(control.results[i]);
    const int64_t bytes = share_of(whole, rows_);
    moving_.push_back({i, moving_.size(), share_of(whole, first_row_), bytes,
                       allocate_on(device, bytes * (control.split.parts > 1 ? 2 : 1))});
  }
  results_.resize(moving_.size() + control.results.size() - carried);
  if (control.op != ir::Op::loop) return;

  for (size_t i = 0; i < control.operands.size(); ++i) {
    int64_t bytes = bytes_of(control.operands[i]);
    if (i >= carried && i < carried + control.attributes.sliced)
      bytes = std::abs(sliced_.emplace_back(rows_of(i, bytes)).step);
    if (first_row_ > 0 && std::ranges::binary_search(control.split.operands, static_cast<int>(i)))
      shifted_.emplace_back(i, share_of(bytes, first_row_));
  }
  for (const int array : std::span(control.results).subspan(carried)) {
    Rows& rows = stacked_.emplace_back(rows_of(moving_.size() + stacked_.size(), bytes_of(array)));
    rows.first += share_of(std::abs(rows.step), first_row_);
  }
}

ControlRun::Rows ControlRun::rows_of(size_t position, int64_t bytes) const {
  const int64_t row = bytes / std::max<int64_t>(steps_, 1);
  return control_.attributes.descending ? Rows{position, bytes - row, -row} : Rows{position, 0, row};
}

void ControlRun::bind(std::span<void* const> arrays) {
  auto address_of = [&](int array) { return arrays[array]; };
  std::ranges::transform(std::span(control_.operands).last(parameters_.size()), parameters_.begin(), address_of);
  for (const Carry& carry : moving_) results_[carry.result] = carry.spare.get();
  std::ranges::transform(std::span(control_.results).subspan(control_.attributes.carried),
                         results_.begin() + std::ssize(moving_), address_of);
  for (const auto& [position, bytes] : shifted_) advance(parameters_[position], bytes);
  if (control_.split.parts > 1) {
    for (const Carry& carry : moving_) {
      void* own = carry.spare.get() + carry.bytes;
      copy_bytes(own, device_, std::exchange(parameters_[carry.parameter], own), device_, carry.bytes);
    }
  }
  for (const Rows& rows : sliced_) advance(parameters_[rows.position], rows.first);
  for (const Rows& rows : stacked_) advance(results_[rows.position], rows.first);
}

// The rows of other parts lie next to these, so their cores' prefetchers have taken some of the lines.
#ifdef __x86_64__
[[gnu::target("prfchw")]]
#endif
void ControlRun::prefetch_next_rows() const {
  for (const Rows& rows : stacked_) {
    const auto* next = static_cast<const std::byte*>(results_[rows.position]) + rows.step;
    const int64_t bytes = std::min(share_of(std::abs(rows.step), rows_), private_distance);
    for (int64_t line = 0; line < bytes; line += cache_line) __builtin_prefetch(next + line, 1);
  }
}

size_t ControlRun::choose(std::span<void* const> arrays) const {
  if (control_.op != ir::Op::cond) return 0;
  const int selector = control_.operands[0];
  return ir::chosen_region(read(arrays[selector], function_.arrays[selector].type.dtype), control_.regions.size());
}

ir::Scalar ControlRun::read(const void* address, DType dtype) const {
  int64_t room = 0;
  copy_bytes(&room, cpu, address, device_, itemsize(dtype));
  return ir::Scalar::load(&room, dtype);
}

void ControlRun::bring_carries_home(std::span<void* const> arrays) const {
  for (const Carry& carry : moving_) {
    void* home = arrays[control_.results[carry.parameter]];
    advance(home, carry.first);
    const void* last = parameters_[carry.parameter];
    if (last != home) copy_bytes(home, device_, last, device_, carry.bytes);
  }
}

}  // namespace braze::runtime
