// Programs: functions as files that run with no compiler. docs/deployment.md describes them.
#pragma once
#include "braze/detail/components.hpp"
#include "braze/saved_trace.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct ProgramOptions {
  /// Such as "x86-64-v4", "aarch64" or "sm_90". With none: this machine's, and one that most of its kind can run.
  std::vector<std::string> targets{};
  /// How many cores the work is cut for, on each CPU target but "native". It runs on any number.
  int cores = 16;
  /// In place of `arg0` and `result0`, in errors and for the `braze` command.
  std::vector<std::string> argument_names{}, result_names{};
};

struct LoadProgramOptions {
  std::optional<Device> device{};  ///< if not given: the CPU if the file has code for one, and else the first GPU
  std::optional<uint64_t> seed{};  ///< of the generators that it has captured
};

namespace detail {
void write_program(const std::filesystem::path& path, const ProgramOptions& options,
                   const std::vector<Snapshot>& snapshots);
Replay load_program(const std::filesystem::path& path, const LoadProgramOptions& options);
}  // namespace detail

/// Writes one file with the plans of such a call, their machine code, and the tensors that the function captures.
template <class R, class... Args>
void export_program(const std::filesystem::path& path, const ProgramOptions& options,
                    const Function<R(Args...)>& function, detail::Parameter<Args>... args) {
  detail::write_program(path, options, detail::Snapshot::take_all("export_program", function, args...));
}

template <class R, class... Args>
void export_program(const std::filesystem::path& path, const Function<R(Args...)>& function,
                    detail::Parameter<Args>... args) {
  export_program(path, ProgramOptions(), function, args...);
}

/// The signature is as for `load_trace`. A program is machine code: load only those that you would trust as a shared
/// library. It cannot be called inside a trace.
template <class Signature = std::vector<Tensor>(std::vector<Tensor>)>
std::function<Signature> load_program(const std::filesystem::path& path, const LoadProgramOptions& options = {}) {
  return detail::with_signature(detail::load_program(path, options), std::type_identity<Signature>());
}

}  // namespace braze
#pragma GCC visibility pop
