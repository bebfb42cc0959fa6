// A call of a plan sizes each step and runs it. A region may run many times in one call, so its steps are sized once,
// in an activation that keeps its memory too.
#include "runtime/cpu/executable.hpp"

#include <map>

#include "runtime/cpu/launch.hpp"
#include "runtime/host/memory_pool.hpp"
#include "runtime/host/timeline.hpp"
#include "runtime/routines/routines.hpp"
#include "runtime/steps/control.hpp"

namespace braze::runtime {
namespace {

// Gathering a team and dismissing it takes as long as two parallel launches, and not every step is one.
constexpr size_t fewest_steps_for_a_team = 8;

class Activation;
/// Those under one step of the first function. A function is never entered twice at once, so each has one.
using Activations = std::map<int, std::unique_ptr<Activation>>;

class CpuPlan final : public LoadedPlan {
 public:
  CpuPlan(std::shared_ptr<const ir::Plan> data, const Linker& linker)
      : LoadedPlan(std::move(data), linker), code_(plan().kernels.size()) {
    load_kernels([&](size_t kernel) { return (code_[kernel] = linker.cpu_kernel(plan().kernels[kernel])).id; });
    for (const ir::Function& function : plan().functions) {
      auto& own = launches.emplace_back(function.steps.size());
      for (size_t i = 0; i < own.size(); ++i) {
        if (const auto* launch = function.steps[i].as<ir::Launch>())
          own[i].emplace(*launch, plan().kernels[launch->kernel], *code_[launch->kernel].function);
      }
    }
  }

  void run(const Bindings& bindings) const override;

  std::vector<std::vector<std::optional<CpuLaunch>>> launches;  // for each step of each function

 private:
  std::vector<CpuCode> code_;
};

/// The memory of a function in one call.
class Frame {
 public:
  Frame(const CpuPlan& of, int number, std::span<const int64_t> values)
      : loaded(of),
        function(of.plan().functions[number]),
        launches(of.launches[number]),
        symbols(values),
        reports(function.checks.size()),
        temporaries_(place_slots()) {}

  void* address_of_slot(int slot) { return temporaries_.data() + slot_starts_[slot]; }

  const CpuPlan& loaded;
  const ir::Function& function;
  std::span<const std::optional<CpuLaunch>> launches;
  std::span<const int64_t> symbols;
  detail::SmallVector<ir::CheckReport, 4> reports;
  Timeline* timeline = Timeline::current();

 private:
  int64_t place_slots() {
    int64_t bytes = 0;
    for (const ir::Expr& size : function.slots)
      slot_starts_.push_back(std::exchange(bytes, ir::checked_add(bytes, evaluate(size, symbols))));
    return bytes;
  }

  detail::SmallVector<int64_t, 16> slot_starts_;
  Workspace temporaries_;
};

/// A step at the sizes of one call.
class SizedStep {
 public:
  SizedStep(Frame& frame, size_t position, Activations& activations)
      : frame_(frame),
        step_(frame.function.steps[position]),
        launch_(frame.launches[position]),
        activations_(activations) {
    std::visit([&](const auto& action) { measure(action); }, step_.action);
  }

  int64_t workspace_bytes() const { return sizing_.workspace_bytes; }
  /// The team to run it in, if there is one of this size. Users' code and routines open regions of their own.
  int team_after(int team) const {
    if (launch_) return std::max(team, sizing_.threads);
    return step_.as<ir::TestChecks>() != nullptr ? team : 1;
  }

  void run(std::span<void* const> arrays, std::byte* workspace) {
    const bool is_timed = frame_.timeline != nullptr && step_.does_work();
    const auto start = is_timed ? Timeline::Clock::now() : Timeline::Clock::time_point();
    std::visit([&](const auto& action) { execute(action, arrays, workspace); }, step_.action);
    if (is_timed) frame_.timeline->add(start, step_.work, frame_.symbols);
  }

 private:
  struct Bound {
    int buffer, array;
    int64_t bytes;
  };

  void measure(const auto& /*action*/) {}

  void measure(const ir::Launch& launch) {
    launch_->measure(frame_.symbols, sizing_);
    for (int i = 0; i < std::ssize(launch.bindings); ++i) {
      const auto [index, offset] = launch.bindings[i];
      const ir::Buffer& buffer = launch_->buffers()[i];
      const bool is_report = buffer.role == ir::Buffer::Role::report;
      buffers_.push_back(is_report ? &frame_.reports[index] : nullptr);
      if (!is_report && index >= 0) bound_.push_back({i, index, offset == 0 ? 0 : offset * itemsize(buffer.dtype)});
    }
  }

  void measure(const ir::RoutineCall& call) {
    arguments_ = std::make_unique<Arguments>(call, frame_.function, frame_.symbols);
    sizing_.workspace_bytes = routine_for(call).on_cpu->workspace_bytes(*arguments_);
  }

  void measure(const ir::Control& control) {
    if (control.split.parts > 1) return;
    control_ = std::make_unique<ControlRun>(control, frame_.function, frame_.symbols, cpu);
    regions_.resize(control.regions.size());
  }

  void execute(const ir::Launch& /*launch*/, std::span<void* const> arrays, std::byte* workspace) {
    for (const auto& [buffer, array, bytes] : bound_) buffers_[buffer] = static_cast<std::byte*>(arrays[array]) + bytes;
    launch_->launch(buffers_, sizing_, workspace);
  }

  void execute(const ir::TestChecks& test, std::span<void* const> /*arrays*/, std::byte* /*workspace*/) const {
    for (int i = 0; i < test.checks; ++i) {
      const auto [failed, offender] = frame_.reports[i];
      if (failed != 0) frame_.loaded.link(frame_.function.checks[i]).fail(offender, frame_.symbols);
    }
  }

  void execute(const ir::RoutineCall& call, std::span<void* const> arrays, std::byte* workspace) {
    arguments_->bind(arrays);
    routine_for(call).on_cpu->run(*arguments_, {workspace, static_cast<size_t>(workspace_bytes())});
  }

  void execute(const ir::Custom& /*custom*/, std::span<void* const> arrays, std::byte* /*workspace*/) const {
    frame_.loaded.run_custom(step_, frame_.function, arrays, frame_.symbols, cpu);
  }

  void execute(const ir::Control& control, std::span<void* const> arrays, std::byte* workspace);
  void run_parts(const ir::Control& loop, std::span<void* const> arrays) const;

  Frame& frame_;
  const ir::Step& step_;
  const std::optional<CpuLaunch>& launch_;
  Activations& activations_;
  CpuLaunch::Sizing sizing_;
  Addresses buffers_;
  detail::SmallVector<Bound, 32> bound_;
  std::unique_ptr<Arguments> arguments_;
  std::unique_ptr<ControlRun> control_;
  std::vector<Activation*> regions_;  // null until one is first entered
};

class Activation {
 public:
  Activation(const Frame& caller, int function, Activations& activations)
      : frame_(caller.loaded, function, caller.symbols) {
    using Role = ir::Array::Role;
    for (const ir::Array& array : frame_.function.arrays) {
      const bool has_slot = array.role == Role::temporary && array.position >= 0;
      if (array.role != Role::temporary)
        (array.role == Role::parameter ? parameters_ : results_).emplace_back(arrays_.size(), array.position);
      arrays_.push_back(has_slot ? frame_.address_of_slot(array.position) : nullptr);
    }
    int64_t bytes = 0;
    for (size_t i = 0; i < frame_.launches.size(); ++i) {
      steps_.push_back(std::make_unique<SizedStep>(frame_, i, activations));
      bytes = std::max(bytes, steps_.back()->workspace_bytes());
    }
    workspace_ = Allocation(bytes);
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
  Allocation workspace_;
};

// A timeline belongs to one thread.
void SizedStep::run_parts(const ir::Control& loop, std::span<void* const> arrays) const {
  const int threads =
      frame_.timeline != nullptr ? 1 : static_cast<int>(std::min<int64_t>(loop.split.parts, thread_limit()));
  parallel_for(threads, loop.split.parts, [&](int, int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      ControlRun run(loop, frame_.function, frame_.symbols, cpu, part);
      Activations nested;
      Activation body(frame_, loop.regions[run.body()], nested);
      run.run(arrays, [&](size_t, const auto& parameters, const auto& results) { body.run(parameters, results); });
    }
  });
}

void SizedStep::execute(const ir::Control& control, std::span<void* const> arrays, std::byte* /*workspace*/) {
  if (control.split.parts > 1) return run_parts(control, arrays);
  control_->run(arrays, [&](size_t number, std::span<void* const> parameters, std::span<void* const> results) {
    if (regions_[number] == nullptr) [[unlikely]] {
      std::unique_ptr<Activation>& shared = activations_[control.regions[number]];
      if (!shared) shared = std::make_unique<Activation>(frame_, control.regions[number], activations_);
      regions_[number] = shared.get();
    }
    regions_[number]->run(parameters, results);
  });
}

void CpuPlan::run(const Bindings& bindings) const {
  Frame frame(*this, 0, bindings.symbols);
  const Addresses arrays = bind_arrays(frame.function, bindings, [&](int slot) { return frame.address_of_slot(slot); });
  Workspace workspace;
  size_t next = 0;
  int team = 1;
  // Until one needs another team.
  auto run_steps = [&] {
    for (; next < frame.launches.size(); ++next) {
      Activations activations;
      SizedStep step(frame, next, activations);
      const int wanted = step.team_after(team);
      if (wanted != team && (team > 1 || frame.launches.size() - next >= fewest_steps_for_a_team))
        return void(team = wanted);
      workspace.reserve(step.workspace_bytes());
      step.run(arrays, workspace.data());
    }
  };
  for (run_steps(); next < frame.launches.size();) with_hot_threads(team, run_steps);
}

}  // namespace

std::unique_ptr<Executable> load_on_cpu(std::shared_ptr<const ir::Plan> plan, const Linker& linker) {
  return std::make_unique<CpuPlan>(std::move(plan), linker);
}

}  // namespace braze::runtime
