#include "runtime/cuda/plan.hpp"

#include <bit>
#include <set>
#include <utility>

#include "ir/passes/passes.hpp"
#include "runtime/arena.hpp"
#include "runtime/cuda/operation.hpp"
#include "runtime/cuda/replay.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/host/timeline.hpp"
#include "runtime/program_steps.hpp"
#include "runtime/steps/control.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime::cuda {
namespace {

using cuda::prepare;
using Role = fusion::Array::Role;

// Launching a graph costs about as much as launching this many kernels.
constexpr size_t fewest_replayed_steps = 4;

/// The caller's graph would keep the addresses of memory that is gone when the call returns.
void require_no_capture(Stream stream) {
  int status = 0;
  if (stream != nullptr) driver().cuStreamIsCapturing(stream, &status);
  if (status != 0) support::fail("the stream is being captured into a CUDA graph, which Braze does not support");
}

class Plan final : public Executable {
 public:
  /// `uploaded` are the positions of the parameters that are on the CPU.
  Plan(Gpu& gpu, fusion::Program program, std::set<int> uploaded, Counters& counters);

  void run(const Bindings& bindings) const override;

  void explain(std::span<const int64_t> symbols, Explanation& explanation) const override {
    std::set<const fusion::Program*> explained;
    for (size_t i = 0; i < operations_.size(); ++i) {
      operations_[i]->explain(symbols, explanation);
      explain_regions(program_.steps[i], regions_, explained, symbols, explanation);
    }
    explain_memory(program_, arena_, symbols, explanation);
  }

 private:
  /// What the host gives each call in one copy: fresh reports, then the parameters that it holds.
  std::vector<std::byte> gather_upload(const Bindings& bindings, std::map<int, int64_t>& starts) const;
  /// Waits for each step, so its time includes that of a launch.
  void run_timed(const Call& call, Timeline& timeline) const;

  Gpu& gpu_;
  fusion::Program program_;
  Arena arena_;
  std::set<int> uploaded_;
  std::vector<int64_t> check_numbers_;
  RegionPlans<Plan> regions_;
  std::vector<std::unique_ptr<Operation>> operations_;
  std::unique_ptr<Replays> replays_;  // if it can be recorded, and that pays
};

class VerdictOperation final : public Operation {
 public:
  VerdictOperation(const fusion::Verdict& verdict, const Preparation& with)
      : checks_(verdict.checks),
        module_(Module::obtain(with.gpu, codegen::cuda::judge_source(), "verdict on checks\n", with.counters)),
        function_(module_->function("judge")) {}

  void enqueue(const Call& call) const override {
    launch(function_, 1, 1, call.stream, call.failure, call.reports, checks_);
  }

 private:
  int64_t checks_;
  std::shared_ptr<const Module> module_;
  CUfunc_st* function_;
};

class ControlOperation final : public Operation {
 public:
  ControlOperation(const fusion::Control& control, const Preparation& with, RegionPlans<Plan>& plans)
      : control_(control), program_(with.program), gpu_(with.gpu) {
    for (const auto& region : control.regions) {
      std::unique_ptr<Plan>& plan = plans[region.get()];
      if (!plan) plan = std::make_unique<Plan>(with.gpu, *region, std::set<int>(), with.counters);
      regions_.push_back(plan.get());
    }
  }

  void enqueue(const Call& call) const override {
    if (!program_.checks.empty()) gpu_.expect_failure(call.stream);
    ControlRun(control_, program_, call.symbols, braze::cuda(gpu_.index()))
        .run(call.arrays, [&](size_t number, std::span<void* const> parameters, std::span<void* const> results) {
          regions_[number]->run({parameters, results, call.symbols});
        });
  }

  bool can_be_recorded() const override { return false; }

 private:
  const fusion::Control& control_;
  const fusion::Program& program_;
  Gpu& gpu_;
  std::vector<const Plan*> regions_;
};

class CustomOperation final : public Operation {
 public:
  CustomOperation(const fusion::Custom& custom, const Preparation& with)
      : custom_(custom), program_(with.program), device_(braze::cuda(with.gpu.index())) {}

  void enqueue(const Call& call) const override {
    if (has_open_checks(device_)) synchronize(device_);  // the user's function would not know to skip its writes
    run_custom(custom_, program_, call.arrays, call.symbols, device_);
  }

  bool can_be_recorded() const override { return false; }

 private:
  const fusion::Custom& custom_;
  const fusion::Program& program_;
  Device device_;
};

std::unique_ptr<Operation> prepare(const fusion::Verdict& verdict, const Preparation& with) {
  return std::make_unique<VerdictOperation>(verdict, with);
}

std::unique_ptr<Operation> prepare(const fusion::Custom& custom, const Preparation& with) {
  return std::make_unique<CustomOperation>(custom, with);
}

Plan::Plan(Gpu& gpu, fusion::Program program, std::set<int> uploaded, Counters& counters)
    : gpu_(gpu), program_(std::move(program)), arena_(plan_arena(program_)), uploaded_(std::move(uploaded)) {
  const Gpu::Current current(gpu);
  for (const ir::Node& check : program_.checks) check_numbers_.push_back(gpu.number_of(check));
  const Preparation with{gpu, program_, counters};
  auto make = [&]<class Step>(const Step& step) -> std::unique_ptr<Operation> {
    if constexpr (std::same_as<Step, fusion::Control>) {
      return std::make_unique<ControlOperation>(step, with, regions_);
    } else {
      return prepare(step, with);
    }
  };
  operations_.resize(program_.steps.size());
  prepare_launches(program_, [&](size_t step, const fusion::Launch& launch) {
    const Gpu::Current on_this_thread(gpu);
    operations_[step] = make(launch);
  });
  for (size_t step = 0; step < operations_.size(); ++step) {
    if (!operations_[step]) operations_[step] = std::visit(make, program_.steps[step]);
  }
  if (operations_.size() >= fewest_replayed_steps && std::ranges::all_of(operations_, &Operation::can_be_recorded))
    replays_ = std::make_unique<Replays>(gpu);
}

std::vector<std::byte> Plan::gather_upload(const Bindings& bindings, std::map<int, int64_t>& starts) const {
  std::vector<std::byte> upload;
  auto append = [&](const void* data, int64_t bytes) {
    upload.insert(upload.end(), static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + bytes);
  };
  for (size_t i = 0; i < program_.checks.size(); ++i) {
    const Report report{.check = check_numbers_[i],
                        .size = evaluate(program_.checks[i].attributes.size, bindings.symbols)};
    append(&report, sizeof(report));
  }
  for (const fusion::Array& array : program_.arrays) {
    if (array.role != Role::parameter || !uploaded_.contains(array.position)) continue;
    upload.resize(blocks_for(std::ssize(upload), sizeof(int64_t)) * sizeof(int64_t));
    const auto [before, bytes] = reach_of(array.type, array.strides, bindings.symbols);
    starts[array.position] = std::ssize(upload) + before;
    append(static_cast<const std::byte*>(bindings.parameters[array.position]) - before, bytes);
  }
  return upload;
}

void Plan::run_timed(const Call& call, Timeline& timeline) const {
  for (size_t i = 0; i < operations_.size(); ++i) {
    driver().cuStreamSynchronize(call.stream);
    const auto start = Timeline::Clock::now();
    operations_[i]->enqueue(call);
    driver().cuStreamSynchronize(call.stream);
    if (const fusion::Work* work = work_of(program_.steps[i])) timeline.add(start, *work, call.symbols);
  }
}

void Plan::run(const Bindings& bindings) const {
  const Gpu::Current current(gpu_);
  Stream stream = current_stream();
  require_no_capture(stream);
  std::map<int, int64_t> starts;
  const std::vector<std::byte> upload = gather_upload(bindings, starts);

  // One block holds the upload, the temporaries, and a workspace that the steps use in turn.
  int64_t bytes = aligned(std::ssize(upload));
  detail::SmallVector<int64_t, 16> slot_starts;
  for (const ir::Expr& size : arena_.slot_bytes)
    slot_starts.push_back(std::exchange(bytes, ir::checked_add(bytes, aligned(evaluate(size, bindings.symbols)))));
  int64_t workspace_bytes = 0;
  for (const auto& each : operations_)
    workspace_bytes = std::max(workspace_bytes, each->workspace_bytes(bindings.symbols));
  const std::shared_ptr<std::byte> block = gpu_.allocate(ir::checked_add(bytes, workspace_bytes), stream);
  if (!upload.empty()) driver().cuMemcpyHtoDAsync(block.get(), upload.data(), upload.size(), stream);

  Addresses arrays = bind_arrays(program_, arena_, bindings, [&](int slot) { return block.get() + slot_starts[slot]; });
  for (size_t i = 0; i < arrays.size(); ++i) {
    const fusion::Array& array = program_.arrays[i];
    if (array.role == Role::parameter && starts.contains(array.position))
      arrays[i] = block.get() + starts[array.position];
  }
  Call call{stream,
            bindings.symbols,
            arrays,
            reinterpret_cast<Report*>(block.get()),
            gpu_.failure_of(stream),
            block.get() + bytes,
            Settings::get().allows_tf32};
  auto enqueue = [&](Stream on) {
    call.stream = on;
    for (const auto& operation : operations_) operation->enqueue(call);
  };
  // Also before, in case a launch throws after the verdict has been queued.
  if (!program_.checks.empty()) gpu_.expect_failure(stream);
  if (Timeline* timeline = Timeline::current()) {
    run_timed(call, *timeline);
  } else if (replays_) {
    std::vector<int64_t> key{std::bit_cast<int64_t>(block.get()), std::bit_cast<int64_t>(call.failure),
                             call.allows_tf32 ? 1 : 0};
    key.insert(key.end(), bindings.symbols.begin(), bindings.symbols.end());
    for (void* address : arrays) key.push_back(std::bit_cast<int64_t>(address));
    replays_->run(key, stream, enqueue);
  } else {
    enqueue(stream);
  }
  if (!program_.checks.empty()) gpu_.expect_failure(stream);
}

}  // namespace

fusion::Program fuse_for_gpu(ir::Graph graph) {
  ir::place(graph, cpu);  // the passes know of no devices
  fusion::Machine machine = fusion::gpu_machine(Settings::get().is_deterministic);
  machine.checks_bounds = Settings::get().checks_bounds;
  return fusion::fuse(ir::simplify(graph), machine);
}

std::unique_ptr<Executable> make_plan(const ir::Graph& graph, Counters& counters) {
  std::set<int> uploaded;
  for (const ir::Parameter& parameter : graph.parameters) {
    if (graph.type(parameter.value).device == cpu) uploaded.insert(graph.parameter_position(parameter.value));
  }
  return std::make_unique<Plan>(Gpu::get(ir::device_of(graph)), fuse_for_gpu(graph), std::move(uploaded), counters);
}

}  // namespace braze::runtime::cuda
