// A plan is a program with its kernels compiled and its temporaries placed. A call of it sizes each step and runs it. A
// region may run many times in one call, so its steps are sized once, in an activation that keeps its memory too.
#include "runtime/cuda/plan.hpp"

#include "driver/host.hpp"
#include "driver/llvm/call_sites.hpp"
#include "ir/passes/passes.hpp"
#include "runtime/cpu/kernel.hpp"
#include "runtime/host/memory_pool.hpp"
#include "runtime/host/timeline.hpp"
#include "runtime/routines/sort.hpp"
#include "runtime/steps/control.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

class Activation;

/// The activations under one step of the outermost plan. A region is never entered twice at once, so each has one.
using Activations = RegionPlans<Activation>;

class Plan final : public Executable {
 public:
  Plan(std::shared_ptr<const fusion::Program> fused, const codegen::cpu::Target& target, Counters& counters)
      : program(std::move(fused)), arena(plan_arena(*program)), kernels(program->steps.size()) {
    prepare_launches(*program, [&](size_t step, const fusion::Launch& launch) {
      kernels[step] = std::make_unique<CpuKernel>(launch, target, counters);
    });
    for (const fusion::Step& step : program->steps) {
      const auto* control = std::get_if<fusion::Control>(&step);
      if (control == nullptr) continue;
      for (const auto& region : control->regions) {
        if (!regions.contains(region.get())) regions[region.get()] = std::make_unique<Plan>(region, target, counters);
      }
    }
  }

  void run(const Bindings& bindings) const override;

  void explain(std::span<const int64_t> symbols, Explanation& explanation) const override {
    std::set<const fusion::Program*> explained;
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (const auto* launch = std::get_if<fusion::Launch>(&program->steps[i]))
        explanation.kernels.push_back({kernels[i]->id(), launch->work.operators, print(launch->kernel)});
      explain_regions(program->steps[i], regions, explained, symbols, explanation);
    }
    explain_memory(*program, arena, symbols, explanation);
  }

  std::shared_ptr<const fusion::Program> program;
  Arena arena;
  std::vector<std::unique_ptr<CpuKernel>> kernels;  // for each step
  RegionPlans<Plan> regions;
};

/// The memory of a plan in one call.
class Frame {
 public:
  Frame(const Plan& plan, std::span<const int64_t> values)
      : symbols(values), reports(plan.program->checks.size()), temporaries_(place_slots(plan.arena)) {}

  void* address_of_slot(int slot) { return temporaries_.data() + slot_starts_[slot]; }

  std::span<const int64_t> symbols;
  detail::SmallVector<ir::CheckReport, 4> reports;
  Timeline* timeline = Timeline::current();

 private:
  int64_t place_slots(const Arena& arena) {
    int64_t bytes = 0;
    for (const ir::Expr& size : arena.slot_bytes)
      slot_starts_.push_back(std::exchange(bytes, ir::checked_add(bytes, evaluate(size, symbols))));
    return bytes;
  }

  detail::SmallVector<int64_t, 16> slot_starts_;
  Workspace temporaries_;
};

/// A step at the sizes of one call.
class SizedStep {
 public:
  SizedStep(const Plan& plan, size_t position, Frame& frame, Activations& activations)
      : plan_(plan),
        step_(plan.program->steps[position]),
        kernel_(plan.kernels[position].get()),
        frame_(frame),
        activations_(activations) {
    std::visit([&](const auto& step) { measure(step); }, step_);
  }

  int64_t workspace_bytes() const { return sizing_.workspace_bytes; }

  void run(std::span<void* const> arrays, std::byte* workspace) {
    const fusion::Work* work = frame_.timeline != nullptr ? work_of(step_) : nullptr;
    const auto start = work != nullptr ? Timeline::Clock::now() : Timeline::Clock::time_point();
    std::visit([&](const auto& step) { execute(step, arrays, workspace); }, step_);
    if (work != nullptr) frame_.timeline->add(start, *work, frame_.symbols);
  }

 private:
  void measure(const auto& /*step*/) {}

  void measure(const fusion::Launch& launch) {
    kernel_->measure(frame_.symbols, sizing_);
    for (size_t i = 0; i < launch.bindings.size(); ++i) {
      const bool is_report = launch.kernel.buffers[i].role == ir::Buffer::Role::report;
      buffers_.push_back(is_report ? &frame_.reports[launch.bindings[i]] : nullptr);
      if (!is_report && launch.bindings[i] >= 0) bound_.push_back({i, launch.bindings[i]});
    }
  }

  void measure(const fusion::Sort& sort) {
    const ir::Type& type = plan_.program->arrays[sort.keys].type;
    kept_ = evaluate(plan_.program->arrays[sort.positions].type.shape.back(), frame_.symbols);
    if (kept_ == 0) return;
    const int64_t length = evaluate(type.shape.back(), frame_.symbols);
    rows_ = Rows{nullptr, type.dtype, evaluate(type.elements(), frame_.symbols) / length, length};
    sizing_.workspace_bytes = argsort_workspace_bytes(*rows_);
  }

  void measure(const fusion::Control& control) {
    if (control.split.parts > 1) return;
    control_ = std::make_unique<ControlRun>(control, *plan_.program, frame_.symbols, cpu);
    regions_.resize(control.regions.size());
  }

  void execute(const fusion::Launch& /*launch*/, std::span<void* const> arrays, std::byte* workspace) {
    for (const auto& [buffer, array] : bound_) buffers_[buffer] = arrays[array];
    kernel_->launch(buffers_, sizing_, workspace);
  }

  void execute(const fusion::Verdict& verdict, std::span<void* const> /*arrays*/, std::byte* /*workspace*/) const {
    for (int i = 0; i < verdict.checks; ++i) {
      const auto [failed, offender] = frame_.reports[i];
      if (failed != 0) driver::fail_check(plan_.program->checks[i], offender, frame_.symbols);
    }
  }

  void execute(const fusion::Sort& sort, std::span<void* const> arrays, std::byte* workspace) {
    if (!rows_) return;
    rows_->data = arrays[sort.keys];
    argsort(*rows_, sort.descending, kept_, static_cast<int64_t*>(arrays[sort.positions]), workspace);
  }

  static void execute(const fusion::Product& /*product*/, std::span<void* const> /*arrays*/, std::byte* /*workspace*/) {
    support::internal_error("the CPU has no matrix library");
  }

  void execute(const fusion::Custom& custom, std::span<void* const> arrays, std::byte* /*workspace*/) const {
    run_custom(custom, *plan_.program, arrays, frame_.symbols, cpu);
  }

  void execute(const fusion::Control& control, std::span<void* const> arrays, std::byte* workspace);
  void run_parts(const fusion::Control& loop, std::span<void* const> arrays) const;

  const Plan& plan_;
  const fusion::Step& step_;
  const CpuKernel* kernel_;
  Frame& frame_;
  Activations& activations_;

  CpuKernel::Sizing sizing_;
  Addresses buffers_;
  detail::SmallVector<std::pair<size_t, int>, 32> bound_;  // buffers, and their arrays
  std::optional<Rows> rows_;
  int64_t kept_ = 0;
  std::unique_ptr<ControlRun> control_;
  std::vector<Activation*> regions_;  // null until one is first entered
};

class Activation {
 public:
  Activation(const Plan& plan, std::span<const int64_t> symbols, Activations& activations) : frame_(plan, symbols) {
    using Role = fusion::Array::Role;
    for (const fusion::Array& array : plan.program->arrays) {
      const int slot = plan.arena.slots[arrays_.size()];
      if (array.role != Role::temporary)
        (array.role == Role::parameter ? parameters_ : results_).emplace_back(arrays_.size(), array.position);
      arrays_.push_back(slot < 0 ? nullptr : frame_.address_of_slot(slot));
    }
    int64_t bytes = 0;
    for (size_t i = 0; i < plan.kernels.size(); ++i) {
      steps_.push_back(std::make_unique<SizedStep>(plan, i, frame_, activations));
      bytes = std::max(bytes, steps_.back()->workspace_bytes());
    }
    workspace_ = Block(bytes);
  }

  void run(std::span<void* const> parameters, std::span<void* const> results) {
    for (const auto& [array, position] : parameters_) arrays_[array] = parameters[position];
    for (const auto& [array, position] : results_) arrays_[array] = results[position];
    for (const auto& step : steps_) step->run(arrays_, workspace_.data());
  }

 private:
  Frame frame_;
  std::vector<void*> arrays_;
  std::vector<std::pair<size_t, int>> parameters_, results_;  // arrays, and their positions
  std::vector<std::unique_ptr<SizedStep>> steps_;
  Block workspace_;
};

// A timeline belongs to one thread.
void SizedStep::run_parts(const fusion::Control& loop, std::span<void* const> arrays) const {
  const int threads =
      frame_.timeline != nullptr ? 1 : static_cast<int>(std::min<int64_t>(loop.split.parts, thread_limit()));
  parallel_for(threads, loop.split.parts, [&](int, int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      ControlRun run(loop, *plan_.program, frame_.symbols, cpu, part);
      Activations nested;
      Activation body(*plan_.regions.at(loop.regions[run.body()].get()), frame_.symbols, nested);
      run.run(arrays, [&](size_t, const auto& parameters, const auto& results) { body.run(parameters, results); });
    }
  });
}

void SizedStep::execute(const fusion::Control& control, std::span<void* const> arrays, std::byte* /*workspace*/) {
  if (control.split.parts > 1) return run_parts(control, arrays);
  control_->run(arrays, [&](size_t number, std::span<void* const> parameters, std::span<void* const> results) {
    if (regions_[number] == nullptr) [[unlikely]] {
      const fusion::Program* region = control.regions[number].get();
      std::unique_ptr<Activation>& shared = activations_[region];
      if (!shared) shared = std::make_unique<Activation>(*plan_.regions.at(region), frame_.symbols, activations_);
      regions_[number] = shared.get();
    }
    regions_[number]->run(parameters, results);
  });
}

void Plan::run(const Bindings& bindings) const {
  Frame frame(*this, bindings.symbols);
  const Addresses arrays =
      bind_arrays(*program, arena, bindings, [&](int slot) { return frame.address_of_slot(slot); });
  for (size_t i = 0; i < kernels.size(); ++i) {
    Activations activations;
    SizedStep step(*this, i, frame, activations);
    Workspace workspace(step.workspace_bytes());
    step.run(arrays, workspace.data());
  }
}

}  // namespace

}  // namespace braze::runtime
namespace braze::driver {
using namespace runtime;
std::unique_ptr<Executable> make_plan(const ir::Graph& graph, Counters& counters) {
  return make_plan(graph, counters, host());
}

std::unique_ptr<Executable> make_plan(const ir::Graph& graph, Counters& counters, const Host& processor) {
  if (ir::device_of(graph) != cpu) return runtime::cuda::make_plan(graph, counters);
  fusion::Machine machine = processor.machine;
  machine.checks_bounds = Settings::get().checks_bounds;
  auto program = std::make_shared<const fusion::Program>(fusion::fuse(ir::simplify(graph), machine));
  return std::make_unique<Plan>(std::move(program), processor.target, counters);
}

}  // namespace braze::driver
