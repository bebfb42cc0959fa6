// An exported program, loaded with no compiler.
#pragma once
#include <filesystem>

#include "runtime/program/arguments.hpp"
#include "runtime/program/image.hpp"

namespace braze::runtime {

class Program {
 public:
  /// It is contiguous, and on the program's device.
  struct Result {
    std::shared_ptr<std::byte> memory;
    DType dtype;
    detail::SmallVector<int64_t, 6> sizes;
  };
  using Results = detail::SmallVector<Result, 4>;

  /// Errors start with the path.
  Program(const std::filesystem::path& path, std::optional<Device> device);

  /// Any number of threads may call this at once. If the program writes to what it has captured, they take turns.
  void run(std::span<const Argument> arguments, Results& results) const;
  /// Of the generators that it has captured.
  void seed(uint64_t seed) const;

  const ir::Manifest& manifest() const { return manifest_; }
  Device device() const { return device_; }
  const std::string& target() const { return variant_->target; }
  std::vector<std::string> describe_arguments() const { return matcher_->describe(); }

 private:
  using Memory = std::shared_ptr<std::byte>;

  struct Task {
    const ir::Manifest::Task* stored;
    std::vector<std::shared_ptr<const Executable>> plans;  // for each choice

    void operator()(const Bindings& bindings) const;
  };

  struct Body {
    std::vector<Memory> parameters;  // null for one that each call gives, or that none reads
    std::vector<Task> phases;
  };

  class Loader;

  void run_body(const Body& body, std::span<void* const> parameters, std::span<const int64_t> symbols,
                Results& results) const;

  ir::Manifest manifest_;
  Device device_;
  const ir::Manifest::Variant* variant_ = nullptr;
  std::optional<SignatureMatcher> matcher_;
  std::optional<Image> image_;
  std::vector<Body> bodies_;
  bool has_state_ = false;
  mutable support::JobMutex state_mutex_;
};

}  // namespace braze::runtime
