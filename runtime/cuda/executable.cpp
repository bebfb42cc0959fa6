#include "runtime/cuda/executable.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <set>

#include "runtime/cuda/operation.hpp"
#include "runtime/cuda/replay.hpp"
#include "runtime/host/timeline.hpp"
#include "runtime/routines/routines.hpp"
#include "runtime/steps/control.hpp"
#include "runtime_sources.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime::cuda {
namespace {

using Role = ir::Array::Role;

/// An upload this short is the argument of a kernel, which keeps the stream off the copy engine. As steps.cuh has it.
using ShortUpload = std::array<int64_t, 64>;

/// The caller's graph would keep the addresses of memory that is gone when the call returns.
void require_no_capture(Stream stream) {
  int status = 0;
  if (stream != nullptr) driver().cuStreamIsCapturing(stream, &status);
  if (status != 0) support::fail("the stream is being captured into a CUDA graph, which Braze does not support");
}

Source make_source(std::string_view name, std::string_view text, DType element) {
  return {std::string(name), fmt::format("constexpr int block = {};\n{}", source_block, text), element};
}

Source source_of(const ir::RoutineCall& call, const ir::Function& function) {
  const GpuEntry* entry = routine_for(call).on_gpu;
  return make_source(entry ? entry->name : "matrices", entry ? entry->source() : matrices_cuh,
                     function.arrays[call.operands[0].array].type.dtype);
}

/// The parameters on the host that some step reads from memory, and does not take by value.
std::vector<int> find_uploads(const ir::Plan& plan, const ir::Function& function) {
  if (&function != plan.functions.data()) return {};
  std::set<int> uploads;
  auto add = [&](int id) {
    const ir::Array& array = function.arrays[id];
    if (array.role == Role::parameter && std::ranges::binary_search(plan.uploads, array.position))
      uploads.insert(array.position);
  };
  for (const ir::Step& step : function.steps) {
    const auto* launch = step.as<ir::Launch>();
    if (launch == nullptr) std::ranges::for_each(plan.accesses_of(step).read, add);
    for (size_t id = 0; launch != nullptr && id < launch->bindings.size(); ++id) {
      const ir::Buffer& buffer = plan.kernels[launch->kernel].buffers[id];
      if (buffer.role == ir::Buffer::Role::input && !buffer.is_by_value) add(launch->bindings[id].index);
    }
  }
  return {uploads.begin(), uploads.end()};
}

class GpuPlan;

/// One of a plan's functions.
class GpuFunction {
 public:
  GpuFunction(const GpuPlan& loaded, const ir::Function& function, const Modules& modules);

  void run(const Bindings& bindings) const;

 private:
  /// What the host gives each call in one copy: fresh reports, then the parameters that it holds.
  std::vector<std::byte> gather_upload(const Bindings& bindings, std::map<int, int64_t>& starts) const;
  void send(std::span<const std::byte> upload, std::byte* to, Stream stream) const;
  /// Waits for each step, so its time includes that of a launch.
  void run_timed(const Call& call, Timeline& timeline) const;

  Gpu& gpu_;
  const ir::Function& function_;
  std::vector<int> uploads_;
  Modules::Ref steps_;  // if there is anything to upload
  std::vector<int64_t> check_numbers_;
  std::vector<std::unique_ptr<Operation>> operations_;
  std::unique_ptr<Replays> replays_;  // if it can be recorded, and that pays
};

class GpuPlan final : public LoadedPlan {
 public:
  GpuPlan(std::shared_ptr<const ir::Plan> data, Gpu& on, const Linker& linker)
      : LoadedPlan(std::move(data), linker), gpu(on) {
    const Gpu::Current current(gpu);
    Modules modules(gpu, linker);
    modules.of_kernels.resize(plan().kernels.size());
    load_kernels([&](size_t kernel) {
      const Gpu::Current on_this_thread(gpu);
      return (modules.of_kernels[kernel] = linker.gpu_kernel(gpu, plan().kernels[kernel]))->id();
    });
    for (const ir::Function& function : plan().functions) functions.emplace_back(*this, function, modules);
  }

  void run(const Bindings& bindings) const override { functions.front().run(bindings); }

  Gpu& gpu;
  std::deque<GpuFunction> functions;
};

class TestOperation final : public Operation {
 public:
  TestOperation(int64_t checks, const Modules& modules) : checks_(checks), module_(modules.of_steps(f32)) {}

  void enqueue(const Call& call) const override {
    launch(module_->function("keep_failure"), 1, 1, call.stream, call.failure, call.reports, checks_);
  }

 private:
  int64_t checks_;
  Modules::Ref module_;
};

class RoutineOperation final : public Operation {
 public:
  RoutineOperation(const Gpu& gpu, const ir::RoutineCall& call, const ir::Function& function, const Modules& modules)
      : gpu_(gpu),
        call_(call),
        function_(function),
        entry_(*routine_for(call).on_gpu),
        module_(modules.of(source_of(call, function))) {}

  int64_t workspace_bytes(std::span<const int64_t> symbols) const override {
    return entry_.workspace_bytes({call_, function_, symbols});
  }

  void enqueue(const Call& call) const override {
    Arguments arguments(call_, function_, call.symbols);
    arguments.bind(call.arrays);
    entry_.enqueue(arguments, {gpu_, call.stream, *module_, call.workspace, call.allows_tf32});
  }

 private:
  const Gpu& gpu_;
  const ir::RoutineCall& call_;
  const ir::Function& function_;
  const GpuEntry& entry_;
  Modules::Ref module_;
};

/// A routine with no kernels of Braze's. One of NVIDIA's libraries does it, or else the host, on copies of its
/// operands.
class StagedRoutine final : public Operation {
 public:
  StagedRoutine(const Gpu& gpu, const ir::RoutineCall& call, const ir::Function& function, const Modules& modules)
      : gpu_(gpu),
        call_(call),
        function_(function),
        module_(routine_for(call).in_gpu_library ? modules.of(source_of(call, function)) : nullptr) {}

  void enqueue(const Call& call) const override {
    Arguments on_device(call_, function_, call.symbols);
    on_device.bind(call.arrays);
    if (module_ &&
        routine_for(call_).in_gpu_library(call_.op, on_device, {gpu_, call.stream, *module_, nullptr, false}))
      return;
    Arguments on_host = on_device;
    auto bytes_of = [](const View& view) { return view.data ? view.batch(0) * itemsize(view.dtype) : 0; };
    std::vector<std::vector<std::byte>> copies;
    for (View& view : on_host.results) view.data = copies.emplace_back(bytes_of(view)).data();
    for (View& view : on_host.operands) {
      std::vector<std::byte>& copy = copies.emplace_back(bytes_of(view));
      if (!copy.empty()) driver().cuMemcpyDtoHAsync(copy.data(), view.data, copy.size(), call.stream);
      view.data = copy.data();
    }
    driver().cuStreamSynchronize(call.stream);
    const CpuEntry& entry = *routine_for(call_).on_cpu;
    std::vector<std::byte> workspace(entry.workspace_bytes(on_host));
    entry.run(on_host, workspace);
    for (size_t i = 0; i < on_host.results.size(); ++i) {
      if (!copies[i].empty())
        driver().cuMemcpyHtoDAsync(on_device.results[i].data, copies[i].data(), copies[i].size(), call.stream);
    }
  }

  bool can_be_recorded() const override { return false; }

 private:
  const Gpu& gpu_;
  const ir::RoutineCall& call_;
  const ir::Function& function_;
  Modules::Ref module_;
};

/// Control flow, or a custom operator.
class HostOperation final : public Operation {
 public:
  HostOperation(const GpuPlan& loaded, const ir::Step& step, const ir::Function& function)
      : loaded_(loaded), step_(step), function_(function) {}

  void enqueue(const Call& call) const override {
    const Device device = braze::cuda(loaded_.gpu.index());
    const auto* control = step_.as<ir::Control>();
    if (control == nullptr) {
      if (has_open_checks(device)) synchronize(device);  // the user's function would not know to skip its writes
      return loaded_.run_custom(step_, function_, call.arrays, call.symbols, device);
    }
    if (!function_.checks.empty()) loaded_.gpu.expect_failure(call.stream);
    ControlRun(*control, function_, call.symbols, device)
        .run(call.arrays, [&](size_t number, std::span<void* const> parameters, std::span<void* const> results) {
          loaded_.functions[control->regions[number]].run({parameters, results, call.symbols});
        });
  }

  bool can_be_recorded() const override { return false; }

 private:
  const GpuPlan& loaded_;
  const ir::Step& step_;
  const ir::Function& function_;
};

GpuFunction::GpuFunction(const GpuPlan& loaded, const ir::Function& function, const Modules& modules)
    : gpu_(loaded.gpu), function_(function), uploads_(find_uploads(loaded.plan(), function)) {
  const ir::Plan& plan = loaded.plan();
  if (!uploads_.empty() || !function.checks.empty()) steps_ = modules.of_steps(f32);
  for (const ir::Check& check : function.checks) check_numbers_.push_back(gpu_.number_of(loaded.link(check)));
  auto prepare = [&](const ir::Step& step) -> std::unique_ptr<Operation> {
    if (const auto* launch = step.as<ir::Launch>())
      return prepare_launch(gpu_, *launch, plan.kernels[launch->kernel], function, modules);
    if (const auto* test = step.as<ir::TestChecks>()) return std::make_unique<TestOperation>(test->checks, modules);
    if (const auto* call = step.as<ir::RoutineCall>()) {
      if (routine_for(*call).on_gpu == nullptr) return std::make_unique<StagedRoutine>(gpu_, *call, function, modules);
      return std::make_unique<RoutineOperation>(gpu_, *call, function, modules);
    }
    return std::make_unique<HostOperation>(loaded, step, function);
  };
  std::ranges::transform(function.steps, std::back_inserter(operations_), prepare);
  if (operations_.size() >= ir::fewest_replayed_steps && std::ranges::all_of(operations_, &Operation::can_be_recorded))
    replays_ = std::make_unique<Replays>(gpu_);
}

std::vector<std::byte> GpuFunction::gather_upload(const Bindings& bindings, std::map<int, int64_t>& starts) const {
  std::vector<std::byte> upload;
  auto append = [&](const void* data, int64_t bytes) {
    upload.insert(upload.end(), static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + bytes);
  };
  for (size_t i = 0; i < function_.checks.size(); ++i) {
    const Report report{.check = check_numbers_[i],
                        .size = evaluate(function_.checks[i].size.value_or(0), bindings.symbols)};
    append(&report, sizeof(report));
  }
  for (const ir::Array& array : function_.arrays) {
    if (array.role != Role::parameter || !std::ranges::binary_search(uploads_, array.position)) continue;
    upload.resize(blocks_for(std::ssize(upload), sizeof(int64_t)) * sizeof(int64_t));
    const auto [before, bytes] = reach_of(array.type, array.strides, bindings.symbols);
    starts[array.position] = std::ssize(upload) + before;
    append(static_cast<const std::byte*>(bindings.parameters[array.position]) - before, bytes);
  }
  return upload;
}

void GpuFunction::send(std::span<const std::byte> upload, std::byte* to, Stream stream) const {
  ShortUpload words{};
  if (upload.size() > sizeof(words)) return driver().cuMemcpyHtoDAsync(to, upload.data(), upload.size(), stream);
  std::memcpy(words.data(), upload.data(), upload.size());
  launch(steps_->function("put"), 1, words.size(), stream, to, words, blocks_for(std::ssize(upload), sizeof(int64_t)));
}

void GpuFunction::run_timed(const Call& call, Timeline& timeline) const {
  for (size_t i = 0; i < operations_.size(); ++i) {
    driver().cuStreamSynchronize(call.stream);
    const auto start = Timeline::Clock::now();
    operations_[i]->enqueue(call);
    driver().cuStreamSynchronize(call.stream);
    if (const ir::Step& step = function_.steps[i]; step.does_work()) timeline.add(start, step.work, call.symbols);
  }
}

void GpuFunction::run(const Bindings& bindings) const {
  const Gpu::Current current(gpu_);
  Stream stream = current_stream();
  require_no_capture(stream);
  std::map<int, int64_t> starts;
  const std::vector<std::byte> upload = gather_upload(bindings, starts);

  // One block holds the upload, the temporaries, and a workspace that the steps use in turn.
  int64_t bytes = aligned(std::ssize(upload));
  detail::SmallVector<int64_t, 16> slot_starts;
  for (const ir::Expr& size : function_.slots)
    slot_starts.push_back(std::exchange(bytes, ir::checked_add(bytes, aligned(evaluate(size, bindings.symbols)))));
  int64_t workspace_bytes = 0;
  for (const auto& each : operations_)
    workspace_bytes = std::max(workspace_bytes, each->workspace_bytes(bindings.symbols));
  const std::shared_ptr<std::byte> block = gpu_.allocate(ir::checked_add(bytes, workspace_bytes), stream);
  if (!upload.empty()) send(upload, block.get(), stream);

  Addresses arrays = bind_arrays(function_, bindings, [&](int slot) { return block.get() + slot_starts[slot]; });
  for (size_t i = 0; i < arrays.size(); ++i) {
    const ir::Array& array = function_.arrays[i];
    if (array.role == Role::parameter && starts.contains(array.position))
      arrays[i] = block.get() + starts[array.position];
  }
  Call call{stream,
            bindings.symbols,
            arrays,
            bindings.parameters,
            reinterpret_cast<Report*>(block.get()),
            gpu_.failure_of(stream),
            block.get() + bytes,
            Settings::get().allows_tf32};
  auto enqueue = [&](Stream on) {
    call.stream = on;
    for (const auto& operation : operations_) operation->enqueue(call);
  };
  // Also before, in case a launch throws after the checks have been queued.
  if (!function_.checks.empty()) gpu_.expect_failure(stream);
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
  if (!function_.checks.empty()) gpu_.expect_failure(stream);
}

}  // namespace

Modules::Ref Modules::of(const Source& source) const { return linker_.gpu_source(gpu_, source); }

Modules::Ref Modules::of_steps(DType element) const { return of(make_source("steps", steps_cuh, element)); }

std::vector<Source> sources_of(const ir::Plan& plan) {
  std::vector<Source> sources;
  for (const ir::Kernel& kernel : plan.kernels) {
    for (const ir::Buffer& buffer : kernel.buffers) {
      if (buffer.initial) sources.push_back(make_source("steps", steps_cuh, buffer.stored_dtype()));
    }
  }
  for (const ir::Function& function : plan.functions) {
    if (!function.checks.empty() || !find_uploads(plan, function).empty())
      sources.push_back(make_source("steps", steps_cuh, f32));
    for (const ir::Step& step : function.steps) {
      if (const auto* call = step.as<ir::RoutineCall>();
          call && (routine_for(*call).on_gpu || routine_for(*call).in_gpu_library))
        sources.push_back(source_of(*call, function));
    }
  }
  return sources;
}

std::unique_ptr<Executable> load(std::shared_ptr<const ir::Plan> plan, Device device, const Linker& linker) {
  return std::make_unique<GpuPlan>(std::move(plan), Gpu::get(device), linker);
}

}  // namespace braze::runtime::cuda
