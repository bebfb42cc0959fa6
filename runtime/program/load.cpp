// From a program's file to plans that can run.
#include <map>

#include "runtime/device/devices.hpp"
#include "runtime/host/memory_pool.hpp"
#include "runtime/load.hpp"
#include "runtime/program/file.hpp"
#include "runtime/program/program.hpp"
#include "runtime/program/variants.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

class Program::Loader {
 public:
  Loader(Program& program, ProgramFile& file)
      : program_(program), manifest_(program.manifest_), variant_(*program.variant_), device_(program.device_) {
    sections_ = file.read_sections(find_wanted());
    if (device_ == cpu) program.image_.emplace(bytes_of(variant_.image), variant_.imports);
  }

  void run() {
    std::vector<Memory> captured;
    captured.reserve(manifest_.parameters.size());
    for (const ir::Manifest::Parameter& parameter : manifest_.parameters) captured.push_back(place(parameter));
    for (const ir::Manifest::Body& body : variant_.bodies) {
      std::vector<Task> phases;
      phases.reserve(body.phases.size());
      for (const ir::Manifest::Task& phase : body.phases) phases.push_back(load(phase));
      program_.bodies_.push_back({captured, std::move(phases)});
    }
    captured.clear();
    for (size_t i = 0; i < variant_.bodies.size(); ++i) derive(variant_.bodies[i], program_.bodies_[i].parameters);
    synchronize(device_);  // other streams will read them
  }

 private:
  std::vector<bool> find_wanted() const {
    std::vector<bool> is_wanted(manifest_.sections.size());
    auto want = [&](int64_t section) {
      if (section >= 0) is_wanted.at(section) = true;
    };
    want(variant_.image);
    for (const ir::Manifest::Parameter& parameter : manifest_.parameters) want(parameter.section);
    for (const ir::Manifest::Import& source : variant_.imports) want(device_ == cpu ? -1 : source.place);
    for (const ir::Manifest::Body& body : variant_.bodies) {
      for (const auto* tasks : {&body.derivations, &body.phases}) {
        for (const ir::Manifest::Task& task : *tasks) {
          for (const ir::Manifest::Choice& choice : task.choices) {
            want(choice.section);
            if (device_ != cpu) std::ranges::for_each(choice.kernels, want);
          }
        }
      }
    }
    return is_wanted;
  }

  std::span<const std::byte> bytes_of(int64_t section) const {
    return {sections_[section].get(), static_cast<size_t>(manifest_.sections[section].bytes)};
  }
  std::string text_of(int64_t section) const {
    return {reinterpret_cast<const char*>(sections_[section].get()), bytes_of(section).size()};
  }

  Memory place(const ir::Manifest::Parameter& parameter) {
    if (parameter.section < 0) return nullptr;
    Memory stored = std::move(sections_[parameter.section]);
    if (device_ == cpu || parameter.is_generator) return stored;
    const int64_t bytes = manifest_.sections[parameter.section].bytes;
    Memory there = allocate_on(device_, bytes);
    copy_bytes(there.get(), device_, stored.get(), cpu, bytes);
    return there;
  }

  std::shared_ptr<const cuda::Module> module_in(const cuda::Gpu& gpu, int64_t section) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const cuda::Module>& module = modules_[section];
    if (!module) module = std::make_shared<cuda::Module>(gpu, manifest_.sections[section].digest, text_of(section));
    return module;
  }

  std::shared_ptr<const Executable> load(const ir::Manifest::Choice& choice) {
    std::shared_ptr<const Executable>& loaded = plans_[{choice.section, choice.kernels}];
    if (loaded) return loaded;
    const auto plan = std::make_shared<const ir::Plan>(ir::parse_plan(text_of(choice.section)));
    auto place_of = [&](const ir::Kernel& kernel) { return choice.kernels.at(&kernel - plan->kernels.data()); };
    auto on_cpu = [&](const ir::Kernel& kernel) {
      return CpuCode{"", std::make_shared<const KernelFunction>(program_.image_->function_at(place_of(kernel)))};
    };
    auto on_gpu = [&](const cuda::Gpu& gpu, const ir::Kernel& kernel) { return module_in(gpu, place_of(kernel)); };
    auto by_hand = [&](const cuda::Gpu& gpu, const cuda::Source& source) {
      const auto found = std::ranges::find(variant_.imports, source.title(), &ir::Manifest::Import::name);
      support::ensure(found != variant_.imports.end(), "a program lacks one of the runtime's kernels");
      return module_in(gpu, found->place);
    };
    return loaded = runtime::load(plan, device_, {on_cpu, on_gpu, by_hand});
  }

  Task load(const ir::Manifest::Task& stored) {
    Task task{&stored, {}};
    for (const ir::Manifest::Choice& choice : stored.choices) task.plans.push_back(load(choice));
    return task;
  }

  /// A weight is let go as soon as it has been packed, so a load needs little more memory than the program then does.
  void derive(const ir::Manifest::Body& body, std::vector<Memory>& values) {
    std::vector<int> readers(values.size() + body.derivations.size());
    for (const auto* tasks : {&body.derivations, &body.phases}) {
      for (const ir::Manifest::Task& task : *tasks) {
        for (const size_t input : task.phase.inputs) {
          if (input < readers.size()) ++readers[input];
        }
      }
    }
    std::vector<size_t> sizes;
    sizes.reserve(body.derivations.size());
    for (const ir::Manifest::Task& task : body.derivations) {
      const ir::Type& type = task.phase.outputs.front();
      sizes.push_back(derived_[task.key].expired() ? type.elements().constant() * itemsize(type.dtype) : 0);
    }
    std::vector<Memory> blocks = device_ == cpu ? allocate_together(sizes) : std::vector<Memory>();
    for (size_t i = 0; i < sizes.size(); ++i) {
      const ir::Manifest::Task& task = body.derivations[i];
      Memory value = derived_[task.key].lock();
      if (!value) {
        value = device_ == cpu ? std::move(blocks[i]) : allocate_on(device_, static_cast<int64_t>(sizes[i]));
        Addresses inputs;
        for (const int input : task.phase.inputs) inputs.push_back(values[input].get());
        load(task)({inputs, std::array<void*, 1>{value.get()}, {}});
        derived_[task.key] = value;
      }
      values.push_back(std::move(value));
      for (const int input : task.phase.inputs) {
        if (--readers[input] == 0) values[input] = nullptr;
      }
    }
  }

  Program& program_;
  const ir::Manifest& manifest_;
  const ir::Manifest::Variant& variant_;
  Device device_;
  std::vector<Memory> sections_;
  std::map<std::pair<int, std::vector<int64_t>>, std::shared_ptr<const Executable>> plans_;
  std::map<std::string, std::weak_ptr<std::byte>> derived_;
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<const cuda::Module>> modules_;
};

Program::Program(const std::filesystem::path& path, std::optional<Device> device) try {
  ProgramFile file(path);
  manifest_ = file.manifest;
  device_ = device.value_or(usual_device(manifest_));
  variant_ = &choose_variant(manifest_, device_);
  matcher_.emplace(manifest_, device_);
  has_state_ = std::ranges::any_of(
      manifest_.parameters, [](const ir::Manifest::Parameter& each) { return each.is_written && each.section >= 0; });
  Loader(*this, file).run();
} catch (const Error& error) {
  support::fail("{}: {}", path.string(), error.what());
}

}  // namespace braze::runtime
